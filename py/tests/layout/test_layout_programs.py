"""Whole programs, by the steps that Bazel runs."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kernvet.cli import bazel_layout
from kernvet.cli.main import main
from kernvet.layout import graph_file, jumps, propeller
from kernvet.layout.elf import Elf
from kernvet.layout.policies import EXT_TSP, load_policy, with_parameters
from kernvet.layout.programs import tuning
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.steps import Compiled
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError

DATA = Path(__file__).parents[3] / "testdata" / "layout"
CALCULATOR = {
    "name": "calculator",
    "srcs": [str(DATA / "calculator" / name) for name in ("main.cc", "parser.cc", "mix.c")],
    "copts": ["-g", "-std=c++17"],
    "pgo": True,
    "thin_lto": True,
    "workloads": ["1 500", "2 100 < sums.txt"],
    "held_out": "3 300",
    "data": {"sums.txt": str(DATA / "calculator" / "sums.txt")},
}


def test_bazels_steps_lay_out_a_program_with_exceptions_pgo_and_thin_lto(tmp_path, capsys):
    (tmp_path / "spec").write_text(json.dumps(CALCULATOR))

    def step(name, *extra, **files):
        flags = [f"--{flag}={tmp_path / file}" for flag, file in {"spec": "spec", **files}.items()]
        assert bazel_layout.main([name, *flags, *extra]) == 0, capsys.readouterr()

    step("compile", out="compiled")
    step("profile", compiled="compiled", out="graph")
    step("order", graph="graph", clusters="cc", symbols="ld")
    step("link", compiled="compiled", clusters="cc", symbols="ld", out="optimized")
    step("test", "--label=//:calculator", compiled="compiled", graph="graph", program="optimized")
    assert "order verified in the binary, outputs identical" in capsys.readouterr().out

    output = subprocess.run([tmp_path / "optimized", "1", "500"], input=b"", capture_output=True, check=True).stdout
    assert output == b"9564548, 7 syntax errors, 6 others\n"
    graph = graph_file.load(tmp_path / "graph")
    assert any(block.is_landing_pad and block.count for block in graph.blocks)
    assert all(graph.blocks[block].count for block in graph.trace) and len(graph.trace)
    statics = [name for name in propeller.read(tmp_path / "cc", tmp_path / "ld").by_function() if "L4next" in name]
    assert len(statics) == 2


def test_the_command_applies_propellers_own_files(tmp_path, capsys):
    (tmp_path / "cc").write_text("v1\nf main\nc0 2\nc1\n")
    (tmp_path / "ld").write_text("main.__part.1\nmain\nmain.cold\n")
    words = ["layout", DATA / "program.c", "--workload=60", "--held-out=90", "--json", "--out", tmp_path / "out"]
    assert main([*map(str, words), "--order", str(tmp_path / "cc"), str(tmp_path / "ld")]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "passed"
    assert {"plain", "optimized", "cc_profile.txt"} < {path.name for path in (tmp_path / "out").iterdir()}
    assert (tmp_path / "out" / "ld_profile.txt").read_text() == (tmp_path / "ld").read_text()


def test_a_workload_that_varies_is_reported_before_any_profiling(tmp_path, capsys, monkeypatch):
    (tmp_path / "pid.c").write_text('#include <stdio.h>\n#include <unistd.h>\nint main() { printf("%d", getpid()); }')
    monkeypatch.delattr(Compiled, "profile")
    assert main(["layout", str(tmp_path / "pid.c"), "--profile=x", "--held-out=", "--out", str(tmp_path / "out")]) == 1
    assert "nondeterminism: two runs of one binary" in capsys.readouterr().out


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    declared = Declaration(srcs=(str(DATA / "program.c"),), workloads=("6000",), held_out="9000")
    compiled = Compiled.from_sources(declared, tmp_path_factory.mktemp("program"), Deadline())
    return tuning.Bench(compiled, compiled.profile())


def test_a_quick_relink_and_the_model_of_jumps_give_the_sizes_of_a_real_one(bench):
    order = EXT_TSP.using(across_functions=1).order(bench.graph)
    quick, real = (
        {(function.name, block.id): block.size for function in built.functions for block in function.blocks}
        for built in (bench.compiled.relink(order, is_quick) for is_quick in (True, False))
    )
    assert quick == real
    graph = bench.graph
    index = {(graph.functions[block.function].name, block.id): at for at, block in enumerate(graph.blocks)}
    for piece in order.pieces:
        blocks = [(piece.function, block) for block in piece.blocks]
        assert np.diff(jumps.offsets(graph, [index[block] for block in blocks])).tolist() == [real[b] for b in blocks]


def test_gaps_and_the_order_of_stubs_reach_the_binary(bench, tmp_path):
    order = EXT_TSP.order(bench.graph)
    assert order.imports
    first, second, *rest = order.pieces
    imports = tuple(Elf(bench.compiled.plain.read_bytes()).stubs.values())[::-1]
    order = replace(order, pieces=(replace(first, gap=0), replace(second, gap=3), *rest), imports=imports)
    assert propeller.read(*propeller.write(order, tmp_path)) == order
    built = bench.compiled.relink(order)
    one, two = (
        next(each for each in built.functions if each.name == piece.function).sections[0] for piece in (first, second)
    )
    assert two[0].address == -(-(one[-1].address + one[-1].size) // 64) * 64 + 3 * 64
    assert len(imports) > 1 and tuple(Elf(built.path.read_bytes()).stubs.values()) == imports


POLICY = """
from kernvet.layout.policies import EXT_TSP, Parameter, hot_cold

