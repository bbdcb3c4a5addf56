"""Asynchronous copies and mbarriers: correct uses pass, and each way of breaking them is found."""

import re
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import frontends
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

SOURCE = Path(__file__).parents[3] / "testdata" / "instructions" / "asynchronous.cu"
X = np.arange(1, 257, dtype=np.float32).reshape(4, 64)
WAYS, FAULTS = (re.search(rf"enum {name} {{ (.*) }}", SOURCE.read_text())[1].split(", ") for name in ("Way", "Fault"))


def declare(way, fault="NONE", arch="sm_90"):
    choices = [f"way: s32 = {WAYS.index(way.upper())}", f"fault: s32 = {FAULTS.index(fault)}"]
    args, grid = ["y: out f32[4, 64]", "x: in f32[4, 64]", *choices], [4 if way == "across_grid" else 1]
    return kernvet.cuda_kernel(src=SOURCE, entry="reverse", args=args, grid=grid, block=[64], arch=arch)


def run(kernel):
    return frontends.load(kernel, cases(kernel)[0]).interpret(EXACT, {"x": X}, Deadline.after(120))


@pytest.mark.parametrize(
    ("way", "arch"),
    [
        *((way, "sm_90") for way in ("double_buffered", "by_group", "producer_and_consumer", "bulk_store")),
        ("across_warps", "sm_90"),
        ("across_grid", "sm_90"),
        ("by_barrier", "sm_80"),
        ("by_barrier", "sm_90"),
    ],
)
def test_a_correct_kernel_gives_its_result_and_no_finding(way, arch):
    outcome = run(declare(way, arch=arch))
    assert [fault.message for fault in outcome.faults] == []
    np.testing.assert_array_equal(outcome.outputs["y"], X[:, ::-1])


@pytest.mark.parametrize(
    ("way", "fault", "kind", "words"),
    [
        ("double_buffered", "NO_WAIT", "race", "waited for"),
        ("double_buffered", "NO_COMMIT", "race", "waited for"),
        ("double_buffered", "ONE_TOO_FEW", "race", "waited for"),
        ("double_buffered", "NO_BARRIER_AFTER_WAIT", "race", "no barrier"),
        ("double_buffered", "NO_BARRIER_BEFORE_REUSE", "race", "no barrier"),
        ("by_group", "NO_WAIT", "race", "waited for"),
        ("by_barrier", "NO_WAIT", "race", "waited for"),
        ("by_barrier", "NO_INIT", "uninitialized_read", ""),
        ("by_barrier", "ONE_TOO_FEW", "timeout", "deadlock"),
        ("producer_and_consumer", "NO_BARRIER_BEFORE_REUSE", "timeout", "deadlock"),
        ("producer_and_consumer", "WRONG_PARITY", "timeout", "deadlock"),
        ("bulk_store", "NO_WAIT", "race", "waited for"),
        ("across_warps", "NO_WAIT", "race", "no barrier"),
        ("across_grid", "NO_WAIT", "race", "between blocks"),
    ],
)
def test_a_broken_kernel_is_found(way, fault, kind, words):
    finding = run(declare(way, fault)).faults[0]
    assert finding.kind == kind
    assert words in finding.message


@pytest.mark.parametrize("way", ["double_buffered", "by_group", "producer_and_consumer"])
def test_a_correct_kernel_is_proved(way):
    report = kernvet.equiv(declare(way), reference=lambda x: x[:, ::-1])
    assert report.verdict == "proved", report.to_json()


@pytest.mark.parametrize("way", ["double_buffered", "by_group", "by_barrier", "bulk_store"])
def test_a_missing_wait_is_never_proved(way):
    assert kernvet.equiv(declare(way, "NO_WAIT"), reference=lambda x: x[:, ::-1]).verdict in ("failed", "unknown")
