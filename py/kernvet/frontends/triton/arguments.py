"""Declared arguments as the Python values that a launch would pass, and those as the parameters of the PTX."""

import collections
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Null, Parameter, Scalar, Struct, leaves
from kernvet.spec.constants import ConstantValue, TypeName
from kernvet.spec.tensor_maps import TENSOR_MAP
from kernvet.support.errors import InputError

# The name, and for a scalar the type that it is passed as and its value, unless it is free.
Compiled: TypeAlias = tuple[str, str, int | float | None]

_IN_TRITON = {
    **{f"s{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{"pred": "u1", "bf16": "bf16", "f8e4m3fn": "fp8e4nv", "f8e5m2": "fp8e5"},
}
FROM_TRITON = {theirs: ours for ours, theirs in _IN_TRITON.items()} | {"i1": "pred"}
_TMA_ALIGNMENT = 16
_FIRST_WITH_TMA = 90


class _Tensor:
    """As much of a tensor as Triton and heuristics look at."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.shape, self.ndim = buffer.shape, len(buffer.shape)
        self.dtype = getattr(sys.modules.get("torch"), buffer.dtype.name, buffer.dtype.name)

    def data_ptr(self) -> int:
        return (1 << 32) + self._buffer.offset * self.element_size()

    def element_size(self) -> int:
        return self._buffer.dtype.itemsize

    def numel(self) -> int:
        return self._buffer.size

    def dim(self) -> int:
        return self.ndim

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return self._buffer.steps if axis is None else self._buffer.steps[axis]

    def is_contiguous(self) -> bool:
        return self._buffer.steps == Buffer("", self._buffer.role, self._buffer.dtype, self.shape).steps


def _spelt(type_name: str) -> str:
    if type_name not in _IN_TRITON:
        raise InputError(f"Triton has no type like {type_name}", "args", f"Choose from {', '.join(_IN_TRITON)}.")
    return _IN_TRITON[type_name]


def for_constant(value: ConstantValue) -> Any:
    return tl.str_to_ty(_spelt(value.name), None) if isinstance(value, TypeName) else value


def is_free(parameter: Parameter | None) -> bool:
    """Whether it is a free scalar, or holds one."""
    return any(isinstance(leaf, Scalar) and leaf.value is None for leaf in leaves((parameter,) if parameter else ()))


def for_parameter(parameter: Parameter, examples: Mapping[str, int]) -> Any:
    if isinstance(parameter, Null):
        return None
    if isinstance(parameter, Buffer):
        _spelt(dtypes.name_of(parameter.dtype))
        tensor = _Tensor(parameter.whole or parameter)
        return tensor if parameter.tensor_map is None else _over(tensor, list(parameter.tensor_map.box))
    if isinstance(parameter, Struct):
        names = [field.name.rpartition(".")[2] for field in parameter.fields]
        if names[1:] and names[1:] == [f"block_{axis}" for axis in range(len(names) - 1)]:
            return _descriptor(parameter)
        named: Any = collections.namedtuple
        return named("Fields", names, rename=True)(*(for_parameter(field, examples) for field in parameter.fields))
    if parameter.value is None:
        return 0.5 if dtypes.is_float(parameter.dtype) else examples.get(parameter.name, True)
    return bool(parameter.value) if parameter.dtype == dtypes.PRED else parameter.value


def _descriptor(struct: Struct) -> Any:
    base, *block = struct.fields
    if not isinstance(base, Buffer) or len(base.shape) != len(block) or not all(map(_is_a_length, block)):
        remedy = "Write {base: in f16[m, k], block_0: s32 = BLOCK_M, block_1: s32 = BLOCK_K}, one length an axis."
        raise InputError(f"`{struct.name}` is no tensor descriptor", "args", remedy)
    tensor = for_parameter(base, {})
    *outer, last = tensor.stride()
    if last != 1 or any(step * base.dtype.itemsize % _TMA_ALIGNMENT for step in (base.offset, *outer)):
        message = f"`{base.name}` needs contiguous rows that start at multiples of {_TMA_ALIGNMENT} bytes"
        raise InputError(message, "args", "A tensor descriptor demands it. Use other sizes, or pad with `strides`.")
    return _over(tensor, [for_parameter(length, {}) for length in block])


def _over(tensor: _Tensor, block_shape: list[int]) -> Any:
    # Its constructor would ask torch about the type.
    descriptor = object.__new__(TensorDescriptor)
    vars(descriptor).update(base=tensor, shape=tensor.shape, strides=tensor.stride(), block_shape=block_shape)
    return descriptor


def _is_a_length(field: Parameter) -> bool:
    return isinstance(field, Scalar) and isinstance(field.value, int) and field.value > 0


def compiled(declared: Parameter | None, name: str, kind: Any, value: Any, capability: int) -> Iterator[Compiled]:
    """`kind` is what Triton's binder made of `value`, which it has for its parameter `name`."""
    if isinstance(declared, Struct) and isinstance(kind, tuple):
        for field, inner, part in zip(declared.fields, kind, value, strict=True):
            yield from compiled(field, field.name, inner, part, capability)
    elif isinstance(declared, Struct | Buffer) and isinstance(value, TensorDescriptor):
        has_map = capability >= _FIRST_WITH_TMA
        yield next(leaves((declared,))).name, TENSOR_MAP * has_map, None
        flags = [False] * (1 + hasattr(value, "round_f32_to_tf32"))
        in_place_of_map = [("s64", value.shape), ("s64", value.strides), ("pred", flags)]
        parts = [*in_place_of_map * (not has_map), ("s32", value.shape), ("s64", value.strides)]
        scalars = ((type_name, number) for type_name, numbers in parts for number in numbers)
        yield from ((f"Triton's {name}[{position}]", *scalar) for position, scalar in enumerate(scalars))
    elif isinstance(declared, Buffer) and str(kind).startswith("*"):
        yield declared.name, "", None
    elif kind != "constexpr":
        if isinstance(declared, Buffer | Struct) or kind not in FROM_TRITON:
            raise InputError(f"`{name}` would be passed as {kind}", "args", "Check the order of `args`.")
        yield (
            declared.name if declared else f"Triton's {name}",
            FROM_TRITON[kind],
            None if is_free(declared) else value,
        )
