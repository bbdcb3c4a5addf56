"""In a proof, the loop appends to the tape for the lanes whose operands are terms, as `Terms` would."""

from kernvet.ptx.loop.tables import Group, Launch, MicroOp, as_group, as_launch, as_op, has_terms, is_symbolic, listed
from kernvet.ptx.memory.shadow import RegionTable
from kernvet.spec.dtypes import U8, U16, U32, U64
from kernvet.values.compiled import helper, native
from kernvet.values.pointers import Struct, Words, bytes_at, call, longs_at, struct, viewer, words_at
from kernvet.values.terms import Form, head_of

CONSTANT_SLOTS = 1 << 12
# What `record` does, by `op.access`.
APPLY, MOVE, CHOOSE, CONJUNCTION, DISJUNCTION, LOW_HALF, HIGH_HALF = range(7)
# Whether Python must see an operation on known values, by `op.space`. See `Folded`.
FOLDS_SOMETIMES, FOLDS_ALWAYS = 1, 2
# A term that is too intricate to fetch here.
INTRICATE = -1

_CONSTANT, _JOIN, _LOW_HALF = int(Form.CONSTANT), int(Form.JOIN), int(Form.LOW_HALF)
_TYPE_CODES = sum(head_of(0, word, U8) >> 8 << 8 * at & 0xFF << 8 * at for at, word in enumerate((U8, U16, U32, U64)))


@struct
class Tape(Struct):
    """As in the register file, a term is a node plus one."""

    rows: Words
    count: int
    room: int
    has_folded: int
    # Recent constants, by a hash.
    constants: Words


as_tape = viewer(Tape)


@helper
def _append(tape: Tape, head: int, a: int, b: int, c: int, place: int) -> int:
    rows, at = tape.rows, 5 * tape.count
    rows[at], rows[at + 1], rows[at + 2], rows[at + 3], rows[at + 4] = head, a - 1, b - 1, c - 1, place
    tape.count += 1
    return tape.count


@helper
def _constant_bits(tape: Tape, term: int) -> int:
    return int(tape.rows[5 * term - 3] << 32 | tape.rows[5 * term - 4] & 0xFFFFFFFF)


@helper
def _constant(tape: Tape, bits: int, code: int, place: int) -> int:
    slot, head = (bits + code) * 0x2545F4914F6CDD1D >> 40 & CONSTANT_SLOTS - 1, _CONSTANT | code << 8 | code << 16
    term = tape.constants[slot]
    if not term or tape.rows[5 * term - 5] != head or _constant_bits(tape, term) != bits:
        term = tape.constants[slot] = _append(tape, head, (bits & 0xFFFFFFFF) + 1, (bits >> 32) + 1, 0, place)
    return int(term)


@helper
def _word_code(size: int) -> int:
    return _TYPE_CODES >> 8 * ((size >> 1) - (size >> 3)) & 0xFF


@helper
def _half(tape: Tape, term: int, size: int, is_high: bool, place: int) -> int:
    """Of a term of twice the size."""
    if tape.rows[5 * term - 5] & 0xFF == _JOIN:
        return int(tape.rows[5 * term - 4 + is_high] + 1)
    if tape.rows[5 * term - 5] & 0xFF == _CONSTANT:
        bits = _constant_bits(tape, term) >> 8 * size * is_high & (1 << 8 * size) - 1
        return _constant(tape, bits, _word_code(size), place)
    return _append(tape, _LOW_HALF + is_high | _word_code(size) << 8 | _word_code(2 * size) << 16, term, 0, 0, place)


@helper
def joined(tape: Tape, low: int, high: int, size: int, place: int) -> int:
    """Two terms of this size."""
    return _append(tape, _JOIN | _word_code(2 * size) << 8 | _word_code(size) << 16, low, high, 0, place)


@helper
def term_in(launch: Launch, row: int, lane: int) -> int:
    return int(words_at(row + launch.node_offset)[lane]) if has_terms(row) else 0


@helper
def bits_in(row: int, lane: int, size: int) -> int:
    return int(longs_at(row)[lane] if size == 8 else words_at(row)[lane] & 0xFFFFFFFF)


@helper
def put_terms(launch: Launch, row: int, size: int, group: Group) -> None:
    """Those in the scratch list, one for each lane of the group. A constant becomes known bits."""
    tape, found, terms = as_tape(launch.tape), 0, words_at(row + launch.node_offset)
    for i in range(group.count):
        term, lane = launch.scratch[i], group.lanes[i]
        if term and tape.rows[5 * term - 5] & 0xFF == _CONSTANT:
            if size == 8:
                longs_at(row)[lane] = _constant_bits(tape, term)
            else:
                words_at(row)[lane] = _constant_bits(tape, term)
            term = 0
        terms[lane] = term
        found |= term
    longs_at(row)[-1] = found != 0 or (has_terms(row) and group.count < launch.lanes)


