"""What a GPU gives where the ISA promises less, as recorded on an H200. Only real runs use it."""

import math

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Function, constant
from kernvet.ptx.loop.tensor_cores import TF32_BITS
from kernvet.spec.dtypes import F32, F64, U32, U64
from kernvet.values.domain import Value
from kernvet.values.ops import Mode, Op

_UPPER_WORD = 0xFFFF_FFFF_0000_0000
# Keeps the 24 leading bits of a float64.
_SINGLE_PRECISION = 0xFFFF_FFFF_E000_0000
_TURNS_PER_RADIAN = float(np.float32(0.5 / math.pi))
_LARGEST_FAST_DIVISOR = 2.0**126


def keeping_nans(decoder: Decoder, function: Function) -> Function:
    """`neg.f64` and `abs.f64` leave the sign of a NaN alone."""
    apply = decoder.apply
    return lambda a: decoder.domain.select(apply(Op.IS_NAN, a), apply(Op.ADD, a, 0), function(a))


def to_tf32(decoder: Decoder, convert: Function, keeps_payload: bool) -> Function:
    """A NaN is cut short like a number."""

    def compute(a: Value) -> Value:
        rounded = decoder.domain.select(decoder.apply(Op.IS_NAN, a), a, convert(a)) if keeps_payload else convert(a)
        return decoder.apply(Op.AND, rounded.view(U32), TF32_BITS).view(F32)

    return compute


def _periodic(decoder: Decoder, op: Op) -> Function:
    """The argument is first scaled to turns in single precision, so large ones lose their phase."""
    apply, convert = decoder.apply, decoder.domain.convert

    def compute(a: Value) -> Value:
        scaled = apply(Op.MUL, convert(a, F64, Mode(flush=True)), constant(_TURNS_PER_RADIAN, F64))
        turns = apply(Op.AND, scaled.view(U64), _SINGLE_PRECISION).view(F64)
        phase = apply(Op.COPYSIGN, apply(Op.SUB, turns, apply(Op.TRUNC, turns)), turns)
        return convert(apply(op, apply(Op.MUL, phase, constant(2 * math.pi, F64))), F32)

    return compute


def _on_upper_words(decoder: Decoder, function: Function) -> Function:
    def compute(a: Value) -> Value:
        result = function(decoder.apply(Op.AND, a.view(U64), _UPPER_WORD).view(F64))
        upper = decoder.apply(Op.AND, result.view(U64), _UPPER_WORD)
        return decoder.domain.select(decoder.apply(Op.IS_NAN, result), constant(0x7FFF_FFFF << 32, U64), upper).view(
            F64
        )

    return compute


def _fast_divide(decoder: Decoder, divide: Function) -> Function:
    """It multiplies by a reciprocal, which is zero for the largest divisors."""
    apply = decoder.apply

    def compute(a: Value, b: Value) -> Value:
        is_huge = apply(Op.LT, constant(_LARGEST_FAST_DIVISOR, b.dtype), apply(Op.ABS, b))
        return divide(a, decoder.domain.select(is_huge, apply(Op.MUL, b, constant(math.inf, b.dtype)), b))

    return compute


def approximation(decoder: Decoder, function: Function) -> Function:
    """For an `.approx` instruction, given the correctly rounded function."""
    if decoder.opcode in ("sin", "cos"):
        return _periodic(decoder, Op[decoder.opcode.upper()])
    if decoder.opcode == "div":
        return _fast_divide(decoder, function)
    return _on_upper_words(decoder, function) if decoder.instruction.name.endswith(".ftz.f64") else function
