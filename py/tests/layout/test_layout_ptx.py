import random
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import frontends, ptx
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.layout.ptx import blocks
from kernvet.spec.sizes import cases
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from support import recordings
from support.mock_gpu import mock_gpu  # noqa: F401

DATA = Path(__file__).parents[3] / "testdata" / "layout"
RARE_PATH = {
    "src": DATA / "rare_path.ptx",
    "entry": "rare_path",
    "args": ["y: out u32[96]"],
    "grid": [1],
    "block": [96],
}


def test_code_that_never_runs_moves_out_of_the_way(tmp_path):
    [case] = kernvet.layout(kernvet.ptx_kernel(**RARE_PATH), out=tmp_path).cases
    before, after = case.layout.before, case.layout.after
    assert case.verdict == "passed"
    assert (before.warps, before.taken_branches, after.taken_branches) == (3, 3 * 3, 3 * 2)
    assert before.instructions == after.instructions == 3 * (4 + 3 * 3 + 5)
    [again] = kernvet.layout(kernvet.ptx_kernel(**RARE_PATH | {"src": case.layout.files[0]})).cases
    assert again.layout.summary[0].startswith("nothing to reorder")
    assert again.layout.before == after


@pytest.mark.usefixtures("mock_gpu")
def test_both_orders_are_timed_on_a_device():
    [case] = kernvet.layout(kernvet.ptx_kernel(**RARE_PATH), executor="gpu").cases
    # The mock's clock counts the characters of the PTX, which the new labels add to.
    assert (case.verdict, case.layout.timing.clock) == ("passed", "GPU time")
    assert case.layout.timing.gain_high < 0


def test_a_rewrite_that_changes_an_output_fails(monkeypatch):
    rewritten = blocks.rewritten
    monkeypatch.setattr(blocks, "rewritten", lambda *args: rewritten(*args).replace("%r1, 3;", "%r1, 4;"))
    [finding] = kernvet.layout(kernvet.ptx_kernel(**RARE_PATH)).findings
    assert (finding.kind, finding.buffer) == ("wrong_value", "y")


def test_a_fault_is_reported_as_the_executor_sees_it():
    [finding] = kernvet.layout(kernvet.ptx_kernel(**RARE_PATH | {"args": ["y: out u32[95]"]})).findings
    assert finding.kind == "out_of_bounds_write"


def test_each_step_of_a_sequence_is_laid_out():
    step = kernvet.ptx_kernel(**RARE_PATH)
    [case] = kernvet.layout(kernvet.kernel_sequence(steps=[step, step], args=["y: out u32[96]"])).cases
    assert [each.after.taken_branches for each in case.layout.steps] == [6, 6]


def shuffled(module, entry, seed):
    rng = random.Random(seed)
    orders = {
        body: [0, *rng.sample(range(1, len(body.blocks)), len(body.blocks) - 1)]
        for body in blocks.bodies_of(module, entry)
    }
    result = ptx.parse(blocks.rewritten(module, orders), "reordered.ptx")
    assert all(blocks.order_in(result.functions[body.function.name]) == orders[body] for body in orders)
    return result


@pytest.mark.parametrize("name", ["nvcc_cub_radix_sort", "nvcc_histogram", "triton_argmax_sm80"])
def test_a_compilers_ptx_in_any_order_gives_the_hardwares_outputs(name):
    (module, entry, case), inputs, outputs = recordings.recorded_kernel(name)
    outcome = recordings.launch(shuffled(module, entry, 0), entry, case, inputs, diagnose=False)
    assert all(np.array_equal(outcome.outputs[key], outputs[key]) for key in outputs)


@pytest.mark.parametrize("seed", range(20))
def test_any_order_gives_the_same_outputs(seed):
    args = ["y: out u32[64]", "x: in u32[64]"]
    kernel = kernvet.ptx_kernel(src=DATA / "scopes.ptx", entry="scopes", args=args, grid=[1], block=[64])
    program = frontends.load(kernel, cases(kernel)[0])
    module = shuffled(program.module, "scopes", seed)
    inputs = {"x": np.arange(64, dtype=np.uint32) ** 3}
    old, new = (
        each.interpret(EXACT, inputs, Deadline())
        for each in (program, PtxProgram(kernel, program.case, module, "scopes"))
    )
    assert new.faults == []
    assert new.outputs["y"].tolist() == old.outputs["y"].tolist()
