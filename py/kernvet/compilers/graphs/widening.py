"""Finds telling inputs for a module of a few independent cells, by running thousands of its cells at once."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from kernvet import hlo
from kernvet.compilers import xla_inputs
from kernvet.compilers.isolation.example import named, portable
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.trial import Trial
from kernvet.hlo import building, editing
from kernvet.hlo.ops import elementwise
from kernvet.hlo.shapes import ArrayShape
from kernvet.spec.dtypes import Array
from kernvet.spec.settings import Settings
from kernvet.support.errors import Unsupported

_LANES = 4096
_MOST_INSTRUCTIONS = 100
_PER_CELL = frozenset({*elementwise.HANDLERS, "convert", "reduce-precision", "bitcast-convert", "parameter"})


def telling_inputs(program: HloProgram, settings: Settings) -> Iterator[dict[str, Array]]:
    """Inputs for `program` itself, each made from a cell in which its wide form gives a finding or a warning."""
    module = _widened(program.module)
    if module is None:
        return
    wide = portable(module)
    trial, source = Trial(wide, None, settings.deadline), InputSource(wide, settings.seed)
    seen = set[str]()
    for number, distribution in enumerate(xla_inputs.FOR_A_MODULE):
        inputs = source.draw(distribution, number) or {}
        try:
            judgement = trial.check(inputs, thorough=False)
        except Unsupported:
            return
        for finding in (*judgement.findings, *(each for each in judgement.warnings if each.kind not in seen)):
            if finding.index:
                seen.add(finding.kind)
                cells = (array[finding.index[0]] if array.ndim else array for array in wide.arrays(inputs))
                shapes = (parameter.array.dims for parameter in program.module.entry.parameters)
                yield named(program, [np.broadcast_to(*pair) for pair in zip(cells, shapes, strict=True)])


def _widened(module: hlo.Module) -> hlo.Module | None:
    if sum(1 for _ in module.instructions) > _MOST_INSTRUCTIONS or not module.entry.parameters:
        return None
    entry = editing.inlined(module).entry
    arrays = [each for each in entry.instructions if each is not entry.root or each.opcode != "tuple"]
    if not all(isinstance(each.shape, ArrayShape) for each in arrays):
        return None
    dims = max((each.array.dims for each in arrays), key=len)
    if not dims or np.prod(dims) >= _LANES // 8:
        return None
    new: dict[hlo.Instruction, hlo.Instruction] = {}
    for old in arrays:
        is_splat = old.opcode == "broadcast" and not old.operands[0].array.dims
        if old.array.dims not in ((), dims) or not (
            old.opcode in _PER_CELL or is_splat or (old.opcode == "constant" and not old.array.dims)
        ):
            return None
        new[old] = building.copied(old, [new[operand] for operand in old.operands])
        new[old].shape = dataclasses.replace(old.array, dims=(_LANES,) * bool(old.array.dims), minor_to_major=None)
    root = building.result("kernvet.result", [new[array] for array in building.arrays_of(entry.root)])
    return building.module(module.name, building.computation("wide", [new[each] for each in entry.parameters], root))
