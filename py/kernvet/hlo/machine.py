"""What an opcode may do: the domain's arithmetic extended to complex arrays, and calls to computations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from kernvet.hlo import complex_math
from kernvet.hlo.module import Computation
from kernvet.hlo.opcodes import ON_PREDICATES
from kernvet.hlo.tensors import Complex, Tensor, Tree, from_array, parts, real_only
from kernvet.spec.dtypes import F32, F64, PRED, S64, Array, DType
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT, Exact
from kernvet.values.ops import Op

# Called with a machine, the instruction, and the values of its operands.
Handler: TypeAlias = Callable[..., Tree]


def constant(number: float, dtype: DType) -> Array:
    return EXACT.convert(np.array(number, S64 if isinstance(number, int) else F64), dtype)


def part_type(dtype: DType) -> DType:
    """The type of a complex number's parts. A real type is its own."""
    return dtype if dtype.kind != "c" else F32 if dtype.itemsize == 8 else F64


class Machine(ABC):
    def __init__(self, domain: Domain, deadline: Deadline) -> None:
        self.domain = domain
        self.deadline = deadline
        # A real run picks one of the results that XLA allows. Other domains must cover them all.
        self.covers_open_results = not isinstance(domain, Exact)
        # The conditions under which the branches that are being run are taken.
        self.path: list[Value] = []

    @abstractmethod
    def call(self, computation: Computation, arguments: Sequence[Tree]) -> Tree: ...

    @abstractmethod
    def map(self, computation: Computation, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Applies a computation on scalars to each element of arrays that broadcast together."""

    def check_time(self) -> None:
        self.deadline.check(f"interpreting {self.domain.place}")

    def apply(self, op: Op, *operands: Tensor) -> Tensor:
        if not isinstance(operands[0], Complex):
            op = ON_PREDICATES.get(op, op) if operands[0].dtype == PRED else op
            return self.domain.apply(op, *map(real_only, operands))
        if op not in complex_math.FUNCTIONS:
            raise Unsupported(f"`{op.name.lower()}` of complex numbers is not modelled", str(self.domain.place))
        return complex_math.FUNCTIONS[op](self.domain, *operands)

    def convert(self, tensor: Tensor, dtype: DType) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        if dtype.kind == "c":
            real, *imag = (self.domain.convert(part, part_type(dtype)) for part in parts(tensor))
            return Complex(real, imag[0] if imag else np.zeros(real.shape, real.dtype))
        return self.domain.convert(parts(tensor)[0], dtype)

    def move(self, function: Callable[..., Array], *tensors: Tensor) -> Tensor:
        """Rearranges elements with a numpy function that never looks at them."""
        return _assemble([self.domain.rearrange(function, *group) for group in zip(*map(parts, tensors), strict=True)])

    def transpose(self, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        return self.move(lambda cells: cells.transpose(axes), tensor)

    def index(self, tensor: Tensor, index: object) -> Tensor:
        return self.move(lambda cells: cells[index], tensor)

    def broadcast(self, tensor: Tensor, dims: tuple[int, ...]) -> Tensor:
        return tensor if tensor.shape == dims else self.move(lambda cells: np.broadcast_to(cells, dims), tensor)

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return tensors[0] if len(tensors) == 1 else self.move(lambda *cells: np.concatenate(cells, axis), *tensors)

    def updated(self, tensor: Tensor, index: object, update: Tensor) -> Tensor:
        def assign(cells: Array, new: Array) -> Array:
            result = cells.copy()
            result[index] = new  # type: ignore[call-overload]
            return result

        return self.move(assign, tensor, update)

    def select(self, condition: Value, if_true: Tensor, if_false: Tensor) -> Tensor:
        pairs = zip(parts(if_true), parts(if_false), strict=True)
        return _assemble([self.domain.select(condition, *pair) for pair in pairs])

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        if 0 in left.shape or 0 in right.shape:
            return self.zeros((*left.shape[:-1], right.shape[-1]), left.dtype)
        if isinstance(left, Complex) and isinstance(right, Complex):
            # One long sum for each part, since XLA may interleave the two kinds of product.
            both = real_only(self.concatenate([left.real, left.imag], -1))
            columns = ([right.real, self.domain.apply(Op.NEG, right.imag)], [right.imag, right.real])
            return Complex(*(self.domain.matmul(both, real_only(self.concatenate(pair, -2))) for pair in columns))
        return self.domain.matmul(real_only(left), real_only(right))

    def zeros(self, dims: tuple[int, ...], dtype: DType) -> Tensor:
        return from_array(np.broadcast_to(np.zeros((), dtype), dims))

    def settle(self, tensor: Tensor) -> Tensor:
        return _assemble([self.domain.settle(part) for part in parts(tensor)])

    def differs(self, first: Tensor, second: Tensor) -> Value:
        return real_only(self.apply(Op.NE, first, second))

    def certainly(self, condition: Value) -> Array:
        if not isinstance(condition, Abstract):
            return condition
        bits, certain = self.domain.known(condition)
        return np.asarray(bits & certain)

    def possibly(self, condition: Value) -> Array:
        if not isinstance(condition, Abstract):
            return condition
        bits, certain = self.domain.known(condition)
        return np.asarray(bits | ~certain)

    def undefined(self, dims: tuple[int, ...], dtype: DType) -> Tensor:
        return _assemble([self.domain.undefined(dims, part_type(dtype)) for _ in range(1 + (dtype.kind == "c"))])

    def leave_open(self, tensor: Tensor, where: Array) -> Tensor:
        """Marks the cells for which XLA allows more than one result, so that nothing is concluded from them."""
        if not self.covers_open_results or not where.any():
            return tensor
        return self.select(np.broadcast_to(where, tensor.shape), self.undefined(tensor.shape, tensor.dtype), tensor)


def _assemble(values: Sequence[Value]) -> Tensor:
    return values[0] if len(values) == 1 else Complex(*values)
