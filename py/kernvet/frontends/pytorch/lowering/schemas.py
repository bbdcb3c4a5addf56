"""What an operator's schema says: which arguments it writes, and which overload does the same without writing."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch._ops import OpOverload

_TENSOR_OPTIONS = frozenset({"dtype", "layout", "device", "pin_memory"})


def by_name(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {**dict(zip((each.name for each in op._schema.arguments), arguments, strict=False)), **keywords}


def split(op: OpOverload, named: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Every positional argument, with defaults filled in, and the keyword-only ones that are given."""
    formals = op._schema.arguments
    return (
        [named.get(each.name, each.default_value) for each in formals if not each.kwarg_only],
        {each.name: named[each.name] for each in formals if each.kwarg_only and each.name in named},
    )


@cache
def written(op: OpOverload) -> tuple[str, ...]:
    return tuple(each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write)


@cache
def outs(op: OpOverload) -> tuple[str, ...]:
    return tuple(each.name for each in op._schema.arguments if each.kwarg_only and each.name in written(op))


def takes(op: OpOverload, name: str) -> bool:
    return any(each.name == name for each in op._schema.arguments)


def _inputs(op: OpOverload) -> list[tuple[str, str]]:
    skipped = {*outs(op), *_TENSOR_OPTIONS}
    return [(each.name, str(each.type)) for each in op._schema.arguments if each.name not in skipped]


@cache
def functional_variant(op: OpOverload) -> OpOverload | None:
    """`add.Tensor` for `add_.Tensor` and `add.out`."""
    if not written(op):
        return None
    name = op.overloadpacket.__name__
    if not outs(op):
        name = name.replace("__i", "__", 1) if name.endswith("__") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for overload in packet.overloads() if packet else ():
        other: OpOverload = getattr(packet, overload)
        same_results = len(other._schema.returns) == len(written(op))
        # TorchScript adds overloads for numbers and lists, which the dispatcher does not know.
        if (
            same_results
            and not written(other)
            and _inputs(other) == _inputs(op)
            and torch._C._dispatch_has_kernel(other.name())
        ):
            return other
    return None
