"""Clusters: right uses of another block's shared memory are proved, and each way of breaking them is found."""

import re
from pathlib import Path

import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/instructions/clusters.cu"
FAULTS = re.search(r"enum Fault { (.*) }", SOURCE.read_text())[1].split(", ")


def declare(entry, fault="NONE", grid=(4,), cluster=(2,), partners=(1, 0, 3, 2), x="tensormap f32[4, 32] box(1, 32)"):
    args = [
        "y: out f32[4, 32]",
        f"x: {x if entry == 'multicast' else 'in f32[4, 32]'}",
        f"fault: s32 = {FAULTS.index(fault)}",
    ]
    launch = {"grid": grid, "block": 32, "cluster": cluster, "arch": "sm_90"}
    return kernvet.cuda_kernel(SOURCE, entry, args, **launch, reference=lambda x: x[np.array(partners)])


@pytest.mark.parametrize("entry", ["pull", "push", "push_and_signal", "multicast"])
def test_a_right_exchange_is_proved(entry):
    report = kernvet.equiv(declare(entry))
    assert report.verdict == "proved", str(report)


def test_a_cluster_may_run_along_the_grids_second_axis():
    assert kernvet.equiv(declare("pull", grid=(2, 2), cluster=(1, 2), partners=(2, 3, 0, 1))).verdict == "proved"


@pytest.mark.parametrize(
    ("entry", "fault", "kind", "words"),
    [
        ("pull", "BLOCK_BARRIER", "race", "between blocks"),
        ("pull", "RELAXED", "race", "between blocks"),
        ("pull", "EARLY_EXIT", "race", "may already have exited"),
        ("pull", "NO_ARRIVAL", "barrier_divergence", "without having arrived"),
        ("push", "NOT_STARTED", "race", "known to have started"),
        ("push", "BLOCK_BARRIER", "race", "between blocks"),
        ("push_and_signal", "NO_WAIT", "race", ""),
        ("push_and_signal", "WRONG_BYTES", "timeout", "deadlock"),
        ("push_and_signal", "NO_INIT_FENCE", "", "barrier"),
        ("multicast", "NO_WAIT", "race", ""),
        ("multicast", "WRONG_MASK", "out_of_bounds_write", "beyond its cluster of 2"),
    ],
)
def test_a_fault_is_found(entry, fault, kind, words):
    (finding, *_) = kernvet.fuzz(declare(entry, fault)).findings
    assert kind in finding.kind and words in finding.message, finding


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"grid": 3}, "not a multiple of the kernel's cluster"),
        ({"grid": 32, "cluster": 32}, "16 blocks at most"),
        ({"x": "tensormap f32[4, 32]"}, "needs a box"),
        ({"x": "tensormap f32[4, 32] box(32)"}, "each dimension"),
        ({"x": "tensormap f32[4, 32] box(1, 32) swizzle(64)"}, "a row of the box has 128 bytes"),
        ({"x": "tensormap f32[4, 30] box(1, 32)"}, "multiples of 16 bytes"),
    ],
)
def test_a_launch_that_the_driver_would_refuse_is_an_error(change, words):
    with pytest.raises(kernvet.InputError, match=words):
        kernvet.fuzz(declare("multicast", **change))
