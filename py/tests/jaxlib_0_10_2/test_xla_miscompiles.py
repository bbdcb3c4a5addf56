import json

import pytest

import kernvet
from support.hlo_tools import TESTDATA, planted

INDEX = json.loads((TESTDATA / "hlo_bugs/index.json").read_text())
# `sum_of_broadcast` is a race, which needs two cores that are free at once.
CAUSES = {
    "abs_of_wrapped_square": "algsimp abs multiply",
    "atan2_folded_zero": "codegen atan2",
    "crop_into_reduce_window": "algsimp reduce-window pad",
    "folded_clz_negative": "constant_folding count-leading-zeros",
    "while_trip_count": "simplify-while-loops while",
    "ynn_dot_square_reduce": "library reduce dot",
}


@pytest.mark.parametrize("name", CAUSES)
def test_a_miscompile_is_found_and_its_cause_named(name):
    report = kernvet.fuzz(kernvet.hlo_module(TESTDATA / f"hlo_bugs/{name}.hlo"))
    (found,) = report.cases[0].fuzzing.isolations
    assert (report.verdict, found.cause, INDEX[name]["kind"]) == ("failed", CAUSES[name], "miscompile")
    assert found.avoiding_flag


def test_a_planted_fault_is_traced_to_its_pass(tmp_path):
    (tmp_path / "m.hlo").write_text(planted("slice_of_a_slice", 200))
    (found,) = kernvet.fuzz(kernvet.hlo_module(tmp_path / "m.hlo")).cases[0].fuzzing.isolations
    assert (found.faulty_pass, found.instruction, found.instructions) == ("algsimp", "inner", 2)
