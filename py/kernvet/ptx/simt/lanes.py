"""The registers of the lanes that are running."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kernvet.ptx.memory.shadow import TIME_SHIFT
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Abstract, Domain, Value

if TYPE_CHECKING:
    from kernvet.ptx.parse.syntax import Instruction
    from kernvet.ptx.simt.frames import Frame
    from kernvet.ptx.simt.machine import Machine


class MustRunAlone(Exception):
    """A bundle has met something unusual, before changing anything. Its members run one by one instead."""


def pick(value: Value, selection: Array | None) -> Value:
    """Some lanes of a value. A value of length one is the same in every lane."""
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


class Lanes(dict[int, Value]):
    """Register number -> its value in these lanes only, so that no instruction deals with a mask.

    A subset of lanes copies a register from its parent when it first reads it, and `publish` copies
    back what it wrote. Values are never changed in place.
    """

    # For lanes that stand side by side, the instruction that each equal share of them runs.
    members: Sequence["Instruction"] = ()

    def __init__(
        self, machine: "Machine", frame: "Frame", index: Array, parent: "Lanes | None", selection: Array | None
    ) -> None:
        self.machine = machine
        self.frame = frame
        self.index = index  # lanes of the batch, ascending
        self.count = len(index)
        self.parent = parent
        self.selection = selection
        self._borrowed: dict[int, Value] = {}
        self._repeats: dict[tuple[int, int], Lanes] = {}

    def __missing__(self, number: int) -> Value:
        if self.parent is None:
            self[number] = value = self.machine.unset_register(self, number)
        else:
            self[number] = self._borrowed[number] = value = pick(self.parent[number], self.selection)
        return value

    def subset(self, selection: Array | None) -> "Lanes":
        """`selection` holds positions among these lanes; None stands for all of them."""
        index = self.index if selection is None else self.index[selection]
        return Lanes(self.machine, self.frame, index, self, selection)

    def side_by_side(self, members: Sequence["Instruction"], width: int) -> "Lanes":
        """The first `width` of these lanes, once for each member of a bundle, with no registers."""
        if (lanes := self._repeats.get(key := (len(members), width))) is None:
            index = np.tile(self.index[:width], len(members))
            lanes = self._repeats[key] = Lanes(self.machine, self.frame, index, None, None)
        lanes.members = members
        return lanes

    def with_lanes(self, index: Array) -> "Lanes":
        """The subset that is these lanes of the batch."""
        if len(index) == self.count:
            return self
        return self.subset(index if self.count == len(self.machine.batch.lanes) else np.searchsorted(self.index, index))

    def written(self, live: int) -> list[int]:
        return [
            number for number, value in self.items() if live >> number & 1 and self._borrowed.get(number) is not value
        ]

    def merged(self, number: int) -> Value:
        """The parent's register with this subset's value in place."""
        assert self.parent is not None
        if self.selection is None:
            return self[number]
        shape = (self.parent.count,)
        return blend(self.machine.domain, self.parent[number], self.selection, self[number], shape)

    def publish(self, live: int = -1) -> None:
        """Hands the parent the registers, of the bit set `live`, that were written here."""
        assert self.parent is not None
        for number in self.written(live):
            self.parent[number] = self.merged(number)

    @cached_property
    def threads(self) -> Array:
        return self.machine.batch.thread_in_grid[self.index]

    @cached_property
    def staggered_threads(self) -> Array:
        """As in a record of an access, with each member one tick after the last."""
        ticks = np.arange(len(self.members)).repeat(self.count // len(self.members))
        return np.asarray(self.threads + (ticks << TIME_SHIFT))

    @cached_property
    def blocks(self) -> Array:
        return self.machine.batch.block_in_batch[self.index]

    @cached_property
    def warps(self) -> Array:
        return self.machine.batch.warp_in_batch[self.index]

    @cached_property
    def lane_ids(self) -> Array:
        return self.machine.batch.lane_in_warp[self.index]

    @property
    def guard(self) -> Abstract | None:
        """Where these lanes really run, if they are on one side of a branch that depends on data."""
        path = self.machine.path
        if path is None:
            return None
        guard = self.machine.domain.settle(path.condition[np.searchsorted(path.index, self.index)])
        return guard if isinstance(guard, Abstract) else None
