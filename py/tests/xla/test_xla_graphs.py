import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import hlo
from kernvet.compilers.graphs import dumps, pieces
from kernvet.compilers.isolation.example import Example
from kernvet.executors import xla
from kernvet.hlo import editing
from kernvet.support.deadlines import Deadline
from support.hlo_tools import TESTDATA, load, planted
from support.processes import python_environment

CALLBACK = """HloModule m
ENTRY main {
  x = f32[SIZE] parameter(0)
  e = f32[SIZE] exponential(x)
  s = f32[2] slice(e), slice={[0:2]}
  c = f32[2] custom-call(s), custom_call_target="callback"
  t = f32[2] tanh(c)
  ROOT r = (f32[SIZE], f32[2]) tuple(e, t)
}"""


def fuzz(folder, text, **keywords):
    (folder / "m.hlo").write_text(text)
    return kernvet.fuzz(kernvet.hlo_module(folder / "m.hlo"), **keywords)


def exit_status(script, flags=""):
    environment = python_environment(XLA_FLAGS=flags)
    return subprocess.run([sys.executable, script], env=environment, capture_output=True, check=False).returncode


def test_a_planted_fault_is_traced_to_its_fusion_and_saved(tmp_path):
    report = fuzz(tmp_path, planted("shifted_update", 200), out=tmp_path / "out")
    (found,), (finding,) = report.cases[0].fuzzing.isolations, report.findings
    assert (found.instruction, found.faulty_pass, found.cause) == ("shifted", "", "codegen dynamic-update-slice")
    assert "dynamic-update-slice" in found.fusion and found.instructions <= 4
    assert finding.sites[0].instruction == "shifted"
    folder = Path(finding.reproducer)
    assert exit_status(folder / "regression_test.py") == 1
    assert exit_status(folder / "reproduce.py", (folder / "avoid.txt").read_text().strip()) == 0


def test_a_fault_in_an_optimised_module_is_shrunk_inside_its_fusion(tmp_path):
    text = xla.optimized(load(TESTDATA / "hlo_bugs/inplace_shifted_dus.hlo"), Deadline()).text
    (found,) = fuzz(tmp_path, text).cases[0].fuzzing.isolations
    assert found.cause == "codegen dynamic-update-slice" and "is_scheduled=true" in found.small_module


def test_a_custom_call_costs_only_its_own_cells(tmp_path):
    report = fuzz(tmp_path, CALLBACK.replace("SIZE", "100"))
    assert report.verdict == "passed" and "m.hlo:6: the custom call `callback`" in str(report)
    fuzzing = report.cases[0].fuzzing
    assert fuzzing.cells - fuzzing.cells_judged == 2


def test_a_custom_call_that_is_much_of_the_module_makes_it_unsupported(tmp_path):
    report = fuzz(tmp_path, CALLBACK.replace("SIZE", "2"))
    assert report.verdict == "unsupported" and "the custom call `callback`" in report.reason


def test_a_loop_around_a_collective_is_split_into_its_parts():
    text = """
        going { s = f32[4] parameter(0)  ROOT c = pred[] constant(true) }
        body { s = f32[4] parameter(0)  n = f32[4] negate(s)  g = f32[4] collective-permute(n)  a = f32[4] abs(g) }
        ENTRY main { x = f32[4] parameter(0)  e = f32[4] tanh(x)  w = f32[4] while(e), condition=going, body=body }
    """
    modules, obstacles = pieces.split(hlo.parse(text, "m.hlo"))
    assert [each.name for each in obstacles] == ["g"]
    assert [[step.name for step in editing.busy_steps(each.entry)] for each in modules] == [["e"], ["n", "a"]]


def test_a_dump_is_checked_with_equal_fusions_once(tmp_path):
    script = """if True:
        import jax, numpy as np
        table = np.arange(40, dtype="f4")
        def first(x): return jax.numpy.cumsum(jax.numpy.tanh(x) + 1)
        def second(x): return jax.numpy.cumsum(jax.numpy.tanh(x) + 1) * table
        for function in (first, second): jax.jit(function)(table)
    """
    (tmp_path / "train.py").write_text(script)
    assert exit_status(tmp_path / "train.py", f"--xla_dump_to={tmp_path / 'dump'}") == 0
    assert all("before_optimizations" in path.name for path in dumps.modules_in(tmp_path / "dump").values())
    report = kernvet.fuzz(kernvet.hlo_module(tmp_path / "dump"))
    fusions = report.cases[0].fuzzing.fusions
    assert report.verdict == "passed" and "tried as inputs" in str(report)
    assert 0 < fusions.distinct < fusions.count


def test_an_empty_folder_is_bad_input(tmp_path):
    with pytest.raises(kernvet.InputError, match="no module in this folder"):
        kernvet.fuzz(kernvet.hlo_module(tmp_path))


def test_a_chaotic_graph_is_judged_fusion_by_fusion(tmp_path):
    steps = [
        f"m{n} = f32[64] multiply(v{n}, k)  y{n} = f32[64] sine(m{n})  v{n + 1} = f32[64] opt-barrier(y{n})"
        for n in range(12)
    ]
    start = "v0 = f32[64] parameter(0)  c = f32[] constant(37)  k = f32[64] broadcast(c), dimensions={}"
    report = fuzz(tmp_path, "\n".join(["HloModule m", "ENTRY main {", start, *steps, "}"]))
    assert report.verdict == "passed"
    assert report.cases[0].fuzzing.fusions.cells_judged >= 0.9 * 12 * 64


@pytest.mark.parametrize("path", sorted(TESTDATA.glob("hlo/ops/*.hlo")), ids=lambda path: path.stem)
def test_any_part_of_a_module_has_the_values_that_it_had_in_the_whole(path):
    program, rng = load(path), np.random.default_rng(0)
    arrays = [rng.integers(0, 4, b.shape).astype(b.dtype) for b in program.case.inputs]
    arrays = program.arrays(dict(zip(program.input_names, arrays, strict=True)))
    expected = Example(program.module, arrays).values([program.module.entry.root], Deadline())
    whole = Example.of(program.module, arrays, Deadline())
    part = whole.part(whole.results, {step for step in whole.steps if rng.random() < 0.6}, Deadline())
    reread = Example(hlo.parse(part.program.text, "part"), part.arrays)
    for got, wanted in zip(reread.values(reread.results, Deadline()), expected, strict=True):
        assert got.tobytes() == wanted.tobytes()


def test_a_module_that_takes_over_its_input_can_be_run_repeatedly(tmp_path):
    text = """HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
        ENTRY e { x = s32[64] parameter(0)  r = s32[64] negate(x) }"""
    report = fuzz(tmp_path, text)
    assert report.verdict == "passed" and "repeated" in report.cases[0].fuzzing.variants
    assert not report.cases[0].fuzzing.notes
