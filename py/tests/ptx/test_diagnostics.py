import re
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import frontends
from kernvet.spec.sizes import cases
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

SOURCES = sorted((Path(__file__).parents[3] / "testdata" / "diagnostics").glob("*.cu"))
EXTRA = {"scratch": ["t: scratch s32[65]"], "zeros": ["t: scratch s32[65] = 0"], None: []}
X = ((np.arange(64) * 37 + 5) % 19 - 9).astype(np.float32)


def header(source):
    return dict(re.findall(r"^// (grid|block|extra|gives): (.*)$", source.read_text(), re.M))


def marked_lines(source):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {number: kind for number, line in lines for kind in Kind if line.endswith(f"  // {kind}")}


def declare(source):
    launch = header(source)
    args = ["y: out f32[64]", "x: in f32[64]", *EXTRA[launch.get("extra")]]
    return kernvet.cuda_kernel(src=source, entry="kernel", args=args, grid=[launch["grid"]], block=[launch["block"]])


def run(source):
    kernel = declare(source)
    return frontends.load(kernel, cases(kernel)[0]).interpret(EXACT, {"x": X}, Deadline.after(120))


HARMLESS = [source for source in SOURCES if "gives" in header(source)]
FAULTY = [source for source in SOURCES if source not in HARMLESS]


@pytest.mark.parametrize("source", HARMLESS, ids=lambda source: source.stem)
def test_a_harmless_kernel_gives_its_result_and_no_finding(source):
    outcome = run(source)
    assert [fault.message for fault in outcome.faults] == []
    expected = eval(header(source)["gives"], {**vars(np), "x": X, "i": np.arange(64)})
    np.testing.assert_array_equal(outcome.outputs["y"], expected)


@pytest.mark.parametrize("source", FAULTY, ids=lambda source: source.stem)
def test_a_fault_is_found_with_its_kind_and_lines(source):
    expected = marked_lines(source)
    faults = run(source).faults
    assert [fault.kind for fault in faults] == list(set(expected.values()))
    assert set(expected) <= {site.line for site in faults[0].sites}
    assert {Path(site.file).name for site in faults[0].sites} == {source.name}


@pytest.mark.parametrize(("steps", "kinds"), [(5, []), (4, ["race"])])
def test_all_lanes_may_store_a_sum_that_each_rounded_differently(steps, kinds):
    source = SOURCES[0].parents[1] / "memory" / "butterfly.cu"
    args = ["y: out f32[8]", "a: in f32[8, 32]", "b: in f32[8, 32]"]
    kernel = kernvet.cuda_kernel(src=source, entry=f"dot<{steps}>", args=args, grid=[8], block=[32])
    report = kernvet.fuzz(kernel)
    assert ([finding.kind for finding in report.findings], report.ok) == (kinds, not kinds)


def test_the_read_that_starts_a_compare_and_swap_loop_is_no_race_at_all():
    assert run(SOURCES[0].with_name("compare_and_swap_loop.cu")).discarded == []
    assert [each.kind for each in run(SOURCES[0].with_name("discarded_racing_read.cu")).discarded] == ["race"]
