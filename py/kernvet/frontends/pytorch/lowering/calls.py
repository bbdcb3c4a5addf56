"""One call of an operator as a module: its parameters, its results, and a cache of both."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from kernvet.frontends.pytorch.lowering import schemas
from kernvet.frontends.pytorch.lowering.traced import array_shape, read, wrap
from kernvet.frontends.pytorch.lowering.tracing import flattened, trace
from kernvet.hlo import Instruction, building
from kernvet.hlo.printer import portable_text
from kernvet.support.errors import KernvetError, Unsupported

# They update their running statistics in training, though their schemas do not say so.
_BATCH_NORMS = frozenset({"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"})
# Their results depend on how their operands lie in memory, which a module does not know.
_NEED_STRIDES = ("as_strided", "_reshape_alias", "set", "resize")


@dataclass(frozen=True)
class _Call:
    op: OpOverload
    key: Hashable
    named: dict[str, Any] = field(compare=False)


def lower(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> str:
    """The text of a module with a parameter for each meta tensor. CPU tensors become constants.

    The root is a tuple: the new value of each tensor in `written_tensors`, then every other tensor that is returned.
    """
    named = schemas.by_name(op, arguments, keywords)
    try:
        return _module_text(_Call(op, (torch.get_default_dtype(), *named, _key(list(named.values()))), named))
    except KernvetError as error:
        raise Unsupported(f"{op} cannot be lowered: {error.message}") from None
    except (RuntimeError, AssertionError, TypeError, ValueError, IndexError) as error:
        # How PyTorch's decompositions refuse the cases that they do not cover.
        raise Unsupported(f"{op} cannot be lowered: {str(error).partition(chr(10))[0]}") from error


def written_tensors(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Tensor]:
    """The arguments that a call writes, in order of appearance."""
    named, names = schemas.by_name(op, arguments, keywords), schemas.written(op)
    if op.overloadpacket.__name__ in _BATCH_NORMS and named["training"]:
        names = (*names, "running_mean", "running_var")
    return _tensors([value for name, value in named.items() if name in names])


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in flattened(values) if isinstance(value, Tensor)]


def _key(value: Any) -> Hashable:
    """Numbers go by their text, since 1, 1.0 and True are equal, as are 0.0 and -0.0."""
    if isinstance(value, list | tuple):
        return ("list", *map(_key, value))
    if isinstance(value, Tensor):
        if value.layout != torch.strided or not (value.is_meta or value.is_cpu):
            raise Unsupported("only strided tensors on the CPU or the meta device are taken")
        return array_shape(value.dtype, value.shape), None if value.is_meta else repr(value.tolist())
    return repr(value)


def _with_parameters(value: Any, parameters: list[Instruction]) -> Any:
    if isinstance(value, list | tuple):
        return [_with_parameters(each, parameters) for each in value]
    if isinstance(value, Tensor) and value.is_meta:
        parameters.append(building.parameter("", len(parameters), array_shape(value.dtype, value.shape)))
        return wrap(parameters[-1])
    return value


@lru_cache(maxsize=4096)
def _module_text(call: _Call) -> str:
    op = call.op
    if op.overloadpacket.__name__.startswith(_NEED_STRIDES) or torch.Tag.inplace_view in op.tags:
        raise Unsupported("it depends on strides, or changes them")
    parameters: list[Instruction] = []
    named = {name: _with_parameters(value, parameters) for name, value in call.named.items()}
    # Decompositions must see what a backend sees, whatever the caller has turned on.
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast(), torch.no_grad():
        returned = [value for value in flattened(trace(op, (), named)) if value is not None]
    if len(_tensors(returned)) != len(returned):
        raise Unsupported("it returns something other than tensors")
    written = written_tensors(op, (), named)
    results = [*written, *(value for value in returned if not any(value is each for each in written))]
    root = building.make("", "tuple", [read(result) for result in results])
    module = building.module(op.overloadpacket.__name__, building.computation("", parameters, root))
    for number, computation in enumerate(module.computations):
        computation.name = f"computation.{number}"
        for position, instruction in enumerate(computation.instructions):
            instruction.name = f"{instruction.opcode}.{number}.{position}"
    return portable_text(module)
