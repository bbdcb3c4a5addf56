"""Which accesses happen before which: the effect of barriers, fences and flags."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernvet.ptx.memory import shadow
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.grid import BLOCK_SHIFT, WARP, Batch
from kernvet.spec.dtypes import PRED, Array
from kernvet.support.errors import Undecided

_MAX_ACCESSES = 1 << (63 - shadow.TIME_SHIFT)


class Ordering:
    """Time counts memory instructions. A clock holds the last time whose accesses are known to be done.

    Flags are judged generously: what a thread fenced is published by its block's next atomic or
    volatile write, and visible to whoever makes an atomic or polling read later, at any address.
    """

    def __init__(self) -> None:
        self._instructions: list[Instruction] = []
        self.now = 0
        # Set when some lanes of a warp, or some warps of a block, synchronise without the rest.
        self.is_partial = False
        # For the time in the record of an asynchronous read, when it was issued.
        self.issue_times: dict[int, int] = {}
        self._published = np.zeros(0, np.int32)

    def start(self, batch: Batch) -> None:
        self._batch = batch
        warps = batch.warps_per_block
        # The time up to which every block of the batch has passed a barrier.
        self.last_full_barrier = self.now
        # [block, warp, other warp]
        self.warp_clocks = np.full((batch.blocks, warps, warps), self.now, np.int32)
        # The next two are by thread, and are made on first use: [thread, other lane] and [kind, thread].
        self._lane_clocks = np.zeros((0, WARP), np.int32)
        self._flags = np.zeros((4, 0), np.int32)
        self._own = batch.thread_in_grid - (batch.first_block << BLOCK_SHIFT)

    @property
    def tables(self) -> tuple[Any, ...]:
        first_thread = self._batch.first_block << BLOCK_SHIFT
        return first_thread, self.warp_clocks, self._lane_clocks, self._flags, self._published

    def save(self) -> tuple[Any, ...]:
        """The time of the last full barrier, and then copies of `tables`."""
        first_thread, *arrays = self.tables
        return self.last_full_barrier, first_thread, *(array.copy() for array in arrays)

    def restore(self, saved: tuple[Any, ...]) -> None:
        self.last_full_barrier, _, self.warp_clocks, self._lane_clocks, self._flags, self._published = saved

    def tick(self, instruction: Instruction, strength: int) -> int:
        """The part of a record that all lanes of an access share."""
        self.tick_each((instruction,))
        return self.now << shadow.TIME_SHIFT | strength << shadow.STRENGTH_SHIFT

    def tick_each(self, instructions: Sequence[Instruction]) -> None:
        self._instructions += instructions
        self.now += len(instructions)
        if self.now >= _MAX_ACCESSES:
            raise Undecided("the launch is too long to check", str(instructions[0].place), "Use smaller sizes.")

    def instruction_of(self, record: int) -> Instruction:
        return self._instructions[(record >> shadow.TIME_SHIFT) - 1]

    def precede(self, records: Array, threads: Array) -> Array:
        ordered = np.empty(len(records), PRED)
        shadow.compare_order(np.ascontiguousarray(records), np.ascontiguousarray(threads), self.tables, ordered)
        return ordered

    def clocks_of(self, threads: Array) -> Array:
        """[thread, other warp of its block]"""
        return np.asarray(self.warp_clocks[(threads >> BLOCK_SHIFT) - self._batch.first_block, threads >> 5 & 31])

    def sync_blocks(self, blocks: Array | slice) -> None:
        """A slice stands for all blocks."""
        self.warp_clocks[blocks] = self.now
        if isinstance(blocks, slice):
            self.last_full_barrier = self.now
        if self._flags.size:
            acquired = self._by_block(shadow.ACQUIRED)
            acquired[blocks] = acquired[blocks].max(axis=1, keepdims=True)

    def sync_warps(self, warps: Array) -> None:
        """All lanes of each warp, among themselves."""
        block, warp = np.divmod(warps, self._batch.warps_per_block)
        self.warp_clocks[block, warp, warp] = self.now
        if self._flags.size:
            acquired = self._by_block(shadow.ACQUIRED).reshape(-1, WARP, WARP)
            acquired[block, warp] = acquired[block, warp].max(axis=1, keepdims=True)

    def sync_lanes(self, lanes: Array, members: Array) -> None:
        """Each lane, with the lanes of its warp in its bit set of `members`."""
        self.is_partial = True
        if not self._lane_clocks.size:
            self._lane_clocks = np.zeros((self._batch.blocks << BLOCK_SHIFT, WARP), np.int32)
        own = self._own[lanes]
        is_member = (members[:, None] >> np.arange(WARP) & 1).astype(PRED)
        _, team = np.unique(own >> 5 << 32 | members, return_inverse=True)
        known = np.zeros((team.max() + 1, WARP), np.int32)
        np.maximum.at(known, team, self._lane_clocks[own])
        self._lane_clocks[own] = np.where(is_member, self.now, known[team])

    def release(self, block: int, warps: Array) -> Array:
        """What these warps of a block have done and know of, to be handed to `acquire`."""
        known = self.warp_clocks[block, warps].max(axis=0)
        known[warps] = self.now
        return np.asarray(known)

    def acquire(self, block: int, warps: Array, known: Array) -> None:
        self.is_partial = True
        self.warp_clocks[block, warps] = np.maximum(self.warp_clocks[block, warps], known)

    def fence(self, lanes: Array, block_only: bool) -> None:
        """A fence also covers what barriers have ordered before it."""
        self._use_flags()
        own = self._own[lanes]
        known = np.zeros((self._batch.blocks, WARP), np.int32)
        warps = np.unique(own >> 5)
        np.maximum.at(known[:, : self._batch.warps_per_block], warps >> 5, self.warp_clocks[warps >> 5, warps & 31])
        blocks = np.unique(warps >> 5)
        for kind in (shadow.FENCED,) if block_only else (shadow.FENCED, shadow.FENCED_WIDELY):
            fenced = self._by_block(kind)
            fenced[blocks] = np.maximum(fenced[blocks], np.repeat(known[blocks], WARP, axis=1))
            self._flags[kind, own] = self.now

    def raise_flag(self, lanes: Array) -> None:
        if self._flags.size:
            blocks = np.unique(self._batch.block_in_batch[lanes])
            self._by_block(shadow.PUBLISHED)[blocks] = self._by_block(shadow.FENCED)[blocks]
            everywhere = self._published.reshape(-1, 1 << BLOCK_SHIFT)
            everywhere[self._batch.first_block + blocks] = self._by_block(shadow.FENCED_WIDELY)[blocks]

    def read_flag(self, lanes: Array) -> None:
        if self._published.size:
            self._use_flags()
            self._flags[shadow.ACQUIRED, self._own[lanes]] = self.now

    def _by_block(self, kind: int) -> Array:
        return np.asarray(self._flags[kind].reshape(-1, 1 << BLOCK_SHIFT))

    def _use_flags(self) -> None:
        if not self._flags.size:
            self._flags = np.zeros((4, self._batch.blocks << BLOCK_SHIFT), np.int32)
        if not self._published.size:
            self._published = np.zeros(math.prod(self._batch.grid) << BLOCK_SHIFT, np.int32)
