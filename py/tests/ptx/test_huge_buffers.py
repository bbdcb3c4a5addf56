from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet.spec.folding import CELLS_PER_RUN, RUNS

SOURCE = Path(__file__).parents[3] / "testdata" / "memory" / "far_apart.cu"
STRIDE = 800_000_000
HUGE = f"f32[{3 * STRIDE + 1}]"


def declare(entry, y="out f32[4]", x=f"in {HUGE}", stride=STRIDE):
    args = [f"y: {y}", f"x: {x}", f"stride: s64 = {stride}"]
    return kernvet.cuda_kernel(src=SOURCE, entry=entry, args=args, grid=[1], block=[4])


@pytest.mark.parametrize("check", [kernvet.fuzz, kernvet.equiv])
def test_an_offset_that_overflows_is_found_in_a_flat_buffer(check):
    (finding,) = check(declare("gather_in_32_bits"), reference=declare("gather")).findings
    assert (finding.kind, list(finding.index)) == ("out_of_bounds_read", [3 * STRIDE - 2**32])


def test_a_few_cells_of_a_flat_buffer_are_proved():
    assert kernvet.equiv(declare("gather"), reference=declare("gather")).verdict == "proved"


def test_cells_that_share_a_place_in_the_pattern_are_not_proved_equal():
    stride = CELLS_PER_RUN * RUNS
    report = kernvet.equiv(declare("gather_first", stride=stride), reference=declare("gather", stride=stride))
    assert report.verdict == "unknown"


@pytest.mark.parametrize("y", [f"inout {HUGE}", f"out f32[4] strides({STRIDE}) partial"])
def test_a_race_far_into_an_output_names_its_cell(y):
    assert kernvet.equiv(declare("scatter", y, "in f32[4]")).verdict == "safe"
    (finding,) = kernvet.equiv(declare("scatter_in_pairs", y, "in f32[4]")).findings
    assert (finding.kind, list(finding.index)) == ("race", [1 if "strides" in y else STRIDE])


def test_run_reads_the_callers_own_array(tmp_path):
    x = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=3 * STRIDE + 1)
    x[::STRIDE] = [5, 6, 7, 8]
    assert kernvet.run(declare("gather"), {"x": x})["y"].tolist() == [5, 6, 7, 8]
