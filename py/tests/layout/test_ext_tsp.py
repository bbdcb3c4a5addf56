import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernvet.layout.graph import Order, Piece, Transfer
from kernvet.layout.policies import EXT_TSP, Policy, chains
from kernvet.layout.policies.ext_tsp import within_functions
from kernvet.layout.policies.score import Objective
from kernvet.support.errors import InputError
from support import layout_graphs
from support.layout_graphs import graph_from, one_function, spelt

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)
DIAMOND = one_function([8] * 4, [(0, 1, 10), (0, 2, 90), (1, 3, 10), (2, 3, 90)])


@st.composite
def graphs(draw):
    sizes = draw(st.lists(st.lists(st.integers(0, 400), min_size=1, max_size=9), min_size=1, max_size=3))
    functions = {f"f{number}": blocks for number, blocks in enumerate(sizes)}
    ends = st.sampled_from([(name, block) for name, blocks in functions.items() for block in range(len(blocks))])
    edges = []
    for (source, target), count in draw(
        st.dictionaries(st.tuples(ends, ends), st.integers(0, 99), max_size=30)
    ).items():
        between = Transfer.CALL if target[1] == 0 else Transfer.RETURN
        edges.append((source, target, count, Transfer.BRANCH if source[0] == target[0] else between))
    return graph_from(functions, edges, {pad for pad in draw(st.sets(ends, max_size=3)) if pad[1]})


policies = st.fixed_dictionaries({each.name: st.integers(each.low, each.high) for each in EXT_TSP.parameters}).map(
    lambda values: EXT_TSP.using(**values)
)


def score(graph, sequence, objective=None):
    return (objective or Objective()).of_sequence(graph, sequence, graph.edges)


def test_score_of_each_sort_of_edge():
    graph = one_function([10, 256, 74], [(0, 1, 3), (0, 2, 8), (2, 0, 6)])
    assert score(graph, [0, 1, 2]) == pytest.approx(3 * 10 + 8 * (1 - 256 / 1024) + 6 * (1 - 340 / 680))
    assert score(graph, [0, 1, 2], Objective(forward_distance=256, backward_distance=340)) == 3 * 10


def test_the_likelier_arm_falls_through():
    assert spelt(EXT_TSP.order(DIAMOND)) == "f 0 2 3 1"


def test_blocks_that_never_ran_are_split_off_or_put_last():
    graph = one_function([8] * 4, [(0, 1, 0), (0, 2, 5), (2, 3, 5)])
    assert EXT_TSP.order(graph) == Order((Piece("f", (0, 2, 3)),), cold=("f",))
    assert EXT_TSP.using(split_functions=0).order(graph) == Order((Piece("f", (0, 2, 3, 1)),))


def test_a_chain_is_cut_to_take_in_a_block():
    graph = one_function([8] * 3, [(0, 1, 60), (0, 2, 40), (2, 1, 40)])
    assert spelt(EXT_TSP.using(split_chains=0).order(graph)) == "f 0 1 2"
    assert spelt(EXT_TSP.order(graph)) == "f 0 2 1"


def test_a_callee_follows_its_caller_and_idle_functions_are_left_out():
    functions = {"leaf": [8], "idle": [8], "other": [8, 8], "caller": [8, 8]}
    edges = [
        (("caller", 0), ("caller", 1), 50),
        (("caller", 1), ("leaf", 0), 50, Transfer.CALL),
        (("other", 0), ("other", 1), 20),
    ]
    assert spelt(EXT_TSP.order(graph_from(functions, edges))) == "caller 0 1 / leaf 0 / other 0 1"


@pytest.mark.parametrize("change", [{"forward_distance": 16}, {"backward_distance": 16}, {"split_threshold": 64}])
def test_parameters_take_effect(change):
    graph = layout_graphs.many_functions(1000)
    assert EXT_TSP.using(**change).order(graph) != EXT_TSP.order(graph)


