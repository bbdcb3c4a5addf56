"""Synchronising through memory, as each thread sees it: what it has fenced, and what it has observed.

A write releases what its thread last fenced, or with `.release` all that it knows. A read observes what the write
that it sees has released, along with the unbroken run of atomics before that. An acquire turns what has been observed
into knowledge. Each is kept twice, for the scope of a block and for any wider one.
"""

from typing import NamedTuple

import numpy as np

from kernvet.ptx.cfg.features import Features
from kernvet.ptx.simt.grid import BLOCK_SHIFT, Batch
from kernvet.ptx.sync.clocks import OBSERVED
from kernvet.ptx.sync.history import Cell
from kernvet.ptx.sync.ordering import Ordering
from kernvet.ptx.sync.sequential import SequentialFence
from kernvet.spec.dtypes import Array
from kernvet.values import sparse

_NARROW, _WIDE = 0, 1


class _Round(NamedTuple):
    """What a thread had before its latest poll, and its clock after."""

    cell: Cell | None
    clock: int
    observed: Array
    own: tuple[int, int]
    after: int = -1


class Fences:
    def __init__(self, ordering: Ordering, features: Features, judges_order: bool) -> None:
        self._ordering = ordering
        self._features = features
        self._is_needed = judges_order and features.observes
        self._rounds: dict[int, _Round] = {}
        self.sequential: list[SequentialFence] = []

    def start(self, batch: Batch) -> None:
        self._first_block = batch.first_block
        self._threads = batch.blocks << BLOCK_SHIFT
        self._held: Array | None = None
        self._rounds.clear()

    @property
    def _clocks(self) -> Array:
        """[fenced or observed, scope, thread of the batch]"""
        if self._held is None:
            self._held = sparse.zeros((2, 2, self._threads), np.int32, is_seldom_used=True)
        return self._held

    def _own(self, threads: Array) -> Array:
        return threads - (self._first_block << BLOCK_SHIFT)

    def fence(self, threads: Array, is_narrow: bool, acquires: bool, releases: bool) -> None:
        if not self._is_needed:
            return
        (fenced, observed), own, scopes = self._clocks, self._own(threads), 1 if is_narrow else 2
        for scope in range(scopes if acquires else 0):
            self._ordering.acquire(threads, observed[scope, own])
        if releases:
            fenced[:scopes, own] = self._ordering.release(threads)
            self._ordering.table.has_clocks = True

    def note_sequential(self, threads: Array, is_narrow: bool) -> None:
        if self._is_needed:
            self.sequential.append((self._ordering.synchronize(), threads.copy(), is_narrow))

    def released_by(self, threads: Array, is_narrow: bool = False, releases: bool = False) -> Array:
        """[scope, thread]"""
        if not self._is_needed:
            return np.zeros((2, len(threads)), np.int32)
        released = self._clocks[0][:, self._own(threads)]
        if releases:
            released[: 1 if is_narrow else 2] = self._ordering.release(threads)
        return np.asarray(released)

    def observe(self, threads: Array, clocks: Array, acquires: bool, is_narrow: bool) -> None:
        """`clocks` is [scope, thread]."""
        if not clocks.any():
            return
        observed, own = self._clocks[1], self._own(threads)
        for scope in (_NARROW, _WIDE):
            if acquires and (scope == _NARROW or not is_narrow):
                self._ordering.acquire(threads, clocks[scope])
                continue
            observed[scope, own] = self._ordering.clocks.joined(observed[scope, own], clocks[scope])
            self._ordering.table.has_clocks = True
            if self._features.reads_volatile:
                self._ordering.acquire(threads, clocks[scope], OBSERVED)

    def meet(self, threads: Array, teams: Array) -> None:
        """At a barrier, threads share what they have fenced and what they have observed.

        The ISA wants a fence and its flag in one thread. But hardware does not, and much code has every thread fence,
        and one thread on the other side of a barrier touch the flag.
        """
        if self._held is not None:
            own = self._own(threads)
            for clocks in self._held.reshape(4, -1):
                clocks[own] = self._ordering.clocks.totals(clocks[own], teams)[teams]

    def start_round(self, cell: Cell, thread: int, is_retry: bool) -> None:
        """A round that fails might never have run, so what it acquired is taken back."""
        table, own = self._ordering.table, thread - (self._first_block << BLOCK_SHIFT)
        clocks, observed, before = table.array("clocks"), self._clocks[1, :, own], self._rounds.get(thread)
        if is_retry and before is not None and before.cell is cell and self._has_only_polled(before, thread):
            clocks[own], observed[:], cell.own_observations[thread] = before.clock, before.observed, before.own
        self._rounds[thread] = _Round(
            cell, int(clocks[own]), observed.copy(), cell.own_observations.get(thread, (0, 0))
        )

    def end_round(self, threads: Array) -> None:
        """Once these have acquired what they read."""
        clocks = self._ordering.table.array("clocks")[self._own(threads)].tolist()
        for thread, clock in zip(threads.tolist(), clocks, strict=True) if self._rounds else ():
            if (own := self._rounds.get(thread)) is not None:
                self._rounds[thread] = own._replace(after=clock) if own.after < 0 else own._replace(cell=None)

    def _has_only_polled(self, before: _Round, thread: int) -> bool:
        return bool(self._ordering.table.array("clocks")[thread - (self._first_block << BLOCK_SHIFT)] == before.after)
