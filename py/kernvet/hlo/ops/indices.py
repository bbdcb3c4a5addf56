"""Turns the index operands of a gather or scatter into the start of each window."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from kernvet.hlo.attributes import IndexAxes
from kernvet.hlo.machine import Machine
from kernvet.hlo.tensors import real_only
from kernvet.spec import dtypes
from kernvet.spec.dtypes import S64, U64, Array, DType
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT

# An unknown index is tried at each value it may have. Past this many cells in all, the result is left open.
MOST_ALTERNATIVES = 1 << 24


def window_starts(machine: Machine, axes: IndexAxes, indices: Value, rank: int) -> tuple[tuple[int, ...], list[Value]]:
    """The dimensions of the batch, and for each axis of the operand, every window's start along it."""
    if axes.index_vector == indices.ndim:
        indices = indices.reshape((*indices.shape, 1))
    vectors = real_only(machine.move(lambda cells: np.moveaxis(cells, axes.index_vector, -1), indices))
    batch = vectors.shape[:-1]
    count = math.prod(batch)
    starts: list[Value] = [np.zeros(count, S64)] * rank
    for part, axis in enumerate(axes.start_map):
        starts[axis] = machine.domain.settle(vectors[..., part].reshape(count))
    for axis, index_axis in zip(axes.operand_batch, axes.index_batch, strict=True):
        coordinates = np.indices(batch, sparse=True)[index_axis - (index_axis > axes.index_vector)]
        starts[axis] = np.broadcast_to(coordinates, batch).reshape(count)
    return batch, starts


def as_numbers(bits: Array) -> Array:
    """Indices as s64. An unsigned one too large for that stays large."""
    return EXACT.convert(np.minimum(bits, np.iinfo(S64).max) if bits.dtype == U64 else bits, S64)


def known_starts(machine: Machine, starts: Sequence[Value], count: int) -> tuple[list[Array], Array]:
    """The starts as numbers, and a mask of the windows for which all are certain."""
    numbers, all_certain = [], np.ones(count, dtypes.PRED)
    for start in starts:
        bits, certain = machine.domain.known(start)
        numbers.append(as_numbers(bits))
        all_certain &= certain
    return numbers, all_certain


def possible_starts(dtype: DType, last: int) -> range:
    return range(min(last, int(ml_dtypes.iinfo(dtype).max)) + 1)


def flat_cells(dims: Sequence[int], starts: Sequence[Array], sizes: Sequence[int], count: int) -> Array:
    """The row-major position of each cell of each window, as [window, cell]."""
    corners, offsets = np.zeros(count, S64), np.zeros(1, S64)
    for extent, start, size in zip(dims, starts, sizes, strict=True):
        corners = corners * extent + start
        offsets = (offsets[:, None] * extent + np.arange(size)).ravel()
    return np.asarray(corners[:, None] + offsets)
