"""Integer arithmetic."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes
from kernvet.ptx.instructions.floating import FLOAT_TYPES, element_of, float_arithmetic, on_halves
from kernvet.ptx.parse.syntax import CARRY, TYPES
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import S64, U32, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

INTEGER_TYPES = ("s16", "s32", "s64", "u16", "u32", "u64")

_OPS = {
    "add": Op.ADD,
    "sub": Op.SUB,
    "div": Op.DIV,
    "rem": Op.REM,
    "min": Op.MIN,
    "max": Op.MAX,
    "neg": Op.NEG,
    "abs": Op.ABS,
}


def saturate(decoder: Decoder, value: Value, dtype: DType) -> Value:
    """The nearest integer that `dtype` holds."""
    own, wanted = np.iinfo(value.dtype), np.iinfo(dtype)
    if wanted.min > own.min:
        value = decoder.apply(Op.MAX, value, int(wanted.min))
    if wanted.max < own.max:
        value = decoder.apply(Op.MIN, value, int(wanted.max))
    return decoder.resize(value, dtype)


def _saturating(decoder: Decoder, op: Op, dtype: DType) -> Function:
    return lambda a, b: saturate(decoder, decoder.apply(op, decoder.resize(a, S64), decoder.resize(b, S64)), dtype)


def _remainder(decoder: Decoder, dtype: DType) -> Function:
    """By zero, hardware gives all ones, as it does for a quotient."""
    remainder, ones = decoder.function(Op.REM, dtype), constant(-1, dtype)
    return lambda a, b: decoder.domain.select(decoder.apply(Op.EQ, b, 0), ones, remainder(a, b))


def _at_least_zero(decoder: Decoder, function: Function) -> Function:
    return lambda a, b: decoder.apply(Op.MAX, function(a, b), 0)


@decodes(*_OPS, is_pure=True)
def _arithmetic(decoder: Decoder) -> Step:
    if decoder.peek_type() in FLOAT_TYPES and decoder.opcode != "rem":
        return float_arithmetic(decoder)
    if "cc" in decoder.modifiers:
        return _with_carry(decoder)
    name, op = decoder.require(*INTEGER_TYPES, "s16x2", "u16x2"), _OPS[decoder.opcode]
    dtype = element_of(name)
    function = decoder.function(op, dtype)
    if name == "s32" and op in (Op.ADD, Op.SUB) and decoder.take("sat"):
        function = _saturating(decoder, op, dtype)
    if op in (Op.MIN, Op.MAX) and decoder.take("relu"):
        function = _at_least_zero(decoder, function)
    if op == Op.REM:
        function = _remainder(decoder, dtype)
    if name.endswith("x2"):
        function = on_halves(decoder, function, dtype)
    return decoder.computes(function, TYPES[name], *[TYPES[name]] * (1 if op in (Op.NEG, Op.ABS) else 2))


def _product(decoder: Decoder, dtype: DType) -> tuple[Function, DType]:
    part = decoder.require("lo", "hi", "wide")
    if decoder.opcode.endswith("24"):

        def low_24_bits(value: Value) -> Value:
            return decoder.resize(decoder.apply(Op.SHIFT_RIGHT, decoder.apply(Op.SHIFT_LEFT, value, 8), 8), S64)

        def multiply_24_bits(a: Value, b: Value) -> Value:
            product = decoder.apply(Op.MUL, low_24_bits(a), low_24_bits(b))
            return decoder.resize(decoder.apply(Op.SHIFT_RIGHT, product, 16 if part == "hi" else 0), dtype)

        return multiply_24_bits, dtype
    if part != "wide":
        return decoder.function(Op.MUL if part == "lo" else Op.MUL_HIGH, dtype), dtype
    if dtype.itemsize == 8:
        raise decoder.unsupported()
    wide = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")
    multiply = decoder.function(Op.MUL, wide)
    return lambda a, b: multiply(decoder.resize(a, wide), decoder.resize(b, wide)), wide


@decodes("mul", "mad", "mul24", "mad24", is_pure=True)
def _multiply(decoder: Decoder) -> Step:
    if decoder.peek_type() in FLOAT_TYPES and decoder.opcode in ("mul", "mad"):
        return float_arithmetic(decoder)
    if "cc" in decoder.modifiers:
        return _with_carry(decoder)
    dtype = TYPES[decoder.require(*INTEGER_TYPES)]
    multiply, result = _product(decoder, dtype)
    if decoder.opcode.startswith("mul"):
        return decoder.computes(multiply, result, dtype, dtype)
    add = _saturating(decoder, Op.ADD, result) if decoder.take("sat") else decoder.function(Op.ADD, result)
    return decoder.computes(lambda a, b, c: add(multiply(a, b), c), result, dtype, dtype, result)


@decodes("addc", "subc", "madc", is_pure=True)
def _with_carry(decoder: Decoder) -> Step:
    """The flag holds the adder's carry, so after a subtraction it is set where nothing was borrowed."""
    dtype = TYPES[decoder.require(*INTEGER_TYPES)]
    word, sets_carry, uses_carry = dtypes.unsigned_of(dtype), decoder.take("cc"), decoder.opcode.endswith("c")
    subtracts = decoder.opcode.startswith("sub")
    multiply = _product(decoder, dtype)[0] if decoder.opcode.startswith("mad") else None
    target, *operands = decoder.operands(4 if multiply else 3)
    write, reads = decoder.writer(target, dtype), [decoder.reader(operand, dtype) for operand in operands]

    def step(lanes: Lanes) -> None:
        *factors, second = (read(lanes) for read in reads)
        first = (multiply(*factors) if multiply else factors[0]).view(word)
        second = decoder.apply(Op.NOT, second.view(word)) if subtracts else second.view(word)
        partial = decoder.apply(Op.ADD, first, second)
        total = decoder.apply(
            Op.ADD, partial, decoder.resize(lanes[CARRY.number], word) if uses_carry else int(subtracts)
        )
        write(lanes, total)
        if sets_carry:
            wrapped = decoder.apply(Op.OR, decoder.apply(Op.LT, partial, first), decoder.apply(Op.LT, total, partial))
            lanes[CARRY.number] = decoder.resize(wrapped, U32)

    return step


@decodes("sad", is_pure=True)
def _sum_of_absolute_difference(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require(*INTEGER_TYPES)]

    def compute(a: Value, b: Value, c: Value) -> Value:
        return decoder.apply(Op.ADD, decoder.apply(Op.SUB, decoder.apply(Op.MAX, a, b), decoder.apply(Op.MIN, a, b)), c)

    return decoder.computes(compute, dtype, dtype, dtype, dtype)


@decodes("dp4a", "dp2a", is_pure=True)
def _packed_dot(decoder: Decoder) -> Step:
    left, right = (TYPES[decoder.require("s32", "u32")] for _ in range(2))
    count = 4 if decoder.opcode == "dp4a" else 2
    first_byte = 2 if count == 2 and decoder.require("lo", "hi") == "hi" else 0

    def widen(part: Value, like: DType) -> Value:
        return decoder.resize(part.view(np.dtype(f"{like.kind}{part.dtype.itemsize}")), like).view(U32)

    def compute(a: Value, b: Value, total: Value) -> Value:
        for x, y in zip(decoder.unpack(a, count), decoder.unpack(b, 4)[first_byte:], strict=False):
            total = decoder.apply(Op.ADD, total, decoder.apply(Op.MUL, widen(x, left), widen(y, right)))
        return total

    return decoder.computes(compute, U32, U32, U32, U32)
