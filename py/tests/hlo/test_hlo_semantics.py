"""The interpreter against XLA:CPU, StableHLO's interpreter, numpy and a GPU, and in every domain."""

import json

import numpy as np
import pytest

from kernvet import executors, hlo
from kernvet.executors import xla
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Abstract
from kernvet.values.exact import EXACT
from kernvet.values.terms import Terms
from support.hlo_tools import TESTDATA, Blindfold, interpret, load, recorded, small_inputs


def each_module(pattern):
    paths = sorted(TESTDATA.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


def assert_close(actual, expected, name, where=True, tolerance=1e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    where = np.broadcast_to(where, actual.shape)
    if actual.dtype.kind in "iub":
        np.testing.assert_array_equal(actual[where], expected[where], name)
    else:
        wide = actual[where].astype(float), expected[where].astype(float)
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance / 10, err_msg=name)


@each_module("hlo/ops/*.hlo")
def test_agrees_with_xla_before_and_after_its_passes(path):
    program, domain = load(path), Blindfold()
    optimized = xla.optimized(program, Deadline())
    for seed in range(4):
        inputs = small_inputs(program, seed)
        real = executors.execute(program, inputs, Deadline(), variant=xla.variants(program)[seed % 3])
        assert not real.faults
        after = interpret(optimized, inputs)
        for name, value in interpret(program, inputs, domain).items():
            bits, defined = domain.reveal(value)
            assert defined.mean() > 0.4, name
            assert_close(bits, real.outputs[name], name, defined)
            assert_close(after[name], real.outputs[name], name, defined)


@each_module("hlo/ops/*.hlo")
@pytest.mark.parametrize("share_known", [0, 0.7])
def test_unknown_values_give_what_known_ones_do(path, share_known):
    program, domain, rng = load(path), Blindfold(), np.random.default_rng(0)
    for seed in range(3):
        inputs = small_inputs(program, seed)
        hidden = {name: domain.hide(array, rng.random(array.shape) < share_known) for name, array in inputs.items()}
        expected = interpret(program, inputs)
        for name, value in interpret(program, hidden, domain).items():
            bits, defined = domain.reveal(value)
            assert defined.mean() > 0.4, name
            assert_close(bits, expected[name], name, defined)


@each_module("hlo/ops/*.hlo")
def test_builds_terms_that_name_their_lines(path):
    program, terms = load(path), Terms()
    inputs = {buffer.name: terms.input(buffer.name, buffer.shape, buffer.dtype) for buffer in program.case.inputs}
    outputs = interpret(program, inputs, terms)
    assert [(v.shape, v.dtype) for v in outputs.values()] == [(b.shape, b.dtype) for b in program.case.outputs]
    assert any(isinstance(value, Abstract) for value in outputs.values())
    lines = path.read_text().splitlines()
    assert all(place.text[:80] in lines[place.line - 1] for place in terms.places)


@each_module("hlo/open/*.hlo")
def test_just_the_cells_that_xla_leaves_open_are_undefined(path):
    text, domain = path.read_text(), Blindfold()
    module = hlo.parse(text, path.name)
    (exact,), (result,) = hlo.evaluate(module, EXACT, []), hlo.evaluate(module, domain, [])
    bits, defined = domain.reveal(result)
    assert np.flatnonzero(~defined).tolist() == list(map(int, text.splitlines()[0].partition(":")[2].split()))
    assert_close(bits, exact, path.stem, defined)


@each_module("hlo_bugs/*.hlo")
def test_gives_the_result_as_written_where_xla_has_not(path):
    program, archive = load(path), np.load(path.with_suffix(".npz"))
    assert path.stem in json.loads((path.parent / "index.json").read_text())
    outputs = interpret(program, {buffer.name: recorded(archive, buffer) for buffer in program.case.inputs})
    assert_close(outputs["out0"], recorded(archive, program.case.outputs[0]), path.stem)


@each_module("h200/xla/*/*.hlo")
def test_agrees_with_a_gpu(path):
    program, archive = load(path), np.load(path.parent / "memory.npz")
    inputs = {buffer.name: recorded(archive, buffer) for buffer in program.case.inputs}
    if "__cudnn$" in program.text:
        with pytest.raises(Unsupported, match=r"optimized.hlo:\d+: the custom call `__cudnn"):
            interpret(program, inputs)
        return
    outputs = interpret(program, inputs)
    for buffer in program.case.outputs:
        ours, theirs = outputs[buffer.name].astype(float), recorded(archive, buffer).astype(float)
        if (path.parent.name, path.stem) == ("quantization_residual", "module"):
            assert ours.any() and not theirs.any()  # XLA:GPU drops the rounding.
        else:
            np.testing.assert_allclose(ours, theirs, atol=0.02 * np.abs(theirs).max() * (buffer.dtype.kind != "i"))


@pytest.mark.parametrize("name", ["dot", "dynamic_slices", "gather", "movement", "reduce", "reduce_window", "rounding"])
def test_agrees_with_stablehlos_interpreter(name):
    from jax.interpreters import mlir
    from jaxlib import _hlo, _jax
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    program, domain = load(TESTDATA / f"hlo/ops/{name}.hlo"), Blindfold()
    inputs = small_inputs(program, 0)
    proto = _hlo.hlo_module_from_text(program.text).as_serialized_hlo_module_proto()
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto))
        stablehlo.register_stablehlo_passes()
        passmanager.PassManager.parse("builtin.module(func.func(stablehlo-legalize-deprecated-ops))").run(
            module.operation
        )
        results = stablehlo.eval_module(module, [mlir.ir_attribute(array) for array in inputs.values()])
        compared = 0
        for (output, value), result in zip(interpret(program, inputs, domain).items(), results, strict=True):
            bits, defined = domain.reveal(value)
            if bits.dtype.kind in "iub" or bits.dtype == np.float32:
                assert_close(bits, np.array(result), output, defined)
                compared += 1
    assert compared


def test_fma_rounds_once():
    text = "main { x = f32[] constant(1.000244140625)  y = f32[] constant(-1.00048828125)  z = fma(x, x, y) }"
    assert hlo.evaluate(hlo.parse(text, "fma.hlo"), EXACT, []) == 2.0**-24
