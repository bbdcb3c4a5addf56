"""What counts as a finding, a warning, or another way to round."""

import numpy as np
import pytest

from kernvet.fuzz.campaign import Campaign
from kernvet.fuzz.trial import Trial
from kernvet.spec.dtypes import BF16, F16, F32, F64, S32, U32
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome
from support.formulas import Formula

ROWS = ["y: out f32[4, 64]", "x: in f32[4, 64]"]


def trial_of(kernel, reference, args=ROWS, **attributes):
    return Trial(Formula(kernel, args, **attributes), reference and Formula(reference, args), Deadline())


def fuzz(kernel, reference, args=ROWS, seed=0, **attributes):
    return Campaign(trial_of(kernel, reference, args, **attributes), Settings(seed=seed)).run()


def kinds(findings):
    return [finding.kind for finding in findings]


def softmax(m, x):
    weights = m.exp(m.sub(x, m.largest(x)))
    return m.div(weights, m.total(weights))


def fast_softmax(m, x):
    weights = m.exp2(m.mul(m.sub(x, m.largest(x)), 1.4426950408889634))
    return m.mul(weights, m.div(np.ones((), F32), m.total(weights[..., ::-1])))


def layer_norm(m, x, eps=1e-5):
    centred = m.sub(x, m.div(m.total(x), 64))
    return m.div(centred, m.sqrt(m.add(m.div(m.total(m.mul(centred, centred)), 64), eps)))


def one_pass_layer_norm(m, x):
    mean = m.mul(m.total(x), 1 / 64)
    variance = m.sub(m.mul(m.total(m.mul(x, x)), 1 / 64), m.mul(mean, mean))
    return m.mul(m.sub(x, mean), m.rsqrt(m.add(variance, 1e-5)))


def tanh_by_exp(m, x):
    return m.sub(np.ones((), F32), m.div(np.array(2, F32), m.add(m.exp(m.mul(x, 2)), 1)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (fast_softmax, softmax),
        (
            lambda m, x: m.mul(m.mul(x, 0.5), m.add(tanh_by_exp(m, x), 1)),
            lambda m, x: m.mul(x, m.logistic(m.mul(x, 2))),
        ),
        (lambda m, x: m.mul(x, 0.1), lambda m, x: m.div(x, 10)),
        (lambda m, x: m.mul(x, 0.70710683), lambda m, x: m.mul(x, 0.70710677)),
    ],
)
def test_other_roundings_pass(kernel, reference, seed):
    result = fuzz(kernel, reference, seed=seed)
    assert (result.verdict, result.fuzzing.cells_judged) == ("passed", 256), result


def test_a_wrong_epsilon_is_found_and_described():
    (finding,) = fuzz(lambda m, x: layer_norm(m, x, eps=1e-6), layer_norm).findings
    assert (finding.kind, finding.buffer, len(finding.index)) == ("wrong_value", "y", 2)
    assert "expected" in finding.message and "±" in finding.message and "of 256 cells" in finding.details[0]


def test_a_fault_at_one_constant_is_found_and_shrunk():
    def cut(compare):
        return lambda m, x: m.domain.select(getattr(m, compare)(x, 0.3), np.zeros((), F32), x)

    (finding,) = fuzz(cut("lt"), cut("le"), constants=(0.3,)).findings
    assert "is 0.3, expected 0.0" in finding.message and finding.details[0].startswith("1 of 256")


def test_one_term_dropped_from_a_long_sum_is_found():
    args = ["y: out f32[1]", "x: in f32[100000]"]
    assert kinds(fuzz(lambda m, x: m.total(x[1:]), lambda m, x: m.total(x), args).findings) == ["wrong_value"]


def test_a_softmax_that_forgets_the_maximum_fails():
    result = fuzz(lambda m, x: m.div(m.exp(x), m.total(m.exp(x))), softmax)
    assert kinds(result.findings) == ["special_value"]


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (one_pass_layer_norm, layer_norm),
        (tanh_by_exp, lambda m, x: m.tanh(x)),
        (lambda m, x: m.log(m.add(m.abs(x), 1)), lambda m, x: m.log1p(m.abs(x))),
    ],
)
def test_a_formula_that_loses_the_answer_fails(kernel, reference):
    assert fuzz(kernel, reference).verdict == "failed"
    assert fuzz(kernel, kernel).verdict == "passed"


