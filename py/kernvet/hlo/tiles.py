"""Where a TPU's tiled layout puts each element in memory."""

import re

import numpy as np

from kernvet.hlo.shapes import ArrayShape
from kernvet.spec.dtypes import Array

PADDING = -1
_TILES = re.compile(r"T((?:\([\d,]+\))+)(?!\()")


def memory_order(shape: ArrayShape) -> Array | None:
    """For each place in memory, the flat index of the element there, or PADDING. None if the tiling is not known."""
    cells = np.arange(shape.size).reshape(shape.dims).transpose(shape.major_to_minor)
    match = _TILES.search(shape.layout_details)
    if not match and "T(" in shape.layout_details:
        return None
    for text in re.findall(r"[\d,]+", match[1] if match else ""):
        tile = [int(side) for side in text.split(",") if side]
        if not all(tile):
            return None
        # A tile cuts each of the last axes in two, and the inner parts become the new last axes.
        cells = cells.reshape((1,) * (len(tile) - cells.ndim) + cells.shape)
        outer, lengths = cells.shape[: cells.ndim - len(tile)], cells.shape[cells.ndim - len(tile) :]
        padding = [(0, 0)] * len(outer) + [(0, -length % side) for length, side in zip(lengths, tile, strict=True)]
        cut = [n for length, side in zip(lengths, tile, strict=True) for n in (-(-length // side), side)]
        cells = np.pad(cells, padding, constant_values=PADDING).reshape((*outer, *cut))
        cells = cells.transpose(
            [*range(len(outer)), *range(len(outer), cells.ndim, 2), *range(len(outer) + 1, cells.ndim, 2)]
        )
    return cells.ravel()
