"""A product in Blackwell's tensor memory is proved, and each wait that is left out is found."""

import re
from pathlib import Path

import jax.numpy as jnp
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata/instructions/tensor_memory.cu"
FAULTS = re.search(r"enum Fault { (.*) }", SOURCE.read_text())[1].split(", ")


def declare(fault, swizzle=32):
    args = [
        "c: out f32[128, 16]",
        f"a: tensormap f16[128, 16] box(128, 16) swizzle({swizzle})",
        "b: tensormap f16[16, 16] box(16, 16) swizzle(32)",
        f"fault: s32 = {FAULTS.index(fault)}",
    ]
    return kernvet.cuda_kernel(
        SOURCE,
        "product",
        args,
        grid=1,
        block=128,
        arch="sm_100a",
        reference=lambda a, b: jnp.dot(a, b.T, preferred_element_type=jnp.float32),
    )


def test_the_product_is_proved():
    report = kernvet.equiv(declare("NONE"))
    assert report.verdict == "proved", str(report)


def test_a_swizzle_that_the_descriptor_does_not_have_is_found():
    assert kernvet.fuzz(declare("NONE", swizzle=0)).findings[0].kind == "wrong_value"


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("NO_COMMIT_WAIT", "race", "tensor memory"),
        ("NO_STORE_WAIT", "race", "before the asynchronous operation was waited for"),
        ("NO_BARRIER", "race", "tensor memory[32, 0]"),
        ("NO_COPY_WAIT", "race", "shared"),
        ("NO_ZEROS", "uninitialized_read", "tensor memory[0, 0]"),
        ("EARLY_FREE", "race", "freed while it may be in use"),
        ("NO_FREE", "crash", "32 columns of tensor memory still allocated"),
        ("TOO_WIDE", "out_of_bounds_read", "columns 24 to 63"),
    ],
)
def test_a_fault_is_found(fault, kind, words):
    (finding, *_) = kernvet.fuzz(declare(fault)).findings
    assert finding.kind == kind and words in finding.message, finding