@pytest.mark.parametrize(
    ("kernel", "reference", "warnings"),
    [
        (lambda m, x: m.max_num(x, 1), lambda m, x: m.max(x, 1), set()),  # needs a NaN
        (lambda m, x: m.sub(np.zeros((), F32), x), lambda m, x: m.neg(x), set()),  # the sign of zero
        (lambda m, x: m.sqrt(m.mul(x, x)), lambda m, x: m.abs(x), {"special_value"}),  # needs inputs of 10^19
    ],
)
def test_only_a_loss_of_range_warns(kernel, reference, warnings):
    result = fuzz(kernel, reference)
    assert (result.verdict, set(kinds(result.warnings))) == ("passed", warnings)


@pytest.mark.parametrize("kernel", [lambda m, x: m.mul(x, 0), lambda m, x: m.sub(m.add(m.mul(x, 1e-30), 1), 1)])
def test_zeros_never_pass_for_a_tiny_result(kernel):
    assert kinds(fuzz(kernel, lambda m, x: m.mul(x, 1e-30)).findings) == ["wrong_value"]


def through(dtype):
    return lambda m, x: m.mul(m.domain.convert(m.domain.convert(x, dtype), F32), 3)


def test_the_outputs_type_sets_the_precision():
    (finding,) = fuzz(through(F16), through(F32)).findings
    assert "less precise" in finding.details[0]
    assert fuzz(lambda m, x: m.mul(m.domain.narrow(x, 8, 10), 3), through(F32)).verdict == "failed"


def test_an_output_may_round_into_its_declared_type():
    args = ["y: out bf16[64]", "x: in f32[64]"]
    result = fuzz(lambda m, x: m.domain.convert(m.tanh(x), BF16), lambda m, x: m.tanh(m.domain.convert(x, F64)), args)
    assert result.verdict == "passed"


def test_a_dropped_rounding_warns():
    result = fuzz(through(F32), through(BF16))
    assert result.verdict == "passed" and "lost_rounding" in kinds(result.warnings)
    assert not fuzz(through(BF16), through(BF16)).warnings


def test_a_run_outside_its_own_bounds_is_a_miscompile():
    (finding,) = fuzz(lambda m, x: m.mul(x, 3.001 if m.domain is EXACT else 3), lambda m, x: m.mul(x, 3)).findings
    assert "miscompiled" in finding.details[0]


def test_quantising_may_fall_on_either_side_of_a_tie():
    def quantise(scale):
        return lambda m, x: m.domain.convert(m.round_even(scale(m, x)), S32)

    args, reference = ["y: out s32[4096]", "x: in f32[4096]"], quantise(lambda m, x: m.div(x, 0.2))
    assert fuzz(quantise(lambda m, x: m.mul(x, 5)), reference, args).verdict == "passed"
    assert fuzz(lambda m, x: m.domain.convert(m.mul(x, 5), S32), reference, args).verdict == "failed"


def test_wide_integers_are_compared_exactly():
    args = ["y: out u64[8]", "x: in u64[8]"]
    assert fuzz(lambda m, x: m.add(x, 2**60), lambda m, x: m.add(x, 2**60 + 1), args).verdict == "failed"


@pytest.mark.parametrize(("factor", "verdict"), [(3, "passed"), (3.5, "failed")])
def test_a_kernel_that_cannot_be_bounded_fails_only_when_far_off(factor, verdict):
    def truncating(m, x):
        return getattr(m, "and")(m.div(x, factor).view(U32), 0xFFFFFFF0).view(F32)

    assert fuzz(truncating, lambda m, x: m.div(x, 3)).verdict == verdict


def deep(flaw=1.0):
    def network(m, x, w):
        for layer in range(8):
            x = layer_norm(m, m.add(x, m.tanh(m.mul(m.domain.matmul(x, w), 0.125 * (flaw if layer == 3 else 1)))))
        return x

    return network


