"""Where the decompositions of norms differ from the kernels of the virtual GPU."""

from functools import partial
from typing import Any

from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from kernvet.frontends.pytorch.lowering.rules.table import RULES, aten
from kernvet.frontends.pytorch.lowering.traced import full


def _batch_norm(op: OpOverload, *arguments: Any) -> tuple[Tensor, ...]:
    """Outside training no statistics are saved, since the backward pass reads the running ones."""
    result, *saved = decomposition_table[op](*arguments)
    is_training = arguments[-3]
    return result, *(each if is_training else full([0], 0, each.dtype) for each in saved)


for _op in (aten.native_batch_norm.default, aten._native_batch_norm_legit.default):
    RULES[_op] = partial(_batch_norm, _op)
