"""Lanes that wait for each other: at a block's barriers, and at instructions that a warp executes together."""

from dataclasses import dataclass, field

import numpy as np

from kernvet.ptx.cfg.flow import is_barrier
from kernvet.ptx.instructions.synchronization import BARRIERS, EVERY_LANE, WHOLE_BLOCK, barrier_of
from kernvet.ptx.parse.syntax import Instruction
from kernvet.ptx.simt.activations import ThreadGroup
from kernvet.ptx.simt.grid import BLOCK_SHIFT, WARP
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.sync import cluster_order, warps
from kernvet.ptx.sync.divergence import Bypasses, divergence, is_whole_block
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard

_TWICE = "a warp comes to a barrier again before the others have come"
_CROWDED = "which warps meet at this barrier depends on timing"


@dataclass
class _Arrivals:
    """The warps that have passed `bar.arrive` at one barrier of one block, and all that they had done by then."""

    count: int
    instruction: Instruction
    warps: set[int] = field(default_factory=set)
    released: int = 0


def _is_of_cluster(instruction: Instruction) -> bool:
    return is_barrier(instruction) and "cluster" in instruction.modifiers


class Barriers:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.waiting: list[ThreadGroup] = []
        self.bypasses = Bypasses(machine)
        # By block and barrier.
        self._arrivals: dict[tuple[int, int], _Arrivals] = {}

    def try_to_pass(self, lanes: Lanes, instruction: Instruction) -> bool:
        """Does the synchronising, if everyone that these lanes wait for is among them."""
        machine = self._machine
        if not is_barrier(instruction):
            teams = warps.teams_of(lanes, instruction)
            if not warps.are_ready(machine, lanes.index, teams, instruction).all():
                return False
            self._require_agreement(lanes, teams, instruction)
            if instruction.opcode == "bar":
                warps.synchronize(machine, lanes.index, teams)
            return True
        if _is_of_cluster(instruction):
            return self._try_cluster(lanes.index, instruction)
        numbers, counts = self._operands(lanes, instruction)
        if "arrive" in instruction.modifiers:
            if is_ready := bool(warps.are_whole_warps(lanes).all()):
                self._arrive(lanes.index, numbers, counts, instruction)
            return is_ready
        if self._arrivals or not self._are_for_everyone(counts).all() or numbers.min() != numbers.max():
            return False
        if not self._are_whole_blocks(lanes.index).all():
            return False
        self._require_agreement(lanes, lanes.blocks, instruction)
        self._pass_whole_blocks(lanes.index)
        return True

    def _try_cluster(self, index: Array, instruction: Instruction) -> bool:
        if "arrive" in instruction.modifiers:
            cluster_order.arrive(self._machine, index, instruction)
        elif cluster_order.may_pass(self._machine, index, instruction).all():
            cluster_order.pass_barrier(self._machine, index)
        else:
            return False
        return True

    def _release_clusters(self) -> bool:
        is_released = False
        for group in filter(lambda group: _is_of_cluster(group.instruction), self.waiting):
            if (passing := cluster_order.may_pass(self._machine, group.index, group.instruction)).any():
                cluster_order.pass_barrier(self._machine, group.index[passing])
                is_released = self._send_on(group, passing)
        return is_released

    def wait(self, group: ThreadGroup) -> None:
        for other in self.waiting:
            if other.activation is group.activation and other.place == group.place:
                other.index = np.union1d(other.index, group.index)
                return
        self.waiting.append(group)
        self.bypasses.watch(group)

    def release(self) -> bool:
        """Called when no lane can run. Sends on those whose wait is over, and returns whether there are any."""
        is_released = self._release_warps() or self._release_blocks() or self._release_clusters()
        for group in [group for group in self.waiting if not len(group.index)]:
            self.bypasses.unwatch(group)
        self.waiting = [group for group in self.waiting if len(group.index)]
        return is_released

    def deadlock(self) -> Exception:
        first, machine = self.waiting[0], self._machine
        if machine.path is not None:
            return Undecided("threads synchronise under a condition that depends on data", str(first.instruction.place))
        is_of_warp = not is_barrier(first.instruction) and first.instruction.opcode != "wgmma"
        teams = machine.batch.warp_in_batch if is_of_warp else machine.batch.block_in_batch
        stuck = [(group, group.index[teams[group.index] == teams[first.index[0]]]) for group in self.waiting]
        sites = [("waits", group.instruction, index[0]) for group, index in stuck if len(index)]
        return Fault(divergence(machine, "deadlock: threads wait for others that never arrive", *sites))

    def _operands(self, lanes: Lanes, instruction: Instruction) -> tuple[Array, Array]:
        numbers, counts = barrier_of(lanes, instruction)
        is_counted = (counts != WHOLE_BLOCK) | ("arrive" in instruction.modifiers)
        for is_wrong, values, what in (
            (numbers >= BARRIERS, numbers, f"number must be under {BARRIERS}"),
            (
                is_counted & ((counts <= 0) | (counts % WARP != 0)),
                counts,
                f"count of threads must be a positive multiple of {WARP}",
            ),
        ):
            if is_wrong.any():
                lane = int(np.argmax(is_wrong))
                raise self._undefined(
                    f"a barrier's {what}, and is {max(0, values[lane])}", instruction, lanes.index[lane]
                )
        return numbers, counts

    def _undefined(self, message: str, instruction: Instruction, lane: int) -> Fault:
        site = self._machine.site("executes", instruction, int(self._machine.batch.thread_in_grid[lane]))
        return Fault(Finding(kind=Kind.BARRIER_DIVERGENCE, message=message, sites=[site]))

    def _are_for_everyone(self, counts: Array) -> Array:
        return np.asarray((counts == WHOLE_BLOCK) | (counts == WARP * self._machine.batch.warps_per_block))

    def _are_whole_blocks(self, index: Array) -> Array:
        machine, blocks = self._machine, self._machine.batch.block_in_batch[index]
        if len(index) == machine.table.alive_count:
            return np.ones(len(index), bool)
        alive = np.bitwise_count(machine.alive).reshape(machine.batch.blocks, -1).sum(axis=1)
        return np.asarray(np.bincount(blocks)[blocks] == alive[blocks])

    def _pass_whole_blocks(self, index: Array) -> None:
        machine, table = self._machine, self._machine.ordering.table
        self.bypasses.check(index)
        machine.open_sides.expect_barrier()
        machine.ordering.meet(machine.batch.thread_in_grid[index], BLOCK_SHIFT)
        if machine.path is None:
            machine.fences.meet(machine.batch.thread_in_grid[index], machine.batch.block_in_batch[index])
        is_everyone = len(index) == machine.table.alive_count and machine.cluster_size == 1
        if is_everyone and not machine.open_sides.will_be_undone and machine.path is None:
            table.settled, table.copies_settled = table.now, table.copies_done

    def _release_warps(self) -> bool:
        machine, meetings = self._machine, dict[object, list[ThreadGroup]]()
        for group in self.waiting:
            if not is_barrier(group.instruction):
                meetings.setdefault(warps.meeting_place(group), []).append(group)
        is_released = self._release_arrivals()
        for groups in meetings.values():
            index, step = np.concatenate([group.index for group in groups]), groups[0].instruction
            teams = np.concatenate([warps.teams_of(group.lanes(), group.instruction) for group in groups])
            if not (ready := warps.are_ready(machine, index, teams, step)).any():
                continue
            masks = np.split(ready, np.cumsum([len(group.index) for group in groups])[:-1])
            going = [
                ThreadGroup(g.activation, g.place, g.index[mask])
                for g, mask in zip(groups, masks, strict=True)
                if mask.any()
            ]
            if step.opcode == "bar":
                warps.synchronize(machine, index[ready], teams[ready])
            elif len(going) > 1:
                warps.run_together(going)
            for group, mask in zip(groups, masks, strict=True):
                is_released = self._send_on(group, mask, has_run=len(going) > 1)
        return is_released

    def _release_arrivals(self) -> bool:
        """A warp arrives once all its live lanes have come to some `bar.arrive`."""
        groups = [g for g in self.waiting if is_barrier(g.instruction) and "arrive" in g.instruction.modifiers]
        if not groups:
            return False
        batch, index = self._machine.batch, np.concatenate([group.index for group in groups])
        numbers, counts = np.concatenate([barrier_of(group.lanes(), group.instruction) for group in groups], axis=1)
        ready = warps.are_ready(
            self._machine, index, batch.warp_in_batch[index] << WARP | EVERY_LANE, groups[0].instruction
        )
        if ready.any():
            order = np.flatnonzero(ready)[np.argsort(index[ready])]
            self._arrive(index[order], numbers[order], counts[order], groups[0].instruction)
            for group in groups:
                self._send_on(group, np.isin(group.index, index[order]))
        return bool(ready.any())

    @staticmethod
    def _send_on(group: ThreadGroup, mask: Array, has_run: bool = False) -> bool:
        place = int(group.activation.linked.ops["next"][group.place]) if has_run else group.place + 1
        group.activation.send(group.index[mask], place)
        group.index = group.index[~mask]
        return True

    def _release_blocks(self) -> bool:
        machine, batch = self._machine, self._machine.batch
        groups = [g for g in self.waiting if is_barrier(g.instruction) and "arrive" not in g.instruction.modifiers]
        groups = [group for group in groups if not _is_of_cluster(group.instruction)]
        if not groups or machine.path is not None:
            return False
        keys, counts, which = np.full((3, len(batch.lanes)), -1)
        for position, group in enumerate(groups):
            numbers, counts[group.index] = barrier_of(group.lanes(), group.instruction)
            keys[group.index], which[group.index] = batch.block_in_batch[group.index] * BARRIERS + numbers, position
        self._check_same_barrier(groups)
        passing, is_alive, everyone = np.zeros(len(batch.lanes), bool), machine.is_alive, []
        for key in np.unique(keys[keys >= 0]).tolist():
            block, number = divmod(key, BARRIERS)
            own = slice(block * batch.threads_per_block, (block + 1) * batch.threads_per_block)
            here = np.flatnonzero(keys[own] == key) + own.start
            steps = [groups[at].instruction for at in np.unique(which[here]).tolist()]
            arrivals = self._arrivals.get((block, number))
            count = self._common_count(here, counts[here], steps, arrivals)
            if arrivals is None and self._are_for_everyone(np.array(count)):
                everyone += [here] if len(here) == np.count_nonzero(is_alive[own]) else []
            else:
                passing[self._pass_some((block, number), here, is_alive[own] & (keys[own] != key), count, steps[0])] = (
                    True
                )
        if everyone:
            self._pass_whole_blocks(index := np.concatenate(everyone))
            passing[index] = True
        for group in groups:
            self._send_on(group, passing[group.index])
        return bool(passing.any())

    def _common_count(self, here: Array, counts: Array, steps: list[Instruction], arrivals: _Arrivals | None) -> int:
        whole = WARP * self._machine.batch.warps_per_block
        found = {
            whole if count == WHOLE_BLOCK else count
            for count in {*counts.tolist(), *([arrivals.count] if arrivals else ())}
        }
        if len(found) > 1:
            raise self._undefined(
                f"threads come to one barrier with the counts {min(found)} and {max(found)}", steps[0], here[0]
            )
        if len({"red" in step.modifiers for step in (*steps, *([arrivals.instruction] if arrivals else ()))}) > 1:
            raise self._undefined("`bar.red` meets another kind of instruction at one barrier", steps[0], here[0])
        return found.pop()

    def _pass_some(
        self, key: tuple[int, int], here: Array, is_elsewhere: Array, count: int, step: Instruction
    ) -> Array:
        """The lanes that pass. Hardware counts a warp once all its live lanes are there."""
        machine, batch, arrivals = self._machine, self._machine.batch, self._arrivals.get(key)
        own_warps, arrived = batch.thread_in_block[here] // WARP, arrivals.warps if arrivals else set()
        waiting = np.setdiff1d(own_warps, np.flatnonzero(is_elsewhere) // WARP)
        if twice := arrived.intersection(waiting.tolist()):
            raise self._undefined(_TWICE, step, here[own_warps == min(twice)][0])
        needed = count // WARP
        if self._are_for_everyone(np.array(count)):
            needed = len({*own_warps.tolist(), *(np.flatnonzero(is_elsewhere) // WARP).tolist(), *arrived})
        if not len(waiting) or len(waiting) + len(arrived) < needed:
            return here[:0]
        if len(waiting) + len(arrived) > needed:
            machine.note_unsure(_CROWDED, step)
        here = here[np.isin(own_warps, waiting[: needed - len(arrived)])]
        if machine.judges_order:
            ordering, threads = machine.ordering, batch.thread_in_grid[here]
            ordering.acquire(
                threads, ordering.clocks.join(ordering.release_together(threads), arrivals.released if arrivals else 0)
            )
            machine.fences.meet(threads, np.zeros(len(threads), np.int64))
        self._arrivals.pop(key, None)
        machine.table.has_arrivals = bool(self._arrivals)
        return here

    def _arrive(self, index: Array, numbers: Array, counts: Array, instruction: Instruction) -> None:
        machine, batch = self._machine, self._machine.batch
        if machine.path is not None:
            raise Undecided("`bar.arrive` under a condition that depends on data", str(instruction.place))
        keys = batch.block_in_batch[index] * BARRIERS + numbers
        for key in np.unique(keys).tolist():
            here = index[keys == key]
            count = self._common_count(
                here, counts[keys == key], [instruction], self._arrivals.get(divmod(key, BARRIERS))
            )
            arrivals = self._arrivals.setdefault(divmod(key, BARRIERS), _Arrivals(count, instruction))
            own_warps = set((batch.thread_in_block[here] // WARP).tolist())
            if own_warps & arrivals.warps:
                raise self._undefined(_TWICE, instruction, here[0])
            arrivals.warps |= own_warps
            if machine.judges_order:
                released = machine.ordering.release_together(batch.thread_in_grid[here])
                arrivals.released = machine.ordering.clocks.join(arrivals.released, released)
            if len(arrivals.warps) * WARP >= count:
                machine.note_unsure(_CROWDED, instruction)
                del self._arrivals[divmod(key, BARRIERS)]
        machine.table.has_arrivals = bool(self._arrivals)

    def _check_same_barrier(self, groups: list[ThreadGroup]) -> None:
        blocks = self._machine.batch.block_in_batch
        seen: dict[int, tuple[str, Instruction, int]] = {}
        for group in filter(lambda group: is_whole_block(group.instruction), groups):
            found, first = np.unique(blocks[group.index], return_index=True)
            for block, lane in zip(found, group.index[first], strict=True):
                other = seen.setdefault(block, ("waits", group.instruction, lane))
                if other[1] is not group.instruction:
                    message = "threads of one block wait at different barriers"
                    raise Fault(divergence(self._machine, message, other, ("waits", group.instruction, lane)))

    def _require_agreement(self, lanes: Lanes, teams: Array, instruction: Instruction) -> None:
        """Under a condition that depends on data, a team must come here all together or not at all."""
        if (guard := lanes.guard) is not None:
            _, leaders, team = np.unique(teams, return_index=True, return_inverse=True)
            split = self._machine.domain.apply(Op.XOR, guard, guard[leaders[team]])
            if isinstance(split, Abstract):
                message = "only some of the threads that must synchronise here arrive"
                finding = divergence(self._machine, message, ("waits", instruction, lanes.index[0]))
                self._machine.hazards.append(Hazard(split, finding))
