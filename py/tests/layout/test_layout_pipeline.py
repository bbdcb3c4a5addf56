"""The steps of the pipeline on a whole program, with the real tools."""

import dataclasses
from collections import Counter
from pathlib import Path

import pytest

from kernvet.layout import callgrind, pipeline
from kernvet.layout.build import CODE_FLAGS, Target
from kernvet.layout.graph import Order, Piece, Transfer
from kernvet.layout.policies import EXT_TSP
from kernvet.layout.profile import graph_of
from kernvet.layout.verify import departures
from kernvet.layout.workload import Workload
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.workers import run_tool, tools

SOURCE = Path(__file__).parents[3] / "testdata" / "layout" / "program.c"
TRAINING = Workload("600 steps", ("600",))
NEVER = Deadline()


@pytest.fixture(scope="module")
def target():
    argv = [tools.find("clang"), "-O2", *CODE_FLAGS, "-emit-llvm", "-c", SOURCE, "-o", "-"]
    return Target("program", (run_tool(argv, 120, text=False).stdout,))


@pytest.fixture(scope="module")
def plain(target, tmp_path_factory):
    return target.build(None, tmp_path_factory.mktemp("plain"), NEVER)


@pytest.fixture(scope="module")
def profile(plain):
    return callgrind.record(plain.path, TRAINING, NEVER)


@pytest.fixture(scope="module")
def graph(plain, profile):
    return graph_of(plain, [profile])


def test_counts_are_exact_and_flow_is_conserved(graph):
    calls = [i for i in range(600) if i % 10]
    entries = {function.name: graph.blocks[function.blocks.start].count for function in graph.functions}
    assert entries == {"main": 1, "dispatch": len(calls), "leaf": sum(i % 6 in (0, 1, 2, 5) for i in calls)}
    into, out_of = Counter(), Counter()
    for edge in graph.edges:
        if edge.kind is Transfer.BRANCH:
            into[edge.target] += edge.count
            out_of[edge.source] += edge.count
    for index, block in enumerate(graph.blocks):
        assert into[index] == (0 if graph.is_entry(index) else block.count)
        assert out_of[index] in (0, block.count)


def test_profiles_add_up(plain, profile, graph):
    assert [edge.count for edge in graph_of(plain, [profile, profile]).edges if edge.kind is not Transfer.RETURN] == [
        2 * edge.count for edge in graph.edges if edge.kind is not Transfer.RETURN
    ]


def test_only_the_order_that_was_built_is_verified(target, plain, profile, graph, tmp_path):
    order = EXT_TSP.order(graph)
    ordered = target.build(order, tmp_path, NEVER)
    assert departures(order, ordered) == []
    assert any("is followed by" in line for line in departures(order, plain))
    assert any("lies before" in line for line in departures(Order(order.pieces[::-1]), ordered))
    assert departures(Order((Piece("mian", (0,)),)), ordered) == ["the binary has no function mian"]
    assert departures(Order((Piece("leaf", (0, 99)),)), ordered) == ["leaf has no block 99"]
    with pytest.raises(InputError, match="the profile is stale"):
        graph_of(ordered, [profile])


def test_interleaved_pieces_are_applied(target, graph, tmp_path):
    whole = {piece.function: piece.blocks for piece in EXT_TSP.order(graph).pieces}
    cuts = [("main", 2, 3), ("dispatch", 0, 2), ("main", 0, 2), ("leaf", 0, 1), ("dispatch", 2, 99), ("main", 3, 99)]
    order = Order(tuple(Piece(name, whole[name][start:end]) for name, start, end in cuts))
    assert departures(order, target.build(order, tmp_path, NEVER)) == []


def test_an_order_that_clang_ignores_fails(target, tmp_path, monkeypatch):
    build = Target.build

    def forgetful_build(target, order, folder, deadline):
        misspelt = order and Order(tuple(dataclasses.replace(p, function=p.function + "x") for p in order.pieces))
        return build(target, misspelt, folder, deadline)

    monkeypatch.setattr(Target, "build", forgetful_build)
    result = pipeline.optimize(pipeline.Plan(target, [TRAINING], TRAINING), tmp_path, None, NEVER)
    assert result.finding.kind == "order_not_applied"


def test_an_unsteady_program_is_not_blamed_on_its_layout(target, tmp_path):
    plan = pipeline.Plan(target, [TRAINING], Workload("its process id", ("60", "pid")))
    assert pipeline.optimize(plan, tmp_path, None, NEVER).finding.kind == "nondeterminism"


def test_a_workload_that_misses_the_code_is_an_error(plain):
    empty = callgrind.record(plain.path, dataclasses.replace(TRAINING, region="no_such_function"), NEVER)
    with pytest.raises(InputError, match="the profile is empty"):
        graph_of(plain, [empty])
