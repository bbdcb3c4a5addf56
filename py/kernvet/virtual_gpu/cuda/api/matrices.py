"""The operands of cuBLAS, and its one product. The sums are numpy's, so their last bits are not a GPU's."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, S32, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device, worlds
from kernvet.virtual_gpu.allocations import View
from kernvet.virtual_gpu.callers import sites_of
from kernvet.virtual_gpu.cuda import callers, headers
from kernvet.virtual_gpu.cuda.api import queues
from kernvet.virtual_gpu.cuda.calls import CALL, Failure, require
from kernvet.virtual_gpu.operations import Computation, Formula, MatrixProduct
from kernvet.virtual_gpu.streams import Stream
from kernvet.virtual_gpu.worlds import World

F16 = dtypes.BY_NAME["f16"]
_TYPES = {"16F": "f16", "16BF": "bf16", "32F": "f32", "64F": "f64", "8I": "s8", "32I": "s32"}
_TYPES |= {"8F_E4M3": "f8e4m3fn", "8F_E5M2": "f8e5m2"}
# By `cublasComputeType_t`, the type of alpha and beta where it is not f32. Smaller numbers are data types.
_SCALE_TYPES = {64: F16, 65: F16, 70: F64, 71: F64, 79: F64, 72: S32, 73: S32}
_FIRST_COMPUTE_TYPE = 64


class Operand(NamedTuple):
    view: View
    dtype: DType

    def cells(self, world: World) -> Array:
        return world.cells(self.view).view(self.dtype)[..., 0]

    def value(self, world: World) -> Array:
        """In the type that sums are made in."""
        return self.cells(world).astype(F64 if self.dtype == F64 else F32 if dtypes.is_float(self.dtype) else S32)

    @property
    def transposed(self) -> "Operand":
        (*batch, rows, columns), (*step, down, across) = self.view.shape, self.view.strides
        view = self.view._replace(shape=(*batch, columns, rows), strides=(*step, across, down))
        return Operand(view, self.dtype)


def data_type(number: int) -> DType:
    name = headers.name_of(number, "library_types.h", "CUDA_R_")
    if name not in _TYPES:
        raise Unsupported(f"the cudaDataType {name} is not modelled")
    return dtypes.BY_NAME[_TYPES[name]]


def scale_type(compute: int) -> DType:
    return data_type(compute) if compute < _FIRST_COMPUTE_TYPE else _SCALE_TYPES.get(compute, F32)


def operand(address: int, dtype: DType, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> Operand:
    """In device memory. `strides` count elements."""
    require(min(shape, default=0) >= 0)
    if min(strides, default=0) < 0:
        raise Unsupported("a negative stride is not modelled")
    steps = tuple(each * dtype.itemsize for each in strides)
    view = device.current().memory.view(address, tuple(shape), steps, dtype.itemsize)
    if view.size and view.allocation is None:
        # cuBLAS would return a success, and its kernel would fault.
        message, sites = (
            f"{CALL.name} is given an operand that is not in device memory",
            sites_of(callers.here(), "use"),
        )
        device.current().report(Finding(kind=Kind.OUT_OF_BOUNDS_READ, message=message, case=CALL.name, sites=sites))
        raise Failure("IllegalAddress")
    return Operand(view, dtype)


def matrix(
    address: int, dtype: DType, rows: int, columns: int, leading: int, op: int = 0, count: int = 1, stride: int = 0
) -> Operand:
    """A batch in column-major order, which is `rows` by `columns` once `op` has transposed it or not."""
    if op:
        return matrix(address, dtype, columns, rows, leading, 0, count, stride).transposed
    require(leading >= max(1, rows))
    return operand(address, dtype, (count, rows, columns), (stride, 1, leading))


class Scalar:
    """One in host memory is read at the call, and one in device memory when the work is done."""

    def __init__(self, address: int, dtype: DType, is_on_device: bool) -> None:
        require(address)
        there = operand(address, dtype) if is_on_device else Operand(View(None, address, (), (), dtype.itemsize), dtype)
        self.reads = [there] if is_on_device else []
        self._first = there.value(worlds.ACTUAL)
        self.is_zero = not self._first

    def value(self, world: World) -> Array:
        return self.reads[0].value(world) if self.reads else self._first


def compute(
    stream: Stream,
    reads: Sequence[Operand],
    writes: Sequence[Operand],
    run: Callable[[World], None],
    formula: Formula | None = None,
) -> None:
    def quietly(world: World) -> None:
        with np.errstate(all="ignore"):
            run(world)

    views = [[each.view for each in operands] for operands in (reads, writes)]
    if any(view.size for view in views[1]):
        queues.enqueue("Kernel", Computation(CALL.name, views[0], views[1], quietly, callers.here(), formula), stream)


class Product(NamedTuple):
    """alpha a b + beta c. Where beta is 0, c is not read."""

    alpha: Scalar
    a: Operand
    b: Operand
    beta: Scalar
    c: Operand
    # Further factors of the product, for 8-bit operands.
    scales: Sequence[Operand] = ()

    @property
    def reads(self) -> list[Operand]:
        addend = [] if self.beta.is_zero else [self.c]
        return [*self.alpha.reads, *self.scales, self.a, self.b, *self.beta.reads, *addend]

    def value(self, world: World) -> Array:
        alpha = math.prod((each.value(world) for each in self.scales), start=self.alpha.value(world))
        total, beta = alpha * (self.a.value(world) @ self.b.value(world)), self.beta.value(world)
        return np.asarray(total + beta * self.c.value(world) if beta else total)

    def submit(self, stream: Stream) -> None:
        def run(world: World) -> None:
            self.c.cells(world)[...] = self.value(world)

        compute(stream, self.reads, [self.c], run, self._formula())

    def _formula(self) -> MatrixProduct | None:
        if self.alpha.reads or self.beta.reads or self.scales or not self.a.dtype == self.b.dtype == self.c.dtype:
            return None
        alpha, beta = (each.value(worlds.ACTUAL).item() for each in (self.alpha, self.beta))
        return MatrixProduct(self.c.dtype, alpha, beta)
