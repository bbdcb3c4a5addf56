"""Values that have an element for each lane. One of length one is the same in every lane."""

from collections.abc import Sequence

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.domain import Domain, Value


def pick(value: Value, selection: Array | None) -> Value:
    return value if selection is None or value.shape[0] == 1 else value[selection]


def spread(domain: Domain, value: Value, count: int) -> Value:
    """A value with one element for each lane, even if they are all the same."""
    return value if value.shape[0] == count else domain.rearrange(lambda cells: np.repeat(cells, count), value)


def stack(domain: Domain, values: Sequence[Value], count: int) -> Value:
    """Values of one size as the rows of one array."""
    rows = [spread(domain, value.view(values[0].dtype), count) for value in values]
    return rows[0].reshape((1, count)) if len(rows) == 1 else domain.rearrange(lambda *cells: np.stack(cells), *rows)


def blend(
    domain: Domain, old: Value, selection: Array | tuple[Array, ...], new: Value, shape: tuple[int, ...]
) -> Value:
    """A copy of `old` with the selected elements replaced."""

    def replace(kept: Array, placed: Array) -> Array:
        result = np.empty(shape, placed.dtype)
        result[...] = kept
        result[selection] = placed
        return result

    return domain.settle(domain.rearrange(replace, old.view(new.dtype), new))
