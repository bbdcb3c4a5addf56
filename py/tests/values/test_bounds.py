"""Bounds must enclose what the exact domain computes, however the computation is arranged."""

import functools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernvet.spec.dtypes import BF16, BY_NAME, F16, F32, F64, PRED, S8, S32, U16, U32, U64
from kernvet.values.bounds import Bounds
from kernvet.values.bounds.accuracy import LIBM
from kernvet.values.bounds.records import OVERFLOW, UNDERFLOW
from kernvet.values.domain import Abstract
from kernvet.values.exact import EXACT
from kernvet.values.ops import NEAREST, Mode, Op, Rounding

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)
FLOATS = [F32, F64, F16, BF16]
BINARY = [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM, Op.POW, Op.ATAN2, Op.REM, Op.COPYSIGN]
UNARY = [Op.NEG, Op.ABS, Op.SIGN, Op.FLOOR, Op.CEIL, Op.ROUND_EVEN, *(op for op in LIBM if op not in BINARY)]
MODES = [NEAREST, NEAREST, NEAREST, Mode(Rounding.ZERO), Mode(Rounding.UP), Mode(flush=True)]


def numbers(rng, dtype, shape=64):
    info = ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        kinds = [
            rng.standard_normal(shape),
            rng.integers(-4, 5, shape),
            rng.standard_normal(shape) * 2.0 ** rng.integers(info.minexp - 4, info.maxexp - 2, shape),
            rng.choice([0.0, -0.0, 1.0, np.inf, -np.inf, np.nan], shape),
        ]
        return np.choose(rng.choice(4, shape, p=[0.55, 0.25, 0.15, 0.05]), kinds).astype(dtype)


def assert_encloses(domain, value, exact):
    mid, radius, flags = domain.enclose(value)
    with np.errstate(all="ignore"):
        got = np.asarray(exact).astype(F64)
        inside = (abs(got - mid) <= radius) | (got == mid) | np.isinf(radius) | np.isnan(got) & np.isnan(mid)
    wrong = ~inside & (flags & OVERFLOW == 0)
    assert not wrong.any(), (got[wrong], mid[wrong], radius[wrong])


def third(domain, dtype=F32):
    """Inexact values near 1/3, -2/3 and 1."""
    return domain.apply(Op.DIV, np.array([1, -2, 3], dtype), np.array(3, dtype))


@quick
@given(seeds, st.sampled_from(FLOATS))
def test_encloses_random_programs(seed, dtype):
    rng, domain = np.random.default_rng(seed), Bounds()
    values = [(array, array) for array in (numbers(rng, dtype) for _ in range(3))]
    for _ in range(10):
        picked = [values[index] for index in rng.integers(len(values), size=3)]
        kind, mode = rng.integers(8), MODES[rng.integers(len(MODES))] if dtype != F64 else NEAREST
        op, other = rng.choice(BINARY if kind < 3 else UNARY), FLOATS[rng.integers(4)]

        def step(d, a, b, c, kind=kind, op=op, other=other, mode=mode):
            if kind < 5:
                return d.apply(Op(op), *((a, b) if kind < 3 else (a,)), mode=mode)
            if kind == 5:
                return d.apply(Op.FMA, a, b, c, mode=mode)
            if kind == 6:
                return d.convert(d.convert(a, other, mode), dtype, mode)
            return d.select(d.apply(Op.LT, a, b), c, a)

        bounded, exact = step(domain, *(pair[0] for pair in picked)), step(EXACT, *(pair[1] for pair in picked))
        if not domain.overflow_escaped:
            assert_encloses(domain, bounded, exact)
        values.append((bounded, exact))


@quick
@given(seeds, st.sampled_from(FLOATS), st.integers(1, 40), st.sampled_from([0, 1, 100]))
def test_a_chain_of_adds_covers_any_order_and_contraction(seed, dtype, count, offset):
    rng, domain = np.random.default_rng(seed), Bounds()
    left, right = ((rng.standard_normal((count, 16)) + offset).astype(dtype), rng.random((count, 16)).astype(dtype))
    products = [domain.apply(Op.MUL, a, b) for a, b in zip(left, right, strict=True)]
    chained = functools.reduce(lambda a, b: domain.apply(Op.ADD, a, b), products)
    dotted = domain.matmul(left.T[:, None, :], right.T[:, :, None]).reshape(16)
    order = rng.permutation(count)
    fused = functools.reduce(lambda c, i: EXACT.apply(Op.FMA, left[i], right[i], c), order, np.zeros(16, dtype))
    for exact in (fused, EXACT.reduce(Op.ADD, EXACT.apply(Op.MUL, left[order], right[order]).T)):
        assert_encloses(domain, chained, exact)
        if dtype.itemsize >= 4:
            assert_encloses(domain, dotted, exact)