@quick
@given(graphs(), policies)
def test_every_block_that_ran_is_placed_once(graph, policy):
    order = policy.order(graph)
    placed = [(piece.function, block) for piece in order.pieces for block in piece.blocks]
    assert len(set(placed)) == len(placed)
    assert {(graph.functions[block.function].name, block.id) for block in graph.blocks if block.count} <= set(placed)
    for function in graph.functions:
        pads = {graph.blocks[index].id for index in function.blocks if graph.blocks[index].is_landing_pad}
        holders = [piece for piece in order.by_function().get(function.name, []) if pads.intersection(piece.blocks)]
        assert len(holders) <= 1
        assert all(pads <= set(piece.blocks) for piece in holders)


@quick
@given(graphs(), st.sampled_from([0, 8]), st.booleans())
def test_each_merge_gains_what_was_predicted(graph, threshold, keep_first):
    apply = chains._Merger._apply

    def total(merger):
        return sum(score(graph, list(merger._runs(chain.head, chain.tail))) for chain in set(merger.chain_of))

    def checked_apply(merger, merge):
        before = total(merger)
        apply(merger, merge)
        assert total(merger) - before == pytest.approx(merge.gain, abs=1e-6)

    runs = [[block] for block in range(len(graph.blocks))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chains._Merger, "_apply", checked_apply)
        merged = chains.merge_chains(graph, runs, graph.edges, chains.Rules(Objective(), True, threshold), keep_first)
    assert sorted(itertools.chain(*merged)) == list(range(len(graph.blocks)))
    assert merged[0][0] == 0 or not keep_first


def test_beyond_the_budget_the_colder_functions_keep_their_heaviest_fall_throughs():
    edges = [(("hot", 0), ("hot", 2), 90), (("hot", 2), ("hot", 1), 90)]
    edges += [(("cool", a), ("cool", b), n) for a, b, n in [(0, 1, 1), (0, 3, 9), (3, 2, 8), (2, 3, 7), (2, 0, 6)]]
    graph = graph_from({"cool": [8] * 4, "hot": [8] * 3}, edges)
    assert within_functions(graph, chains.Rules(Objective(), True, 0), most_blocks=3) == [[0, 3, 2, 1], [4, 6, 5]]


def test_small_graphs_come_close_to_the_best_order_and_never_lose_to_the_given_one():
    rng = random.Random(1)
    ratios = []
    for _ in range(40):
        graph = one_function([rng.randrange(2, 200) for _ in range(6)], layout_graphs.branchy_edges(6, rng))
        found = score(graph, EXT_TSP.order(graph).pieces[0].blocks)
        assert found >= score(graph, range(6))
        ratios.append(found / max(score(graph, (0, *rest)) for rest in itertools.permutations(range(1, 6))))
    assert sum(ratios) / len(ratios) > 0.99


@pytest.mark.parametrize(
    "make", [layout_graphs.huge_switch, layout_graphs.one_long_function, layout_graphs.many_functions]
)
def test_work_grows_linearly(make, monkeypatch):
    of_jump = Objective.of_jump
    scored = itertools.count()
    monkeypatch.setattr(Objective, "of_jump", lambda *args: (next(scored), of_jump(*args))[1])
    marks = []
    for blocks in (600, 6000):
        EXT_TSP.using(across_functions=1).order(make(blocks))
        marks.append(next(scored))
    assert marks[1] - marks[0] < 15 * marks[0]


@pytest.mark.parametrize(
    ("values", "message"), [({"distance": 1}, "It has: forward_distance"), ({"split_chains": 2}, "from 0 to 1")]
)
def test_bad_parameters_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        EXT_TSP.using(**values)


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        (Piece("g", (0,)), "not a function"),
        (Piece("f", (0, 9)), "block 9 of f"),
        (Piece("f", (0, 1, 1)), "twice"),
        (Piece("f", (1, 0)), "entry"),
        (Piece("f", ()), "empty"),
    ],
)
def test_a_policy_with_an_invalid_order_is_refused(piece, message):
    with pytest.raises(InputError, match=message):
        Policy("mine", lambda graph: Order((piece,))).order(DIAMOND)