def test_a_deep_graph_is_judged_by_sampled_radii():
    rng, args = np.random.default_rng(0), [*ROWS, "w: in f32[64, 64]"]
    inputs = {"x": rng.standard_normal((4, 64), F32), "w": rng.standard_normal((64, 64), F32)}
    assert trial_of(deep(), deep(), args).expectation(inputs, thorough=False).judged_share == 0
    assert trial_of(deep(), deep(), args).expectation(inputs, thorough=True).judged_share > 0.9
    assert not trial_of(deep(1 + 2**-23), deep(), args).check(inputs).findings
    assert kinds(trial_of(deep(1.02), deep(), args).check(inputs).findings) == ["wrong_value"]


def test_too_few_judged_cells_is_unknown():
    def in_doubt(m, x):
        if m.domain is not EXACT:
            raise Undecided("an address is in doubt")
        return x

    result = fuzz(lambda m, x: m.add(x, 1), in_doubt)
    assert result.verdict == "unknown" and "0 of the 256 cells of `y`" in result.reason and "in doubt" in result.reason
    assert fuzz(lambda m, x: x, in_doubt).verdict == "passed"


def test_a_reference_that_is_always_nan_judges_nothing():
    def invalid(m, x):
        return m.sqrt(m.sub(m.neg(m.abs(x)), 1))

    assert fuzz(invalid, invalid).verdict == "unknown"


def test_no_reference_says_that_values_went_unchecked():
    result = fuzz(lambda m, x: x, None)
    assert (result.verdict, result.fuzzing.cells) == ("passed", 0) and "no reference" in result.reason


@pytest.mark.parametrize(("count", "expected"), [(5, []), (4, ["unwritten_output"]), (6, ["wrong_value"])])
def test_a_partial_output_writes_what_the_reference_writes(count, expected):
    def first(cells):
        mask = np.arange(8) < cells
        return lambda m, x: Outcome({"y": m.domain.select(mask, x, m.domain.undefined((8,), F32))}, {"y": mask})

    result = fuzz(first(count), first(5), ["y: out f32[8] partial", "x: in f32[8]"])
    assert (kinds(result.findings), result.verdict) == (expected, "failed" if expected else "passed")


def test_an_excused_finding_does_not_end_the_search():
    def faulty(m, x):
        return m.add(m.div(m.exp(x), m.total(m.exp(x))), 1)

    settings = Settings(excused=lambda finding: finding.kind == "wrong_value")
    assert kinds(Campaign(trial_of(faulty, softmax), settings).run().findings) == ["wrong_value", "special_value"]


def test_rounding_in_the_finite_cells_of_a_run_with_nan_does_not_warn():
    assert not fuzz(lambda m, x: m.sub(m.add(x, 1), 1), lambda m, x: m.add(x, 0), assume=["not abs(x) < 1e-4"]).warnings


def test_a_variance_that_cancels_below_zero_fails():
    def mean(m, x):
        return m.div(m.total(x), 48)

    def one_pass(m, x):
        return m.sqrt(m.add(m.sub(mean(m, m.mul(x, x)), m.mul(mean(m, x), mean(m, x))), 1e-5))

    def two_passes(m, x):
        centred = m.sub(x, mean(m, x))
        return m.sqrt(m.add(mean(m, m.mul(centred, centred)), 1e-5))

    result = fuzz(one_pass, two_passes, ["y: out f32[8, 1]", "x: in f32[8, 48]"])
    finding = result.findings[0]
    assert "is nan" in finding.message and "found on level inputs" in finding.details


@pytest.mark.parametrize(("dtype", "verdict"), [("f32", "failed"), ("bf16", "passed")])
def test_short_arithmetic_is_no_excuse_for_losing_a_wide_input(dtype, verdict):
    def cosine(through):
        def formula(m, x):
            angle = m.domain.convert(m.mul(m.domain.convert(x, F32), 3), through)
            return m.domain.convert(m.cos(m.domain.convert(angle, F32)), BF16)

        return formula

    assert fuzz(cosine(BF16), cosine(F32), ["y: out bf16[64]", f"x: in {dtype}[64]"]).verdict == verdict
