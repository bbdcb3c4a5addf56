"""The exact domain against Python's own integers and fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, F64
from kernvet.values.exact import EXACT
from kernvet.values.ops import Mode, Op, Rounding

ROUNDINGS = [Rounding.NEAREST_EVEN, Rounding.ZERO, Rounding.DOWN, Rounding.UP]
INTEGERS = [dtypes.BY_NAME[f"{sign}{bits}"] for sign in "su" for bits in (4, 8, 16, 32, 64)]
REAL = {
    Op.ADD: lambda a, b, c: a + b,
    Op.SUB: lambda a, b, c: a - b,
    Op.MUL: lambda a, b, c: a * b,
    Op.DIV: lambda a, b, c: a / b,
    Op.FMA: lambda a, b, c: a * b + c,
}


def rounded(real, dtype, rounding):
    info = ml_dtypes.finfo(dtype)
    if real == 0:
        return 0.0
    exponent = abs(real).numerator.bit_length() - real.denominator.bit_length()
    exponent -= abs(real) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    to_whole = {Rounding.NEAREST_EVEN: round, Rounding.ZERO: math.trunc, Rounding.DOWN: math.floor}
    result = to_whole.get(rounding, math.ceil)(real / step) * step
    if abs(result) <= Fraction(float(info.max)):
        return float(result)
    overflows = rounding in (Rounding.NEAREST_EVEN, Rounding.UP if real > 0 else Rounding.DOWN)
    return (math.inf if overflows else float(info.max)) * (1 if real > 0 else -1)


def floats(dtype, seed, count=300):
    """Half of any magnitude, and half so close together that sums tie and cancel."""
    rng = np.random.default_rng(seed)
    wild = rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    near = (rng.integers(-40, 40, count) * 2.0 ** -rng.integers(0, ml_dtypes.finfo(dtype).nmant + 3, count)).astype(
        dtype
    )
    with np.errstate(invalid="ignore"):
        values = np.concatenate([wild, near]).astype(F64)
    return np.where(np.isfinite(values) & (values != 0), values, 1).astype(dtype)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=dtypes.name_of)
@pytest.mark.parametrize("op", REAL)
def test_arithmetic_rounds_once(op, dtype, rounding):
    operands = [floats(dtype, seed) for seed in range(3)]
    result = EXACT.apply(op, *operands[: 3 if op == Op.FMA else 2], mode=Mode(rounding))
    reals = (REAL[op](*(Fraction(float(x)) for x in row)) for row in zip(*operands, strict=True))
    assert result.dtype == dtype
    assert result.astype(F64).tolist() == [rounded(real, dtype, rounding) for real in reals]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=dtypes.name_of)
def test_conversions_round_once(dtype, rounding):
    rng = np.random.default_rng(1)
    ties = (floats(dtype, 2).astype(F64) * (1 + 2.0 ** -(ml_dtypes.finfo(dtype).nmant + 1)))[:, None]
    for source in (
        floats(F64, 0),
        (ties * [1, 1 + 2.0**-45]).ravel(),
        rng.integers(-(2**63), 2**63, 200) >> rng.integers(0, 60, 200),
    ):
        result = EXACT.convert(source, dtype, Mode(rounding))
        assert result.astype(F64).tolist() == [rounded(Fraction(x), dtype, rounding) for x in source.tolist()]


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtypes.name_of)
def test_integers_behave_as_machine_words(dtype):
    bits, info = dtypes.width(dtype), ml_dtypes.iinfo(dtype)
    edges = sorted(
        {x for x in (info.min, -3, -1, 0, 1, 2, 5, bits - 1, bits, info.max - 1, info.max) if info.min <= x <= info.max}
    )
    pairs = [(a, b) for a in edges for b in edges]

    def quotient(a, b):
        return math.trunc(Fraction(a, b)) if b else -1

    expected = {
        Op.MUL: lambda a, b: a * b,
        Op.MUL_HIGH: lambda a, b: a * b >> bits,
        Op.DIV: quotient,
        Op.REM: lambda a, b: a - b * quotient(a, b),
        Op.SHIFT_LEFT: lambda a, b: a << min(b % 2**bits, bits),
        Op.SHIFT_RIGHT: lambda a, b: a >> min(b % 2**bits, bits),
        Op.POPCOUNT: lambda a, b: (a % 2**bits).bit_count(),
        Op.LEADING_ZEROS: lambda a, b: bits - (a % 2**bits).bit_length(),
    }
    operands = [np.array(column, dtype) for column in zip(*pairs, strict=True)]
    for op, compute in expected.items():
        result = EXACT.apply(op, *operands[: 1 if op in (Op.POPCOUNT, Op.LEADING_ZEROS) else 2])
        assert [int(x) % 2**bits for x in result] == [compute(a, b) % 2**bits for a, b in pairs], op


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtypes.name_of)
def test_floats_saturate_to_integers(dtype):
    info = ml_dtypes.iinfo(dtype)
    result = EXACT.convert(np.array([np.nan, -np.inf, np.inf, 1e30, -1e30, 2.9, -0.9], F32), dtype)
    assert [int(x) for x in result] == [0, info.min, info.max, info.max, info.min, 2, 0]


def test_extrema_order_zeros_and_treat_nan_as_named():
    a, b = np.array([0.0, -0.0, np.nan, 1], F32), np.array([-0.0, 0.0, 2, np.nan], F32)
    shown = {op: str(EXACT.apply(op, a, b).tolist()) for op in (Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM)}
    assert shown == {
        Op.MIN: "[-0.0, -0.0, nan, nan]",
        Op.MAX: "[0.0, 0.0, nan, nan]",
        Op.MIN_NUM: "[-0.0, -0.0, 2.0, 1.0]",
        Op.MAX_NUM: "[0.0, 0.0, 2.0, 1.0]",
    }
