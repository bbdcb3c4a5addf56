"""What an interpreter may ask of a value domain.

A value is a whole array. A plain numpy array holds known bits and is a value in every domain, so
addresses and loop counters stay cheap in a proof. Anything else is `Abstract`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kernvet.spec.dtypes import Array, DType, unsigned_of
from kernvet.values.ops import NEAREST, Mode, Op


class Place(NamedTuple):
    """A source line. `text` is the instruction, and `instruction` its name where it has one."""

    file: str
    line: int
    text: str = ""
    instruction: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Abstract:
    """An array of a domain's own records, one per element, to be read as `dtype`.

    A record remembers the type that it was made with. PTX moves floats through integer registers,
    so a bitcast only relabels, and the operation that finally reads the record reconciles the two.
    """

    __slots__ = ("cells", "dtype")

    def __init__(self, cells: Array, dtype: DType) -> None:
        self.cells = cells
        self.dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.cells.shape)

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def size(self) -> int:
        return self.cells.size

    def view(self, dtype: DType) -> "Abstract":
        """The same bits as another type of the same size, like `ndarray.view`."""
        return Abstract(self.cells, dtype)

    def reshape(self, shape: int | tuple[int, ...]) -> "Abstract":
        return Abstract(self.cells.reshape(shape), self.dtype)

    def __getitem__(self, index: object) -> "Abstract":
        return Abstract(np.asarray(self.cells[index]), self.dtype)  # type: ignore[call-overload]


Value: TypeAlias = Array | Abstract


class Domain(ABC):
    """Arithmetic on values. Operands broadcast as in numpy, and are never changed."""

    # The instruction being interpreted, for domains that remember where a value came from.
    place = Place("", 0)
    # Whether a run looks for races. Error bounds describe arithmetic, and leave those to the real run.
    judges_order = False
    # Whether values are what the hardware gives, to the last bit, and whether floats are read as real numbers.
    is_real = False
    is_symbolic = False
    # Whether the PTX executor's compiled loop knows its arithmetic.
    is_compiled = False

    @abstractmethod
    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value: ...

    @abstractmethod
    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        """Floats become integers by truncating and saturating, NaN as 0. `pred` is `value != 0`."""

    @abstractmethod
    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        """Rounds floats to a smaller format and keeps their type, as for tf32."""

    @abstractmethod
    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Value:
        """`select` on a condition that is not known."""

    @abstractmethod
    def join(self, low: Value, high: Value) -> Value:
        """The bits of two values side by side, as the unsigned type of twice the size."""

    @abstractmethod
    def split(self, value: Value) -> tuple[Value, Value]:
        """Undoes `join`: the low and the high half, as unsigned types."""

    @abstractmethod
    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Value:
        """What memory holds before anything is stored in it."""

    @abstractmethod
    def lift(self, array: Array) -> Abstract:
        """Known bits as records, to stand beside abstract ones. It loses nothing."""

    @abstractmethod
    def known(self, value: Value) -> tuple[Array, Array]:
        """The bits of a value, and a mask of the elements for which they are certain."""

    def settle(self, value: Value) -> Value:
        """A plain array, if every element is known."""
        if not isinstance(value, Abstract):
            return value
        bits, certain = self.known(value)
        return bits if certain.all() else value

    def cells(self, value: Value) -> Array:
        return value.cells if isinstance(value, Abstract) else self.lift(value).cells

    def rearrange(self, move: Callable[..., Array], *values: Value) -> Value:
        """Moves elements with a numpy function that never looks at them, such as a transpose."""
        if not any(isinstance(value, Abstract) for value in values):
            return np.asarray(move(*values))
        return Abstract(np.asarray(move(*map(self.cells, values))), values[0].dtype)

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        condition = self.settle(condition)
        if isinstance(condition, Abstract):
            return self.choose(condition, if_true, if_false)
        mask = condition

        def pick(first: Array, second: Array) -> Array:
            return np.where(mask, first, second)

        return self.rearrange(pick, if_true, if_false)

    def differs(self, first: Value, second: Value) -> Value:
        """Whether two values have different bits; as floats, for abstract ones that were computed as floats."""
        if not isinstance(first, Abstract) and not isinstance(second, Abstract):
            return np.asarray(first.view(bits := unsigned_of(first.dtype)) != second.view(bits))
        identical = self.cells(first) == self.cells(second)
        return self.settle(
            self.select(identical, np.zeros((), bool), self.apply(Op.NE, first, second.view(first.dtype)))
        )

    def reduce(self, op: Op, value: Value) -> Value:
        """Folds the last axis, which is not empty, with an associative `op`, in any order."""
        while (count := value.shape[-1]) > 1:
            half = count // 2
            folded = self.apply(op, value[..., 0 : 2 * half : 2], value[..., 1 : 2 * half : 2])
            if count % 2:
                folded = self.rearrange(lambda *parts: np.concatenate(parts, -1), folded, value[..., -1:])
            value = folded
        return value[..., 0]

    def as_factor(self, value: Value, precision: str) -> Value:
        """An f32 operand of an HLO dot, which a device may shorten unless the precision is `highest`."""
        return value

    def matmul(self, left: Value, right: Value) -> Value:
        """[..., m, k] by [..., k, n] with k > 0, in the operands' type and in any order."""
        columns = self.rearrange(lambda cells: np.swapaxes(cells, -1, -2), right)
        return self.reduce(Op.ADD, self.apply(Op.MUL, left[..., :, None, :], columns[..., None, :, :]))
