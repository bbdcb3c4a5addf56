"""A small picture of which cells of a buffer are wrong."""

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import CellMap

MOST_ROWS, MOST_COLUMNS = 32, 64
NONE, SOME, ALL = ".+#"


def cell_map(wrong: Array) -> CellMap:
    """`wrong` has the buffer's shape. Its last dimension runs across, and the others together run down."""
    grid = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim and wrong.size else 1)
    height, width = (max(1, -(-n // most)) for n, most in zip(grid.shape, (MOST_ROWS, MOST_COLUMNS), strict=True))

    def tiles(join: np.ufunc) -> Array:
        across = join.reduceat(grid, np.arange(0, grid.shape[1], width), axis=1)
        return np.asarray(join.reduceat(across, np.arange(0, grid.shape[0], height), axis=0))

    if not grid.size:
        return CellMap()
    marks = np.where(tiles(np.logical_and), ALL, np.where(tiles(np.logical_or), SOME, NONE))
    return CellMap(shape=wrong.shape, tile_rows=height, tile_columns=width, rows=["".join(row) for row in marks])
