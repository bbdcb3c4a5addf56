"""Between numpy's arrays and tensors on the virtual GPU."""

from collections.abc import Sequence

import numpy as np
import torch

from kernvet.frontends.pytorch.conversions import numpy_type, torch_type
from kernvet.frontends.pytorch.request import GRADIENT
from kernvet.frontends.pytorch.trace import Tensor
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import U8, Array
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import worlds
from kernvet.virtual_gpu.pytorch.tensors import GPU, view_of

# Leaves the start of each row aligned to 16 bytes, so that only the stride is new.
_GAP = 16


def type_of(tensor: torch.Tensor, shape: Sequence[int | str] = ()) -> str:
    return f"{dtypes.name_of(numpy_type(tensor.dtype))}[{', '.join(map(str, shape or tensor.shape))}]"


def laid_out(buffer: Buffer, layout: str) -> Buffer:
    shape = buffer.shape
    if len(shape) <= (layout == "transposed"):
        return buffer
    if layout == "broadcast":
        # As `sum` makes its gradient, or else along the first dimension.
        rest = (
            [0] * len(shape[1:])
            if buffer.name.endswith(GRADIENT)
            else Buffer("", buffer.role, buffer.dtype, shape[1:]).steps
        )
        return Buffer(buffer.name, buffer.role, buffer.dtype, shape, (0, *rest))
    if layout == "unaligned":
        return Buffer(buffer.name, buffer.role, buffer.dtype, shape, offset=1)
    if layout == "transposed":
        *outer, across, down = Buffer("", buffer.role, buffer.dtype, (*shape[:-2], shape[-1], shape[-2])).steps
        return Buffer(buffer.name, buffer.role, buffer.dtype, shape, (*outer, down, across))
    strides = Buffer("", buffer.role, buffer.dtype, (*shape[:-1], shape[-1] + _GAP)).steps if len(shape) > 1 else (2,)
    return Buffer(buffer.name, buffer.role, buffer.dtype, shape, strides)


def on_device(buffer: Buffer, values: Array) -> torch.Tensor:
    """The gaps of a view stay unwritten."""
    storage = torch.empty(buffer.extent, dtype=torch_type(buffer.dtype), device=GPU).untyped_storage()
    tensor = torch.empty(0, dtype=torch_type(buffer.dtype), device=GPU).set_(
        storage, buffer.offset, buffer.shape, buffer.steps
    )
    view = view_of(tensor)
    worlds.ACTUAL.cells(view)[...] = np.ascontiguousarray(values).reshape(*buffer.shape, 1).view(U8)
    worlds.define(view)
    return tensor


def values_of(tensor: torch.Tensor) -> Array:
    """With no check, and no trace of the look."""
    return (
        np.array(worlds.ACTUAL.cells(view_of(tensor)), order="C")
        .view(numpy_type(tensor.dtype))
        .reshape(tuple(tensor.shape))
    )


def described(tensor: torch.Tensor) -> Tensor:
    view = view_of(tensor)
    if tensor.is_neg() or view.offset % view.item or (view.allocation is None and view.size):
        raise Unsupported("a tensor lies in memory that the trace cannot follow")
    store = view.allocation.address if view.allocation else 0
    return Tensor(store, numpy_type(tensor.dtype), view.shape, tensor.stride(), view.offset // view.item)