@quick
@given(seeds, st.sampled_from(FLOATS))
def test_matmul_encloses_special_and_inexact_operands(seed, dtype):
    rng, domain = np.random.default_rng(seed), Bounds()
    left, right, three = numbers(rng, dtype, (2, 5, 3)), numbers(rng, dtype, (3, 4)), np.array(3, dtype)
    bounded, exact = (d.matmul(d.apply(Op.DIV, left, three), right) for d in (domain, EXACT))
    assert_encloses(domain, bounded, exact)


def test_sums_of_small_integers_are_exact():
    signs, domain = np.random.default_rng(0).choice([-1, 1], (8, 4096)).astype(F32), Bounds()
    for value, exact in (
        (domain.matmul(signs, signs.T), signs @ signs.T),
        (domain.reduce(Op.ADD, signs), signs.sum(1)),
    ):
        bits, certain = domain.known(value)
        assert certain.all() and (bits == exact).all()


def test_a_sum_is_inexact_if_any_order_is():
    domain, big = Bounds(), np.array(2.0**24, F32)
    total = domain.apply(Op.ADD, domain.apply(Op.SUB, big, big), np.array(0.5, F32))
    assert_encloses(domain, total, np.float32(0))


def test_radii_are_tight_enough_to_judge_a_softmax():
    x, domain = np.random.default_rng(0).standard_normal((4, 1000)).astype(F32), Bounds()
    weights = domain.apply(Op.EXP, domain.apply(Op.SUB, x, domain.reduce(Op.MAX, x)[:, None]))
    mid, radius, _ = domain.enclose(domain.apply(Op.DIV, weights, domain.reduce(Op.ADD, weights)[:, None]))
    assert (radius < 1e-4 * mid).all()


def test_a_rounding_may_be_dropped_and_can_be_left_out_on_request():
    x = np.array([1.001], F32)
    lenient, demanding = Bounds(), Bounds(credited=F32)
    for exact in (x, x.astype(BF16)):
        assert_encloses(lenient, lenient.convert(x, BF16), exact)
    assert demanding.enclose(demanding.convert(x, BF16)).radius < 1e-6
    assert demanding.enclose(demanding.narrow(x, 8, 10)).radius < 1e-6


def test_overflow_and_underflow_are_remembered():
    domain, x = Bounds(), np.array([1e30, 1e-30, 2], F32)
    mid, _, flags = domain.enclose(domain.apply(Op.DIV, np.ones((), F32), domain.apply(Op.MUL, x, x)))
    assert mid[0] == 0 and (flags & (OVERFLOW | UNDERFLOW)).tolist() == [OVERFLOW, UNDERFLOW, 0]
    assert not domain.overflow_escaped
    domain.apply(Op.LT, domain.apply(Op.MUL, x, x), x)
    assert domain.overflow_escaped


def test_masking_with_the_lowest_float_does_not_overflow():
    domain = Bounds()
    masked = domain.apply(Op.EXP, domain.apply(Op.SUB, np.array(np.finfo(F32).min), third(domain)))
    _, radius, flags = domain.enclose(masked)
    assert (radius < 1e-30).all() and not (flags & OVERFLOW).any()


def test_a_comparison_in_doubt_selects_the_hull():
    domain = Bounds()
    below = domain.apply(Op.LT, third(domain), np.array(1, F32))
    assert domain.known(below)[1].tolist() == [True, True, False]
    chosen = domain.enclose(domain.select(below, np.array(10, S32), np.array(20, S32)))
    assert (chosen.low.tolist(), chosen.high.tolist()) == ([10, 10, 10], [10, 10, 20])
    assert domain.apply(Op.AND, below, np.array(False)).tolist() == [False] * 3


