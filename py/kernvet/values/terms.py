"""The domain of proofs: a value is an array of nodes in one expression graph."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, PRED, Array, DType
from kernvet.support.errors import Undecided
from kernvet.values import magic_sums
from kernvet.values.choices import Choices
from kernvet.values.domain import Abstract, Domain, Place, Value
from kernvet.values.exact import EXACT
from kernvet.values.folded import Folded
from kernvet.values.ops import NEAREST, TESTS, Mode, Op, Rounding
from kernvet.values.term_loops import write_nodes

TYPES: tuple[DType, ...] = tuple(dtypes.BY_NAME.values())
_TYPE_CODES = {dtype: code for code, dtype in enumerate(TYPES)}

MAX_NODES = 120_000_000
_MAX_MULTIPLY_ADDS = 10_000_000_000
# With a routine's name, the `instruction` of the place where it was recognised in ready-made PTX.
INLINED = "inlined "
# The input that stands for whatever a `partial` output held.
_OLD_CONTENTS = "what it held"
TF32 = (8, 10)
DIRECTION_SHIFT = 8


class Form(IntEnum):
    """The nodes that are not an `Op`, and what their three fields hold."""

    TIED = 99  # any of some results that are equally right, as the indices of equal values are in an unstable sort
    CONSTANT = 100  # the low and the high 32 bits
    INPUT = 101  # a position in `Terms.input_names`, and a flat index
    UNDEFINED = 102  # for what a cell of memory starts with, which cell of which buffer
    SELECT = 103  # condition, if true, if false
    CONVERT = 104  # operand
    NARROW = 105  # operand, exponent bits, and mantissa bits below any direction other than nearest
    JOIN = 106  # low, high
    LOW_HALF = 107  # operand
    HIGH_HALF = 108  # operand
    # A matrix product is one of the first and then one of the second for each cell. Both point into `Terms.factors`.
    FACTORS = 109  # where its rows and columns start, where they end, and the length of each
    DOT = 110  # where a row starts, where a column starts, and their length


# A node reads its operands as `reads`; one that was made with another `type` is bitcast first.
# Operands always come before their users. Unused fields are -1.
NODE = np.dtype(
    [("op", "u1"), ("type", "u1"), ("reads", "u1"), ("a", "i4"), ("b", "i4"), ("c", "i4"), ("place", "i4")], align=True
)
_CONSTANT = int(Form.CONSTANT)
_PACK_ROW = struct.Struct("5i").pack_into
_SUMS = frozenset({Op.ADD, Op.SUB, Op.FMA})
_MODEST_NODES = 1 << 21
_UNUSED = np.array([-1], np.int32)


def as_rows(nodes: Array) -> Array:
    """For compiled loops: the op and both types in one word, then the three fields and the place."""
    return nodes.view(np.int32).reshape(len(nodes), NODE.itemsize // 4)


def head_of(op: int, dtype: DType, reads: DType) -> int:
    return op | _TYPE_CODES[dtype] << 8 | _TYPE_CODES[reads] << 16


def _spread(field: Array, shape: tuple[int, ...]) -> Array:
    if field.ndim == 1 == len(shape) and field.dtype == np.int32 and field.flags.c_contiguous:
        return field
    if field.size > 1 and field.shape != shape:
        field = np.broadcast_to(field, shape)
    return np.ascontiguousarray(field, np.int32).reshape(-1)


class Oracle(Protocol):
    """What the prover can tell about nodes while a kernel is still running."""

    def rules_out(self, conditions: Array, depth: int) -> Array: ...

    def values_of(self, words: Abstract, guards: Array) -> list[Array] | None: ...


class Terms(Domain):
    """Records each instruction as one batch of nodes, with no simplification but folding constants."""

    is_symbolic = is_compiled = True

    def __init__(self, dots_use_bf16: bool = False, judges_order: bool = True) -> None:
        self.judges_order = judges_order
        self._dots_use_bf16 = dots_use_bf16
        self.input_names: list[str] = []
        self.input_cells = 0
        self.folded = Folded()
        self.oracle: Oracle | None = None
        # Without it, a program that has a choice is beyond a proof.
        self.choices: Choices | None = None
        self._old_contents: dict[DType, Abstract] = {}
        self._places: dict[Place, int] = {}
        self._factors = [np.empty(0, np.int32)]
        self._factor_count = self._multiply_adds = 0
        self._constants: dict[tuple[DType, int], int] = {}
        self._use(np.empty(1 << 16, NODE))
        self._count = 0

    @property
    def nodes(self) -> Array:
        return self._tape[: self._count]

    @property
    def room(self) -> Array:
        """All the rows, for a compiled loop to append to. It then calls `extend_to`."""
        return self._rows

    @property
    def count(self) -> int:
        return self._count

    def extend_to(self, count: int) -> None:
        self._count = count

    @property
    def factors(self) -> Array:
        if len(self._factors) > 1:
            self._factors = [np.concatenate(self._factors)]
        return self._factors[0]

    @property
    def places(self) -> list[Place]:
        return list(self._places)

    def number_places(self, places: Sequence[Place]) -> Array:
        return np.array([self._places.setdefault(place, len(self._places)) for place in places], np.int32)

    def input(self, name: str, shape: tuple[int, ...], dtype: DType) -> Abstract:
        self.input_names.append(name)
        self.input_cells += math.prod(shape)
        index = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        return self._append(Form.INPUT, dtype, dtype, np.array(len(self.input_names) - 1), index)

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        if (cells := self._plainly_abstract(operands)) is not None:
            return self._append(op, PRED if op in TESTS else operands[0].dtype, operands[0].dtype, *cells)
        operands = tuple(map(self.settle, operands))
        if Abstract not in map(type, operands):
            result = EXACT.apply(op, *operands, mode=mode)
            self.folded.note(op, operands, result)  # type: ignore[arg-type]
            return result
        reads = operands[0].dtype
        if (op is Op.AND or op is Op.OR) and reads == PRED and type(operands[0]) is not type(operands[1]):
            free, known = operands if type(operands[0]) is Abstract else operands[::-1]
            return self.settle(self.select(known, *((free, known) if op is Op.AND else (known, free))))
        made = self._append(op, PRED if op in TESTS else reads, reads, *map(self.cells, operands))
        return self._with_magic(made, op, operands, mode) if op in _SUMS else made

    def _plainly_abstract(self, operands: Sequence[Value]) -> list[Array] | None:
        """Their cells, in the usual case that none starts with a constant."""
        cells = []
        for operand in operands:
            if type(operand) is not Abstract or not operand.cells.size:
                return None
            if self._ops.item(operand.cells.item(0)) == _CONSTANT:
                return None
            cells.append(operand.cells)
        return cells

    def _with_magic(self, total: Abstract, op: Op, operands: Sequence[Value], mode: Mode) -> Value:
        addend = operands[0] if op is Op.ADD and type(operands[1]) is Abstract else operands[-1]
        if isinstance(addend, Abstract) or not dtypes.is_float(addend.dtype):
            return total
        addend = np.asarray(-addend) if op is Op.SUB else addend
        if (magic := magic_sums.are_magic(addend)) is None:
            return total

        def add(first: Value, second: Value) -> Abstract:
            return self._append(Op.ADD, total.dtype, total.dtype, self.cells(first), self.cells(second))

        other = self.apply(Op.MUL, *operands[:2]) if op is Op.FMA else operands[type(operands[1]) is Abstract]
        return magic_sums.rounded_sum(self, add, other, addend, magic, mode.rounding)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        value = self.settle(value)
        if not isinstance(value, Abstract):
            return EXACT.convert(value, dtype, mode)
        if dtype == value.dtype:
            return value
        if mode.rounding != Rounding.NEAREST_EVEN and dtypes.is_float(dtype) and dtype.itemsize <= value.dtype.itemsize:
            info = ml_dtypes.finfo(dtype)
            value = value if dtypes.is_float(value.dtype) else self.convert(value, F64)
            return self.convert(self.narrow(value, info.nexp, info.nmant, mode), dtype)
        return self._append(Form.CONVERT, dtype, value.dtype, value.cells)

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        value = self.settle(value)
        if not isinstance(value, Abstract):
            return EXACT.narrow(value, exponent_bits, mantissa_bits, mode)
        is_directed = mode.rounding != Rounding.NEAREST_EVEN and (exponent_bits, mantissa_bits) != TF32
        bits = np.array(exponent_bits), np.array(mantissa_bits | is_directed * mode.rounding << DIRECTION_SHIFT)
        return self._append(Form.NARROW, value.dtype, value.dtype, value.cells, *bits)

    def as_factor(self, value: Value, precision: str) -> Value:
        """On a TPU, a dot of default precision rounds to bf16, so the other side may too."""
        shortens = self._dots_use_bf16 and precision == "default" and isinstance(value, Abstract)
        return self.narrow(value, 8, 7) if shortens else value

    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Value:
        test, first, second = np.broadcast_arrays(condition.cells, self.cells(if_true), self.cells(if_false))
        bits, certain = self.known(Abstract(test, PRED))
        cells = np.where(bits, first, second)
        undecided = ~certain & ~self._same(first, second)
        dtype = if_true.dtype
        chosen = self._append(Form.SELECT, dtype, dtype, test[undecided], first[undecided], second[undecided])
        cells[undecided] = chosen.cells
        return self.settle(Abstract(cells, dtype))

    def join(self, low: Value, high: Value) -> Value:
        low, high = self.settle(low), self.settle(high)
        if not isinstance(low, Abstract) and not isinstance(high, Abstract):
            return EXACT.join(low, high)
        wide = np.dtype(f"u{2 * low.dtype.itemsize}")
        return self._append(Form.JOIN, wide, dtypes.unsigned_of(low.dtype), self.cells(low), self.cells(high))

    def split(self, value: Value) -> tuple[Value, Value]:
        value = self.settle(value)
        if not isinstance(value, Abstract):
            return EXACT.split(value)
        half, whole = np.dtype(f"u{value.dtype.itemsize // 2}"), dtypes.unsigned_of(value.dtype)
        nodes = self._tape.take(value.cells)
        low, high, whole_ones = np.array(nodes["a"]), np.array(nodes["b"]), nodes["op"] != Form.JOIN
        if whole_ones.any():
            low[whole_ones] = self._append(Form.LOW_HALF, half, whole, value.cells[whole_ones]).cells
            high[whole_ones] = self._append(Form.HIGH_HALF, half, whole, value.cells[whole_ones]).cells
            if (constants := nodes["op"] == _CONSTANT).any():
                halves = EXACT.split(self.known(value[constants])[0])
                low[constants], high[constants] = map(self.cells, halves)
        return self.settle(Abstract(low, half)), self.settle(Abstract(high, half))

    def matmul(self, left: Value, right: Value) -> Value:
        left, right, dtype = self.settle(left), self.settle(right), left.dtype
        if not isinstance(left, Abstract) and not isinstance(right, Abstract):
            return EXACT.matmul(left, right)
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        rows, columns, steps = self.cells(left), np.swapaxes(self.cells(right), -1, -2), left.shape[-1]
        start, middle = self._factor_count, self._factor_count + rows.size
        self._factor_count = middle + columns.size
        self._multiply_adds += math.prod(batch) * rows.shape[-2] * columns.shape[-2] * steps
        if self._factor_count > MAX_NODES or self._multiply_adds > _MAX_MULTIPLY_ADDS:
            raise Undecided("the matrix products are too large for a proof", str(self.place), "Use smaller sizes.")
        self._factors += [rows.ravel().astype(np.int32), columns.ravel().astype(np.int32)]
        self._append(Form.FACTORS, dtype, dtype, *map(np.array, (start, self._factor_count, steps)))
        row_starts = np.arange(start, middle, steps).reshape(*rows.shape[:-1], 1)
        column_starts = np.arange(middle, self._factor_count, steps).reshape(*columns.shape[:-2], 1, -1)
        return self._append(Form.DOT, dtype, dtype, row_starts, column_starts, np.array(steps))

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Value:
        return Abstract(np.broadcast_to(self._append(Form.UNDEFINED, dtype, dtype).cells, shape), dtype)

    def tied(self, dtype: DType) -> Abstract:
        return self._append(Form.TIED, dtype, dtype)

    def never_written(self, elements: Array, buffer: int, dtype: DType) -> Abstract:
        return self._append(Form.UNDEFINED, dtype, dtype, elements, np.array(buffer))

    def old_contents(self, dtype: DType) -> Abstract:
        if dtype not in self._old_contents:
            self._old_contents[dtype] = self.input(_OLD_CONTENTS, (), dtype)
        return self._old_contents[dtype]

    def lift(self, array: Array) -> Abstract:
        bits = np.asarray(array).view(dtypes.unsigned_of(array.dtype))
        if not bits.size or (bits.size > 1 and bits.min() != bits.max()):
            return self._lift(array)
        key = array.dtype, bits.item(0)
        if key not in self._constants:
            self._constants[key] = self._lift(array.reshape(-1)[:1]).cells.item()
        return Abstract(np.full(array.shape, self._constants[key], np.int32), array.dtype)

    def _lift(self, array: Array) -> Abstract:
        bits = np.asarray(array).view(dtypes.unsigned_of(array.dtype)).astype(np.uint64)
        distinct, which = np.unique(bits, return_inverse=True)
        low, high = (half.astype(np.uint32).view(np.int32) for half in (distinct, distinct >> np.uint64(32)))
        constants = self._append(Form.CONSTANT, array.dtype, array.dtype, low, high)
        return Abstract(constants.cells[which.ravel()].reshape(array.shape), array.dtype)

    def known(self, value: Value) -> tuple[Array, Array]:
        if not isinstance(value, Abstract):
            return EXACT.known(value)
        certain = self._ops[value.cells.ravel()] == Form.CONSTANT
        if not certain.any():
            return np.zeros(value.shape, value.dtype), certain.reshape(value.shape)
        nodes = self._tape[value.cells.ravel()]
        low, high = (nodes[field].astype(np.uint32).astype(np.uint64) for field in "ab")
        bits = np.where(certain, low | high << np.uint64(32), 0).astype(dtypes.unsigned_of(value.dtype))
        return bits.view(value.dtype).reshape(value.shape), certain.reshape(value.shape)

    def settle(self, value: Value) -> Value:
        # One look at the first element spares most values a pass over all of them.
        if type(value) is not Abstract or (value.cells.size and self._ops.item(value.cells.item(0)) != _CONSTANT):
            return value
        return super().settle(value)

    def _same(self, first: Array, second: Array) -> Array:
        constants = (self._ops[first] == Form.CONSTANT) & (self._ops[second] == Form.CONSTANT)
        if not constants.any():
            return np.asarray(first == second)
        left, right = self._tape[first], self._tape[second]
        return np.asarray((first == second) | constants & (left["a"] == right["a"]) & (left["b"] == right["b"]))

    def _append(self, op: int, dtype: DType, reads: DType, *fields: Array) -> Abstract:
        shapes = {field.shape for field in fields}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        start = self._reserve(math.prod(shape))
        if self._count == start + 1:  # as in a kernel of one thread
            row = *[field.item() for field in fields], -1, -1, -1
            _PACK_ROW(self._rows, start * NODE.itemsize, head_of(op, dtype, reads), *row[:3], self._place())
            return Abstract(np.array(start, np.int32, ndmin=len(shape)), dtype)
        a, b, c, *_ = (*(_spread(field, shape) for field in fields), _UNUSED, _UNUSED, _UNUSED)
        write_nodes(self._rows[start : self._count], head_of(op, dtype, reads), a, b, c, self._place())
        return Abstract(np.arange(start, self._count, dtype=np.int32).reshape(shape), dtype)

    def _place(self) -> int:
        return self._places.setdefault(self.place, len(self._places))

    def _reserve(self, count: int) -> int:
        start, end = self._count, self._count + count
        if end > MAX_NODES:
            raise Undecided(f"the proof needs over {MAX_NODES:,} terms", str(self.place), "Use smaller sizes.")
        if end > len(self._tape):
            # Pages cost nothing until they are written, and copying does.
            old = self._rows[:start]
            try:
                self._use(np.empty(MAX_NODES if end > _MODEST_NODES else _MODEST_NODES, NODE))
            except MemoryError:  # where address space is limited
                self._use(np.empty(min(MAX_NODES, 2 * end), NODE))
            self._rows[:start] = old
        self._count = end
        return start

    def _use(self, tape: Array) -> None:
        self._tape, self._rows, self._ops = tape, as_rows(tape), tape["op"]
