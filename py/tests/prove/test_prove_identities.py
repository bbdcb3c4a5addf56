"""Small pairs that must be proved, and near misses that must not."""

import math

import pytest

from support.proving import attempt

INF = math.inf
SIGN = 0x80000000

EQUAL = {
    "distributes": (lambda x, y, z: x * (y + z), lambda x, y, z: x.fma(y, z * x)),
    "rsqrt": (lambda x: x * (x * x + 1).rsqrt(), lambda x: x / (1 + x * x).sqrt()),
    "root over root": (lambda x: (x * x + 1) * (x * x + 1).rsqrt(), lambda x: (x * x + 1).sqrt()),
    "shared denominator": (lambda x, y: x * (1 / y), lambda x, y: x / y),
    "guarded denominator": (lambda x, y: (x * (1 / y)).where(y > 0, 0), lambda x, y: (x / y).where(y > 0, 0)),
    "max in any order": (lambda x, y, z: x.max(y).max(z.max(x)), lambda x, y, z: z.max_num(y).max(x)),
    "select as max": (lambda x, y: x.where(x >= y, y), lambda x, y: -(-x).min(-y)),
    "abs": (lambda x: x.abs(), lambda x: (-x).where(x < 0, x)),
    "mask as factor": (lambda x, y: y * (x > 0).to("f32"), lambda x, y: y.where(x.max(0) > 0, 0)),
    "leaky relu": (lambda x: x.max(x * 0.125), lambda x: x.where(x > 0, x * 0.125)),
    "threshold": (lambda x, t: x.where(x.abs() > t, 0), lambda x, t: x.where((x > t) | (x < -t), 0)),
    "neighbouring floats": (lambda x: x.where(x > 1, 0), lambda x: x.where(x >= 1 + 2**-23, 0)),
    "exp of a sum": (lambda x, y: (x + y).exp(), lambda x, y: x.exp() * y.exp()),
    "exp2": (lambda x: (x * math.log2(math.e)).exp2(), lambda x: x.exp()),
    "log2": (lambda x: (x * x + 1).log2() * math.log(2), lambda x: (x * x).log1p()),
    "tanh": (lambda x: (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()), lambda x: x.tanh()),
    "logistic": (lambda x: 0.5 + 0.5 * (0.5 * x).tanh(), lambda x: x.logistic()),
    "softplus": (lambda x: x + (-x).exp().log1p(), lambda x: (1 + x.exp()).log()),
    "exp of log": (lambda x, y: (x - (x.exp() + y.exp()).log()).exp(), lambda x, y: (x - y).logistic()),
    "log of a softmax": (
        lambda x, y: (x.exp() / (x.exp() + y.exp())).log(),
        lambda x, y: x - x.max(y) - ((x - x.max(y)).exp() + (y - x.max(y)).exp()).log(),
    ),
    "shifted maximum": (lambda x, y: (x + y).max(0).exp(), lambda x, y: x.max(-y).exp() * y.exp()),
    "sine and cosine": (lambda x: x.sin() * x.sin() + x.cos() * x.cos(), lambda x: x - x + 1),
    "factors as tensor cores take them": (
        lambda x, y: (x.to("bf16").to("f32") * y.to("bf16").to("f32")).exp(),
        lambda x, y: (x * y).exp(),
    ),
    "power": (lambda x: x * x * x, lambda x: x.pow(3)),
    "odd function": (lambda x: -(-x).erf(), lambda x: 1 - x.erfc()),
    "one third": (lambda x: x * (1 / 3), lambda x: x / 3),
    "reciprocal root": (lambda x: x * 32**-0.5, lambda x: x / 32**0.5),
    "folded product": (lambda x: x * (0.7978845608 * 0.044715), lambda x: 0.7978845608 * (x * 0.044715)),
    "folded in the reference": (lambda x: 0.7978845608 * (x * 0.044715), lambda x: x * (0.7978845608 * 0.044715)),
    "folded sum": (lambda x: x + 1.001, lambda x: x + 1 + 0.001),
    "max from minus infinity": (lambda x: x.max(-INF) + (x - INF).exp(), lambda x: x),
    "masked by data": (lambda x, m: x.where(m > 0, -INF).exp(), lambda x, m: x.exp().where(m > 0, 0)),
    "infinite results": (lambda x: x.where(x > 0, INF), lambda x: x.like(INF).where(x <= 0, x)),
    "both branches write": (
        lambda x, y: y.where(~(x > 0), x.where(x > 0, x.undefined())),
        lambda x, y: x.where(x > 0, y),
    ),
    "nested guard": (
        lambda x, y: x.where((x > 0) & (y.where(x > 0, y.undefined()) > 1), 0),
        lambda x, y: x.where((y > 1) & (x > 0), 0),
    ),
    "function of a constant": (lambda x: x * (x - x).cos(), lambda x: x),
    "sign flip": (lambda x: (x.view("u32") ^ SIGN).view("f32"), lambda x: -x),
    "sign clear": (lambda x: (x.view("u32") & (SIGN - 1)).view("f32"), lambda x: x.abs()),
    "copysign": (
        lambda x, y: (x.view("u32") & (SIGN - 1) | y.view("u32") & SIGN).view("f32"),
        lambda x, y: x.copysign(y),
    ),
    "bf16 shift": (
        lambda x: (x.to("bf16").view("u16").to("u32") << 16).view("f32") * 2,
        lambda x: 2 * x.to("bf16").to("f32"),
    ),
    "select in integer registers": (
        lambda x, y: (x * 2).view("u32").where(x > y, y.view("u32")).view("f32"),
        lambda x, y: (x + x).where(y < x, y),
    ),
}

