"""Logic, shifts and bit fields."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes
from kernvet.ptx.instructions.integer import INTEGER_TYPES
from kernvet.ptx.parse.syntax import TYPES, Immediate
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, S8, S32, U8, U32, U64, DType
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op

BIT_TYPES = ("b16", "b32", "b64")


@decodes("and", "or", "xor", "not", is_pure=True)
def _logic(decoder: Decoder) -> Step:
    dtype, op = TYPES[decoder.require(*BIT_TYPES, "pred")], Op[decoder.opcode.upper()]
    return decoder.computes(decoder.function(op, dtype), dtype, *[dtype] * (1 if op == Op.NOT else 2))


@decodes("cnot", is_pure=True)
def _logical_not(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require(*BIT_TYPES)]
    return decoder.computes(lambda a: decoder.resize(decoder.apply(Op.EQ, a, 0), dtype), dtype, dtype)


def _look_up(decoder: Decoder, table: int, operands: list[Value]) -> Value:
    """An operand that the table ignores is never touched."""
    if not operands:
        return constant(-table, U32)
    (first, *rest), rows = operands, 1 << len(operands) - 1
    if_set, if_clear = divmod(table, 1 << rows)
    if if_set == if_clear:
        return _look_up(decoder, if_clear, rest)
    flips = decoder.apply(Op.AND, first, _look_up(decoder, if_set ^ if_clear, rest))
    return decoder.apply(Op.XOR, flips, _look_up(decoder, if_clear, rest)) if if_clear else flips


@decodes("lop3", is_pure=True)
def _truth_table(decoder: Decoder) -> Step:
    decoder.require("b32")
    combiner = decoder.take("and", "or")
    target, *operands = decoder.operands(6 if combiner else 5)
    table, reads = decoder.integer(operands[3]) & 0xFF, [decoder.reader(operand, U32) for operand in operands[:3]]
    if not combiner:
        write = decoder.writer(target, U32)
        return lambda lanes: write(lanes, _look_up(decoder, table, [read(lanes) for read in reads]))
    write, write_test = map(decoder.writer, decoder.items(target, 2), (U32, PRED))
    read_other = decoder.reader(operands[4], PRED)

    def step(lanes: Lanes) -> None:
        result = _look_up(decoder, table, [read(lanes) for read in reads])
        write_test(lanes, decoder.apply(Op[combiner.upper()], decoder.apply(Op.NE, result, 0), read_other(lanes)))
        write(lanes, result)

    return step


def _amount(decoder: Decoder, amount: Value, dtype: DType) -> Value:
    """A 32-bit shift amount as `dtype`, still at least the width if it was."""
    return decoder.resize(decoder.apply(Op.MIN, amount, 64) if dtype.itemsize < 4 else amount, dtype)


@decodes("shl", "shr", is_pure=True)
def _shift(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require(*BIT_TYPES, *INTEGER_TYPES)]
    shift = decoder.function(Op.SHIFT_LEFT if decoder.opcode == "shl" else Op.SHIFT_RIGHT, dtype)
    if dtype.itemsize == 4 or (isinstance(amount := decoder.operands(3)[2], Immediate) and 0 <= amount.value < 256):
        return decoder.computes(shift, dtype, dtype, dtype)
    return decoder.computes(lambda a, b: shift(a, _amount(decoder, b, dtype)), dtype, dtype, U32)


@decodes("shf", is_pure=True)
def _funnel_shift(decoder: Decoder) -> Step:
    decoder.require("b32")
    is_left, clamps = decoder.require("l", "r") == "l", decoder.require("clamp", "wrap") == "clamp"

    def compute(low: Value, high: Value, amount: Value) -> Value:
        amount = decoder.apply(Op.MIN, amount, 32) if clamps else decoder.apply(Op.AND, amount, 31)
        rest = decoder.apply(Op.SUB, constant(32, U32), amount)
        up, down = (amount, rest) if is_left else (rest, amount)
        return decoder.apply(Op.OR, decoder.apply(Op.SHIFT_LEFT, high, up), decoder.apply(Op.SHIFT_RIGHT, low, down))

    return decoder.computes(compute, U32, U32, U32, U32)


@decodes("popc", "clz", is_pure=True)
def _count_bits(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("b32", "b64")]
    count = decoder.function(Op.POPCOUNT if decoder.opcode == "popc" else Op.LEADING_ZEROS, dtype)
    return decoder.computes(lambda a: decoder.resize(count(a), U32), U32, dtype)


@decodes("bfind", is_pure=True)
def _find_top_bit(decoder: Decoder) -> Step:
    dtype, from_top = TYPES[decoder.require("s32", "s64", "u32", "u64")], decoder.take("shiftamt")
    top = 8 * dtype.itemsize - 1

    def compute(a: Value) -> Value:
        if dtypes.is_signed(dtype):
            a = decoder.apply(Op.XOR, a, decoder.apply(Op.SHIFT_RIGHT, a, top))
        zeros = decoder.resize(decoder.apply(Op.LEADING_ZEROS, a), U32)
        found = zeros if from_top else decoder.apply(Op.SUB, constant(top, U32), zeros)
        return decoder.domain.select(decoder.apply(Op.EQ, a, 0), constant(-1, U32), found)

    return decoder.computes(compute, U32, dtype)


@decodes("fns", is_pure=True)
def _find_nth_bit(decoder: Decoder) -> Step:
    decoder.require("b32")
    apply, select, missing = decoder.apply, decoder.domain.select, constant(-1, S32)

    def compute(mask: Value, base: Value, offset: Value) -> Value:
        """Finds the set bit that has `rank` others below it."""
        below = apply(Op.POPCOUNT, apply(Op.AND, mask, _ones(decoder, base)))
        at_base = apply(Op.AND, apply(Op.SHIFT_RIGHT, mask, base), 1)
        steps = select(apply(Op.LE, offset, 0), apply(Op.ADD, offset, at_base), apply(Op.SUB, offset, 1))
        rank = apply(Op.ADD, below, steps)
        position: Value = constant(0, S32)
        for stride in (16, 8, 4, 2, 1):
            further = apply(Op.ADD, position, stride)
            passed = apply(Op.POPCOUNT, apply(Op.AND, mask, _ones(decoder, further)))
            position = select(apply(Op.LE, passed, rank), further, position)
        found = select(apply(Op.LT, rank.view(U32), apply(Op.POPCOUNT, mask).view(U32)), position, missing)
        return select(apply(Op.EQ, offset, 0), select(apply(Op.EQ, at_base, 1), base, missing), found)

    return decoder.computes(compute, S32, S32, S32, S32)


@decodes("brev", is_pure=True)
def _reverse_bits(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("b32", "b64")]
    width = 8 * dtype.itemsize

    def compute(a: Value) -> Value:
        for distance in (1 << power for power in range(width.bit_length() - 1)):
            mask = (2**width - 1) // (2**distance + 1)
            low = decoder.apply(Op.SHIFT_LEFT, decoder.apply(Op.AND, a, mask), distance)
            a = decoder.apply(Op.OR, low, decoder.apply(Op.AND, decoder.apply(Op.SHIFT_RIGHT, a, distance), mask))
        return a

    return decoder.computes(compute, dtype, dtype)


def _ones(decoder: Decoder, length: Value) -> Value:
    return decoder.apply(Op.NOT, decoder.apply(Op.SHIFT_LEFT, constant(-1, length.dtype), length))


def _field_operand(decoder: Decoder, value: Value, dtype: DType) -> Value:
    """The 32-bit forms read just the low byte of a position or length."""
    return decoder.resize(decoder.apply(Op.AND, value, 0xFF) if dtype.itemsize == 4 else value, dtype)


@decodes("bfe", is_pure=True)
def _extract_field(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("s32", "s64", "u32", "u64")]

    def compute(a: Value, position: Value, length: Value) -> Value:
        position, length = (_field_operand(decoder, value, dtype) for value in (position, length))
        shifted, mask = decoder.apply(Op.SHIFT_RIGHT, a, position), _ones(decoder, length)
        field = decoder.apply(Op.AND, shifted, mask)
        if not dtypes.is_signed(dtype):
            return field
        top = decoder.apply(Op.AND, decoder.apply(Op.SHIFT_RIGHT, shifted, decoder.apply(Op.SUB, length, 1)), 1)
        sign = decoder.apply(Op.AND, decoder.apply(Op.NEG, top), decoder.apply(Op.NOT, mask))
        return decoder.domain.select(decoder.apply(Op.EQ, length, 0), field, decoder.apply(Op.OR, field, sign))

    return decoder.computes(compute, dtype, dtype, U32, U32)


@decodes("bfi", is_pure=True)
def _insert_field(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("b32", "b64")]

    def compute(field: Value, into: Value, position: Value, length: Value) -> Value:
        position, length = (_field_operand(decoder, value, dtype) for value in (position, length))
        mask = decoder.apply(Op.SHIFT_LEFT, _ones(decoder, length), position)
        placed = decoder.apply(Op.AND, decoder.apply(Op.SHIFT_LEFT, field, position), mask)
        return decoder.apply(Op.OR, decoder.apply(Op.AND, into, decoder.apply(Op.NOT, mask)), placed)

    return decoder.computes(compute, dtype, dtype, dtype, U32, U32)


def _bit_count(decoder: Decoder, value: Value, wraps: bool) -> Value:
    return decoder.apply(Op.AND, value, 31) if wraps else decoder.apply(Op.MIN, value, 32)


@decodes("bmsk", is_pure=True)
def _bit_mask(decoder: Decoder) -> Step:
    decoder.require("b32")
    wraps = decoder.require("clamp", "wrap") == "wrap"

    def compute(position: Value, length: Value) -> Value:
        ones = _ones(decoder, _bit_count(decoder, length, wraps))
        return decoder.apply(Op.SHIFT_LEFT, ones, _bit_count(decoder, position, wraps))

    return decoder.computes(compute, U32, U32, U32)


@decodes("szext", is_pure=True)
def _extend_low_bits(decoder: Decoder) -> Step:
    dtype, wraps = TYPES[decoder.require("s32", "u32")], decoder.require("clamp", "wrap") == "wrap"

    def compute(a: Value, length: Value) -> Value:
        rest = decoder.apply(Op.SUB, constant(32, U32), _bit_count(decoder, length, wraps)).view(dtype)
        return decoder.apply(Op.SHIFT_RIGHT, decoder.apply(Op.SHIFT_LEFT, a, rest), rest)

    return decoder.computes(compute, dtype, dtype, U32)


# For each named mode of `prmt`, the selectors that its low two bits choose among.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@decodes("prmt", is_pure=True)
def _permute_bytes(decoder: Decoder) -> Step:
    decoder.require("b32")
    selectors = _PERMUTE_MODES.get(decoder.take(*_PERMUTE_MODES))
    domain = decoder.domain

    def fixed(a: Value, b: Value, selector: int) -> Value:
        """Moves whole halves where it can, so that packed floats stay themselves."""
        halves, result = [*decoder.unpack(a, 2), *decoder.unpack(b, 2)], []
        for pair in (selector & 0xFF, selector >> 8 & 0xFF):
            if pair in (0x10, 0x32, 0x54, 0x76):
                result.append(halves[(pair & 7) // 2])
                continue
            parts = [
                (domain.split(halves[(nibble & 7) // 2])[nibble & 1], nibble & 8) for nibble in (pair & 15, pair >> 4)
            ]
            result.append(decoder.pack([_sign_byte(decoder, byte) if sign else byte for byte, sign in parts]))
        return decoder.pack(result)

    def compute(a: Value, b: Value, selector: Value) -> Value:
        if selectors is not None:
            shift = decoder.resize(decoder.apply(Op.MUL, decoder.apply(Op.AND, selector, 3), 16), U64)
            selector = decoder.resize(decoder.apply(Op.SHIFT_RIGHT, np.array(selectors, "u2").view(U64), shift), U32)
        if not isinstance(selector, Abstract) and Abstract in (type(a), type(b)):
            choices = np.unique(selector)
            result = fixed(a, b, int(choices[0]))
            for choice in choices[1:]:
                result = domain.select(selector == choice, fixed(a, b, int(choice)), result)
            return result
        pool, parts = domain.join(a, b), []
        for position in range(4):
            nibble = decoder.apply(Op.SHIFT_RIGHT, selector, 4 * position)
            offset = decoder.resize(decoder.apply(Op.MUL, decoder.apply(Op.AND, nibble, 7), 8), U64)
            byte = decoder.resize(decoder.apply(Op.SHIFT_RIGHT, pool, offset), U8)
            parts.append(
                domain.select(
                    decoder.apply(Op.EQ, decoder.apply(Op.AND, nibble, 8), 0), byte, _sign_byte(decoder, byte)
                )
            )
        return decoder.pack(parts)

    return decoder.computes(compute, U32, U32, U32, U32)


def _sign_byte(decoder: Decoder, byte: Value) -> Value:
    return decoder.apply(Op.SHIFT_RIGHT, byte.view(S8), 7).view(U8)
