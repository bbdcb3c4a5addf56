"""The fuzzer's oracle, on what XLA:GPU computed on an H200."""

from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import executors, frontends
from kernvet.fuzz.pair import Pair
from kernvet.fuzz.trial import Trial
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.outcome import Outcome

RECORDED = Path(__file__).parents[3] / "testdata" / "h200" / "xla"


def judge(monkeypatch, name, executor="gpu", change=lambda output: output):
    kernel = kernvet.hlo_module(src=RECORDED / name / "module.hlo")
    program, memory = frontends.load(kernel, cases(kernel)[0]), np.load(RECORDED / name / "memory.npz")

    def arrays(buffers):
        return {each.name: memory[each.name].reshape(-1).view(each.dtype).reshape(each.shape) for each in buffers}

    outputs = {name: change(array) for name, array in arrays(program.case.outputs).items()}
    monkeypatch.setattr(executors, "execute", lambda *_: Outcome(outputs))
    # The bounds of the module as written must do alone.
    monkeypatch.setattr(Pair, "optimized", None)
    return Trial(program, None, Deadline.after(600), executor).check(arrays(program.case.inputs))


@pytest.mark.parametrize("name", sorted(folder.name for folder in RECORDED.iterdir()))
def test_the_gpus_bounds_accept_its_outputs(monkeypatch, name):
    judgement = judge(monkeypatch, name)
    assert [finding.message for finding in judgement.findings] == []
    is_residual = name == "quantization_residual"
    assert [warning.kind for warning in judgement.warnings] == ["lost_rounding"] * is_residual
    # The sum over a convolution cancels, so it is judged only on the fuzzer's small integers.
    assert is_residual or name == "conv_reduce" or all(cells.mean() >= 0.9 for cells in judgement.judged.values())


def test_tf32_is_allowed_on_a_gpu_alone(monkeypatch):
    assert [finding.kind for finding in judge(monkeypatch, "dot_f32", "x86").findings] == ["wrong_value"]


@pytest.mark.parametrize(("name", "factor"), [("dot_f32", 1.1), ("softmax", 1.001), ("transcendentals", 1.0001)])
def test_the_gpus_bounds_reject_a_wrong_output(monkeypatch, name, factor):
    judgement = judge(monkeypatch, name, change=lambda output: output * output.dtype.type(factor))
    assert {finding.kind for finding in judgement.findings} == {"wrong_value"}