def test_an_integer_near_a_tie_allows_both_neighbours():
    domain = Bounds()
    rounded = domain.apply(Op.ROUND_EVEN, domain.apply(Op.MUL, third(domain), np.array(2.5, F32)))
    clamped = domain.convert(domain.apply(Op.MIN, domain.convert(rounded, S32), np.array(127, S32)), S8)
    result = domain.enclose(clamped)
    assert (result.low.tolist(), result.high.tolist()) == ([1, -2, 2], [1, -2, 3])


@pytest.mark.parametrize("dtype", [dtype for dtype in BY_NAME.values() if dtype.kind != "c"], ids=str)
def test_lift_loses_nothing(dtype):
    raw = np.random.default_rng(0).integers(0, 2 if dtype == PRED else 256, 64 * dtype.itemsize, np.uint8)
    bits, certain = Bounds().known(Bounds().lift(raw.view(dtype)))
    assert certain.all() and bits.tobytes() == raw.tobytes()


def assert_same(domain, first, second):
    for ours, theirs in zip(domain.enclose(first)[:2], domain.enclose(second)[:2], strict=True):
        np.testing.assert_allclose(ours, theirs)


def test_packed_halves_round_trip():
    domain = Bounds()
    low, high = third(domain, F16), domain.apply(Op.NEG, third(domain, F16))
    quad = domain.join(domain.join(low, high), domain.join(np.ones(3, F16), low))
    assert quad.dtype == U64
    halves = [half for pair in domain.split(quad) for half in domain.split(pair)]
    for half, original in zip(halves, (low, high, np.ones(3, F16), low), strict=True):
        assert_same(domain, half.view(F16), original)
    double = third(domain, F64)
    assert_same(domain, domain.join(*domain.split(double)).view(F64), double)


def test_bfloat16_widens_by_shifts_and_masks():
    domain = Bounds()
    low, high = third(domain, BF16), domain.apply(Op.NEG, third(domain, BF16))
    shifted = domain.apply(Op.SHIFT_LEFT, domain.convert(high.view(U16), U32), np.array(16, U32))
    packed = domain.apply(Op.OR, shifted, domain.convert(low.view(U16), U32))
    assert_same(domain, domain.apply(Op.SHIFT_LEFT, packed, np.array(16, U32)).view(F32), low)
    assert_same(domain, domain.apply(Op.AND, packed, np.array(0xFFFF0000, U32)).view(F32), high)


@pytest.mark.parametrize(("op", "mask"), [(Op.XOR, 1 << 31), (Op.OR, 1 << 31), (Op.AND, 1 << 31), (Op.AND, 2**31 - 1)])
def test_sign_bit_tricks_keep_a_float_bounded(op, mask):
    domain = Bounds()
    bounded, exact = (d.apply(op, third(d).view(U32), np.array(mask, U32)).view(F32) for d in (domain, EXACT))
    assert_encloses(domain, bounded, exact)
    assert (domain.enclose(bounded).radius < 1e-6).all()


def test_other_bit_tricks_and_undefined_memory_are_unknown():
    domain = Bounds()
    tricked = domain.apply(Op.ADD, third(domain).view(U32), np.array(1, U32)).view(F32)
    poisoned = domain.apply(Op.MUL, domain.undefined((3,), F32), np.zeros((), F32))
    for value in (tricked, poisoned):
        assert isinstance(value, Abstract) and np.isinf(domain.enclose(value).radius).all()


@quick
@given(seeds, st.sampled_from([S8, S32, U32]))
def test_integers_in_doubt_enclose_both_outcomes(seed, dtype):
    rng, domain = np.random.default_rng(seed), Bounds()
    first, second, other = (rng.integers(-130, 130, 32).astype(dtype) for _ in range(3))
    either = domain.select(domain.undefined((32,), PRED), first, second)
    for op in (Op.ADD, Op.SUB, Op.MUL, Op.MAX, Op.LT, Op.LE, Op.EQ, Op.AND, Op.XOR, Op.SHIFT_RIGHT, Op.DIV):
        for outcome in (first, second):
            for target in (S8, U64, F32):
                bounded = domain.convert(domain.apply(op, either, other), target)
                assert_encloses(domain, bounded, EXACT.convert(EXACT.apply(op, outcome, other), target))
