"""Decides in what form a module is handed to XLA:CPU."""

import re
from dataclasses import dataclass

from kernvet import hlo
from kernvet.executors.xla_variants import Options
from kernvet.frontends.hlo.program import HloProgram, parameter_arrays, result_arrays
from kernvet.hlo import printer
from kernvet.hlo.ops.custom_calls import ANNOTATIONS, TARGETS
from kernvet.hlo.shapes import arrays_in
from kernvet.spec import dtypes
from kernvet.support.errors import KernvetError, Unsupported

_NEED_OTHER_DEVICES = (
    *("all-gather", "all-reduce", "all-to-all", "collective-", "ragged-all-to-all", "reduce-scatter"),
    *("infeed", "outfeed", "send", "recv"),
)
_ONLY_AFTER_PASSES = frozenset({"fusion", "bitcast"})
_BARE_NEGATIVE_ZERO = re.compile(r"(?<![\w.])-0(?![\w.])")
_GPU_CONFIG = ("operation_queue_id", "triton", "cudnn", "cublas")


class Rejected(KernvetError):
    """XLA reported an internal error on a valid module."""


@dataclass(frozen=True)
class Plan:
    text: str
    place: str
    # A module of the same signature, if `text` is to replace it after the passes have run.
    stub: str = ""
    options: Options = ()


def plans_for(program: HloProgram) -> list[Plan]:
    """In order of preference."""
    module, place = program.module, program.module.entry.root.place.file
    for computation in module.computations:
        for instruction, _ in computation.steps:
            if obstacle := _obstacle(instruction):
                raise instruction.unsupported(obstacle)
    for instruction in (*module.entry.parameters, module.entry.root):
        if any(array.element == "token" for array in arrays_in(instruction.shape)):
            raise Unsupported("a module that takes or returns a token cannot be run", str(instruction.place))

    # This form leaves out sharding, whatever the result does not need, and syntax that only our parser reads.
    portable = Plan(_with_signed_zeros(printer.portable_text(module), module), place)
    if any(_obstacle(instruction) or "sharding" in instruction.attributes for instruction in module.instructions):
        return [portable]
    text = _with_signed_zeros(program.text, module)
    if not module.is_scheduled and not any(i.opcode in _ONLY_AFTER_PASSES for i in module.instructions):
        return list(dict.fromkeys([Plan(text, place), portable]))
    return [Plan(text, place, printer.stub_text(module)), portable] if _suits_the_cpu(module) else [portable]


def _with_signed_zeros(text: str, module: hlo.Module) -> str:
    """XLA prints a negative zero as `-0`, but reads that back as the integer 0."""
    written = {
        instruction.argument
        for instruction in module.instructions
        if any(not dtypes.is_integer(literal.dtype) for literal in instruction.literals)
    }
    for argument in filter(_BARE_NEGATIVE_ZERO.search, written):
        text = text.replace(f"({argument})", f"({_BARE_NEGATIVE_ZERO.sub('-0.0', argument)})")
    return text


def _obstacle(instruction: hlo.Instruction) -> str:
    """What keeps an instruction from running here, if anything."""
    if instruction.opcode.startswith(_NEED_OTHER_DEVICES):
        return f"`{instruction.opcode}`, which talks to other devices,"
    if instruction.opcode == "custom-call":
        # Any other target is code of the process that made the module, and may be a pointer into it.
        target = instruction.text("custom_call_target")
        if target not in (*ANNOTATIONS, *TARGETS) and not target.startswith("lapack_"):
            return f"the custom call `{target}`"
    if instruction.opcode == "bitcast":
        arrays = arrays_in((instruction.shape, *(operand.shape for operand in instruction.operands)))
        if any("T(" in array.layout_details for array in arrays):
            return "a bitcast of a tiled layout"
    return ""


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
