"""Compiled passes over a tape, seen as rows of five int32: the op and both types, three fields, and the place."""

import numpy as np

from kernvet.spec.dtypes import F32, Array
from kernvet.values.compiled import compiled, helper, inlined
from kernvet.values.fused import fma
from kernvet.values.ops import Op
from kernvet.values.terms import TYPES, Form

_HEAD = 0xFFFFFF  # the fourth byte is padding
_CONSTANT, _INPUT, _UNDEFINED, _NARROW = map(int, (Form.CONSTANT, Form.INPUT, Form.UNDEFINED, Form.NARROW))
_TIED, _DOT, _ADD, _MUL, _FMA = map(int, (Form.TIED, Form.DOT, Op.ADD, Op.MUL, Op.FMA))
_COMMUTES = np.isin(np.arange(256), [Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM, Op.AND, Op.OR, Op.XOR])
_KEEPS_FINITE = np.isin(np.arange(256), [Op.ADD, Op.SUB, Op.MUL, Op.FMA, Op.NEG, Op.EXP, Op.EXP2, Form.INPUT])
_SINGLE, _EXPONENT_OF_A_SINGLE = TYPES.index(F32), 0xFF << 23
_MIXER = 0x5851F42D4C957F2D
_MOST_STORED_TOKENS = 1 << 26
_DISCOUNT_FOR_A_MATCH = 64
# A link holds two factors of a dot product, and the link before it. Only the last has a value.
LINK, LAST_LINK = max(Form) + 1, max(Form) + 2
# The key by which a node is sorted into layers holds its depth, its kind and the node itself.
NODE_BITS, _KIND_BITS = 27, 8
MOST_KINDS = 1 << _KIND_BITS


@inlined
def _arity(rows: Array, node: int) -> int:
    op = rows[node, 0] & 0xFF
    if _TIED <= op <= _UNDEFINED:
        return 0
    if op == _NARROW or rows[node, 2] < 0:
        return 1
    return 2 if rows[node, 3] < 0 else 3


@inlined
def _mix(digest: int, token: int) -> int:
    mixed = (digest ^ token) * _MIXER
    return mixed ^ mixed >> 29


@compiled("i8(i4[:, ::1], i4[::1], i4[::1], i8)", allocates=False)
def mark_needed(rows: Array, factors: Array, marks: Array, most: int) -> int:
    """Marks all that the marked nodes need, and counts them up to `most`. A dot product counts once for each step."""
    needed = 0
    for node in range(len(rows) - 1, -1, -1):
        if not marks[node]:
            continue
        if rows[node, 0] & 0xFF == _DOT:
            needed += rows[node, 3]
            if needed > most:
                break
            for step in range(rows[node, 3]):
                marks[factors[rows[node, 1] + step]] = marks[factors[rows[node, 2] + step]] = 1
        else:
            needed += 1
            for field in range(_arity(rows, node)):
                marks[rows[node, 1 + field]] = 1
    return needed


@compiled("void(i4[:, ::1], i4[::1], i4[::1], i4[:, ::1], b1)", allocates=False)
def spell_out(rows: Array, factors: Array, renamed: Array, kept: Array, as_links: bool) -> None:
    """Copies the nodes marked in `renamed` to `kept`, with each dot product as a chain of multiply-adds or of links."""
    count = 0
    for node in range(len(rows)):
        if not renamed[node]:
            continue
        head = rows[node, 0]
        if head & 0xFF == _DOT:
            for step in range(rows[node, 3]):
                op = (LINK if step + 1 < rows[node, 3] else LAST_LINK) if as_links else _FMA if step else _MUL
                kept[count, 0], kept[count, 3] = head - _DOT + op, count - 1 if step else -1
                for field in (1, 2):
                    kept[count, field] = renamed[factors[rows[node, field] + step]]
                kept[count, 4] = rows[node, 4]
                count += 1
        else:
            for field in range(5):
                kept[count, field] = rows[node, field]
            for field in range(1, 1 + _arity(rows, node)):
                kept[count, field] = renamed[rows[node, field]]
            count += 1
        renamed[node] = count - 1


@inlined
def _is_zero(rows: Array, node: int) -> bool:
    return bool(rows[node, 0] & 0xFF == _CONSTANT and rows[node, 1] == 0)


