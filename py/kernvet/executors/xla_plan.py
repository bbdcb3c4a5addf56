"""Decides in what form a module is handed to XLA:CPU."""

from dataclasses import dataclass

from kernvet import hlo
from kernvet.frontends.hlo_program import HloProgram, parameter_arrays, result_arrays
from kernvet.hlo import printer
from kernvet.hlo.ops.control import ANNOTATIONS
from kernvet.hlo.shapes import arrays_in
from kernvet.spec.errors import KernvetError, Unsupported

_NEED_OTHER_DEVICES = (
    *("all-gather", "all-reduce", "all-to-all", "collective-", "ragged-all-to-all", "reduce-scatter"),
    *("infeed", "outfeed", "send", "recv"),
)
_ONLY_AFTER_PASSES = frozenset({"fusion", "bitcast"})
_GPU_CONFIG = ("operation_queue_id", "triton", "cudnn", "cublas")


class Rejected(KernvetError):
    """XLA reported an internal error on a valid module."""


@dataclass(frozen=True)
class Plan:
    text: str
    place: str
    # A module of the same signature, if `text` is to replace it after the passes have run.
    stub: str = ""
    options: tuple[tuple[str, str | int | bool], ...] = ()


def plans_for(program: HloProgram) -> list[Plan]:
    """In order of preference."""
    module = program.module
    _require_runnable(module)
    place = module.entry.root.place.file
    if not module.is_scheduled and not any(i.opcode in _ONLY_AFTER_PASSES for i in module.instructions):
        # The printed form also spares XLA's parser whatever only ours accepts, and drops the sharding.
        is_sharded = any("sharding" in instruction.attributes for instruction in module.instructions)
        return [Plan(program.text, place)] * (not is_sharded) + [Plan(printer.portable_text(module), place)]
    portable = Plan(printer.portable_text(module), place)
    return [Plan(program.text, place, printer.stub_text(module)), portable] if _suits_the_cpu(module) else [portable]


def _require_runnable(module: hlo.Module) -> None:
    for instruction in module.instructions:
        if instruction.opcode.startswith(_NEED_OTHER_DEVICES):
            raise instruction.unsupported(f"`{instruction.opcode}`, which talks to other devices,")
        if instruction.opcode == "custom-call":
            # Any other target is code of the process that made the module, and may be a pointer into it.
            target = instruction.text("custom_call_target")
            if target not in (*ANNOTATIONS, "TopK") and not target.startswith("lapack_"):
                raise instruction.unsupported(f"the custom call `{target}`")
        if instruction.opcode == "bitcast" and not instruction.unmodelled_shape:
            if "T(" in instruction.array.layout_details + instruction.operands[0].array.layout_details:
                raise instruction.unsupported("a bitcast of a tiled layout")
    for instruction in (*module.entry.parameters, module.entry.root):
        if any(array.element == "token" for array in arrays_in(instruction.shape)):
            raise Unsupported("a module that takes or returns a token cannot be run", str(instruction.place))


def _suits_the_cpu(module: hlo.Module) -> bool:
    """Whether it looks like the end of XLA:CPU's own pipeline, and has a signature that can be swapped in."""
    root = module.entry.root.shape
    is_flat = not any(isinstance(parameter.shape, tuple) for parameter in module.entry.parameters) and not (
        isinstance(root, tuple) and any(isinstance(part, tuple) for part in root)
    )
    is_row_major = all(
        array.major_to_minor == tuple(range(array.rank))
        for array in (*parameter_arrays(module), *result_arrays(module))
    )
    is_for_a_gpu = any(
        instruction.attributes.get("kind") == "kInput"
        or any(word in instruction.attributes.get("backend_config", "") for word in _GPU_CONFIG)
        for instruction in module.instructions
    )
    return module.is_scheduled and is_flat and is_row_major and not is_for_a_gpu
