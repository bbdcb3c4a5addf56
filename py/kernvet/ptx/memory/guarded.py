"""In a proof, the stores to a region that are made only on some data. Two of them race only if both can be made."""

import numpy as np

from kernvet.spec.dtypes import Array

_LONGEST = 16


class GuardedStores:
    """It also keeps the stores that they replaced in the shadow, under a guard that always holds."""

    def __init__(self) -> None:
        # Whether two have met with no order between them, after which the shadow alone cannot judge a read.
        self.are_in_conflict = False
        # Rows of first offsets, end offsets, records and the nodes of guards.
        self._columns: list[Array] = []
        self._records: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._columns)

    def add(self, offsets: Array, size: int, records: Array, guards: Array, is_guarded: bool = False) -> None:
        self._columns.append(np.array(np.broadcast_arrays(offsets, offsets + size, records, guards), np.int64))
        if is_guarded:
            self._records.update(records.tolist())

    def are_among(self, records: Array) -> Array:
        """Which are those of stores under a guard."""
        return np.array([each in self._records for each in records.ravel().tolist()], bool).reshape(records.shape)

    def overlapping(self, offsets: Array, size: int) -> tuple[Array, Array, Array]:
        """For each store that touches one of these elements: which element, in order, and its record and guard."""
        stores = np.concatenate([np.empty((4, 0), np.int64), *self._columns], axis=1)
        self._columns = [stores := stores[:, np.argsort(stores[0], kind="stable")]]
        firsts, ends = np.searchsorted(stores[0], [offsets - _LONGEST + 1, offsets + size])
        which = np.repeat(np.arange(len(offsets)), ends - firsts)
        found = stores[:, firsts[which] + np.arange(len(which)) - np.searchsorted(which, which)]
        touches = found[1] > offsets[which]
        return which[touches], found[2, touches], found[3, touches]
