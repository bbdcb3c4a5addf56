"""The orders that Propeller's own tests expect, and its sample profiles."""

import os
import re
from pathlib import Path

import pytest

from kernvet.layout import propeller
from kernvet.layout.graph import Order, Transfer
from kernvet.layout.policies import EXT_TSP
from support.layout_graphs import graph_from, spelt

FOLDER = Path(os.environ.get("KERNVET_PUBLIC_DATA", "/nonexistent"), "propeller")
KINDS = {"BRANCH_OR_FALLTHROUGH": Transfer.BRANCH, "CALL": Transfer.CALL, "RETURN": Transfer.RETURN}

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="KERNVET_PUBLIC_DATA has no folder named propeller")


def read_graph(name):
    text = re.sub(r"#.*", "", (FOLDER / f"propeller_{name}.protobuf").read_text())
    sizes, names, edges, pads = {}, {}, [], set()
    for function in re.split(r"\bcfg\s*{", text)[1:]:
        header, *nodes = re.split(r"\bnode\s*{", function)
        name = names[field(header, "function_index")] = field(header, "name")
        sizes[name] = [int(field(node, "size")) for node in nodes]
        for block, node in enumerate(nodes):
            if "is_landing_pad" in node:
                pads.add((name, block))
            edges += [((name, block), edge) for edge in node.split("out_edges")[1:]]
    return graph_from(sizes, [(source, *read_edge(edge, names)) for source, edge in edges], pads)


def read_edge(text, names):
    target = names[field(text, "function_index")], int(field(text, "bb_index"))
    return target, int(field(text, "weight")), KINDS[field(text, "kind")]


def field(text, name):
    return re.search(rf'\b{name}\s*:\s*"?(\w+)', text)[1]


@pytest.mark.parametrize(
    ("graph", "parameters", "expected"),
    [
        ("two_conditionals_in_loop", {"split_chains": 0}, "foo 0 1 2 4 3"),
        ("two_conditionals_in_loop", {}, "foo 0 1 3 2 4"),
        ("simple_loop", {}, "foo 0 1 3 4"),
        ("nested_loop", {}, "foo 0 3 1 4 5 2"),
        ("simple_multi_function", {}, "bar 0 1 3 2 4 / foo 0 2 1 / qux 0"),
        ("simple_multi_function", {"across_functions": 1}, "bar 0 1 3 / foo 0 2 1 / qux 0 / bar 2 4"),
        ("multiple_cold_blocks", {"split_functions": 0}, "foo 0 3 1 2 4"),
        ("hot_and_cold_landing_pads", {}, "foo 0 1 4 2 5 3 / bar 0"),
        ("all_cold_landing_pads", {}, "foo 0 1 4 5 / bar 0"),
    ],
)
def test_order_is_propellers(graph, parameters, expected):
    assert spelt(EXT_TSP.using(**parameters).order(read_graph(graph))) == expected


@pytest.mark.parametrize("clusters", ["cc_directives", "cc_directives.v0", "verbose_cc_directives"])
def test_reads_propellers_profiles(clusters):
    symbols = FOLDER / "propeller_sample_ld_directives.golden.txt"
    order = propeller.read(FOLDER / f"propeller_sample_{clusters}.golden.txt", symbols)
    assert spelt(order) == "main 0 3 4 6 7 1 2 5 / compute_flag 0 2 3 1"
    assert order.cold == ("main",)


def test_writes_the_symbol_order_that_it_read(tmp_path):
    symbols = FOLDER / "propeller_sample_ld_directives.arm.golden.txt"
    order = propeller.read(FOLDER / "propeller_sample_cc_directives.arm.golden.txt", symbols)
    assert order != Order(())
    assert propeller.write(order, tmp_path)[1].read_text() == symbols.read_text()
