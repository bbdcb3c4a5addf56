"""What the reference shows about a kernel's use, and the inputs that follow from it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet import frontends
from kernvet.fuzz import campaign
from kernvet.fuzz.distributions import ORDINARY
from kernvet.fuzz.trial import Trial
from kernvet.support.deadlines import Deadline

ROWS = ["y: out f32[4, 16]", "x: in f32[4, 16]"]


def declare(function, reference, args=ROWS):
    return kernvet.jax_kernel(function, args=args, reference=reference)


def trial_of(reference, args=ROWS):
    kernel = declare(reference, reference, args)
    program = frontends.load(kernel, frontends.cases(kernel)[0])
    return Trial(program, frontends.load_reference(program), Deadline())


@pytest.mark.parametrize(
    ("reference", "has_logits"),
    [
        (lambda x: jax.nn.softmax(x), True),
        (lambda x: jax.nn.log_softmax(x, axis=0), True),
        (lambda x: jnp.broadcast_to(x.max(-1, keepdims=True), x.shape), True),
        (lambda x: jax.nn.standardize(x), False),
        (lambda x: jax.nn.relu(x), False),
        (lambda x: x + 1, False),
    ],
)
def test_logits_are_told_from_other_inputs(reference, has_logits):
    assert trial_of(reference).usage.logits == [("x",)] * has_logits


def test_padding_is_ignored_and_what_a_relu_drops_is_not():
    def reference(x, g):
        return jnp.where(jnp.arange(16) < 10, jnp.where(x > 0, g, 0), 0)

    trial = trial_of(reference, [*ROWS, "g: in f32[4, 16]"])
    ignored = trial.usage.ignored(trial.source.draw(ORDINARY, 0))
    assert np.array_equal(ignored["g"], np.broadcast_to(np.arange(16) >= 10, (4, 16)))


def test_an_online_softmax_must_survive_a_masked_start():
    def online(start):
        def kernel(x):
            first = jnp.maximum(x[:, :8].max(-1, keepdims=True), start)
            top = jnp.maximum(first, x.max(-1, keepdims=True))
            weights = jnp.concatenate([jnp.exp(x[:, :8] - first) * jnp.exp(first - top), jnp.exp(x[:, 8:] - top)], -1)
            return weights / weights.sum(-1, keepdims=True)

        return kernvet.fuzz(declare(kernel, lambda x: jax.nn.softmax(x)))

    assert "found on partly masked inputs" in online(-jnp.inf).findings[0].details
    assert (report := online(-3e38)).verdict == "passed" and not report.warnings, report


def test_nan_counts_where_the_reference_tests_for_it_and_not_in_argmax():
    assert kernvet.fuzz(declare(lambda x: x, lambda x: jnp.where(jnp.isnan(x), 0, x))).verdict == "failed"
    args = ["y: out s32[4]", "x: in f32[4, 16]"]
    skipping = declare(lambda x: jnp.where(x == x, x, -jnp.inf).argmax(-1), lambda x: x.argmax(-1), args)
    assert (report := kernvet.fuzz(skipping)).verdict == "passed" and not report.warnings, report


def test_a_costly_case_gets_every_kind_of_input(monkeypatch):
    kernel = declare(lambda x: jnp.exp(jax.nn.log_softmax(x)), lambda x: jax.nn.softmax(x))
    cheap = kernvet.fuzz(kernel).cases[0].fuzzing
    monkeypatch.setattr(campaign, "_WORK_BUDGET", 0)
    costly = kernvet.fuzz(kernel).cases[0].fuzzing
    assert costly.distributions == cheap.distributions and "wholly masked" in costly.distributions
    assert costly.runs < cheap.runs


def test_the_report_gives_each_outputs_resolution():
    def both(x):
        return jnp.tanh(x), jnp.tanh(x).astype(jnp.bfloat16)

    report = kernvet.fuzz(declare(both, both, ["wide: out f32[64]", "short: out bf16[64]", "x: in f32[64]"]))
    resolution = report.cases[0].fuzzing.resolution
    assert 1e-8 < resolution["wide"] < 1e-5 and 1e-3 < resolution["short"] < 1e-2
    assert "smallest relative error that would show: 4e-03 in short" in str(report)


def _guarded_softmax(x):
    weights = jnp.exp(x - jnp.maximum(x.max(-1, keepdims=True), -1e4))
    total = weights.sum(-1, keepdims=True)
    return jnp.where(total > 0, weights / total, 0)


def _unguarded_merge(a, b):
    top = jnp.maximum(a, b)
    return top + jnp.log(jnp.exp(a - top) + jnp.exp(b - top))


def _loss(select):
    return lambda x, t: select(t, t * jax.nn.log_softmax(x)).sum(-1)


@pytest.mark.parametrize(
    ("kernel", "reference", "args"),
    [
        (_guarded_softmax, lambda x: jax.nn.softmax(x), ROWS),
        (_unguarded_merge, lambda a, b: jnp.logaddexp(a, b), ["y: out f32[16]", "a: in f32[16]", "b: in f32[16]"]),
        (
            _loss(lambda t, terms: terms),
            _loss(lambda t, terms: jnp.where(t != 0, terms, 0)),
            ["y: out f32[4]", "x: in f32[4, 16]", "t: in f32[4, 16]"],
        ),
    ],
    ids=["a maximum that starts too high", "a merge of two empty parts", "a zero target"],
)
def test_a_fault_on_masked_logits_fails(kernel, reference, args):
    report = kernvet.fuzz(declare(kernel, reference, args))
    assert report.verdict == "failed" and "masked" in report.findings[0].details[-1], report
