"""Operators that make a tensor, or overwrite one, without reading it."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._prims_common import type_to_dtype

from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, prims, rule
from kernvet.frontends.pytorch.lowering.traced import (
    Dims,
    Number,
    Traced,
    broadcast,
    constant,
    convert,
    full,
    iota,
    read,
)
from kernvet.support.errors import Unsupported


@rule(aten.empty, aten.empty_strided, aten.empty_permuted)
def _empty(size: Dims, *_: Any, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return Traced(size, dtype or torch.get_default_dtype())


@rule(aten.full)
def _full(size: Dims, value: Number, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return full(size, value, dtype or type_to_dtype(type(value)))


@rule(aten.scalar_tensor, prims.scalar_tensor)
def _scalar_tensor(value: Number, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return constant(value, dtype or torch.get_default_dtype())


@rule(aten.full_like, aten.fill, prims.fill)
def _full_like(x: Tensor, value: Tensor | Number, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return _copy(x, value) if isinstance(value, Tensor) else full(x.shape, value, dtype or x.dtype)


RULES[aten.zero] = RULES[aten.zeros_like] = lambda x, **options: _full_like(x, 0, **options)
RULES[aten.ones_like] = lambda x, **options: _full_like(x, 1, **options)
RULES[aten.empty_like] = lambda x, dtype=None, **options: Traced(x.shape, dtype or x.dtype)


@rule(aten.copy)
def _copy(target: Tensor, source: Tensor | Number, non_blocking: bool = False) -> Tensor:
    value = convert(source, target.dtype) if isinstance(source, Tensor) else constant(source, target.dtype)
    return broadcast(value, target.shape)


@rule(prims.copy_to.default)
def _copy_to(target: Traced, source: Tensor) -> Tensor:
    target.write(_copy(target, source))
    return target


@rule(aten._to_copy, aten.clone, prims.clone, aten.alias, aten.detach, aten.lift_fresh, prims.view_of)
def _to_copy(x: Tensor, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return convert(x, dtype or x.dtype)


@rule(aten.arange.start_step)
def _arange(start: Number, end: Number, step: Number, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    whole = all(isinstance(each, int) for each in (start, end, step))
    dtype = dtype or (torch.int64 if whole else torch.get_default_dtype())
    if whole:
        count = len(range(int(start), int(end), int(step)))
    elif dtype.is_floating_point:
        count = math.ceil((end - start) / step)
    else:
        raise Unsupported("a range of integers has bounds that are not")
    values = iota([count]) if whole else convert(iota([count]), torch.promote_types(dtype, torch.float32))
    return convert(values if (start, step) == (0, 1) else values * step + start, dtype)


RULES[aten.arange.start] = lambda start, end, **options: _arange(start, end, 1, **options)
RULES[aten.arange.default] = lambda end, **options: _arange(0, end, 1, **options)


def _spaced(op: OpOverload, *arguments: Any, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    if not dtype.is_floating_point or (op is aten.logspace.default and dtype.itemsize < 4):
        raise Unsupported(f"in {dtype} it depends on how each device rounds")
    return decomposition_table[op](*arguments, dtype=dtype, **options)


RULES[aten.linspace] = partial(_spaced, aten.linspace.default)
RULES[aten.logspace] = partial(_spaced, aten.logspace.default)


@rule(aten._local_scalar_dense, prims.item)
def _item(x: Tensor) -> Any:
    if read(x).opcode != "constant":
        raise Unsupported("the host reads a value")
    return read(x).literals[0].item()
