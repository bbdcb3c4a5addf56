"""Lanes that wait for each other: block barriers, and instructions that a warp executes together."""

from dataclasses import dataclass

import numpy as np

from kernvet.ptx.cfg.flow import Block, is_barrier
from kernvet.ptx.instructions.synchronization import barrier_of, lanes_present, members_of
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.grid import WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.domain import Abstract
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard

_BARRIERS = 16


@dataclass
class Party:
    """Lanes at the start of a block. Once `is_cleared`, they need not wait there."""

    frame: Frame
    block: Block
    index: Array
    is_cleared: bool = False

    @property
    def position(self) -> tuple[int, ...]:
        return (*self.frame.position, self.block.rank)

    @property
    def instruction(self) -> Instruction:
        return self.block.body[0]

    def lanes(self) -> Lanes:
        return self.frame.registers.with_lanes(self.index)

    def only(self, mask: Array, is_cleared: bool = False) -> "Party":
        return Party(self.frame, self.block, self.index[mask], is_cleared)


class Barriers:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.waiting: list[Party] = []
        # Warps that have passed `bar.arrive`, by block and barrier, each with what it had done by then.
        self._arrivals: dict[tuple[int, int], list[tuple[Array, Array]]] = {}
        # By lane: a barrier that it went around while its block waited there, as a position in the list below.
        self._bypassed = np.full(len(machine.batch.lanes), -1)
        self._bypasses: list[tuple[Instruction, Instruction]] = []

    def try_to_pass(self, lanes: Lanes, instruction: Instruction) -> bool:
        """Does the synchronising, if everyone that these lanes wait for is among them."""
        machine, batch = self._machine, self._machine.batch
        is_everyone = lanes.count == np.count_nonzero(machine.is_alive)
        if not is_barrier(instruction):
            members = members_of(lanes, instruction)
            if not is_everyone and (members & self._alive()[lanes.warps] & ~lanes_present(lanes)[lanes.warps]).any():
                return False
            self._sync_warps(lanes, members, instruction)
            return True
        numbers, counts = barrier_of(lanes, instruction)
        if "arrive" in instruction.modifiers:
            self._arrive(lanes, numbers)
            return True
        if self._arrivals or (counts != WARP * batch.warps_per_block).any() or numbers.min() != numbers.max():
            return False
        arrived = np.bincount(lanes.blocks, minlength=batch.blocks) if not is_everyone else None
        if arrived is not None and ((arrived > 0) & (arrived < self._alive_in_blocks())).any():
            return False
        self._require_agreement(lanes, lanes.blocks, instruction)
        machine.open_sides.expect_barrier()
        machine.ordering.sync_blocks(slice(None) if arrived is None else np.flatnonzero(arrived))
        return True

    def notice_bypass(self, frame: Frame, block: Block, index: Array) -> None:
        """Threads may leave before a barrier. Going round it, to work that follows it, is divergence."""
        for party in self.waiting:
            if party.frame is not frame or not _is_whole_block(party.instruction) or block is party.block:
                continue
            line = party.instruction.place.line
            work = next(
                (
                    step
                    for step in block.body
                    if step.opcode in ("ld", "st", "atom", "red")
                    and "param" not in step.modifiers
                    and step.place.line > line
                ),
                None,
            )
            if work is not None and block in frame.code.flow.reachable_from(party.block):
                blocks = self._machine.batch.block_in_batch
                self._bypassed[index[np.isin(blocks[index], blocks[party.index])]] = len(self._bypasses)
                self._bypasses.append((party.instruction, work))

    def notice_exit(self, index: Array) -> None:
        if self._bypasses and (self._bypassed[index] >= 0).any():
            lane = index[np.argmax(self._bypassed[index] >= 0)]
            barrier, work = self._bypasses[self._bypassed[lane]]
            block = self._machine.batch.block_in_batch
            waiter = next(
                (other for party in self.waiting for other in party.index if block[other] == block[lane]), None
            )
            if waiter is not None:
                message = "some threads of a block wait at a barrier that others go around"
                raise Fault(self._divergence(message, ("waits", barrier, waiter), ("goes on", work, lane)))

    def release(self) -> list[Party]:
        """Called when no lane can run. Returns those whose wait is over."""
        self._merge()
        released = self._release_warps() or self._release_blocks()
        self.waiting = [party for party in self.waiting if len(party.index)]
        for party in released:
            self._bypassed[party.index] = -1
        return released

    def deadlock(self) -> Exception:
        first, machine = self.waiting[0], self._machine
        if machine.path is not None:
            return Undecided("threads synchronise under a condition that depends on data", str(first.instruction.place))
        groups = machine.batch.block_in_batch if is_barrier(first.instruction) else machine.batch.warp_in_batch
        stuck = [(party, party.index[groups[party.index] == groups[first.index[0]]]) for party in self.waiting]
        stuck = [(party, index) for party, index in stuck if len(index)]
        names = {party.instruction.name for party, _ in stuck}
        if len(stuck) > 1 and len(names) == 1 and not is_barrier(first.instruction):
            message = f"`{first.instruction.name}` between lanes that are at different instructions is not modelled"
            return Unsupported(message, str(first.instruction.place))
        sites = [("waits", party.instruction, index[0]) for party, index in stuck]
        return Fault(self._divergence("deadlock: threads wait for others that never arrive", *sites))

    def _merge(self) -> None:
        merged: dict[tuple[int, ...], Party] = {}
        for party in self.waiting:
            if party.position in merged:
                party.index = np.union1d(party.index, merged[party.position].index)
            merged[party.position] = party
        self.waiting = [merged[position] for position in sorted(merged)]

    def _release_warps(self) -> list[Party]:
        released, alive = [], self._alive()
        parties = [(party, party.lanes()) for party in self.waiting if not is_barrier(party.instruction)]
        # `bar.warp.sync` moves no data, so lanes may meet at different ones.
        at_any_sync = sum(lanes_present(lanes) for party, lanes in parties if party.instruction.opcode == "bar")
        for party, lanes in parties:
            members = members_of(lanes, party.instruction)
            present = at_any_sync if party.instruction.opcode == "bar" else lanes_present(lanes)
            ready = members & (alive & ~present)[lanes.warps] == 0
            if ready.any():
                released.append(party.only(ready, is_cleared=True))
                self._sync_warps(released[-1].lanes(), members[ready], party.instruction)
                party.index = party.index[~ready]
        return released

    def _release_blocks(self) -> list[Party]:
        batch = self._machine.batch
        parties = [party for party in self.waiting if is_barrier(party.instruction)]
        if not parties or self._machine.path is not None:
            return []
        barriers, counts = np.full(len(batch.lanes), -1), np.zeros(len(batch.lanes), np.int64)
        for party in parties:
            numbers, counts[party.index] = barrier_of(party.lanes(), party.instruction)
            barriers[party.index] = batch.block_in_batch[party.index] * _BARRIERS + numbers
        self._check_same_barrier(parties)
        passing = np.zeros(len(batch.lanes), bool)
        for key in np.unique(barriers[barriers >= 0]):
            block, number = divmod(int(key), _BARRIERS)
            own = slice(block * batch.threads_per_block, (block + 1) * batch.threads_per_block)
            here = barriers[own] == key
            passing[own] |= self._pass_one(block, number, here, self._machine.is_alive[own], int(counts[own][here][0]))
        released = [party.only(passing[party.index], is_cleared=True) for party in parties]
        for party in parties:
            party.index = party.index[~passing[party.index]]
        return [party for party in released if len(party.index)]

    def _pass_one(self, block: int, number: int, here: Array, alive: Array, count: int) -> Array:
        """Which threads of a block pass one barrier. Hardware counts a warp once all its live lanes are there."""
        ordering, warps = self._machine.ordering, np.arange(len(here)) // WARP
        waiting = np.setdiff1d(warps[here], warps[alive & ~here])
        arrivals = self._arrivals.get((block, number), [])
        arrived = sum(len(early) for early, _ in arrivals)
        is_everyone = count == WARP * (warps[-1] + 1)
        if len(waiting) + arrived < (len(np.unique(warps[alive])) if is_everyone else count // WARP) or not len(
            waiting
        ):
            return np.zeros_like(here)
        waiting = waiting if is_everyone else waiting[: max(1, count // WARP - arrived)]
        if is_everyone and not arrivals:
            ordering.sync_blocks(np.array([block]))
        else:
            ordering.acquire(
                block, waiting, np.max([ordering.release(block, waiting), *(k for _, k in arrivals)], axis=0)
            )
        self._arrivals.pop((block, number), None)
        return np.asarray(here & np.isin(warps, waiting))

    def _check_same_barrier(self, parties: list[Party]) -> None:
        blocks = self._machine.batch.block_in_batch
        seen: dict[int, tuple[str, Instruction, int]] = {}
        for party in filter(lambda party: _is_whole_block(party.instruction), parties):
            found, first = np.unique(blocks[party.index], return_index=True)
            for block, lane in zip(found, party.index[first], strict=True):
                other = seen.setdefault(block, ("waits", party.instruction, lane))
                if other[1] is not party.instruction:
                    message = "threads of one block wait at different barriers"
                    raise Fault(self._divergence(message, other, ("waits", party.instruction, lane)))

    def _arrive(self, lanes: Lanes, numbers: Array) -> None:
        machine = self._machine
        if machine.path is not None:
            raise Undecided("`bar.arrive` under a condition that depends on data", str(machine.domain.place))
        keys = lanes.blocks * _BARRIERS + numbers
        for key in np.unique(keys):
            block, number = divmod(int(key), _BARRIERS)
            warps = np.unique(lanes.warps[keys == key]) % machine.batch.warps_per_block
            self._arrivals.setdefault((block, number), []).append((warps, machine.ordering.release(block, warps)))

    def _sync_warps(self, lanes: Lanes, members: Array, instruction: Instruction) -> None:
        machine = self._machine
        self._require_agreement(lanes, lanes.warps << WARP | members, instruction)
        machine.open_sides.expect_barrier()
        whole = ~members & self._alive()[lanes.warps] == 0 if (members != 0xFFFFFFFF).any() else None
        if whole is None:
            machine.ordering.sync_warps(lanes.warps[np.flatnonzero(np.diff(lanes.warps, prepend=-1))])
            return
        machine.ordering.sync_warps(np.unique(lanes.warps[whole]))
        if not whole.all():
            machine.ordering.sync_lanes(lanes.index[~whole], members[~whole])

    def _require_agreement(self, lanes: Lanes, teams: Array, instruction: Instruction) -> None:
        """Under a condition that depends on data, a team must come here all together or not at all."""
        if (guard := lanes.guard) is not None:
            _, leaders, team = np.unique(teams, return_index=True, return_inverse=True)
            split = self._machine.domain.apply(Op.XOR, guard, guard[leaders[team]])
            if isinstance(split, Abstract):
                message = "only some of the threads that must synchronise here arrive"
                finding = self._divergence(message, ("waits", instruction, lanes.index[0]))
                self._machine.hazards.append(Hazard(split, finding))

    def _alive(self) -> Array:
        """By warp, a bit set of its live lanes."""
        batch, alive = self._machine.batch, self._machine.is_alive
        warps = batch.blocks * batch.warps_per_block
        return np.bincount(batch.warp_in_batch, alive * (1 << batch.lane_in_warp), warps).astype(np.int64)

    def _alive_in_blocks(self) -> Array:
        return np.asarray(np.count_nonzero(self._machine.is_alive.reshape(self._machine.batch.blocks, -1), axis=1))

    def _divergence(self, message: str, *places: tuple[str, Instruction, int]) -> Finding:
        machine = self._machine
        sites = [machine.site(role, step, int(machine.batch.thread_in_grid[lane])) for role, step, lane in places]
        return Finding(kind=Kind.BARRIER_DIVERGENCE, message=message, sites=sites)


def _is_whole_block(instruction: Instruction) -> bool:
    """`__syncthreads` and its kin, which every thread must reach at the same place."""
    is_aligned = instruction.opcode == "bar" or "aligned" in instruction.modifiers
    return (
        is_barrier(instruction)
        and is_aligned
        and len(instruction.operands) == (3 if "red" in instruction.modifiers else 1)
    )