@compiled("i8(i4[:, ::1], b1[::1])", allocates=False)
def drop_zero_products(rows: Array, is_finite: Array) -> int:
    """As `Reals.multiply` would, but before the other factor is read or grouped. In f32 alone; returns their number."""
    dropped = 0
    for node in range(len(rows)):
        head, a, b, c = rows[node, 0], rows[node, 1], rows[node, 2], rows[node, 3]
        op = head & 0xFF
        if op == _CONSTANT:
            is_finite[node] = a & _EXPONENT_OF_A_SINGLE != _EXPONENT_OF_A_SINGLE
            continue
        finite = _KEEPS_FINITE[op] and head >> 8 & 0xFF == _SINGLE
        if finite and op in (_MUL, _FMA) and is_finite[a] and is_finite[b] and (_is_zero(rows, a) or _is_zero(rows, b)):
            dropped += 1
            if op == _MUL:
                rows[node, 0], rows[node, 1], rows[node, 2] = head - _MUL + _CONSTANT, 0, 0
            else:
                rows[node, 0], rows[node, 1] = head - _FMA + _ADD, a if _is_zero(rows, a) else b
                rows[node, 2], rows[node, 3] = c, -1
        for field in range(_arity(rows, node)):
            finite &= is_finite[rows[node, 1 + field]]
        is_finite[node] = finite
    return dropped


@inlined
def _is_node(rows: Array, node: int, head: int, a: int, b: int, c: int) -> bool:
    return bool(rows[node, 0] == head and rows[node, 1] == a and rows[node, 2] == b and rows[node, 3] == c)


@compiled("i8(i4[:, ::1], i4[::1], i4[:, ::1], b1[::1], i4[::1], i4[::1])", allocates=False)
def number_values(rows: Array, renamed: Array, kept: Array, tainted: Array, first_users: Array, table: Array) -> int:
    """Copies the nodes marked in `renamed` to `kept`, merging equal ones, and notes which reach an undefined one.

    Most nodes are the first to use their latest operand, and so need no place in the table. Both count from 1.
    """
    count = 0
    for node in range(len(rows)):
        if not renamed[node]:
            continue
        head, a, b, c = rows[node, 0] & _HEAD, rows[node, 1], rows[node, 2], rows[node, 3]
        arity = _arity(rows, node)
        a, b, c = renamed[a] if arity > 0 else a, renamed[b] if arity > 1 else b, renamed[c] if arity > 2 else c
        if _COMMUTES[head & 0xFF] and a > b:
            a, b = b, a
        latest = max(a, b if arity > 1 else 0, c if arity > 2 else 0)
        if arity and not first_users[latest]:
            first_users[latest] = count + 1
        same = first_users[latest] - 1 if arity else -1
        if same != count and (same < 0 or not _is_node(kept, same, head, a, b, c)):
            slot = _mix(_mix(_mix(_mix(0, head), a), b), c) & (len(table) - 1)
            while table[slot] and not _is_node(kept, table[slot] - 1, head, a, b, c):
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                table[slot] = count + 1
            same = table[slot] - 1
        if same == count:
            kept[same, 0], kept[same, 1], kept[same, 2], kept[same, 3], kept[same, 4] = head, a, b, c, rows[node, 4]
            tainted[same] = head & 0xFF == _UNDEFINED
            for field in range(arity):
                tainted[same] |= tainted[kept[same, 1 + field]]
            count += 1
        renamed[node] = same
    return count


@helper
def _serialise(rows: Array, roots: Array, pinned: Array, visit: int, marks: Array, stack: Array, tokens: Array) -> int:
    """Depth first. A node met again is written as its number in this visit, and an input without its index."""
    length = numbered = 0
    for root in roots:
        stack[0], depth = root, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if marks[node, 0] == visit:
                tokens[length] = -1 - marks[node, 1]
                length += 1
                continue
            marks[node, 0], marks[node, 1] = visit, numbered
            numbered += 1
            op = rows[node, 0] & 0xFF
            tokens[length] = rows[node, 0]
            length += 1
            if op in (_CONSTANT, _INPUT):
                tokens[length] = rows[node, 1]
                tokens[length + 1] = rows[node, 2] if op == _CONSTANT or pinned[rows[node, 1]] else 0
                length += 2
            elif op == _NARROW:
                tokens[length], tokens[length + 1] = rows[node, 2], rows[node, 3]
                length += 2
            for field in range(_arity(rows, node)):
                stack[depth] = rows[node, 1 + field]
                depth += 1
    return length


def find_renamings(rows: Array, chunks: Array, pinned: Array, table: Array, worth: int) -> Array:
    """For each chunk of roots, the first one that it is a renaming of, by a comparison of every token.

    Chunks that share their nodes cost more to tell apart than to decide together. So the search stops when it has
    taken `worth` steps for each node of the tape, counting little for the chunks that matched.
    """
    leaders = np.arange(len(chunks))
    marks = np.full((len(rows), 2), -1, np.int32)
    stack = np.empty(2 * len(rows) + 4, np.int32)
    tokens = np.empty(6 * len(rows) + chunks.shape[1], np.int32)
    stored = np.empty(min(_MOST_STORED_TOKENS, len(tokens) * len(chunks)), np.int32)
    spans = np.zeros((len(chunks), 2), np.int64)
    _match_chunks(rows, chunks, pinned, table, worth, leaders, (marks, stack, tokens, stored, spans))
    return leaders


