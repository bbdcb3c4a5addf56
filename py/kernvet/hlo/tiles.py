"""Where a TPU's tiled layout puts each element in memory."""

import math
import re

import numpy as np

from kernvet.hlo.shapes import ArrayShape
from kernvet.spec.dtypes import Array

PADDING = -1
_TILES = re.compile(r"T((?:\([\d,]+\))+)(?!\()")
# The first is numpy's limit. The second is far above a TPU's tile of 32 by 128.
_MOST_AXES, _MOST_PLACES_A_CELL = 64, 1 << 16


def memory_order(shape: ArrayShape) -> Array | None:
    """For each place in memory, the flat index of the element there, or PADDING. None if the tiling is not known."""
    cells = np.arange(shape.size).reshape(shape.dims).transpose(shape.major_to_minor)
    match = _TILES.search(shape.layout_details)
    if not match and "T(" in shape.layout_details:
        return None
    for text in re.findall(r"[\d,]+", match[1] if match else ""):
        tile = [int(side) for side in text.split(",") if side]
        if not all(tile) or max(cells.ndim, len(tile)) + len(tile) > _MOST_AXES:
            return None
        # A tile cuts each of the last axes in two, and the inner parts become the new last axes.
        cells = cells.reshape((1,) * (len(tile) - cells.ndim) + cells.shape)
        outer, lengths = cells.shape[: cells.ndim - len(tile)], cells.shape[cells.ndim - len(tile) :]
        padding = [(0, 0)] * len(outer) + [(0, -length % side) for length, side in zip(lengths, tile, strict=True)]
        cut = [n for length, side in zip(lengths, tile, strict=True) for n in (-(-length // side), side)]
        if math.prod((*outer, *cut)) > _MOST_PLACES_A_CELL * shape.size:
            return None
        cells = np.pad(cells, padding, constant_values=PADDING).reshape((*outer, *cut))
        cells = cells.transpose(
            [*range(len(outer)), *range(len(outer), cells.ndim, 2), *range(len(outer) + 1, cells.ndim, 2)]
        )
    return cells.ravel()