@helper
def forget_terms(launch: Launch, row: int, group: Group) -> None:
    if has_terms(row):
        terms, left = words_at(row + launch.node_offset), 0
        for lane in range(launch.width):
            terms[lane] &= ~group.mask[lane] if group.low <= lane < group.high else -1
            left |= terms[lane]
        longs_at(row)[-1] = left != 0


@helper
def fetch(tape: Tape, region: RegionTable, offset: int, size: int, place: int) -> int:
    """The term at an offset, or 0 where its bits are known."""
    unit, sizes, pieces = region.unit, bytes_at(region.piece_sizes), words_at(region.pieces)
    # Widened, or its negation would wrap at a byte.
    piece = sizes[offset // unit] + 0
    if piece == size:
        return int(pieces[offset // unit] + 1)
    if piece == 2 * size:
        return _half(tape, pieces[(offset & -piece) // unit] + 1, size, offset & size != 0, place)
    for at in range(offset // unit + 1, (offset + size) // unit):
        if sizes[at] != piece:
            return INTRICATE
    if 2 * piece == size:
        return joined(tape, pieces[offset // unit] + 1, pieces[(offset + piece) // unit] + 1, piece, place)
    return INTRICATE if piece else 0


@helper
def _operand(launch: Launch, op: MicroOp, row: int, lane: int, term: int) -> int:
    return term or _constant(as_tape(launch.tape), bits_in(row, lane, op.size), op.head >> 16, op.place)


@helper
def _result(launch: Launch, op: MicroOp, lane: int) -> int:
    """The term of one lane, or 0 where the bits that the inner handler works out will do."""
    tape, how = as_tape(launch.tape), op.access
    a, b, c = term_in(launch, op.a, lane), term_in(launch, op.b, lane), term_in(launch, op.c, lane)
    # Beside terms, known floats go on the tape too, so that it tells where a NaN or a rounding came from.
    if not (a | b | c or op.target):
        return 0
    if how == MOVE:
        return a
    if how >= LOW_HALF:
        return _half(tape, a, op.size >> 1, how == HIGH_HALF, op.place)
    a_lane, b_lane, c_lane = lane & op.a_mask, lane & op.b_mask, lane & op.c_mask
    if how == CHOOSE:
        if not a:
            return b if words_at(op.a)[a_lane] else c
        if b == c and (b or bits_in(op.b, b_lane, op.size) == bits_in(op.c, c_lane, op.size)):
            return b
        b, c = _operand(launch, op, op.b, b_lane, b), _operand(launch, op, op.c, c_lane, c)
        return _append(tape, op.head, a, b, c, op.place)
    if how != APPLY and not (a and b):
        known = words_at(op.b)[b_lane] if a else words_at(op.a)[a_lane]
        return a | b if (known != 0) == (how == CONJUNCTION) else _constant(tape, known + 0, op.head >> 16, op.place)
    # Sizes from `immediate` up to `extra` may make a magic sum.
    for term, row, at in ((a, op.a, a_lane), (b, op.b, b_lane), (c, op.c, c_lane)):
        if op.extra and not term and op.immediate <= bits_in(row, at, op.size) & ~(1 << 8 * op.size - 1) < op.extra:
            return INTRICATE
    a = _operand(launch, op, op.a, a_lane, a)
    b = _operand(launch, op, op.b, b_lane, b) if op.count > 1 else 0
    return _append(tape, op.head, a, b, _operand(launch, op, op.c, c_lane, c) if op.count > 2 else 0, op.place)


@native
def record(launch_address: int, op_address: int, group_address: int) -> int:
    """Its operands have `op.size` bytes, and its result `op.site`."""
    launch, op, group = as_launch(launch_address), as_op(op_address), as_group(group_address)
    tape, has_known = as_tape(launch.tape), False
    if not (is_symbolic(launch, op.a, group) or is_symbolic(launch, op.b, group) or is_symbolic(launch, op.c, group)):
        if op.space == FOLDS_ALWAYS or (op.space and tape.has_folded):
            return 1
        forget_terms(launch, op.d, group)
        return call(op.inner_handler, launch_address, op_address, group_address)
    if tape.count + 4 * group.count > tape.room:
        return 1
    listed(launch, group)
    for i in range(group.count):
        launch.scratch[i] = term = _result(launch, op, group.lanes[i])
        if term == INTRICATE:
            return 1
        has_known |= term == 0
    if has_known:
        call(op.inner_handler, launch_address, op_address, group_address)
    put_terms(launch, op.d, op.site, group)
    return 0