PARAMETERS = (Parameter("clever", 0, 0, 1, "whether to use the counts of edges"),)

def order(graph, clever):
    return EXT_TSP.order(graph) if clever else hot_cold.order(graph, 1 << 20)
"""


def test_tuning_finds_confirms_and_resumes(bench, tmp_path, monkeypatch):
    pytest.importorskip("optuna")
    (tmp_path / "mine.py").write_text(POLICY)
    policy = load_policy(tmp_path / "mine.py")
    winner, notes = tuning.tune(bench, policy, 8, 0, tmp_path / "state")
    assert winner.values == {"clever": 1}
    assert notes[-1].endswith(": confirmed")

    trials = []
    monkeypatch.setattr(bench, "reward", lambda order: trials.append(order) or -1.0)
    monkeypatch.setattr(bench, "confirm", lambda order: -len(order.pieces))
    kept, notes = tuning.tune(bench, policy, 10, 0, tmp_path / "state")
    assert len(trials) == 2
    assert kept.values == {"clever": 0}
    assert "not confirmed" in notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def order(graph):\n    return 1 / 0\n", r"mine\.py:2: the policy raised ZeroDivisionError"),
        ("def order(graph):\n    return [0]\n", "returned a list"),
        ("PARAMETERS = {'a': 1}\ndef order(graph): ...\n", "not a list of parameters"),
        ("def oder(graph): ...\n", "no function named `order`"),
    ],
)
def test_a_faulty_policy_file_is_named(bench, tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=message):
        load_policy(tmp_path / "mine.py").order(bench.graph)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[", "not valid JSON"),
        ('{"version": 1, "policy": "cdsort", "parameters": {}}', "for the policy `cdsort`"),
        ('{"version": 1, "policy": "ext_tsp", "parameters": {"split_chains": 7}}', "p.json: split_chains is 7"),
    ],
)
def test_a_bad_file_of_parameters_is_named(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=message):
        with_parameters(EXT_TSP, tmp_path / "p.json")


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"workloads": ()}, "nothing to run"),
        ({"workloads": ("'open",)}, "cannot split"),
        ({"workloads": ("1 > out",)}, "no shell runs it"),
        ({"workloads": ("< gone.txt",)}, "gone.txt: no such file"),
        ({"outputs": ("../out",)}, "not in a run's folder"),
        ({"ignore": "("}, "not a regular expression"),
        ({"ignore": "(?L)(?a)x"}, "not a regular expression"),
        ({"ignore": "x{" + "9" * 5000 + "}"}, "not a regular expression"),
        ({"ignore": "caf\udce9"}, "not a regular expression"),
    ],
)
def test_a_bad_workload_is_refused(attributes, message):
    with pytest.raises(InputError, match=message):
        _ = Declaration(**{"workloads": ("",)} | attributes).training
