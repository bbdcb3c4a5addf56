"""The liberties that a reference may take: to be written in numpy, and to be run in float64."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from kernvet.frontends.numpy_reference import for_numpy
from kernvet.frontends.pytorch.conversions import as_array, as_tensor
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError
from kernvet.virtual_gpu.pytorch.tensors import GPU
from kernvet.virtual_gpu.tracing.arrays import values_of

_WIDENED = (torch.float16, torch.bfloat16, torch.float32)


def result_of(call: Callable[[Mapping[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    """It gets tensors, or numpy's arrays if it raises on those. What it returns is put on the device."""
    tensors = {name: each for name, each in given.items() if torch.is_tensor(each)}
    # It may change a tensor before it raises.
    arrays = {name: for_numpy(values_of(each)) for name, each in tensors.items()}
    try:
        return tree_map(_on_device, call(given))
    except InputError:
        if not any(each.requires_grad for each in tensors.values()):
            with contextlib.suppress(InputError), np.errstate(all="ignore"):
                return _written_back(call({**given, **arrays}), arrays, tensors)
        raise


def _written_back(returned: Any, arrays: Mapping[str, Array], tensors: Mapping[str, torch.Tensor]) -> Any:
    for name, tensor in tensors.items():
        if arrays[name].tobytes() != for_numpy(as_array(tensor)).tobytes():
            tensor.copy_(as_tensor(arrays[name]))
    originals = {id(arrays[name]): each for name, each in tensors.items()}
    return tree_map(lambda each: _on_device(originals.get(id(each), each)), returned)


def _on_device(result: Any) -> Any:
    if isinstance(result, np.ndarray | np.generic):
        result = as_tensor(np.asarray(result))
    return result.to(GPU) if torch.is_tensor(result) else result


class InFloat64(TorchDispatchMode):  # type: ignore[misc]
    """Widens the operands of each operator, and any type that it asks for."""

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        schema = operator._schema
        if operator.overloadpacket is torch.ops.aten.view:
            return operator(*arguments, **keywords or {})
        # What is written to, or viewed, must stay the same tensor.
        kept = sum(each.alias_info is not None for each in schema.arguments[:1])
        arguments, keywords = (
            (*arguments[:kept], *tree_map(_widened, arguments[kept:])),
            tree_map(_widened, keywords or {}),
        )
        result = operator(*arguments, **keywords)
        return result if any(each.alias_info for each in schema.returns) else tree_map(_widened, result)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value in _WIDENED else value
    return value.double() if torch.is_tensor(value) and value.dtype in _WIDENED else value
