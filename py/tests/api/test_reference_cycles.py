"""A finished check frees its arrays at once.

Python's collector counts objects, not bytes, so the few huge arrays that cycles hold would pile up over many cases.
"""

import gc
import runpy
import types
from pathlib import Path

import pytest

import kernvet

SOURCE = """
import jax

def kernel(x):
    return jax.nn.softmax(x)

def reference(x):
    return jax.numpy.exp(jax.nn.log_softmax(x))
"""


def softmax_in_jax(folder):
    (source := folder / "softmax.py").write_text(SOURCE)
    reference = kernvet.jax_kernel(source, "reference")
    return kernvet.jax_kernel(source, "kernel", ["y: out f32[4]", "x: in f32[4]"], reference=reference)


def flag_in_cuda(folder):
    return runpy.run_path(str(Path(__file__).parents[3] / "testdata/cases/ordering/relaxed_acquire/case.py"))["fixed"]


def name_of(thing):
    named = thing if isinstance(thing, types.FunctionType) else type(thing)
    return f"{named.__module__}.{named.__qualname__}"


@pytest.mark.parametrize("declare", [softmax_in_jax, flag_in_cuda])
@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv], ids=["fuzz", "equiv"])
def test_a_check_leaves_nothing_to_the_collector(check, declare, tmp_path):
    kernel = declare(tmp_path)
    check(kernel)  # Imports leave cycles of their own.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert check(kernel).ok
        gc.collect()
        left = {name_of(thing) for thing in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert sorted(name for name in left if name.startswith("kernvet.")) == []
