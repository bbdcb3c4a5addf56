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
from kernvet.support.errors import InputError
from kernvet.virtual_gpu.pytorch.tensors import GPU

_WIDENED = (torch.float16, torch.bfloat16, torch.float32)


def result_of(call: Callable[[Mapping[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    """It gets tensors, or numpy's arrays if it raises on those. What it returns is put on the device."""
    try:
        return tree_map(_on_device, call(given))
    except InputError:
        if not any(each.requires_grad for each in given.values() if torch.is_tensor(each)):
            with contextlib.suppress(InputError):
                return _result_in_numpy(call, given)
        raise


@np.errstate(all="ignore")
def _result_in_numpy(call: Callable[[Mapping[str, Any]], Any], given: Mapping[str, Any]) -> Any:
    tensors = {name: each for name, each in given.items() if torch.is_tensor(each)}
    before = {name: for_numpy(as_array(each)) for name, each in tensors.items()}
    arrays = {name: each.copy() for name, each in before.items()}
    returned = call({**given, **arrays})
    changed = {id(each): name for name, each in arrays.items() if each.tobytes() != before[name].tobytes()}
    for name in changed.values():
        tensors[name].copy_(as_tensor(arrays[name]))
    return tree_map(lambda each: tensors[changed[id(each)]] if id(each) in changed else _on_device(each), returned)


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
