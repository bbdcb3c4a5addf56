"""The steps of a trace for `cudaMemcpy`, `cudaMemset` and cuBLAS's products."""

import math

import numpy as np
import torch

from kernvet.frontends.pytorch.conversions import torch_type
from kernvet.frontends.pytorch.lowering import lower
from kernvet.frontends.pytorch.trace import Constant, HostRead, Operator, Step, Tensor
from kernvet.spec.dtypes import U8, Array, DType
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Place
from kernvet.virtual_gpu import worlds
from kernvet.virtual_gpu.allocations import Space, View
from kernvet.virtual_gpu.operations import Computation, Copy, Fill, MatrixProduct

# Bytes move in words where they can, so that a float stays in one piece.
_WORD = 4


def is_on_device(view: View) -> bool:
    return view.allocation is not None and view.allocation.space is Space.DEVICE


def steps_of(work: Computation, place: Place) -> list[Step]:
    """Before the work is done."""
    if not all(map(_is_inside, [*work.reads, *work.writes])):
        raise Unsupported(f"{work.name} leaves its allocation")
    match work.formula:
        case Copy():
            target, source = _in_words(work.writes[0], work.reads[0])
            return _copy(target, source, place)
        case Fill(element) if is_on_device(work.writes[0]):
            (target,) = _in_words(work.writes[0])
            word = np.frombuffer(element * (target.item // len(element)), _word_of(target))
            return [Constant(_tensor(target, word.dtype), np.broadcast_to(word[0], target.shape))]
        case MatrixProduct(dtype, alpha, beta) if all(map(is_on_device, [*work.reads, *work.writes])):
            c, a, b = (_tensor(each, dtype) for each in (work.writes[0], *work.reads[:2]))
            text = lower(torch.ops.aten.baddbmm.default, list(map(_meta, (c, a, b))), {"beta": beta, "alpha": alpha})
            return [Operator(text, (c if beta else None, a, b), (c,), place)]
    raise Unsupported(f"{work.name} cannot be bounded or proved")


def _is_inside(view: View) -> bool:
    allocation = view.allocation
    return allocation is None or (not allocation.freed and 0 <= view.offset <= allocation.size - view.extent)


def _copy(target: View, source: View, place: Place) -> list[Step]:
    word = _word_of(target)
    if is_on_device(target) and is_on_device(source):
        takes, gives = _tensor(source, word), _tensor(target, word)
        return [Operator(lower(torch.ops.aten.clone.default, [_meta(takes)], {}), (takes,), (gives,), place)]
    if is_on_device(target):
        return [Constant(_tensor(target, word), _values(source))]
    return [HostRead(_tensor(source, word), _values(source), place)] if is_on_device(source) else []


def _in_words(*views: View) -> list[View]:
    """Their rows are dense, and of one length."""
    row = views[0].shape[-1] * views[0].item
    unit = math.gcd(_WORD, row, *(each for view in views for each in (view.address, *view.strides[:-1])))
    return [
        view._replace(shape=(*view.shape[:-1], row // unit), strides=(*view.strides[:-1], unit), item=unit)
        for view in views
    ]


def _word_of(view: View) -> DType:
    return np.dtype(f"i{view.item}")


def _values(view: View) -> Array:
    return np.array(worlds.ACTUAL.cells(view), U8, order="C").view(_word_of(view))[..., 0]


def _tensor(view: View, dtype: DType) -> Tensor:
    assert view.allocation is not None
    if view.offset % view.item:
        raise Unsupported("an operand is not aligned to its type")
    strides = tuple(each // view.item for each in view.strides)
    return Tensor(view.allocation.address, dtype, view.shape, strides, view.offset // view.item)


def _meta(tensor: Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=torch_type(tensor.dtype), device="meta")
