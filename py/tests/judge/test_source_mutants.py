"""A small seeded run of the campaign in tools/benchmarks/source_mutants.py, and checks of its ground truth."""

from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.rewrites import c_source, float64, python_source
from support.rewrites.campaign import Campaign
from support.rewrites.judging import Judge, Judgement, Outcome
from support.rewrites.sample import Truth
from support.rewrites.subjects import subjects
from support.rewrites.truth import RIGHT_UP_TO, WRONG_FROM, GroundTruth

DATA = Path(__file__).parents[3] / "testdata" / "rewrites"


@cache
def subject(name):
    return next(each for each in subjects(DATA) if each.name == name)


def total(campaign, row):
    return sum(count for (family, each), count in campaign.tally.items() if each == row and family != "original")


@pytest.mark.parametrize("name", ["cuda_softplus", "c_normalize", "triton_rms_norm", "jax_layer_norm"])
def test_wrong_mutants_fail_and_right_rewrites_pass(name, tmp_path):
    campaign = Campaign(tmp_path, Judge(proof_seconds=0), wrong=3, right=1)
    campaign.add(subject(name))
    assert campaign.mistakes == []
    assert total(campaign, Outcome.CAUGHT_BY_FUZZ) >= 3
    assert total(campaign, Outcome.CLEAN) == 1


def test_a_judge_that_passes_everything_misses_every_wrong_mutant(tmp_path):
    campaign = Campaign(tmp_path, lambda _: Judgement("passed", "proved", "", [], [], 0), wrong=2, right=0)
    campaign.add(subject("c_log_sum_exp"))
    assert total(campaign, Truth.WRONG) == total(campaign, Outcome.MISSED) == len(campaign.mistakes) == 2
    assert len(list(tmp_path.glob("c_log_sum_exp/*/witness.npz"))) == 2


def test_the_ground_truth_tells_a_lost_answer_from_another_rounding(tmp_path):
    original = subject("c_log_sum_exp")
    truth = GroundTruth(original, 0, tmp_path)

    def error(rule):
        mutant = next(each for each in original.mutants() if each.rule == rule)
        return truth.error_of(original.loaded(original.with_text(mutant.text, tmp_path / rule)))

    assert error("start.zero").meaningful >= WRONG_FROM
    assert error("narrow.accumulator_f16").meaningful >= WRONG_FROM
    assert error("right.log2").anywhere <= RIGHT_UP_TO


def test_a_widened_function_keeps_what_its_own_types_lose():
    x = np.array([256], jnp.bfloat16)
    evaluate = float64.widened(jax.make_jaxpr(lambda x: x + 1 - x)(x))
    assert evaluate([x], 0)[0] == 1
    assert 0.1 < max(abs(evaluate([x], sample)[0].item() - 1) for sample in range(1, 5)) < 1.1


def test_c_rules_change_only_what_the_entry_reaches():
    text = "float g(float x) { return fabsf(x); }\nfloat h(float y) { return fabsf(y); }\nfloat f(float z) { g(z); }"
    [mutant] = c_source.mutants(text, "f", is_cuda=False, output_type=None)
    assert (mutant.rule, mutant.text) == ("dropped.abs", text.replace("fabsf(x)", "(x)"))


def test_python_rules_leave_addresses_alone():
    text = "def f(y, x, i, n):\n    tl.store(y + i * n, tl.abs(tl.load(x + i * n)))\n"
    [mutant] = python_source.mutants(text, "f", is_triton=True, output_type=None)
    assert (mutant.rule, mutant.text) == ("dropped.abs", text.replace("tl.abs", ""))
