"""A kernel's declaration at one choice of sizes, with every expression worked out."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple, TypeAlias

from kernvet.spec.dtypes import DType, is_integer

Sizes: TypeAlias = Mapping[str, int | float | str]

# The name of the only case of a kernel that has no sizes.
ONLY_CASE = "default"


class Role(StrEnum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"
    SCRATCH = "scratch"


class TensorMap(NamedTuple):
    """`box` is in the order of the shape, and `swizzle` counts bytes."""

    box: tuple[int, ...]
    swizzle: int


@dataclass(frozen=True)
class Buffer:
    """`strides` and `offset` count elements; no strides means dense and row-major."""

    name: str
    role: Role
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int = 0
    fill: int | float | None = None
    partial: bool = False
    aliases: str | None = None
    # The buffer as declared, if this is only the pattern that it repeats. See `folding`.
    whole: "Buffer | None" = None
    # If the kernel gets a `CUtensorMap` over it, in place of a pointer.
    tensor_map: TensorMap | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides, whether declared or dense."""
        if self.strides is not None:
            return self.strides
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @property
    def extent(self) -> int:
        """Elements from the aligned start of the allocation to just past the last cell."""
        if self.size == 0:
            return self.offset
        return self.offset + 1 + sum(max(0, (n - 1) * step) for n, step in zip(self.shape, self.steps, strict=True))

    @property
    def is_input(self) -> bool:
        return self.role in (Role.IN, Role.INOUT)

    @property
    def is_output(self) -> bool:
        return self.role in (Role.OUT, Role.INOUT)


@dataclass(frozen=True)
class Scalar:
    """A scalar with no value is free: an input like any other."""

    name: str
    dtype: DType
    value: int | float | None = None


@dataclass(frozen=True)
class Null:
    name: str


@dataclass(frozen=True)
class Struct:
    """Passed by value and laid out as C would. Its fields are named `struct.field`."""

    name: str
    fields: tuple["Parameter", ...]


Parameter: TypeAlias = Buffer | Scalar | Null | Struct


def leaves(parameters: tuple[Parameter, ...]) -> Iterator[Buffer | Scalar | Null]:
    for parameter in parameters:
        if isinstance(parameter, Struct):
            yield from leaves(parameter.fields)
        else:
            yield parameter


@dataclass(frozen=True)
class Case:
    """`name` reads like `rows=4 cols=127`. `sizes` includes the names that `let` derives."""

    name: str
    parameters: tuple[Parameter, ...]
    sizes: Sizes = field(default_factory=dict)
    grid: tuple[int, int, int] = (1, 1, 1)
    block: tuple[int, int, int] = (1, 1, 1)
    shared_bytes: int = 0
    # Blocks to a cluster, where the launch says so and not the kernel.
    cluster: tuple[int, int, int] | None = None

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(leaf for leaf in leaves(self.parameters) if isinstance(leaf, Buffer))

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return tuple(leaf for leaf in leaves(self.parameters) if isinstance(leaf, Scalar))

    @property
    def inputs(self) -> tuple[Buffer | Scalar, ...]:
        """What a run must be given: input buffers, and free scalars as arrays of no dimensions."""
        free = tuple(scalar for scalar in self.scalars if scalar.value is None)
        return tuple(buffer for buffer in self.buffers if buffer.is_input) + free

    @property
    def outputs(self) -> tuple[Buffer, ...]:
        return tuple(buffer for buffer in self.buffers if buffer.is_output)


def is_seed(name: str, dtype: DType) -> bool:
    return "seed" in name.lower() and is_integer(dtype)


def with_leaves(case: Case, change: Callable[[Buffer | Scalar | Null], Parameter]) -> Case:
    return replace(case, parameters=tuple(map(partial(_changed, change), case.parameters)))


def _changed(change: Callable[[Buffer | Scalar | Null], Parameter], parameter: Parameter) -> Parameter:
    if isinstance(parameter, Struct):
        return Struct(parameter.name, tuple(map(partial(_changed, change), parameter.fields)))
    return change(parameter)
