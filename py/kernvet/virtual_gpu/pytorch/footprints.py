"""Which elements an indexed operator touches. Streams that pick different rows of one tensor do not race."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kernvet.spec.dtypes import PRED, Array
from kernvet.virtual_gpu.pytorch.tensors import CPU, mapped, on_host
from kernvet.virtual_gpu.worlds import ACTUAL

GATHERING = ("index", "index_select", "gather", "take")
SCATTERING = (
    "_index_put_impl_",
    "index_copy_",
    "index_add_",
    "index_fill_",
    "scatter_",
    "scatter_add_",
    "scatter_reduce_",
)


def gathered(op: Any, source: torch.Tensor, others: Sequence[Any]) -> Array:
    """The operator shows it on the elements' numbers."""
    numbers = torch.arange(source.numel(), device=CPU).view(source.shape)
    picked = np.zeros(source.numel(), PRED)
    picked[op.overloadpacket(numbers, *mapped(lambda each: on_host(each, ACTUAL, {}), others)).numpy()] = True
    return picked.reshape(tuple(source.shape))
