import json
from xml.etree import ElementTree

import pytest

from kernvet.hunt.evolve.candidates import within_functions
from kernvet.layout.graph import Block, Function, Graph, Piece, order_of
from kernvet.layout.policies import Policy, load_policy, with_parameters
from support.hunting import TESTDATA, command, require_sandbox
from support.scripted import Scripted, completion, replacing

pytest.importorskip("openevolve")
pytest.importorskip("optuna")

START = "    placed = []"
PROGRAM = [TESTDATA / "hunt" / "collatz.c", "--workload", "300", "--held-out", "400"]
PLACING = "            placed += [entry, *(block for block in reversed(others) if graph.blocks[block].count >= fewest)]"
GOOD = replacing(PLACING, PLACING.replace("reversed(others)", "others"))


@pytest.fixture(scope="module")
def evolved(tmp_path_factory):
    """The first run is interrupted once the last reply has come, and the second resumes it."""
    require_sandbox()
    out, elsewhere = tmp_path_factory.mktemp("evolve"), tmp_path_factory.mktemp("elsewhere")
    quiet_write = f"    try:\n        open('{elsewhere}/mark', 'w')\n    except OSError:\n        pass\n{START}"
    bad = {
        "cut off": completion(GOOD[:40], ending="length"),
        "malformed": GOOD[:-20],
        "did not finish": replacing(START, f"    __import__('time').sleep(600)\n{START}"),
        "write outside its folder": replacing(START, quiet_write),
        "twice": replacing("    return order_of(graph, placed)", "    return order_of(graph, placed + placed)"),
    }
    with Scripted(evolver=[*bad.values(), GOOD]) as server, pytest.MonkeyPatch.context() as patch:
        words = ["evolve", *PROGRAM, *server.flags(), "--policy", TESTDATA / "hunt" / "backwards.py", "--out", out]
        words += ["--iterations", len(bad) + 1, "--tune", 2, "--policy-seconds", 3]
        from kernvet.hunt.evolve.population import Population

        offspring = Population.offspring

        def interrupted(self, child, reply):
            if reply == GOOD:
                raise KeyboardInterrupt
            return offspring(self, child, reply)

        patch.setattr(Population, "offspring", interrupted)
        assert command(*words)[0] == 130
        patch.undo()
        status, text = command(*words)
    assert status == 0 and not list(elsewhere.iterdir())
    return json.loads((out / "report.json").read_text()), bad, server, out, text


def test_bad_policies_are_rejected_and_no_reply_is_asked_for_twice(evolved):
    report, bad, server, *_ = evolved
    for words, candidate in zip(bad, report["candidates"][1:-1], strict=True):
        assert words in candidate["rejection"]
    assert len(server.requests["evolver"]) == len(bad) + 1
    assert "twice" in server.prompts("evolver")[-1]


def test_the_winner_is_confirmed_and_written_out(evolved):
    report, bad, _, out, text = evolved
    held_out = report["held_out"]
    assert report["winner"] == len(bad) + 1 and held_out["confirmed"] and held_out["winner"] > held_out["start"]
    assert held_out["within_functions"] == held_out["winner"] and "crossing functions turned off" in text
    assert with_parameters(load_policy(out / "evolved.py"), out / "parameters.json").values.keys() == {"fewest"}
    assert f"\n-{PLACING}\n" in (out / "evolved.diff").read_text()
    assert len(ElementTree.parse(out / "progress.svg").findall("{*}circle")) == len(report["candidates"])


def test_turning_crossing_off_puts_each_function_back_together():
    blocks = [Block(function, number, 4, 1) for function in (0, 1) for number in range(3)]
    graph = Graph([Function("f", range(3)), Function("g", range(3, 6))], blocks, [])
    interleaved = Policy("mixed", lambda graph: order_of(graph, [5, 0, 3, 2]))
    assert within_functions(interleaved, graph).pieces == (Piece("f", (0, 2)), Piece("g", (0, 2)))


def test_there_is_no_default_host(capsys):
    assert command("evolve", *PROGRAM)[0] == 2
    assert "no default host" in capsys.readouterr().err
