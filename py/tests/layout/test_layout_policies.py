import dataclasses
import random

import numpy as np
import pytest

from kernvet.layout import graph_file
from kernvet.layout.graph import Transfer
from kernvet.layout.policies import load_policy
from kernvet.layout.policies.loading import BUILT_IN
from kernvet.layout.policies.sets import spread
from kernvet.layout.policies.tables import Tables
from kernvet.layout.policies.walks import guess_trace
from kernvet.layout.policies.windows import Windows
from kernvet.support.errors import InputError
from support import layout_graphs
from support.layout_graphs import graph_from, spelt

FUNCTIONS = 300


def two_phases():
    """Each function has an arm for each phase. Counts alone cannot tell which arms run together."""
    rng = random.Random(0)
    arms = [[rng.randrange(1, 3) for _ in range(FUNCTIONS)]]
    arms.append([3 - arm for arm in arms[0]])
    functions = {f"f{number}": [8, 40, 40] for number in range(FUNCTIONS)}
    graph = graph_from(functions, [((name, 0), (name, arm), 20) for name in functions for arm in (1, 2)])
    rounds = [[block for f, arm in enumerate(phase) for block in (3 * f, 3 * f + arm)] for phase in arms]
    return dataclasses.replace(graph, trace=np.array(20 * rounds[0] + 20 * rounds[1], np.int32)), rounds


def lines_touched(graph, order, blocks):
    address, start = 0, {}
    for piece in order.pieces:
        if piece.gap is not None:
            address += -address % 64 + 64 * piece.gap
        for block in piece.blocks:
            index = 3 * int(piece.function[1:]) + block
            start[index], address = address, address + graph.blocks[index].size
    return len(
        {byte // 64 for block in blocks for byte in range(start[block], start[block] + graph.blocks[block].size)}
    )


def test_code_that_runs_at_the_same_time_shares_lines_across_functions():
    graph, rounds = two_phases()
    policy = load_policy("interprocedural").using(window_bytes=8192, moves=200)
    across, within = (policy.using(across_functions=switch).order(graph) for switch in (1, 0))
    assert len(within.pieces) == FUNCTIONS
    touched = [sum(lines_touched(graph, order, phase) for phase in rounds) for order in (across, within)]
    assert touched[0] < 0.85 * touched[1]


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("traced", [0, 1, 5000])
def test_every_policy_places_all_that_ran_and_repeats_itself(name, traced):
    graph = layout_graphs.many_functions(500)
    graph = dataclasses.replace(graph, trace=np.random.default_rng(0).integers(300, size=traced, dtype=np.int32))
    policy = load_policy(name).using(**({"moves": 20} if name == "interprocedural" else {}))
    order = policy.order(graph)
    assert sum(len(piece.blocks) for piece in order.pieces) == 500
    assert policy.order(graph) == order


def test_cdsort_puts_a_callee_beside_the_call():
    functions = {"early": [8], "caller": [8, 3000, 8], "idle": [8], "late": [8]}
    edges = [
        (("caller", 0), ("caller", 1), 50),
        (("caller", 1), ("caller", 2), 50),
        (("caller", 0), ("early", 0), 50, Transfer.CALL),
        (("caller", 2), ("late", 0), 50, Transfer.CALL),
    ]
    assert spelt(load_policy("cdsort").order(graph_from(functions, edges))) == "early 0 / caller 0 1 2 / late 0"


def test_a_graph_survives_its_file(tmp_path):
    graph = dataclasses.replace(two_phases()[0], trace_share=0.25, imports=("memcpy", "free"))
    graph_file.save(graph, tmp_path / "graph")
    loaded = graph_file.load(tmp_path / "graph")
    assert loaded == graph and np.array_equal(loaded.trace, graph.trace)
    (tmp_path / "graph").write_bytes((tmp_path / "graph").read_bytes()[:200])
    with pytest.raises(InputError, match="no profiled graph"):
        graph_file.load(tmp_path / "graph")


def test_runs_that_are_used_together_are_given_different_sets():
    """In the given order the hot functions are 4 KiB apart, so all of them would use the same 8 of 64 sets."""
    hot, count = range(0, 192, 8), 192
    graph = graph_from({f"f{number}": [512] for number in range(count)}, [])
    windows = Windows(np.full(count, 512), [np.tile(np.array(hot, np.int32), 20)], 8192)
    placed = spread(graph, windows, [[block] for block in range(count)])
    assert sorted(run for _, run in placed) == [[block] for block in range(count)]
    ends = np.cumsum([gap + 8 for gap, _ in placed])
    lines = [end - 1 - line for end, (_, run) in zip(ends, placed, strict=True) if run[0] in hot for line in range(8)]
    assert np.bincount(np.array(lines) % 64).max() <= 4


def test_sets_are_filled_evenly_for_a_loop_that_the_profile_did_not_have():
    """Each statement runs common code and its own, once. Another workload might repeat any one of them."""
    rng, common, own, statements = random.Random(0), 100, 40, 12
    sizes = [64 * rng.randrange(2, 9) for _ in range(common + own * statements)]
    graph = graph_from({f"f{number}": [size] for number, size in enumerate(sizes)}, [])
    loops = [[*range(common), *range(common + own * each, common + own * (each + 1))] for each in range(statements)]
    windows = Windows(np.array(sizes), [np.concatenate(loops, dtype=np.int32)], 22528)
    end, lines = 0, {}
    for gap, [block] in spread(graph, windows, [[block] for block in range(len(sizes))]):
        lines[block] = range(end + gap, end := end + gap + sizes[block] // 64)
    for loop in loops:
        loads = np.bincount([line % 256 for block in loop for line in lines[block]])
        assert loads.max() <= 4


def test_a_guessed_trace_follows_calls_and_tries_a_branch_that_was_never_taken():
    edges = [(("f", 0), ("f", 1), 100), (("f", 1), ("g", 0), 100, Transfer.CALL)]
    graph = graph_from({"f": [8, 8, 8], "g": [8], "idle": [8]}, edges)
    graph.blocks[0] = dataclasses.replace(graph.blocks[0], ways=(2, 1))
    trace = guess_trace(Tables(graph), 20_000)
    counts = np.bincount(trace, minlength=5)
    assert 0 < counts[2] < counts[0] / 5 and not counts[4]
    assert set(trace[1:][trace[:-1] == 0].tolist()) == {1, 2}
    assert counts[3] > counts[1] / 2


def test_annealing_empties_lines_that_the_greedy_order_leaves_half_used():
    graph, rounds = two_phases()
    policy = load_policy("interprocedural").using(window_bytes=8192)
    greedy, annealed = (policy.using(moves=moves).order(graph) for moves in (0, 200))
    touched = [sum(lines_touched(graph, order, phase) for phase in rounds) for order in (annealed, greedy)]
    assert touched[0] < touched[1]
