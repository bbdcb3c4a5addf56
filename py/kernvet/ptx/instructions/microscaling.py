"""`cvt` to and from pairs of 4-bit floats, and pairs of the powers of two that scale them."""

from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, U8, U16, U32, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_E2M1, _E8M0 = dtypes.BY_NAME["f4e2m1fn"], dtypes.BY_NAME["f8e8m0fnu"]
_PAIRS = {"f16x2": F16, "bf16x2": BF16}
NAMES = ("e2m1x2", "ue8m0x2")
_LARGEST_E2M1 = 6.0
_MANTISSA, _INFINITY = 0x7FFFFF, 0x7F800000


def convert(decoder: Decoder) -> Step:
    result, source = (decoder.require(*NAMES, *_PAIRS, "f32") for _ in range(2))
    if source in NAMES and result in _PAIRS:
        decoder.require("rn")
        return _widen(decoder, source, _PAIRS[result])
    if source in NAMES or result not in NAMES:
        raise decoder.unsupported()
    is_fp4 = result == "e2m1x2"
    narrow, apply = (_to_e2m1 if is_fp4 else _to_e8m0)(decoder), decoder.apply

    def packed(high: Value, low: Value) -> Value:
        high, low = (narrow(decoder.domain.convert(each, F32)) for each in (high, low))
        return apply(Op.OR, apply(Op.SHIFT_LEFT, high, 4), low) if is_fp4 else decoder.pack([low, high])

    if source == "f32":
        return decoder.computes(packed, U8 if is_fp4 else U16, F32, F32)
    return decoder.computes(
        lambda pair: packed(*(half.view(_PAIRS[source]) for half in decoder.unpack(pair, 2)[::-1])),
        U8 if is_fp4 else U16,
        U32,
    )


def _widen(decoder: Decoder, source: str, dtype: DType) -> Step:
    def widened(pair: Value) -> Value:
        if source == "e2m1x2":
            halves = [
                half.view(_E2M1) for half in (decoder.apply(Op.AND, pair, 15), decoder.apply(Op.SHIFT_RIGHT, pair, 4))
            ]
        else:
            halves = [half.view(_E8M0) for half in decoder.unpack(pair, 2)]
        return decoder.pack([decoder.domain.convert(decoder.domain.convert(half, F32), dtype) for half in halves])

    return decoder.computes(widened, U32, U8 if source == "e2m1x2" else U16)


def _to_e2m1(decoder: Decoder) -> Function:
    """NaN gives the largest number."""
    decoder.require("rn")
    decoder.require("satfinite")
    apply, limit = decoder.apply, constant(_LARGEST_E2M1, F32)
    return lambda value: decoder.domain.convert(apply(Op.MAX, apply(Op.MIN_NUM, value, limit), -limit), _E2M1).view(U8)


def _to_e8m0(decoder: Decoder) -> Function:
    """The sign is ignored. The least power is 2^-127, which is halfway up the subnormal numbers."""
    rounds_up, largest = decoder.require("rz", "rp") == "rp", 254 if decoder.take("satfinite") else 255
    apply, select = decoder.apply, decoder.domain.select

    def narrow(value: Value) -> Value:
        size = apply(Op.AND, value.view(U32), _INFINITY | _MANTISSA)
        raised = apply(Op.ADD, size, _MANTISSA * rounds_up)
        power = apply(Op.MIN, apply(Op.SHIFT_RIGHT, raised, 23), largest)
        power = select(apply(Op.LE, size, _MANTISSA // 2 + 1), constant(0, U32), power)
        return decoder.low_bits(select(apply(Op.LE, size, _INFINITY), power, constant(255, U32)), U8)

    return narrow
