"""`cvt`."""

import ml_dtypes
import numpy as np

from kernvet.ptx.instructions import hardware, microscaling
from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes
from kernvet.ptx.instructions.floating import clamped, with_canonical_nans
from kernvet.ptx.instructions.integer import saturate
from kernvet.ptx.parse.syntax import TYPES
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F32, F64, S32, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Mode, Op, Rounding

_TO_WHOLE = {"rni": Op.ROUND_EVEN, "rzi": Op.TRUNC, "rmi": Op.FLOOR, "rpi": Op.CEIL}
_ELEMENTS = TYPES | {"e4m3": dtypes.BY_NAME["f8e4m3fn"], "e5m2": dtypes.BY_NAME["f8e5m2"]}
_TF32_LARGEST = float(np.uint32(0x7F7FE000).view(F32))


def _to_integer(decoder: Decoder, source: DType, result: DType) -> Function:
    op, mode = decoder.choose(_TO_WHOLE), Mode(flush=bool(decoder.take("ftz")))
    decoder.take("sat")
    domain = decoder.domain
    to_whole = decoder.function(op, source, mode) if op != Op.TRUNC else lambda value: value
    if source != F64 and result.itemsize != 8:
        return lambda value: domain.convert(to_whole(value), result)
    # Where either type is 64 bits wide, NaN gives the top bit alone.
    top_bit = constant(1 << 8 * result.itemsize - 1, result)
    return lambda value: domain.select(
        decoder.apply(Op.IS_NAN, value), top_bit, domain.convert(to_whole(value), result)
    )


def _to_float(decoder: Decoder, source: DType, result: DType, is_tf32: bool) -> Function:
    domain, op = decoder.domain, _TO_WHOLE.get(decoder.take(*_TO_WHOLE))
    mode, stays_finite = decoder.mode(), decoder.take("satfinite")
    if (op is not None and not dtypes.is_float(source)) or (is_tf32 and source != F32):
        raise decoder.unsupported()
    largest = _TF32_LARGEST if is_tf32 else float(ml_dtypes.finfo(result).max)

    def convert(value: Value) -> Value:
        if op is not None:
            value = decoder.function(op, source, Mode(flush=mode.flush))(value)
        if stays_finite:
            limit = constant(largest, source)
            value = decoder.apply(Op.MAX, decoder.apply(Op.MIN, value, limit), -limit)
        return domain.narrow(value, 8, 10, mode) if is_tf32 else domain.convert(value, result, mode)

    function = clamped(decoder, convert, result)
    # Widening bf16 is a shift, and double precision keeps a NaN's payload.
    if source != F64 and (source, result) != (BF16, F32):
        function = with_canonical_nans(decoder, function, result)
    if is_tf32 and domain.is_real:
        keeps_payload = mode.rounding == Rounding.NEAREST_AWAY and not stays_finite
        return hardware.to_tf32(decoder, function, keeps_payload)
    return function


def _scalar(decoder: Decoder, source_name: str, result_name: str) -> Function:
    source, result = _ELEMENTS[source_name], _ELEMENTS[result_name]
    if dtypes.is_float(result):
        return _to_float(decoder, source, result, result_name == "tf32")
    if dtypes.is_float(source):
        return _to_integer(decoder, source, result)
    if decoder.take("sat"):
        return lambda value: saturate(decoder, value, result)
    if result.itemsize < source.itemsize:
        return lambda value: decoder.low_bits(value, result)
    return lambda value: decoder.resize(value, result)


def _saturating_pack(decoder: Decoder) -> Step:
    name = decoder.require(*(f"{sign}{bits}" for sign in "su" for bits in (2, 4, 8, 16)))
    decoder.require("sat")
    decoder.require("s32")
    bits, apply = int(name[1:]), decoder.apply
    least = -(1 << bits - 1) if name[0] == "s" else 0

    def compute(high: Value, low: Value, rest: Value | None = None) -> Value:
        word = constant(0, S32) if rest is None else rest
        for value in (high, low):
            field = apply(Op.AND, apply(Op.MIN, apply(Op.MAX, value, least), least + 2**bits - 1), 2**bits - 1)
            word = apply(Op.OR, apply(Op.SHIFT_LEFT, word, bits), field)
        return word

    if bits == 16:
        return decoder.computes(compute, S32, S32, S32)
    decoder.require("b32")
    return decoder.computes(compute, S32, S32, S32, S32)


@decodes("cvt", is_pure=True)
def _convert(decoder: Decoder) -> Step:
    if decoder.take("pack"):
        return _saturating_pack(decoder)
    if set(microscaling.NAMES) & set(decoder.modifiers):
        return microscaling.convert(decoder)
    names = [name for name in TYPES if name not in ("pred", "s16x2", "u16x2", "f32x2")]
    result, source = decoder.require(*names), decoder.require(*names)
    element = source.removesuffix("x2")
    convert = _scalar(decoder, element, result.removesuffix("x2"))
    decoder.finish()
    if not result.endswith("x2") and not source.endswith("x2"):
        return decoder.computes(convert, TYPES[result], TYPES[source])
    if not result.endswith("x2"):
        raise decoder.unsupported()
    if not source.endswith("x2"):
        return decoder.computes(
            lambda high, low: decoder.pack([convert(low), convert(high)]), TYPES[result], TYPES[source], TYPES[source]
        )
    return decoder.computes(
        lambda pair: decoder.pack([convert(half.view(_ELEMENTS[element])) for half in decoder.unpack(pair, 2)]),
        TYPES[result],
        TYPES[source],
    )
