"""The bytes of a region, and the abstract values that stand in for some of them."""

import numpy as np

from kernvet.ptx.memory.shadow import RegionTable
from kernvet.ptx.simt.columns import blend
from kernvet.spec.dtypes import Array
from kernvet.values import sparse
from kernvet.values.domain import Abstract, Domain, Value

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


_NONE: Array = np.zeros(0, np.uint8)


class _Words(dict[int, Array]):
    """By their size."""

    def __missing__(self, size: int) -> Array:
        words = self[size] = self[1][: len(self[1]) // size * size].view(_WORDS[size])
        return words


class Contents:
    """Read and written as unsigned words of any size, by index in units of that size.

    An abstract value is kept whole as a piece, and cut up or joined only when an access of another size needs it.
    """

    def __init__(self, domain: Domain, data: Array, table: RegionTable) -> None:
        self._domain = domain
        self._table = table
        table.point("data", data)
        self._words = _Words({1: data})
        self._unit = 0
        # By unit: the size of the piece that covers it, or 0 for plain bytes; and that piece, in its first unit.
        self._piece_sizes = self._pieces = _NONE

    @property
    def known_bytes(self) -> memoryview:
        return self._words[1].data

    def clear(self) -> None:
        self._words[1].fill(0)
        self._piece_sizes.fill(0)

    def take_pieces(self, other: "Contents", are_copied: bool) -> None:
        """The abstract values of other contents over the same bytes."""
        if other._unit:
            self._keep(
                other._unit, *(each.copy() if are_copied else each for each in (other._piece_sizes, other._pieces))
            )

    def plain(self, size: int) -> Array | None:
        """All the words, unless some may be abstract."""
        return None if self._unit else self._words[size]

    def get(self, index: Array, size: int) -> Value:
        if not self._unit:
            return np.asarray(self._words[size].take(index))
        if size == self._unit and (self._piece_sizes.take(index) == size).all():
            return self._domain.settle(Abstract(self._pieces.take(index), _WORDS[size]))
        self._refine(size)
        return self._domain.settle(self._assemble(index.ravel(), size).reshape(index.shape))

    def put(self, index: Array, value: Value) -> None:
        size = value.dtype.itemsize
        if self._unit:
            self._refine(size)
            self._cut_larger_pieces(index.ravel(), size)
        elif isinstance(value, Abstract):
            shape = self._words[size].shape
            self._keep(size, sparse.zeros(shape, np.uint8), sparse.zeros(shape, value.cells.dtype))
        self._overwrite(index, value)

    def _overwrite(self, index: Array, value: Value) -> None:
        size = value.dtype.itemsize
        if isinstance(value, Abstract):
            self._pieces[index * (size // self._unit)] = value.cells
        else:
            self._words[size][index] = value.view(_WORDS[size])
        if self._unit:
            self._piece_sizes[self._units(index, size)] = size if isinstance(value, Abstract) else 0

    def _units(self, index: Array, size: int) -> Array:
        count = size // self._unit
        return np.asarray(index[..., None] * count + np.arange(count))

    def _refine(self, size: int) -> None:
        if size < self._unit:
            self._keep(size, *(np.repeat(each, self._unit // size) for each in (self._piece_sizes, self._pieces)))

    def _keep(self, unit: int, piece_sizes: Array, pieces: Array) -> None:
        self._unit = self._table.unit = unit
        self._piece_sizes = self._table.point("piece_sizes", piece_sizes)
        self._pieces = self._table.point("pieces", pieces)

    def _assemble(self, index: Array, size: int) -> Value:
        domain, first = self._domain, index * (size // self._unit)
        sizes = self._piece_sizes[first] if size == self._unit else self._piece_sizes[self._units(index, size)].max(-1)
        if np.all(sizes == size):
            return Abstract(self._pieces[first], _WORDS[size])
        value: Value = self._words[size].take(index)
        if len(chosen := np.flatnonzero(sizes == size)):
            value = blend(domain, value, chosen, Abstract(self._pieces[first[chosen]], _WORDS[size]), index.shape)
        if len(chosen := np.flatnonzero(sizes > size)):
            low, high = domain.split(self._assemble(index[chosen] // 2, 2 * size))
            value = blend(domain, value, chosen, domain.select(index[chosen] % 2 == 1, high, low), index.shape)
        if len(chosen := np.flatnonzero((sizes > 0) & (sizes < size))):
            low, high = (self._assemble(2 * index[chosen] + half, size // 2) for half in (0, 1))
            value = blend(domain, value, chosen, domain.join(low, high), index.shape)
        return value

    def _cut_larger_pieces(self, index: Array, size: int) -> None:
        while (largest := int((sizes := self._piece_sizes[index * (size // self._unit)]).max(initial=0))) > size:
            pieces = np.unique(index[sizes == largest] // (largest // size))
            for half, value in enumerate(self._domain.split(self._assemble(pieces, largest))):
                self._overwrite(2 * pieces + half, value)
