"""The same module with one length made shorter wherever it occurs."""

import math

import numpy as np

from kernvet.hlo import attributes, building
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.shapes import ArrayShape, Shape

_WINDOW_SIZES = ("dynamic_slice_sizes", "slice_sizes")


def shortened(module: Module, old: int, new: int) -> Module:
    """Other shapes follow from their operands. Raises InputError if they no longer fit together."""
    return building.module(module.name, _Shortening(old, new).computation(module.entry))


class _Shortening:
    def __init__(self, old: int, new: int) -> None:
        self._old, self._new = old, new
        self._done: dict[Computation, Computation] = {}

    def computation(self, body: Computation) -> Computation:
        if body not in self._done:
            new: dict[Instruction, Instruction] = {}
            for old in body.instructions:
                new[old] = self._instruction(old, [new[operand] for operand in old.operands])
            self._done[body] = building.computation(body.name, [new[each] for each in body.parameters], new[body.root])
        return self._done[body]

    def _instruction(self, old: Instruction, operands: list[Instruction]) -> Instruction:
        if old.opcode == "parameter":
            return building.parameter(old.name, int(old.argument), self._shape(old.shape), old.place)
        if old.opcode == "constant":
            dims = self._dims(old.array.dims)
            corner = np.asarray(old.literals[0][tuple(map(slice, dims))])
            return old if dims == old.array.dims else building.constant(old.name, corner, old.place)
        called = {key: tuple(map(self.computation, callees)) for key, callees in old.called.items()}
        shape, written = self._result(old, operands), self._attributes(old, operands)
        new = building.make(old.name, old.opcode, operands, shape, written, called, old.place)
        new.source = old.source
        if old.opcode in ("dot", "convolution"):
            new.shape = ArrayShape(old.array.element, new.array.dims)
        return new

    def _dims(self, dims: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self._new if length == self._old else length for length in dims)

    def _shape(self, shape: Shape) -> Shape:
        if isinstance(shape, tuple):
            return tuple(map(self._shape, shape))
        return ArrayShape(shape.element, self._dims(shape.dims))

    def _result(self, old: Instruction, operands: list[Instruction]) -> Shape | None:
        """Where the operands do not tell it."""
        if old.opcode in ("iota", "bitcast", "bitcast-convert", "custom-call", "after-all"):
            return self._shape(old.shape)
        if old.opcode not in ("convert", "broadcast", "reshape"):
            return None
        given, dims = operands[0].array, list(self._dims(old.array.dims))
        if old.opcode == "convert":
            dims = list(given.dims)
        elif old.opcode == "broadcast":
            for axis, length in zip(old.integers("dimensions"), given.dims, strict=True):
                dims[axis] = length
        elif dims and (size := math.prod(dims)) not in (0, given.size):
            # An axis that the shortened one was merged into, or split among, takes up the difference.
            longest_first = sorted(range(len(dims)), key=lambda axis: -dims[axis])
            axis = next((axis for axis in longest_first if dims[axis] * given.size % size == 0), 0)
            dims[axis] = dims[axis] * given.size // size
        return ArrayShape(old.array.element, tuple(dims))

    def _attributes(self, old: Instruction, operands: list[Instruction]) -> dict[str, str]:
        written = dict(old.attributes)
        for name in written.keys() & _WINDOW_SIZES:
            sizes = map(min, self._dims(old.integers(name)), operands[0].array.dims)
            written[name] = f"{{{','.join(map(str, sizes))}}}"
        if old.opcode == "slice":
            lengths = zip(attributes.slices(old), old.operands[0].array.dims, operands[0].array.dims, strict=True)
            written["slice"] = f"{{{', '.join(self._range(*each) for each in lengths)}}}"
        return written

    def _range(self, part: slice, was: int, now: int) -> str:
        """It keeps its distance from both ends, if there is room."""
        start = min(part.start, max(0, now - 1))
        stop = min(now, max(start + 1, part.stop - (was - now)))
        if part.stop - part.start == self._old and was == now:
            stop = start + self._new
        return f"[{start}:{stop}:{part.step}]"
