import numpy as np
import pytest

import kernvet
from kernvet import hlo
from kernvet.compilers.graphs import regions
from kernvet.compilers.isolation.example import Example, portable
from kernvet.executors import xla
from kernvet.hlo import printer, resizing, survey
from kernvet.hlo.shapes import arrays_in
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.values.exact import EXACT
from support.hlo_tools import TESTDATA, load

SHIFTED = (TESTDATA / "hlo_bugs/inplace_shifted_dus.hlo").read_text()


def module_of(folder, name, text):
    (folder / name).write_text(text)
    return kernvet.hlo_module(folder / name)


def test_a_kernel_with_a_reference_is_traced_and_its_axes_shortened(tmp_path):
    text = SHIFTED.replace("6,2]", "40,2]").replace("5,2]", "39,2]").replace("[0:5]", "[0:39]")
    report = kernvet.fuzz(module_of(tmp_path, "m.hlo", text), module_of(tmp_path, "r.hlo", text), out=tmp_path / "out")
    (found,) = report.cases[0].fuzzing.isolations
    assert (found.cause, found.instruction) == ("codegen dynamic-update-slice", "d")
    assert survey.largest_array(hlo.parse(found.small_module, "small")) <= 12
    assert (tmp_path / report.findings[0].reproducer / "reproduce.py").exists()


def test_xla_is_not_blamed_for_a_kernel_that_differs_from_its_reference(tmp_path):
    text = "ENTRY m { x = s32[4] parameter(0)  r = s32[4] negate(x) }"
    report = kernvet.fuzz(
        module_of(tmp_path, "m.hlo", text), module_of(tmp_path, "r.hlo", text.replace("negate", "abs"))
    )
    assert report.verdict == "failed" and not report.cases[0].fuzzing.isolations


@pytest.mark.parametrize("path", sorted(TESTDATA.glob("hlo/ops/*.hlo")), ids=lambda path: path.stem)
def test_a_shortened_module_is_valid_or_refused(path):
    module = load(path).module
    for length in {n for each in module.entry.parameters for array in arrays_in(each.shape) for n in array.dims} - {
        0,
        1,
    }:
        try:
            shorter = hlo.parse(printer.portable_text(resizing.shortened(module, length, length - 1)), "shorter")
        except InputError as error:
            assert not error.place.startswith("shorter")
            continue
        arrays = [np.ones(a.dims, a.dtype) for each in shorter.entry.parameters for a in arrays_in(each.shape)]
        results = Example(shorter, arrays).values([shorter.entry.root], Deadline())
        assert [each.shape for each in results] == [each.dims for each in arrays_in(shorter.entry.root.shape)]


def test_a_wrong_rewrite_is_found_in_its_stretch_of_a_long_graph():
    lines = [
        f"v{n + 1} = u8[1,1,1] {('add', 'xor', 'multiply')[n % 7 % 3]}(v{n}, {'c' if n == 60 else 'y'})"
        for n in range(80)
    ]
    start = """v0 = u8[1,1,1] parameter(0)  y = u8[1,1,1] parameter(1)  k = u8[1,1,2] constant({{{100, 100}}})
        image = u8[2,1,1] constant({{{100}}, {{101}}})
        c = u8[1,1,1] convolution(image, k), window={size=1}, dim_labels=fb0_0oi->b0f"""
    module, failures = hlo.parse("\n".join(["ENTRY main {", start, *lines, "}"]), "m"), []
    checked, count = regions.check(module, Settings(), lambda failure: failures.append(failure) is None)
    assert checked == count >= 4
    (failure,) = failures
    assert "convolution" in failure.program.text and len(failure.program.module.entry.instructions) < 40


def test_a_loop_that_xla_has_counted_runs_as_often_as_it_says():
    text = """below { i = s32[] parameter(0)  c = pred[] compare(i, s32[] constant(10)), direction=LT }
        next { i = s32[] parameter(0)  j = s32[] add(i, s32[] constant(1)) }
        ENTRY m { x = s32[] parameter(0)
            w = s32[] while(x), condition=below, body=next, backend_config={"known_trip_count":{"n":"3"}} }"""
    written = portable(hlo.parse(text, "m"))
    counted = xla.rewritten(written, text, "optimised HLO")
    assert [hlo.evaluate(each.module, EXACT, [np.array(0, np.int32)]) for each in (written, counted)] == [10, 3]