@inlined
def _is_stored(stored: Array, start: int, end: int, tokens: Array, length: int) -> bool:
    if end - start != length:
        return False
    differences = 0
    for at in range(length):
        differences |= stored[np.uint64(start + at)] ^ tokens[at]
    return not differences


_SCRATCH = "Tuple((i4[:, ::1], i4[::1], i4[::1], i4[::1], i8[:, ::1]))"


@compiled(f"void(i4[:, ::1], i4[:, ::1], b1[::1], i4[::1], i8, i8[::1], {_SCRATCH})", allocates=False)
def _match_chunks(
    rows: Array, chunks: Array, pinned: Array, table: Array, worth: int, leaders: Array, scratch: tuple[Array, ...]
) -> None:
    marks, stack, tokens, stored, spans = scratch
    used = steps = 0
    for chunk in range(len(chunks)):
        length = _serialise(rows, chunks[chunk], pinned, chunk, marks, stack, tokens)
        digest = 0
        for token in tokens[:length]:
            digest = _mix(digest, token)
        slot = digest & (len(table) - 1)
        while table[slot] >= 0:
            other = table[slot]
            if _is_stored(stored, spans[other, 0], spans[other, 1], tokens, length):
                leaders[chunk] = other
                break
            slot = (slot + 1) & (len(table) - 1)
        steps += length if table[slot] < 0 else length // _DISCOUNT_FOR_A_MATCH
        if steps > worth * len(rows):
            break
        if table[slot] < 0 and used + length <= len(stored):
            for at in range(length):
                stored[np.uint64(used + at)] = tokens[at]
            table[slot], spans[chunk, 0], spans[chunk, 1] = chunk, used, used + length
            used += length


@compiled("b1(i4[:, ::1], i8[::1], i8[::1])", allocates=False)
def find_layers(rows: Array, keys: Array, kinds: Array) -> bool:
    """Nodes of one kind agree in their operation, in which operands are constants, and in any constant factor."""
    count = number = 0
    for node in range(len(rows)):
        op, kind, depth = rows[node, 0] & 0xFF, rows[node, 0] & _HEAD, 0
        for field in range(_arity(rows, node)):
            operand = rows[node, 1 + field]
            depth = max(depth, (keys[operand] >> NODE_BITS + _KIND_BITS) + 1)
            if rows[operand, 0] & 0xFF == _CONSTANT and op < LINK:
                kind |= 1 << 24 + field | (operand << 32 if field < 2 and op in (_MUL, _FMA) else 0)
        if op == _INPUT:
            kind |= rows[node, 1] << 32
        elif op == _NARROW:
            kind |= rows[node, 2] << 32 | rows[node, 3] << 40
        if not count or kinds[number] != kind:
            number = 0
            while number < count and kinds[number] != kind:
                number += 1
            if number == MOST_KINDS:
                return False
            kinds[number], count = kind, max(count, number + 1)
        keys[node] = (depth << _KIND_BITS | number) << NODE_BITS | node
    return True


@compiled("void(i4[:, ::1], i8[::1], i4[::1], i4[:, ::1])", allocates=False)
def renumber(rows: Array, keys: Array, places: Array, ordered: Array) -> None:
    for place in range(len(rows)):
        node = keys[place] & (1 << NODE_BITS) - 1
        places[node] = place
        for field in range(5):
            ordered[place, field] = rows[node, field]
        for field in range(1, 1 + _arity(rows, node)):
            ordered[place, field] = places[rows[node, field]]


@compiled("void(i4[:, ::1], i8, i8, f4[::1])", allocates=False)
def replay_singles(rows: Array, start: int, end: int, values: Array) -> None:
    """Sums and products in f32. Each node has two elements of `values`, of which the first is its own."""
    for node in range(np.uint64(start), np.uint64(end)):
        op, a, b = rows[node, 0] & 0xFF, values[np.uint64(2 * rows[node, 1])], values[np.uint64(2 * rows[node, 2])]
        if op == _FMA:
            values[node + node] = fma(a, b, values[np.uint64(2 * rows[node, 3])])
        else:
            values[node + node] = a * b if op == _MUL else a + b if op == _ADD else a - b
