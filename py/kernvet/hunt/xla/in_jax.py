"""Runs in the worker that has jax."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from kernvet.spec.dtypes import Array
from kernvet.support.errors import Unsupported
from kernvet.support.text import abridged

_CONVOLUTION = (
    r"(%\w+) = stablehlo\.convolution\((%[\w#]+), (%[\w#]+)\) dim_numbers = \[(.*?)\]x\[(.*?)\]->\[(.*?)\](.*)"
    r" : \(tensor<(\S+)>, tensor<(\S+)>\) -> tensor<(\S+)>"
)


def _in_the_usual_order(match: re.Match[str]) -> str:
    """The interpreter's convolution fails on most other orders of the axes, and sums in its operands' type."""
    name, sides, rest = match[1].replace("%", "%usual"), [], match[7]
    for labels, written, usual in zip(
        match.group(4, 5, 6), match.group(8, 9, 10), ("b01f", "01io", "b01f"), strict=True
    ):
        (*dims, element), given = written.split("x", labels.count(",") + 1), labels.split(", ")
        wanted = sorted(
            given, key=lambda label: usual.index(label) if label in usual else usual.index("1") + int(label) / 10
        )
        order = [given.index(label) for label in wanted]
        moved, wide = "".join(f"{dims[axis]}x" for axis in order), match[10].rpartition("x")[2]
        types = f"tensor<{written}>", f"tensor<{moved}{element}>", f"tensor<{moved}{wide}>"
        sides.append((f"[{', '.join(wanted)}]", order, *types))
    lines = [
        f"{name}_moved{n} = stablehlo.transpose {match[2 + n]}, dims = {order} : ({old}) -> {new}\n"
        f"{name}_{n} = stablehlo.convert {name}_moved{n} : ({new}) -> {wide}"
        for n, (_, order, old, new, wide) in enumerate(sides[:2])
    ]
    (left, *_, image), (right, *_, kernel), (out, order, old, new, _) = sides
    lines.append(
        f"{name} = stablehlo.convolution({name}_0, {name}_1) dim_numbers = {left}x{right}->{out}{rest}"
        f" : ({image}, {kernel}) -> {new}"
    )
    return "\n".join(
        [*lines, f"{match[1]} = stablehlo.transpose {name}, dims = {np.argsort(order).tolist()} : ({new}) -> {old}"]
    )


# Into forms that the interpreter can run.
_REWRITES: tuple[tuple[str, Any], ...] = (
    (r"mhlo\.erf (\S+) : (\S+)", r"chlo.erf \1 : \2 -> \2"),
    (r"mhlo\.topk\(", "chlo.top_k("),
    (_CONVOLUTION, _in_the_usual_order),
)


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
        source = str(ir.Module.parse(_jax.mlir.hlo_to_stablehlo(proto)))
        for pattern, replacement in _REWRITES:
            source = re.sub(pattern, replacement, source)
        written: Any = ir.Module.parse(source)
        main = next(each for each in written.body if ir.StringAttr(each.sym_name).value == "main")
        inner, caller = source.replace("@main(", "@kernvet_inner(").rpartition("}")[0], _caller(main.type, output)
        module = ir.Module.parse(f"{inner}{caller}}}")
        stablehlo.register_stablehlo_passes()
        passes = "builtin.module(func.func(chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops))"
        passmanager.PassManager.parse(passes).run(module.operation)
        reals = (
            part for array in inputs for part in ((array.real, array.imag) if array.dtype.kind == "c" else [array])
        )
        results = stablehlo.eval_module(module, [mlir.ir_attribute(np.array(part, order="C")) for part in reals])
        parts = [np.array(result).reshape(main.type.results[output].shape) for result in results]
    return np.stack(parts, -1).view(np.complex128)[..., 0] if len(parts) == 2 else parts[0]


def _caller(signature: Any, output: int) -> str:
    """Python can pass no complex attribute, and reads only the wide types of the others."""
    parameters, lines = [], []
    for n, given in enumerate(signature.inputs):
        if (real := _real(given)) == str(given):
            parameters.append(f"%x{n}: {given}")
        else:
            parameters += (f"%real{n}: {real}", f"%imag{n}: {real}")
            lines.append(f"%x{n} = stablehlo.complex %real{n}, %imag{n} : {given}")
    arguments = ", ".join(f"%x{n}" for n in range(len(signature.inputs)))
    lines.append(f"%all:{len(signature.results)} = func.call @kernvet_inner({arguments}) : {signature}")
    result, parts = signature.results[output], [f"%all#{output}"]
    if (real := _real(result)) != str(result):
        parts = ["%real", "%imag"]
        lines += (f"{part} = stablehlo.{part[1:]} %all#{output} : ({result}) -> {real}" for part in parts)
    element = {"u": "ui64", "i": "i64"}.get(str(result.element_type)[0], "f64")
    wide = str(ir.RankedTensorType.get(result.shape, ir.Type.parse(element)))
    lines += (f"%wide{n} = stablehlo.convert {part} : ({real}) -> {wide}" for n, part in enumerate(parts))
    names, types = ", ".join(f"%wide{n}" for n in range(len(parts))), ", ".join([wide] * len(parts))
    return "\n".join(
        [f"func.func @main({', '.join(parameters)}) -> ({types}) {{", *lines, f"return {names} : {types} }}"]
    )


def _real(tensor: Any) -> str:
    return re.sub(r"complex<(\w+)>", r"\1", str(tensor))
