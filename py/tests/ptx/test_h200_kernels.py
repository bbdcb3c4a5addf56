"""Kernels from nvcc and Triton against what an H200 made of them."""

import ml_dtypes
import numpy as np
import pytest

from kernvet.values.bounds import Bounds
from support.recordings import H200, launch, recorded_kernel

NAMES = sorted(folder.name for folder in (H200 / "kernels").iterdir())
# These rest on `.approx` instructions, whose last bits are not modelled.
APPROXIMATE = ("gelu", "rotary", "attention", "softmax")


@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_gives_the_hardwares_output(name):
    launched, inputs, recorded = recorded_kernel(name)
    outcome = launch(*launched, inputs)
    assert [fault.message for fault in outcome.faults] == []
    for buffer, expected in recorded.items():
        actual = outcome.outputs[buffer]
        if any(word in name for word in APPROXIMATE):
            error = np.abs(actual.astype(float) - expected).max()
            assert error <= float(ml_dtypes.finfo(expected.dtype).eps) * np.abs(expected).max()
        else:
            assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", [name for name in NAMES if "matmul" in name or "attention" in name])
def test_the_bounds_of_tensor_cores_hold_the_hardwares_output(name):
    launched, inputs, recorded = recorded_kernel(name)
    domain = Bounds()
    outcome = launch(*launched, inputs, domain)
    for buffer, expected in recorded.items():
        mid, radius, _ = domain.enclose(outcome.outputs[buffer])
        assert (np.abs(expected - mid) <= radius).all()
        assert np.median(radius) < 0.05 * np.abs(mid).mean()