EQUAL_WORDS = {
    "ring": (lambda x, y: (x + y) * (x - y), lambda x, y: x * x - y * y),
    "shift": (lambda x: (x << 3) + x, lambda x: x * 9),
    "xor in any order": (lambda x, y, z: x ^ y ^ z ^ x, lambda x, y, z: z ^ y),
    "carries": (lambda x, y: (x ^ y) + ((x & y) << 1), lambda x, y: x + y),
    "branchless abs": (lambda x: (x ^ x >> 31) - (x >> 31), lambda x: x.abs()),
    "wider result": (lambda x: x.to("s64"), lambda x: x),
}

# Each has a counterexample that the solver must find.
REFUTED = {
    "boundary": (lambda x: x.where(x.abs() >= 0.5, 0), lambda x: x.where((x > 0.5) | (x < -0.5), 0)),
    "free boundary": (lambda x, t: x.where(x.abs() >= t, 0), lambda x, t: x.where((x > t) | (x < -t), 0)),
    "one value": (lambda x: x.where(x.ne(1234.5), 0), lambda x: x),
    "one value under exp": (lambda x, y: (x.where(x.ne(3.25), 0) + y).tanh() * x, lambda x, y: (y + x).tanh() * x),
    "neighbouring thresholds": (lambda x: x.where(x > 0.1, 0), lambda x: x.where(x > 0.10000001, 0)),
    "threshold in disguise": (lambda x: x.where(x - 0.1 > 0, 0), lambda x: x.where(x - 0.10000001 > 0, 0)),
    "cancelled denominator": (lambda x, y: x * y / y, lambda x, y: x),
    "zero times a quotient": (lambda x, y: x + 0 * (1 / y), lambda x, y: x),
    "lost guard": (lambda x, y: x / y * (y > 0).to("f32"), lambda x, y: (x / y).where(y > 0, 0)),
    "cancelled mask": (
        lambda x, y: (x / (y * y + 1).where(x > 0, 0)).where(x > 0, 0),
        lambda x, y: x / (y * y + 1),
    ),
    "square of a root": (lambda x: x.sqrt() * x.sqrt(), lambda x: x),
    "root of a square": (lambda x: (x * x).sqrt(), lambda x: x),
    "exp of log": (lambda x: x.log().exp(), lambda x: x),
    "infinity minus infinity": (lambda x: (x.where(x < 99, -INF) - x.where(x < 99, -INF)).exp(), lambda x: x * 0 + 1),
    "undefined on one branch": (lambda x: x.where(x < 77, x.undefined()), lambda x: x),
}

