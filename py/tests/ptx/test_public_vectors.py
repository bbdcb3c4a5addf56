"""Instruction tests written by others, which are read from KERNVET_PUBLIC_DATA."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.dtypes import U8
from kernvet.support.errors import Unsupported
from support.recordings import launch, module_at

FOLDER = Path(os.environ.get("KERNVET_PUBLIC_DATA", "absent")) / "ptx"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="KERNVET_PUBLIC_DATA does not name the public test files")


# Launched with 64 threads, these overrun buffers that are made for 32.
OVERSIZED = ("ldmatrix", "mma_m16n8k16_f32_bf16_bf16_f32_2x")


def vectors():
    return json.loads((FOLDER / "vectors.json").read_text())


def verdict(vector):
    expected = np.frombuffer(bytes.fromhex(vector["output"]["hex"]), U8)
    if vector["input"]:
        given = np.frombuffer(bytes.fromhex(vector["input"]["hex"]), U8)
        buffers = Buffer("src", Role.INOUT, U8, given.shape), Buffer("dst", Role.OUT, U8, expected.shape, fill=0)
    else:
        given = np.zeros_like(expected)
        buffers = Buffer("src", Role.INOUT, U8, given.shape), Buffer("dst", Role.OUT, U8, given.shape, aliases="src")
    try:
        module = module_at(FOLDER / f"{vector['kernel']}.ptx")
        if len(module.functions[vector["kernel"]].parameters) == 1:
            buffers = (Buffer("dst", Role.OUT, U8, expected.shape, fill=0),)
        case = Case("", buffers, block=(vector["block"], 1, 1), shared_bytes=1024)
        outcome = launch(module, vector["kernel"], case, {"src": given})
    except Unsupported as error:
        return f"unsupported: {error}"
    if outcome.faults:
        return f"wrong: {outcome.faults[0].message}"
    actual = outcome.outputs["dst"].tobytes()
    return "matches" if actual == expected.tobytes() else f"wrong: {actual.hex()} for {expected.tobytes().hex()}"


def test_no_vector_is_wrong_and_nearly_all_match():
    fitted = [vector | {"block": 32} if vector["kernel"] in OVERSIZED else vector for vector in vectors()]
    verdicts = [(vector["kernel"], verdict(vector)) for vector in fitted]
    others = [pair for pair in verdicts if pair[1] != "matches"]
    print(len(verdicts) - len(others), "of", len(verdicts), "match", *others, sep="\n")
    assert [pair for pair in others if pair[1].startswith("wrong")] == []
    assert len(others) <= 0.05 * len(verdicts)


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_launch_that_overruns_its_buffers_is_reported(name):
    (vector,) = (vector for vector in vectors() if vector["kernel"] == name)
    assert ", outside " in verdict(vector)
