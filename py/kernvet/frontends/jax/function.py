"""Loads a JAX function by tracing it to HLO."""

import json
from collections.abc import Mapping
from pathlib import Path

from kernvet import hlo
from kernvet.frontends import artifacts, python_files
from kernvet.frontends.hlo.program import HloProgram, result_arrays
from kernvet.frontends.jax import platforms, worker
from kernvet.frontends.jax.arguments import UNSET, Request
from kernvet.hlo.machine import Machine
from kernvet.hlo.sources import place_at_sources
from kernvet.hlo.tensors import Tensor
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case
from kernvet.spec.dtypes import DType
from kernvet.spec.kernel import Kernel
from kernvet.support.errors import InputError, Unsupported
from kernvet.support.text import read_bytes, shown

_FORMAT = "traced jax function 5"


def load(kernel: Kernel, case: Case, as_reference: bool = False, bind: Mapping[str, str] | None = None) -> HloProgram:
    request = Request(case, as_reference, dict(bind or {}), platforms.current())
    if kernel.function is not None:
        # A closure cannot be sent to a worker, and whoever made it has already imported jax here.
        from kernvet.frontends.jax.tracing import trace

        traced = trace(kernel.function, request)
        folder = Path(traced["file"]).parent
    else:
        assert kernel.src is not None
        traced, folder = json.loads(_trace_file(kernel, kernel.src, request)), kernel.src.parent
    folder = Path(shown(folder))
    module = hlo.parse(traced["text"], f"{kernel.name} (as HLO)")
    if traced["pallas"]:
        module.attributes["from_pallas"] = "true"
    definition = str(folder / Path(traced["file"]).name), traced["line"]
    place_at_sources(module, folder, definition)
    place = "{}:{}".format(*definition)
    for output, shape in zip(case.outputs, result_arrays(module), strict=True):
        if not shape.is_modelled:
            raise Unsupported(f"the type {shape.element} is not modelled", place)
        if as_reference:
            require_comparable(output, shape.dtype, place)
        elif shape.dtype != output.dtype:
            message = f"`{output.name}` is declared {dtypes.name_of(output.dtype)}, but the function returns {shape}"
            raise InputError(message, place, "Change `args`, or convert the result with `astype`.")
    outputs = tuple(output.name for output in case.outputs)
    program = HloProgram(kernel, case, module, traced["text"], tuple(traced["inputs"]), outputs)
    if text := traced.get("idealised"):
        ideal = hlo.parse(text, f"{kernel.name} (as HLO)")
        place_at_sources(ideal, folder, definition)
        program.ideal_form = (ideal, text)
        unset = (each for each in ideal.instructions if UNSET in each.attributes.get("custom_call_target", ""))
        program.overrides = dict.fromkeys(unset, _undefined)
    return program


def _undefined(machine: Machine, instruction: hlo.Instruction) -> Tensor:
    return machine.undefined(instruction.array.dims, instruction.array.dtype)


def require_comparable(output: Buffer, theirs: DType, place: str) -> None:
    if dtypes.is_float(output.dtype) != dtypes.is_float(theirs):
        raise InputError(
            f"`{output.name}` is {dtypes.name_of(output.dtype)}, but the reference gives {dtypes.name_of(theirs)}",
            place,
            "Paired outputs must both be floats or both be integers.",
        )


def _trace_file(kernel: Kernel, src: Path, request: Request) -> bytes:
    def produce() -> bytes:
        function = "kernvet.frontends.jax.tracing:trace_file"
        traced = worker.call(function, src, kernel.entry, kernel.imports, request, place=shown(src))
        return json.dumps({**traced, "file": Path(traced["file"]).name}).encode()

    files = [part for path in python_files.gather(kernel) for part in (path.name, read_bytes(path))]
    case, bind = request.case, sorted(request.bind.items())
    declaration = repr((case.parameters, sorted(case.sizes.items()), request.as_reference, bind, request.platform))
    return artifacts.cached_for_one_check([_FORMAT, worker.versions(), kernel.entry, declaration, *files], produce)
