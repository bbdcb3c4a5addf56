"""Between PyTorch's types and tensors, and numpy's."""

import ml_dtypes
import numpy as np
import torch

from kernvet.spec.dtypes import U8, Array, DType
from kernvet.support.errors import Unsupported


def numpy_type(dtype: torch.dtype) -> DType:
    name = str(dtype).removeprefix("torch.")
    if dtype.is_complex or not (hasattr(ml_dtypes, name) or hasattr(np, name)):
        raise Unsupported(f"tensors of {dtype} are not modelled")
    return np.dtype(getattr(ml_dtypes, name, name))


def torch_type(dtype: DType) -> torch.dtype:
    if not isinstance(found := getattr(torch, dtype.name, None), torch.dtype):
        raise Unsupported(f"PyTorch has no type {dtype.name}")
    return found


def as_array(tensor: torch.Tensor) -> Array:
    """By way of bytes, since `Tensor.numpy` knows no narrow floats."""
    data: Array = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return data.view(numpy_type(tensor.dtype)).reshape(tuple(tensor.shape))


def as_tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.flatten().view(U8)).view(torch_type(array.dtype)).reshape(array.shape)
