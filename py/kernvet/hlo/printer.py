"""Writes modules back out as text."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kernvet.hlo.module import TRIP_COUNT, Computation, Instruction, Module
from kernvet.hlo.shapes import ArrayShape, Shape, spell
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array

# They belong to one backend's schedule, or to a mesh of devices.
_DROPPED_WHEN_SCHEDULED = frozenset({"control-predecessors", "metadata", "sharding", TRIP_COUNT})
_DROPPED = _DROPPED_WHEN_SCHEDULED | {"backend_config", "frontend_attributes", "kind"}


def portable_text(module: Module) -> str:
    """The same computation with no backend's choices in it: no layouts, fusions, bitcasts or schedule."""
    blocks = [_computation(computation, computation is module.entry) for computation in module.computations]
    return "\n\n".join([f"HloModule {module.name}", *blocks]) + "\n"


def scheduled_text(module: Module) -> str:
    """With layouts, fusions and the order of instructions, for XLA:CPU to run with no passes."""
    blocks = []
    for computation in module.computations:
        lines = [
            f"  {'ROOT ' * (each is computation.root)}{_line(each, each.opcode, each.called, as_scheduled=True)}"
            for each in computation.instructions
        ]
        blocks.append("\n".join([f"{'ENTRY ' * (computation is module.entry)}%{computation.name} {{", *lines, "}"]))
    return "\n\n".join([f"HloModule {module.name}, is_scheduled=true", *blocks]) + "\n"


def literal_text(array: Array) -> str:
    """What goes in the brackets of a constant."""
    if array.ndim:
        return f"{{{', '.join(literal_text(np.asarray(row)) for row in array)}}}"
    if array.dtype.kind == "c":
        return f"({float(array.real)!r}, {float(array.imag)!r})"
    if array.dtype == dtypes.PRED:
        return "true" if array else "false"
    return repr(float(array.astype(np.float64))) if dtypes.is_float(array.dtype) else str(int(array))


def stub_text(module: Module) -> str:
    """A trivial module with the same signature."""
    lines = [f"p{index} = {spell(p.shape)} parameter({index})" for index, p in enumerate(module.entry.parameters)]

    _add_zeros(lines, module.entry.root.shape)
    return "\n".join(["HloModule stub", "ENTRY main {", *lines, "}"])


def _add_zeros(lines: list[str], shape: Shape) -> str:
    if isinstance(shape, tuple):
        value = f"tuple({', '.join(map(partial(_add_zeros, lines), shape))})"
    else:
        lines.append(f"z{len(lines)} = {shape.element}[] constant({'(0, 0)' if shape.is_complex else 0})")
        value = f"broadcast(z{len(lines) - 1}), dimensions={{}}"
    lines.append(f"v{len(lines)} = {spell(shape)} {value}")
    return f"v{len(lines) - 1}"


def _computation(computation: Computation, is_entry: bool) -> str:
    lines = [f"{'ENTRY ' * is_entry}%{computation.name} {{"]
    for instruction in (*computation.parameters, *(step for step, _ in computation.steps)):
        *steps, last = _bitcast(instruction) if instruction.opcode == "bitcast" else [instruction_text(instruction)]
        lines += [f"  {step}" for step in steps]
        lines.append(f"  {'ROOT ' * (instruction is computation.root)}{last}")
    return "\n".join([*lines, "}"])


def instruction_text(instruction: Instruction) -> str:
    if instruction.opcode == "fusion":
        return _line(instruction, "call", {"to_apply": instruction.called["calls"]})
    return _line(instruction, instruction.opcode, instruction.called)


def _with_layout(shape: Shape) -> str:
    if isinstance(shape, tuple):
        return f"({', '.join(map(_with_layout, shape))})"
    order = ",".join(map(str, reversed(shape.major_to_minor)))
    details = f":{shape.layout_details}" if shape.layout_details else ""
    return f"{shape}{{{order}{details}}}" if order or details else str(shape)


def _line(
    instruction: Instruction, opcode: str, called: dict[str, tuple[Computation, ...]], as_scheduled: bool = False
) -> str:
    dropped, shape = (_DROPPED_WHEN_SCHEDULED, _with_layout) if as_scheduled else (_DROPPED, spell)
    if opcode == "custom-call" and "operand_layout_constraints" in instruction.attributes:
        # A library takes its options, and lays out its results, in one way only.
        dropped, shape = dropped - {"backend_config"}, _with_layout
    operands = instruction.argument or ", ".join(f"%{operand.name}" for operand in instruction.operands)
    attributes = [f"{key}={value}" for key, value in instruction.attributes.items() if key not in dropped]
    for key, callees in called.items():
        names = ", ".join(f"%{callee.name}" for callee in callees)
        attributes.append(f"{key}={{{names}}}" if key.endswith("computations") else f"{key}={names}")
    return ", ".join([f"%{instruction.name} = {shape(instruction.shape)} {opcode}({operands})", *attributes])


def _bitcast(instruction: Instruction) -> list[str]:
    steps = list(_bitcast_steps(instruction))
    names = [instruction.operands[0].name, *(f"{instruction.name}.step{n}" for n in range(1, len(steps)))]
    names.append(instruction.name)
    return [f"%{names[n + 1]} = {shape} {opcode}(%{names[n]}){rest}" for n, (shape, opcode, rest) in enumerate(steps)]


def _bitcast_steps(instruction: Instruction) -> Iterator[tuple[ArrayShape, str, str]]:
    """Into memory order, to the new type and dimensions, and out of memory order."""
    old, new = instruction.operands[0].array, instruction.array

    def stored(shape: ArrayShape) -> ArrayShape:
        return ArrayShape(shape.element, tuple(shape.dims[axis] for axis in shape.major_to_minor))

    def dimensions(axes: tuple[int, ...]) -> str:
        return f", dimensions={{{','.join(map(str, axes))}}}"

    yield stored(old), "transpose", dimensions(old.major_to_minor)
    if old.element != new.element:
        old_bits, new_bits = dtypes.width(old.dtype), dtypes.width(new.dtype)
        count = min(old.size, new.size)
        yield ArrayShape(old.element, (count,) + (new_bits // old_bits,) * (new_bits > old_bits)), "reshape", ""
        yield ArrayShape(new.element, (count,) + (old_bits // new_bits,) * (old_bits > new_bits)), "bitcast-convert", ""
    yield stored(new), "reshape", ""
    yield new, "transpose", dimensions(tuple(np.argsort(new.major_to_minor).tolist()))
