"""Pallas kernels on x86: their values through HLO, and their races and bounds through Pallas's interpreter."""

from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import KernelFault

SOURCE = Path(__file__).parents[3] / "testdata" / "devices" / "pallas_kernels.py"
X = np.arange(16 * 128, dtype=np.float32).reshape(16, 128)


def declare(entry):
    return kernvet.jax_kernel(src=SOURCE, entry=entry, args=["y: out f32[16, 128]", "x: in f32[16, 128]"])


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ("writes_past_the_end", "out_of_bounds_write"),
        ("reads_past_the_end", "out_of_bounds_read"),
        ("both_cores_write_one_block", "race"),
    ],
)
def test_a_fault_is_found(entry, kind):
    with pytest.raises(KernelFault) as caught:
        kernvet.run(declare(entry), {"x": X})
    assert [finding.kind for finding in caught.value.findings] == [kind]


def test_a_copy_that_is_waited_for_too_late_fails_with_both_lines():
    (finding,) = kernvet.fuzz(declare("waits_too_late")).findings
    lines = SOURCE.read_text().splitlines()
    assert finding.kind == "race"
    assert {lines[site.line - 1].strip() for site in finding.sites} == {"copy.start()", "y_ref[...] = 2 * staged[...]"}


def test_a_right_kernel_runs_after_a_faulty_one():
    np.testing.assert_array_equal(kernvet.run(declare("waits_for_its_copy"), {"x": X})["y"], 2 * X)


def test_a_right_kernel_is_proved():
    assert kernvet.equiv(declare("doubles"), reference=lambda x: x + x).verdict == "proved"
