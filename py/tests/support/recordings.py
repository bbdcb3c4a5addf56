"""Runs PTX with no front end: forms of one instruction, and the kernels recorded on an H200."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from kernvet import ptx
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.spec.settings import Deadline
from kernvet.values.exact import EXACT

H200 = Path(__file__).parents[3] / "testdata" / "h200"


@cache
def module_at(path):
    return ptx.parse(path.read_text(), path.name)


def launch(module, entry, case, inputs, domain=EXACT, diagnose=True):
    return ptx.launch(module, entry, case, inputs, domain, Deadline.after(600), diagnose)


def run_form(module, entry, operands, results):
    """`operands` and what is returned are u64 arrays [operand, lane]."""
    lanes = operands.shape[1]
    source = Buffer("src", Role.IN, dtypes.U64, operands.shape)
    target = Buffer("dst", Role.OUT, dtypes.U64, (results, lanes), fill=0)
    outcome = launch(module, entry, Case("", (source, target), block=(lanes, 1, 1)), {"src": operands})
    assert [fault.message for fault in outcome.faults] == []
    return outcome.outputs["dst"]


def recorded_kernel(name):
    """Its module, entry and case, then its inputs and the hardware's outputs."""
    folder = H200 / "kernels" / name
    facts, memory = json.loads((folder / "case.json").read_text()), np.load(folder / "memory.npz")
    parameters = tuple(
        Scalar(arg["name"], dtypes.BY_NAME[arg["dtype"]], arg["value"])
        if arg["role"] == "scalar"
        else Buffer(arg["name"], Role(arg["role"]), dtypes.BY_NAME[arg["dtype"]], tuple(arg["shape"]))
        for arg in facts["args"]
    )
    case = Case(name, parameters, {}, tuple(facts["grid"]), tuple(facts["block"]), facts["shared_bytes"])

    def arrays(buffers, suffix=""):
        return {b.name: memory[b.name + suffix].reshape(-1).view(b.dtype).reshape(b.shape) for b in buffers}

    launched = module_at(folder / "kernel.ptx"), facts["entry"], case
    return launched, arrays(case.inputs), arrays(case.outputs, ".after")
