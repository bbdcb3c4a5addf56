"""What an instruction evaluates to. Domains know only real numbers, so a complex array is two."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.spec.dtypes import F32, Array, DType
from kernvet.values.domain import Value


@dataclass(frozen=True, eq=False)
class Complex:
    real: Value
    imag: Value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.real.shape)

    @property
    def dtype(self) -> DType:
        return np.dtype(np.complex64 if self.real.dtype == F32 else np.complex128)

    def reshape(self, shape: int | tuple[int, ...]) -> "Complex":
        return Complex(self.real.reshape(shape), self.imag.reshape(shape))


Tensor: TypeAlias = Value | Complex
# A token is an empty tuple.
Tree: TypeAlias = Tensor | tuple["Tree", ...]


def from_array(array: Array) -> Tensor:
    return Complex(np.asarray(array.real), np.asarray(array.imag)) if array.dtype.kind == "c" else array


def parts(tensor: Tensor) -> tuple[Value, ...]:
    return (tensor.real, tensor.imag) if isinstance(tensor, Complex) else (tensor,)


def real_only(tree: Tree) -> Value:
    """For values that the shape rules have shown to be real arrays."""
    if isinstance(tree, tuple | Complex):
        raise TypeError("expected a real array")
    return tree


def leaves(tree: Tree) -> Iterator[Tensor]:
    if isinstance(tree, tuple):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


def build(shape: Shape, make: Callable[[ArrayShape], Tensor]) -> Tree:
    """A value of this shape, whose arrays are made from left to right."""
    if isinstance(shape, tuple):
        return tuple(build(part, make) for part in shape)
    return () if shape.element == "token" else make(shape)
