"""Runs an operator on traced tensors: by a rule of ours if there is one, or else by PyTorch's decomposition."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch._dynamo  # Decompositions import it on first use, and its import must not be traced.
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from kernvet.frontends.pytorch.lowering import schemas
from kernvet.frontends.pytorch.lowering.rules import RULES
from kernvet.frontends.pytorch.lowering.traced import META, Traced, constant, read, reshape, wrap
from kernvet.support.errors import Unsupported

# Their kernels drop a NaN that their decompositions keep.
_WRONGLY_DECOMPOSED = frozenset({"multi_margin_loss", "multilabel_margin_loss_forward"})


def flattened(values: Any) -> list[Any]:
    if isinstance(values, list | tuple):
        return [leaf for value in values for leaf in flattened(value)]
    return [values]


def _adopted(value: Any) -> Any:
    """Real tensors become constants, and every device is the one that traced tensors are on."""
    if isinstance(value, list | tuple):
        return [_adopted(each) for each in value]
    if isinstance(value, Tensor) and not isinstance(value, Traced) and value.is_cpu:
        with torch._C._DisableTorchDispatch():
            values = value.tolist()
        return reshape(constant(values, value.dtype), value.shape)
    return META if isinstance(value, torch.device) else value


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return trace(func, args, kwargs or {})


def trace(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    with _Tracer():
        named = schemas.by_name(op, arguments, keywords)
        return _call(op, {name: _adopted(value) for name, value in named.items()})


def _call(op: OpOverload, named: dict[str, Any]) -> Any:
    arguments, keywords = schemas.split(op, {"device": META, **named})
    if torch.Tag.nondeterministic_seeded in op.tags and op not in RULES and not op._can_decompose():
        raise Unsupported(f"{op} is random")
    if op.overloadpacket.__name__.startswith("_foreach_"):
        # Their portable kernels loop over the tensors.
        return op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **keywords)
    if rule := RULES.get(op) or (not schemas.written(op) and RULES.get(op.overloadpacket)):
        result = rule(*arguments, **keywords)
    elif functional := schemas.functional_variant(op):
        return _call_and_write(op, functional, named)
    elif op in decomposition_table and op.overloadpacket.__name__ not in _WRONGLY_DECOMPOSED:
        result = decomposition_table[op](*arguments, **keywords)
    elif (result := op.decompose(*arguments, **keywords)) is NotImplemented:
        raise Unsupported(f"there is no rule for {op}")
    return result if schemas.written(op) else _distinct(result, arguments[0] if op.is_view else None)


def _call_and_write(op: OpOverload, functional: OpOverload, named: dict[str, Any]) -> Any:
    targets = [named[name] for name in schemas.written(op)]
    if schemas.outs(op) and schemas.takes(functional, "dtype") and named.get("dtype") is None:
        named = {**named, "dtype": targets[0].dtype}
    for target, value in zip(flattened(targets), flattened(_call(functional, named)), strict=True):
        target.write(value)
    return tuple(targets) if len(targets) > 1 else targets[0] if op._schema.returns else None


def _distinct(result: Any, base: Traced | None) -> Any:
    """A rule may hand back its operand, but a later write to the result must reach that only if it is a view."""
    if isinstance(result, list | tuple):
        parts = [_distinct(each, base) for each in result]
        return parts if isinstance(result, list) else tuple(parts)
    if not isinstance(result, Traced) or not result.is_initialised:
        return result
    return wrap(read(result)) if base is None else result.view_of(base)