REFUTED_WORDS = {
    "one integer": (lambda x: x.where(x.ne(987654321), 0), lambda x: x),
    "wrapped comparison": (lambda x, y: x - y < 0, lambda x, y: x < y),
    "wrapped square": (lambda x: x * x, lambda x: (x * x).abs()),
    "signed shift": (lambda x: x >> 1, lambda x: x / 2),
    "through a float": (lambda x: x.to("f32").to("s32") & 1, lambda x: x & 1),
    "unsigned result": (lambda x: x.view("u32"), lambda x: x.to("s64")),
}

NOT_PROVED = {
    "zero times undefined": (lambda x: x + 0 * x.undefined(), lambda x: x),
    "undefined guard": (lambda x: x.where((x > 0) | (x.undefined() > 0), 0), lambda x: x.max(0)),
    "undefined on both sides": (lambda x: x + x.undefined(), lambda x: x + x.undefined()),
    "misplaced epsilon": (lambda x: x * (x * x / (128 + 1e-5)).rsqrt(), lambda x: x / (x * x / 128 + 1e-5).sqrt()),
    "another epsilon": (lambda x: x * x + 1e-5, lambda x: x * x + 1e-6),
    "a tie in the exponent": (
        lambda x, y: ((x + 1).exp()).where(x > y, x.exp()),
        lambda x, y: ((x + 1).exp()).where(x >= y, x.exp()),
    ),
    "log of a product of negatives": (lambda x, y: x.log() + y.log(), lambda x, y: (x * y).log()),
    "nearly a third": (lambda x: x * 0.33333, lambda x: x / 3),
    "nearly log2(e)": (lambda x: (x * 1.4427).exp2(), lambda x: x.exp()),
    "coarser rounding": (lambda x, y: (x * y).to("bf16").to("f32"), lambda x, y: x * y),
    "lost rounding": (lambda x: x - x, lambda x: x - x.to("bf16").to("f32")),
    "lost test of a rounding": (lambda x: x.eq(x), lambda x: x.eq(x.to("bf16").to("f32"))),
    "lost test for NaN": (lambda x, y: x / y, lambda x, y: (x / y).where((x / y).eq(x / y), 0)),
}


@pytest.mark.parametrize("name", EQUAL)
def test_equal_reals(name):
    assert attempt(*EQUAL[name]).reason is None


@pytest.mark.parametrize("name", EQUAL_WORDS)
def test_equal_words(name):
    assert attempt(*EQUAL_WORDS[name], dtype="s32").reason is None


@pytest.mark.parametrize("name", REFUTED)
def test_solver_finds_a_counterexample(name):
    found = attempt(*REFUTED[name])
    assert found.failed, found.reason


@pytest.mark.parametrize("name", REFUTED_WORDS)
def test_solver_finds_a_counterexample_in_words(name):
    found = attempt(*REFUTED_WORDS[name], dtype="s32")
    assert found.failed or (name == "through a float" and found.reason), found.reason


@pytest.mark.parametrize("name", NOT_PROVED)
def test_never_proved(name):
    assert not attempt(*NOT_PROVED[name]).proved


def test_matched_constants_are_listed():
    assert "the constant 0.33333334 stands for 1 / 3" in attempt(*EQUAL["one third"]).proof.assumptions


def test_exact_constants_need_no_assumption():
    assert len(attempt(lambda x: x * 0.1 * 2, lambda x: (x + x) * 0.1).proof.assumptions) == 1


@pytest.mark.parametrize("fact", ["y > 0", "y != 0", "abs(y) > 2", "y > x * x", "y < -1 or y == 3"])
def test_assume_makes_a_denominator_safe(fact):
    assert attempt(*REFUTED["cancelled denominator"], assume=[fact]).proved


@pytest.mark.parametrize("fact", ["y >= 0", "x > 0", "y > x", "-1 < y < 1", "y ** 2 >= 0"])
def test_a_weaker_assume_does_not(fact):
    assert not attempt(*REFUTED["cancelled denominator"], assume=[fact]).proved


def test_assume_on_integers():
    assert attempt(*REFUTED_WORDS["signed shift"], dtype="s32", assume=["0 <= x < 100 or x == -100"]).proved
    assert attempt(*REFUTED_WORDS["signed shift"], dtype="s32", assume=["x % 2 == 0"]).proved
    assert attempt(*REFUTED_WORDS["signed shift"], dtype="s32", assume=["0 <= x < 100 or x == -99"]).failed
