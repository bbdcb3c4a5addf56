"""Runs PTX with no front end: forms of one instruction, and the kernels recorded on an H200."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from kernvet import ptx
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT

H200 = Path(__file__).parents[3] / "testdata" / "h200"


@cache
def module_at(path):
    return ptx.parse(path.read_text(), path.name)


def launch(module, entry, case, inputs, domain=EXACT, diagnose=True):
    return ptx.launch(module, entry, case, inputs, domain, Deadline.after(600), diagnose)


def run_form(module, entry, operands, results, domain=EXACT):
    """`operands` and what is returned are u64 arrays [operand, lane]."""
    lanes = operands.shape[1]
    source = Buffer("src", Role.IN, dtypes.U64, operands.shape)
    target = Buffer("dst", Role.OUT, dtypes.U64, (results, lanes), fill=0)
    outcome = launch(module, entry, Case("", (source, target), block=(lanes, 1, 1)), {"src": operands}, domain)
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


def form_module(instruction, results, sources):
    """A kernel like the recorded forms. Its registers %o0... and %i0... have these numbers of bits, 1 for `pred`."""
    lines = [
        f".reg .{'pred' if bits == 1 else f'b{max(bits, 16)}'} %{letter}{i};"
        for letter, widths in (("o", results), ("i", sources))
        for i, bits in enumerate(widths)
    ]
    lines += ["ld.param.u64 %s, [src]; ld.param.u64 %d, [dst]; mov.u32 %t, %tid.x;"]
    lines += ["mad.wide.u32 %s, %t, 8, %s; mad.wide.u32 %d, %t, 8, %d; mov.u32 %n, %ntid.x;"]
    for i, bits in enumerate(sources):
        lines += [f"ld.b32 %t, [%s]; setp.ne.b32 %i{i}, %t, 0;" if bits == 1 else f"ld.b{bits} %i{i}, [%s];"]
        lines += ["mad.wide.u32 %s, %n, 8, %s;"]
    lines += [instruction]
    for i, bits in enumerate(results):
        lines += [f"selp.b32 %t, 1, 0, %o{i}; st.b32 [%d], %t;" if bits == 1 else f"st.b{bits} [%d], %o{i};"]
        lines += ["mad.wide.u32 %d, %n, 8, %d;"]
    header = ".version 8.8\n.target sm_90a .address_size 64\n.entry form(.param .u64 src, .param .u64 dst) {"
    return ptx.parse("\n".join([header, ".reg .b64 %s, %d; .reg .b32 %t, %n;", *lines, "}"]), "form.ptx")


def run_instruction(instruction, results, sources, operands):
    """`operands` has a list of bits for each source, and a list comes back for each result."""
    module = form_module(instruction, results, sources)
    return run_form(module, "form", np.array(operands, np.uint64), len(results)).tolist()
