"""Runs in the worker that has jax."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from kernvet.spec.dtypes import Array
from kernvet.spec.errors import Unsupported
from kernvet.spec.text import abridged


def search_path() -> list[str]:
    """With the release that is being hunted in front."""
    return list(sys.path)


def stablehlo_agrees(name: str) -> bool:
    """Whether StableHLO's own interpreter gives what a finding's folder expects. It shares no code with ours."""
    folder = Path(name)
    about, stored = json.loads((folder / "small.json").read_text()), np.load(folder / "small.npz")
    inputs = [
        np.frombuffer(stored[f"in{number}"].tobytes(), jax.numpy.dtype(dtype)).reshape(shape)
        for number, (dtype, shape) in enumerate(about["inputs"])
    ]
    try:
        expected, radius = stored["expected"], stored["radius"]
        got = evaluate((folder / "small.hlo").read_text(), inputs, about["output"])
    except Exception as error:
        raise Unsupported(abridged(str(error))) from None
    got = (np.stack([got.real, got.imag], -1) if got.dtype.kind == "c" else got).astype(expected.dtype)
    with np.errstate(all="ignore"):
        near = (radius > 0) & (np.abs(got.astype(float) - expected.astype(float)) <= radius)
    return bool(np.all((got == expected) | near | np.isinf(radius) | (got != got) & (expected != expected)))


def evaluate(text: str, inputs: list[Array], output: int) -> Array:
    """One result by StableHLO's interpreter, in the widest type of its kind. It aborts on what it lacks."""
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    with mlir.make_ir_context(), ir.Location.unknown(), jax.enable_x64(True):
        module = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto))
        stablehlo.register_stablehlo_passes()
        passes = "builtin.module(func.func(chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops))"
        passmanager.PassManager.parse(passes).run(module.operation)
        result = stablehlo.eval_module(module, [mlir.ir_attribute(array) for array in inputs])[output]
        narrow_type = ir.RankedTensorType(result.type)
        shape, kind = narrow_type.shape, str(narrow_type.element_type)
        # numpy cannot read every element type from an attribute, so the interpreter widens the result first.
        wide = "complex<f64>" if "complex" in kind else "ui64" if kind[0] == "u" else "i64" if kind[0] == "i" else "f64"
        wide_type = ir.RankedTensorType.get(shape, ir.Type.parse(wide))
        widen = ir.Module.parse(
            f"func.func @main(%x: {narrow_type}) -> {wide_type} {{"
            f" %y = stablehlo.convert %x : ({narrow_type}) -> {wide_type} return %y : {wide_type} }}"
        )
        return np.array(stablehlo.eval_module(widen, [result])[0]).reshape(shape)
