"""A computation under construction, and the operands that its steps draw on."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence

import ml_dtypes
import numpy as np

from kernvet.compilers.programs.choices import Choices
from kernvet.hlo import building
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.opcodes import Kind, kind_of
from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, S64, Array
from kernvet.values.exact import EXACT

INTEGERS = {"s32": 10, "s8": 4, "u8": 3, "u32": 3, "s16": 1.5, "s64": 2, "u64": 1, "u16": 1, "s4": 0.4, "u4": 0.3}
FLOATS = {"f32": 16, "f64": 3, "bf16": 2.5, "f16": 2, "f8e4m3fn": 0.4, "f8e5m2": 0.3}
ELEMENTS = {**INTEGERS, **FLOATS, "pred": 2, "c64": 1}
_INDICES = {"s32": 10, "s64": 2, "u32": 2, "s8": 1, "u8": 1, "u64": 0.5}
_FLOAT_EDGES = (0.0, 1.0, -1.0, 2.0, 0.5, -0.0, 3.0, -2.0, -0.5, 1.5, 2.5, 4.0, 0.1, -7.0, 0.25)
_LARGEST_LITERAL = 128


class Misfit(Exception):
    """The step does not apply to this value."""


def require(condition: object) -> None:
    if not condition:
        raise Misfit


def kind(value: Instruction) -> Kind:
    return kind_of(value.array)


def limits(element: str) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtypes.BY_NAME[element])
    return int(info.min), int(info.max)


def as_element(numbers: object, element: str) -> Array:
    """Integers wrap."""
    dtype = dtypes.BY_NAME[element]
    if dtypes.is_integer(dtype):
        words = np.asarray(np.asarray(numbers, object) % 2**64).astype(np.uint64)
        return EXACT.convert(words.view(S64), dtype)
    return np.asarray(numbers, F64).astype(dtype)


def _edges(element: str) -> Sequence[float]:
    if not dtypes.is_integer(dtypes.BY_NAME[element]):
        return (0, 1) if element == "pred" else _FLOAT_EDGES
    (low, high), width = limits(element), dtypes.width(dtypes.BY_NAME[element])
    return (0, 1, -1, 2, 3, 4, -2, -3, 5, 7, 8, low, high, low + 1, high // 2 + 1, width - 1, width, 1 << width // 2)


def _spelt(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"{{{','.join(map(str, value))}}}"
    return str(value).lower() if isinstance(value, bool) else str(value)


class Builder:
    """A closed graph takes no further parameters: it is the body of a loop, or meant to fold to a constant."""

    def __init__(self, choices: Choices, most_cells: int, is_closed: bool, names: Iterator[int] | None = None) -> None:
        self.choose, self.most_cells, self.is_closed = choices, most_cells, is_closed
        self._names = names or itertools.count()
        self.parameters: list[Instruction] = []
        # Arrays that a later step may use again, and those that are results besides the last.
        self.values: list[Instruction] = []
        self.further_results: list[Instruction] = []

    def nested(self) -> "Builder":
        return Builder(self.choose, self.most_cells, True, self._names)

    def finished(self, *results: Instruction) -> Computation:
        root = building.result(self._name(), results)
        return building.computation(f"computation{next(self._names)}", self.parameters, root)

    def op(
        self,
        opcode: str,
        *operands: Instruction,
        shape: Shape | None = None,
        called: Mapping[str, Computation | tuple[Computation, ...]] | None = None,
        **attributes: object,
    ) -> Instruction:
        written = {name: _spelt(value) for name, value in attributes.items()}
        callees = {name: each if isinstance(each, tuple) else (each,) for name, each in (called or {}).items()}
        made = building.make(self._name(), opcode, operands, shape, written, callees)
        require(isinstance(made.shape, tuple) or 0 < made.shape.size <= self.most_cells)
        return made

    def empty(self, opcode: str, operand: Instruction, **attributes: str) -> Instruction:
        return building.make(self._name(), opcode, [operand], None, attributes)

    def element(self, value: Instruction, index: int) -> Instruction:
        return self.op("get-tuple-element", value, index=index)

    def parameter(self, shape: Shape) -> Instruction:
        self.parameters.append(building.parameter(self._name(), len(self.parameters), shape))
        return self.parameters[-1]

    def scalar(self, element: str, number: float) -> Instruction:
        return building.constant(self._name(), as_element(number, element))

    def edge(self, element: str) -> float:
        return self.choose.one_of(_edges(element))

    def splat(self, like: ArrayShape, number: float) -> Instruction:
        return self.spread(self.scalar(like.element, number), like.dims, ())

    def spread(self, value: Instruction, dims: Sequence[int], axes: Sequence[int]) -> Instruction:
        shape = ArrayShape(value.array.element, tuple(dims))
        return value if not dims else self.op("broadcast", value, shape=shape, dimensions=list(axes))

    def convert(self, value: Instruction, element: str) -> Instruction:
        shape = ArrayShape(element, value.array.dims)
        return value if shape == value.shape else self.op("convert", value, shape=shape)

    def reshape(self, value: Instruction, dims: Sequence[int]) -> Instruction:
        return self.op("reshape", value, shape=ArrayShape(value.array.element, tuple(dims)))

    def iota(self, shape: ArrayShape, axis: int) -> Instruction:
        # It would count past the end of a narrow type, with no defined result.
        fits = shape.element in ("s32", "u32", "s64", "u64", "f32", "f64") or shape.dims[axis] <= 7
        direct = fits and kind_of(shape) in Kind.INTEGER | Kind.FLOAT
        counting = self.op("iota", shape=shape if direct else ArrayShape("s32", shape.dims), iota_dimension=axis)
        return self.convert(counting, shape.element)

    def literal(self, shape: ArrayShape, pool: Sequence[float] = ()) -> Instruction:
        if shape.size > _LARGEST_LITERAL:
            return self.iota(shape, self.choose.between(0, shape.rank - 1))
        numbers = random.Random(self.choose.between(0, 65535)).choices(pool or _edges(shape.element), k=shape.size)
        return building.constant(self._name(), as_element(numbers, shape.element).reshape(shape.dims))

    def fresh(self, shape: ArrayShape) -> Instruction:
        """A value that owes nothing to the others."""
        require(0 < shape.size <= self.most_cells)
        form = self.choose.weighted({"input": 0 if self.is_closed else 7, "literal": 1, "iota": 0.5, "broadcast": 1.2})
        if form == "iota" and shape.rank:
            return self.iota(shape, self.choose.between(0, shape.rank - 1))
        if form == "broadcast" and shape.rank:
            axes = sorted(self.choose.some(range(shape.rank))[: shape.rank - 1])
            smaller = self.fresh(ArrayShape(shape.element, tuple(shape.dims[axis] for axis in axes)))
            return self.spread(smaller, shape.dims, axes)
        return self.parameter(shape) if form == "input" else self.literal(shape)

    def operand(self, shape: ArrayShape) -> Instruction:
        """Rewrites look for constants and for values that meet themselves, so those are common."""
        known = [value for value in self.values if value.shape == shape]
        form = self.choose.weighted({"fresh": 4, "splat": 3, "known": 4 * bool(known), "twin": 0.7 * bool(known)})
        if form in ("fresh", "splat"):
            return self.fresh(shape) if form == "fresh" else self.splat(shape, self.edge(shape.element))
        value = known[-1] if self.choose.chance(0.5) else self.choose.one_of(known)
        return value if form == "known" or not value.operands else building.copied(value, value.operands, self._name())

    def index_type(self) -> str:
        return self.choose.weighted(_INDICES)

    def indices(self, shape: ArrayShape, last: int) -> Instruction:
        """Around the range from 0 to `last`, on both sides of each end.

        An unsigned one never has its top bit set: StableHLO's own interpreter reads that as negative, and XLA does not.
        """
        known = [value for value in self.values if value.shape == shape]
        form = self.choose.weighted({"input": 0 if self.is_closed else 4, "literal": 4, "known": 4 * bool(known)})
        low, high = limits(shape.element)
        high = high if low else high // 2
        if form == "literal":
            inside = range(min(last, 100) + 1)
            edges = [each for each in (0, last, -1, last + 1, last + 3, low, high) if low <= each <= high]
            return self.literal(shape, inside if self.choose.chance(0.65) else edges)
        value = self.parameter(shape) if form == "input" else self.choose.one_of(known)
        if self.choose.chance(0.2):
            opcode = self.choose.one_of(("add", "subtract", "multiply", "maximum", "minimum", "and"))
            value = self.op(opcode, value, self.splat(shape, self.choose.between(0, min(last, 100) + 2)))
        return value if low else self.op("and", value, self.splat(shape, high))

    def combiner(self, opcode: str, element: str) -> Computation:
        body = self.nested()
        first, second = (body.parameter(ArrayShape(element)) for _ in range(2))
        return body.finished(body.op(opcode, first, second) if opcode else second)

    def dims(self, rank: int, most: int | None = None) -> tuple[int, ...]:
        """Mostly short, with some at the edges of a vector's width."""
        lengths = {1: 3, 2: 4, 3: 4, 4: 4, 5: 2, 6: 2, 7: 1, 8: 2, 9: 0.5, 16: 0.6, 17: 0.5, 33: 0.5, 64: 0.2, 70: 0.2}
        dims = [self.choose.weighted(lengths) for _ in range(rank)]
        while math.prod(dims) > (most or self.most_cells // 8):
            dims[dims.index(max(dims))] //= 2
        return tuple(dims)

    def _name(self) -> str:
        return f"v{next(self._names)}"
