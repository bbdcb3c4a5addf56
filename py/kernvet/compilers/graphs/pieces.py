"""Splits a module around what cannot be run, so that a custom call or a collective costs only itself."""

from typing import NamedTuple

from kernvet import hlo
from kernvet.hlo import building, editing, survey
from kernvet.hlo.module import ELIDED
from kernvet.hlo.shapes import arrays_in


class Pieces(NamedTuple):
    modules: list[hlo.Module]
    # What was left out. Its results are inputs of the pieces, and its operands are their outputs.
    obstacles: list[hlo.Instruction]


def is_whole(module: hlo.Module) -> bool:
    return not any(survey.obstacle(instruction) for instruction, _ in module.entry.steps)


def split(module: hlo.Module) -> Pieces:
    """A loop or a branch that holds an obstacle is left out too, and its bodies become pieces."""
    pieces, pending, seen = Pieces([], []), [editing.inlined(module).entry], set[hlo.Computation]()
    for computation in pending:
        kept, outputs = set[hlo.Instruction](), list[hlo.Instruction]()
        for instruction, _ in computation.steps:
            obstacle = survey.obstacle(instruction)
            if obstacle is None:
                kept.add(instruction)
                continue
            outputs += instruction.operands
            if instruction.opcode in survey.CONTROL_FLOW:
                pending += (callee for callee in instruction.callees if callee not in seen)
                seen.update(instruction.callees)
            elif instruction.opcode not in survey.PLUMBING:
                pieces.obstacles.append(obstacle)
        arrays = (array for value in (*outputs, computation.root) if value in kept for array in _computed(value, kept))
        if results := list(dict.fromkeys(arrays)):
            piece = editing.cut(module.name, results, kept)
            if all(array.is_modelled for source in piece.sources for array in arrays_in(source.shape)):
                pieces.modules.append(piece.module)
    return pieces


def lost_cells(obstacle: hlo.Instruction) -> int:
    """A constant computes nothing, so nothing about it goes unjudged."""
    return 0 if obstacle.opcode == ELIDED else survey.cells(obstacle)


def _computed(value: hlo.Instruction, kept: set[hlo.Instruction]) -> list[hlo.Instruction]:
    return [array for array in building.arrays_of(value) if _origin(array) in kept and array.opcode != "constant"]


def _origin(array: hlo.Instruction) -> hlo.Instruction:
    return _origin(array.operands[0]) if array.opcode == "get-tuple-element" else array
