"""Norms that have no decomposition, or one that differs from the kernel of the virtual GPU."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from kernvet.frontends.pytorch.lowering.rules.reductions import reduce
from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten, rule
from kernvet.frontends.pytorch.lowering.traced import convert, full, widened
from kernvet.hlo.shapes import other_axes


def _batch_norm(op: OpOverload, *arguments: Any) -> tuple[Tensor, ...]:
    """Outside training no statistics are saved, since the backward pass reads the running ones."""
    result, *saved = decomposition_table[op](*arguments)
    is_training = arguments[-3]
    return result, *(each if is_training else full([0], 0, each.dtype) for each in saved)


for _op in (aten.native_batch_norm.default, aten._native_batch_norm_legit.default):
    RULES[_op] = partial(_batch_norm, _op)


@rule(aten._weight_norm_interface_backward)
def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    direction = widened(v) / norms
    of_g = reduce("add", widened(grad) * direction, other_axes(v.ndim, (dim,))).reshape(g.shape)
    return convert(widened(g) / norms * (widened(grad) - direction * of_g), v.dtype), convert(of_g, g.dtype)


@rule(aten._cdist_forward)
def _distances(first: Tensor, second: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(first.unsqueeze(-2) - second.unsqueeze(-3), p, -1)
