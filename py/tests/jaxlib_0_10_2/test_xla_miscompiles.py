import itertools
import json

import pytest

import kernvet
from kernvet import hlo
from kernvet.compilers.programs import batch
from support.generating import small_batches  # noqa: F401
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


GATHER = "offset_dims={0}, collapsed_slice_dims={}, start_index_map={0}, index_vector_dim=0, slice_sizes"
FORMS = {
    "ds_of_ds": f"""x = s32[8] parameter(0)  i = s32[1] parameter(1)  j = s32[1] parameter(2)
        a = gather(x, i), {GATHER}={{4}}  b = gather(a, j), {GATHER}={{2}}""",
    "abs_of_wrapped_square": """x = s8[16] parameter(0)  t = s8[] constant(2)  two = s8[16] broadcast(t), dimensions={}
        p = power(x, two)  r = divide(p, two)""",
}


@pytest.mark.usefixtures("small_batches")
def test_two_forms_of_a_bug_are_one_cause_and_two_bugs_are_not(monkeypatch):
    texts = [
        text
        for name, form in FORMS.items()
        for text in ((TESTDATA / f"hlo_bugs/{name}.hlo").read_text(), f"ENTRY m {{ {form} }}")
    ]
    modules = itertools.cycle([hlo.parse(text, "m") for text in texts])
    monkeypatch.setattr(batch, "generate", lambda *given: next(modules))
    report = kernvet.xla_fuzz_test(programs=16, jobs=1)
    assert len(report.findings) == 2
    assert all(any(line.startswith("it also shows as") for line in each.details) for each in report.findings)


def test_a_planted_fault_is_traced_to_its_pass(tmp_path):
    (tmp_path / "m.hlo").write_text(planted("slice_of_a_slice", 200))
    (found,) = kernvet.fuzz(kernvet.hlo_module(tmp_path / "m.hlo")).cases[0].fuzzing.isolations
    assert (found.faulty_pass, found.instruction, found.instructions) == ("algsimp", "inner", 2)
