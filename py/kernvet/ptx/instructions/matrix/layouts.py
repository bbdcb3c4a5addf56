"""Which element of a matrix each lane of a warp holds."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from kernvet.ptx.simt.grid import WARP
from kernvet.spec.dtypes import Array

_LANES = np.arange(WARP)[:, None]


@dataclass(frozen=True, eq=False)
class Layout:
    """`coordinates` has an array for each axis of the matrix, as [lane, element of its fragment]."""

    coordinates: tuple[Array, ...]

    @staticmethod
    def of(*coordinates: Array) -> "Layout":
        return Layout(tuple(np.broadcast_arrays(*coordinates)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(axis.max()) + 1 for axis in self.coordinates)

    @property
    def elements(self) -> int:
        return int(self.coordinates[0].shape[1])

    @cached_property
    def cells(self) -> Array:
        """By lane and element, flattened: the flat index into the matrix."""
        return np.asarray(np.ravel_multi_index(self.coordinates, self.shape)).ravel()

    @cached_property
    def holders(self) -> Array:
        """The inverse of `cells`, in the matrix's shape. Of several copies, the first counts."""
        return np.unique(self.cells, return_index=True)[1].reshape(self.shape)

    @cached_property
    def transposed(self) -> "Layout":
        *outer, rows, columns = self.coordinates
        return Layout((*outer, columns, rows))

    @cache  # noqa: B019 (layouts are few, and kept for good)
    def repeated(self, elements: int) -> "Layout":
        return Layout(tuple(np.tile(axis, elements // self.elements) for axis in self.coordinates))


@cache
def _tiles(rows: int, columns: int, run: int, stacked: int) -> Layout:
    """In a tile, four lanes share each of 8 rows, with `run` elements each. Tiles go down `stacked`, then across."""
    band, across, down, element = np.indices((rows // (8 * stacked), columns // (4 * run), stacked, run)).reshape(4, -1)
    return Layout.of((band * stacked + down) * 8 + _LANES // 4, (across * 4 + _LANES % 4) * run + element)


def _run(bits: int) -> int:
    return max(1, 32 // bits)


def left(m: int, k: int, bits: int) -> Layout:
    return _tiles(m, k, _run(bits), min(2, m // 8))


def right(k: int, n: int, bits: int) -> Layout:
    return _tiles(n, k, _run(bits), 1).transposed


def accumulator(m: int, n: int) -> Layout:
    return _tiles(m, n, 2, min(2, m // 8))


def squares(count: int, run: int) -> Layout:
    """For `ldmatrix` and its kin: one tile for each register, as [register, row, column]."""
    rows, columns = _tiles(8 * count, 4 * run, run, 1).coordinates
    return Layout.of(rows // 8, rows % 8, columns)


# Volta's m8n8k4 is four products at once, each by two quads of lanes that are 16 apart.
_PRODUCT, _IN_QUAD, _UPPER = _LANES // 4 % 4, _LANES % 4, _LANES // 16 * 4


def quad_left(is_row_major: bool) -> Layout:
    element = np.arange(4)
    if is_row_major:
        return Layout.of(_PRODUCT, _UPPER + _IN_QUAD, element)
    return Layout.of(_PRODUCT, _UPPER + element, _IN_QUAD)


def quad_right(is_row_major: bool) -> Layout:
    return quad_left(not is_row_major).transposed


def quad_accumulator(bits: int) -> Layout:
    element = np.arange(8)
    if bits == 16:
        return Layout.of(_PRODUCT, _UPPER + _IN_QUAD, element)
    return Layout.of(_PRODUCT, _UPPER + (_LANES & 1) + (element & 2), (element & 5) + (_LANES & 2))
