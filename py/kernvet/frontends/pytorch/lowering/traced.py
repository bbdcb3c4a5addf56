"""Tensors whose values are HLO instructions, and the ways to make them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from kernvet.hlo import Computation, Instruction, building
from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.spec import dtypes
from kernvet.support.errors import Unsupported
from kernvet.values.exact import EXACT

Number: TypeAlias = bool | int | float
Dims: TypeAlias = Sequence[int]

META = torch.device("meta")
ELEMENTS = {
    torch.bool: "pred",
    **{getattr(torch, f"int{bits}"): f"s{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"float8_{name}"): f"f8{name}" for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")},
    torch.bfloat16: "bf16",
}
_DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}


@dataclass
class _VersionCounter:
    """Shared by a tensor and its views."""

    writes: int = 0


class Traced(Tensor):  # type: ignore[misc]
    """Always claims to be dense and row-major, so that no decomposition can depend on strides."""

    _instruction: Instruction | None
    _counter: _VersionCounter
    _writes_seen: int

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, dims: Dims, dtype: torch.dtype, instruction: Instruction | None = None) -> "Traced":
        """With no instruction, it is uninitialised."""
        self: Traced = Tensor._make_wrapper_subclass(cls, dims, dtype=dtype, device=META)
        self._instruction, self._counter, self._writes_seen = instruction, _VersionCounter(), 0
        return self

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise Unsupported(f"{func} ran outside the trace")

    def __repr__(self, *, tensor_contents: Any = None) -> str:
        return f"Traced({self.dtype}, {list(self.shape)})"

    @property
    def is_initialised(self) -> bool:
        return self._instruction is not None

    def read(self) -> Instruction:
        if self._writes_seen != self._counter.writes:
            raise Unsupported("its decomposition writes through a view")
        if self._instruction is None:
            if self.numel():
                raise Unsupported("it reads uninitialised memory")
            return read(full(self.shape, 0, self.dtype))
        return self._instruction

    def write(self, value: Tensor) -> None:
        """Its aliases are not updated, so they can no longer be read."""
        if value.shape != self.shape:
            raise Unsupported(f"it resizes a tensor from {list(self.shape)} to {list(value.shape)}")
        self._instruction = read(convert(value, self.dtype))
        self._counter.writes += 1
        self._writes_seen = self._counter.writes

    def view_of(self, base: "Traced") -> "Traced":
        view = wrap(self.read())
        view._counter, view._writes_seen = base._counter, base._counter.writes
        return view


def array_shape(dtype: torch.dtype, dims: Dims = ()) -> ArrayShape:
    if dtype not in ELEMENTS:
        raise Unsupported(f"tensors of {dtype} are not modelled")
    return ArrayShape(ELEMENTS[dtype], tuple(dims))


def wrap(instruction: Instruction) -> Traced:
    return Traced(instruction.array.dims, _DTYPES[instruction.array.element], instruction)


def read(tensor: Tensor) -> Instruction:
    if not isinstance(tensor, Traced):
        raise Unsupported("its decomposition makes a tensor outside the trace")
    return tensor.read()


def braces(items: Iterable[object]) -> str:
    return f"{{{','.join(map(str, items))}}}"


def _attribute_text(value: str | int | Iterable[object]) -> str:
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int) else braces(value)


def _make(opcode: str, operands: Sequence[Tensor], shape: Shape | None, attributes: dict[str, Any]) -> Instruction:
    called = {"to_apply": (attributes.pop("to_apply"),)} if "to_apply" in attributes else None
    texts = {key: _attribute_text(value) for key, value in attributes.items()}
    return building.make(opcode, opcode, [read(operand) for operand in operands], shape, texts, called)


def emit(opcode: str, *operands: Tensor, shape: ArrayShape | None = None, **attributes: Any) -> Tensor:
    return wrap(_make(opcode, operands, shape, attributes))


def emit_tuple(opcode: str, *operands: Tensor, **attributes: Any) -> list[Tensor]:
    return [wrap(part) for part in building.arrays_of(_make(opcode, operands, None, attributes))]


def computation(function: Callable[..., Tensor], *types: torch.dtype) -> Computation:
    """A function of scalars, for `to_apply`."""
    parameters = [building.parameter("", number, array_shape(dtype)) for number, dtype in enumerate(types)]
    return building.computation("", parameters, read(function(*map(wrap, parameters))))


def combiner(opcode: str, dtype: torch.dtype) -> Computation:
    return computation(lambda first, second: emit(opcode, first, second), dtype, dtype)


def constant(values: Any, dtype: torch.dtype) -> Tensor:
    """From a number, nested lists or an array. Integers that do not fit wrap round, as in PyTorch."""
    array, target = np.asarray(values), array_shape(dtype).dtype
    if array.dtype.kind not in "biuf":
        raise Unsupported(f"scalars of {array.dtype} are not modelled")
    array = EXACT.convert(array.astype(dtypes.F64), target) if dtypes.is_float(target) else array.astype(target)
    return wrap(building.constant("", np.asarray(array)))


def full(dims: Dims, value: Number, dtype: torch.dtype) -> Tensor:
    return broadcast(constant(value, dtype), dims)


def iota(dims: Dims, axis: int = 0) -> Tensor:
    return emit("iota", shape=array_shape(torch.int64, dims), iota_dimension=axis)


def broadcast(x: Tensor, dims: Dims, axes: Dims | None = None) -> Tensor:
    """`axes` says where those of `x` go: by default, last."""
    if tuple(dims) == x.shape:
        return x
    axes = range(len(dims) - x.ndim, len(dims)) if axes is None else axes
    kept = [axis for axis, size in zip(axes, x.shape, strict=True) if size == dims[axis]]
    return emit("broadcast", reshape(x, [dims[a] for a in kept]), shape=array_shape(x.dtype, dims), dimensions=kept)


def reshape(x: Tensor, dims: Dims) -> Tensor:
    return x if tuple(dims) == x.shape else emit("reshape", x, shape=array_shape(x.dtype, dims))


@cache
def _saturates(dtype: torch.dtype) -> bool:
    """Whether a float too large for this type becomes its largest. That depends on the version of PyTorch."""
    if not dtype.is_floating_point or dtype.itemsize > 1:
        return False
    with torch._C._DisableTorchDispatch():
        return math.isfinite(torch.full((), 1e9, dtype=torch.float32, device="cpu").to(dtype).item())


def convert(x: Tensor, dtype: torch.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtype == torch.bool:
        return emit("compare", x, full(x.shape, 0, x.dtype), direction="NE")
    if dtype == torch.uint8 and x.dtype.is_floating_point:
        x = convert(x, torch.int64)  # As c10 does, so that negative numbers wrap round.
    if _saturates(dtype):
        x, limit = convert(x, torch.float32), torch.finfo(dtype).max
        x = emit("clamp", constant(-limit, x.dtype), x, constant(limit, x.dtype))
    return emit("convert", x, shape=array_shape(dtype, x.shape))


def widened(x: Tensor) -> Tensor:
    """In the type that a GPU computes in."""
    return convert(x, torch.float32) if x.dtype.is_floating_point and x.dtype.itemsize < 4 else x


def axis_of(x: Tensor, dim: int) -> int:
    """PyTorch lets a scalar stand for a vector of one element."""
    return dim % max(1, x.ndim)
