import random

import jax
import jax.numpy as jnp

import kernvet
from kernvet.layout import pipeline
from kernvet.layout.graph import order_of
from kernvet.layout.policies import Policy


def everything(x):
    """A loop that XLA compiles whole, constants, calls of local functions, and a comparator that is no kernel."""
    looped = jax.lax.fori_loop(0, 3, lambda k, a: a.at[k].add(jnp.sin(a[k + 1])), x)
    return jnp.sort(looped).at[jnp.argmax(x, 1)].add(1.0, mode="drop")


def shuffled(graph):
    rng = random.Random(0)
    return order_of(graph, rng.sample(range(len(graph.blocks)), len(graph.blocks)))


def test_xlas_kernels_give_the_same_bytes_in_a_random_order(monkeypatch):
    plan = pipeline.Plan
    monkeypatch.setattr(pipeline, "Plan", lambda **fields: plan(**fields, policy=Policy("shuffled", shuffled)))
    report = kernvet.layout(kernvet.jax_kernel(src=everything, args=["y: out f32[4, 70]", "x: in f32[4, 70]"]))
    assert report.verdict == "passed", str(report)
    layout = report.cases[0].layout
    assert layout.hot_functions >= 3
    assert layout.after.taken_branches > layout.before.taken_branches > 0


def test_a_module_with_no_generated_code_says_so():
    report = kernvet.layout(kernvet.jax_kernel(src=lambda x: x, args=["y: out f32[4]", "x: in f32[4]"]))
    assert report.verdict == "passed"
    assert "no generated code ran" in str(report)
