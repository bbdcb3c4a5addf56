"""Drives the compiled loop over a batch, and does whatever it hands back: steps, calls, waits and branches on data."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.cfg.flow import Block, live_after
from kernvet.ptx.instructions.decoder import check_size, known, predicate
from kernvet.ptx.loop import dispatch, tables
from kernvet.ptx.loop.programs import Origin
from kernvet.ptx.loop.tables import PARKED
from kernvet.ptx.parse.syntax import Register
from kernvet.ptx.simt.activations import Activation, ThreadGroup
from kernvet.ptx.simt.admission import Admission
from kernvet.ptx.simt.calls import Calls, run_library_function
from kernvet.ptx.simt.forks import both_ways, without_impossible_rounds
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.loops import Progress
from kernvet.ptx.simt.registers import RegisterFile
from kernvet.ptx.simt.sessions import Session
from kernvet.ptx.sync.barriers import Barriers
from kernvet.ptx.sync.schedules import Held, Infeasible
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.domain import Abstract

_MOST_IDLE_ROUNDS = 64


class WaitsForLaterBlocks(Unsupported):
    """The batch is stuck, but blocks that have yet to start may free it."""


class Scheduler:
    """One for a batch, and one for each side of a branch that depends on data, which ends at the place `stop`."""

    def __init__(self, session: Session, root: Activation, stop: int = -1) -> None:
        self._session, self._machine = session, session.machine
        self._root, self._stop = root, stop
        self._calls = Calls(session, root)
        self._barriers = Barriers(session.machine)
        self._admission: Admission | None = None
        # Lanes in a polling loop that have let the others run first, each with its latch. And those that await a turn,
        # each with the count of changes then.
        self._yielded: list[tuple[ThreadGroup, int]] = []
        self._held: list[tuple[ThreadGroup, int]] = []
        self._idle_rounds = 0
        self._has_arrivals = False
        # The running group, its number, and the registers that it must hand back.
        self._lanes: Lanes | None = None
        self._serial, self._live = -1, -1

    def run_batch(self) -> None:
        root, self._admission = self._root, Admission(self._machine)
        root.table.exit = -1 if self._session.on_block else root.program.starts[root.program.flow.exit]
        self.run(self._admission.admit(), 0)

    def run(self, index: Array, start: int) -> bool:
        """Returns whether any lane reached `stop`."""
        self._root.send(index, start)
        try:
            while (activation := self._calls.deepest_runnable()) or self._wake():
                if activation:
                    self._advance(activation)
        finally:
            for activation in self._calls.activations:
                activation.note_unset_reads()
        return self._has_arrivals

    def _wake(self) -> bool:
        if not self._machine.table.alive_count:
            return False
        is_woken = bool(self._barriers.waiting and self._barriers.release())
        if self._admission is not None and self._admission.has_more:
            self._root.send(self._admission.admit(), 0)
            is_woken = True
        is_idle = bool(self._held) and not (is_woken or self._may_have_turn())
        self._idle_rounds = self._idle_rounds + 1 if is_idle else 0
        # A wait that counts its rounds never looks stuck, and should not run out because others are held back.
        if is_idle and (not self._yielded or self._idle_rounds > _MOST_IDLE_ROUNDS):
            raise Infeasible
        groups = [group for group, _ in (*self._yielded, *self._held)]
        self._yielded, self._held = [], []
        if not (is_woken or groups) and self._barriers.waiting:
            raise self._barriers.deadlock()
        for group in groups:
            group.resume()
        return is_woken or bool(groups)

    def _may_have_turn(self) -> bool:
        return any(changes != self._machine.table.changes for _, changes in self._held)

    def _advance(self, activation: Activation) -> None:
        """Until its lanes can go no further, or some have made a call."""
        table, kinds, passes_trap = activation.table, activation.linked.ops["kind"], False
        table.place = PARKED
        while (status := self._session.run(activation, passes_trap)) != dispatch.IDLE:
            place, lanes = table.place, self._take_up(activation)
            origin, passes_trap = activation.program.origins[place], status == dispatch.TRAPPED
            if passes_trap:
                following = self._trap(activation, lanes, place)
            else:
                following = _HANDLERS.get(kinds[place], Scheduler._step)(self, activation, lanes, place, origin)
            if following is None or isinstance(activation.registers, RegisterFile):
                self._put_down(keeps=following is not None)
            table.place = PARKED if following is None else following
            passes_trap = following == place
            if following is None and self._calls.deepest_runnable() not in (activation, None):
                return
        self._put_down()
        activation.is_runnable = False

    def _take_up(self, activation: Activation) -> Lanes:
        if self._lanes is None or self._serial != self._machine.table.serial:
            self._put_down()
            self._lanes, self._serial = activation.lanes(self._session.running()), self._machine.table.serial
        return self._lanes

    def _put_down(self, keeps: bool = False) -> None:
        if self._lanes is not None:
            self._lanes.publish(self._live, forgets=True)
            self._lanes, self._live = self._lanes if keeps else None, -1

    def _trap(self, activation: Activation, lanes: Lanes, place: int) -> int | None:
        if activation is self._root and place == self._stop:
            self._has_arrivals = True
            return None
        if self._session.on_block is not None:
            self._session.on_block(lanes, activation.program.origins[place].block)
        self._barriers.bypasses.notice(activation, place, lanes.index)
        return place

    def _bind(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        self._machine.domain.place = origin.instructions[0].place
        activation.linked.bind(activation.lanes(self._machine.batch.lanes), origin)
        return place + 1

    def _step(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        if not origin.instructions:
            return self._end_block(activation, lanes, origin.block)
        domain, program = self._machine.domain, activation.program
        try:
            for instruction in origin.instructions:
                domain.place = instruction.place
                self._session.step_of(instruction, program.analyses)(lanes)
        except Held as held:
            self._held.append((ThreadGroup(activation, place, held.index), self._machine.table.changes))
            activation.send(np.setdiff1d(lanes.index, held.index), place)
            return None
        self._live = origin.live
        return int(activation.linked.ops["next"][place])

    def _wait(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        self._machine.domain.place = origin.instructions[0].place
        if self._barriers.try_to_pass(lanes, origin.instructions[0]):
            return place + 1
        self._barriers.wait(ThreadGroup(activation, place, lanes.index))
        return None

    def _exit(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        if activation.call is None:
            self._retire(lanes.index)
        else:
            self._calls.leave(activation, lanes)
        self._live = 0
        return None

    def _retire(self, index: Array) -> None:
        if self._machine.path is not None:
            raise Undecided("a thread exits from inside a call, on some data", str(self._machine.domain.place))
        self._machine.retire(index)

    def _end_block(self, activation: Activation, lanes: Lanes, block: Block) -> int | None:
        last, starts = block.last, activation.program.starts
        assert last is not None
        self._machine.domain.place = last.place
        if last.opcode == "brx":
            self._jump_through_table(activation, lanes, block)
        elif last.opcode == "call" and run_library_function(lanes, last):
            return starts[block.successors[0]]
        elif last.opcode == "call":
            self._machine.table.rounds += 1
            self._calls.enter(activation, lanes, block)
        elif last.opcode == "exit":
            self._retire(lanes.index)
        else:
            site = self._machine.site("trap", last, int(lanes.threads[0]))
            lanes.fault(np.ones(lanes.count, bool), Finding(kind=Kind.CRASH, message="the kernel traps", sites=[site]))
        self._live = live_after(block)
        return None

    def _branch(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        block, flow, domain = origin.block, activation.program.flow, self._machine.domain
        assert block.condition is not None and block.last is not None
        domain.place, self._live = block.last.place, live_after(block)
        condition = predicate(domain, lanes, block.condition)
        if isinstance(condition, Abstract) and block in flow.ways_round:
            condition = without_impossible_rounds(lanes, condition, flow.ways_round[block])
        if isinstance(condition, Abstract):
            return self._fork(activation, lanes.index, block, condition)
        taken, not_taken = (activation.program.starts[successor] for successor in block.successors)
        if (count := np.count_nonzero(condition)) in (0, len(condition)):
            return taken if count else not_taken
        activation.send(lanes.index[condition], taken)
        activation.send(lanes.index[~condition], not_taken)
        return None

    def _jump_through_table(self, activation: Activation, lanes: Lanes, block: Block) -> None:
        assert block.last is not None
        if not isinstance(register := block.last.operands[0], Register):
            raise Unsupported("`brx` needs its index in a register", str(block.last.place))
        check_size(lanes, register, 4)
        choices = np.broadcast_to(known(lanes, lanes[register.number], "a switch").view(np.uint32), lanes.count)
        if (outside := choices >= len(block.successors)).any():
            site = self._machine.site("jump", block.last, int(lanes.threads[np.argmax(outside)]))
            lanes.fault(outside, Finding(kind=Kind.CRASH, message="a jump misses its table", sites=[site]))
        for choice in np.unique(choices[~outside]):
            activation.send(lanes.index[choices == choice], activation.program.starts[block.successors[choice]])

    def _fork(self, activation: Activation, index: Array, block: Block, condition: Abstract) -> int | None:
        """Each side runs in the registers as they are, which are then put back."""
        self._put_down()
        program, registers, traps = activation.program, activation.registers, activation.linked.ops["traps"]
        join = program.flow.join_after(block)

        def side(start: Block) -> Callable[[Lanes], bool]:
            def run(own: Lanes) -> bool:
                saved, apart = registers.save(live_after(block)), activation.apart()
                arrives = Scheduler(self._session, apart, program.starts[join]).run(own.index, program.starts[start])
                own.update(registers.restore(saved, join.live if arrives else 0, own.index))
                return arrives

            return run

        lanes, (taken, not_taken) = activation.lanes(index), map(side, block.successors)
        lanes = lanes.subset(None) if lanes is registers else lanes
        traps[program.starts[join]] += 1
        try:
            arrives = both_ways(lanes, condition, taken, not_taken, join.live)
        finally:
            traps[program.starts[join]] -= 1
        lanes.publish(join.live)
        activation.send(index[: len(index) * arrives], program.starts[join])
        return None

    def _repeat(self, activation: Activation, lanes: Lanes, place: int, origin: Origin) -> int | None:
        linked, latch = activation.linked, origin.block
        watch, rounds, header = linked.watches[place], linked.ops["count"], int(linked.ops["target"][place])
        visit = linked.openings, [rounds[outer] for outer in activation.program.latches_around(latch)]
        progress = watch.round_done(lanes, int(rounds[place]), visit)
        linked.ops["immediate"][place] = watch.next_round(int(rounds[place]))
        if latch.latch_of is not None and latch.latch_of.polls:
            self._machine.flags.retry(lanes.threads, activation.program.analyses.uses.retried_by(latch.latch_of))
        if progress is Progress.MOVING:
            return header
        if not (progress is Progress.STUCK and self._is_endless(lanes, latch)):
            self._yielded.append((ThreadGroup(activation, header, lanes.index), place))
        return None

    def _is_endless(self, lanes: Lanes, latch: Block) -> bool:
        """A loop that only waits is endless too, once nothing that any lane does changes memory."""
        loop, machine = latch.latch_of, self._machine
        assert loop is not None
        if loop.listens and not self._all_idle():
            return False
        if self._held:
            raise Infeasible
        steps = [step for block in loop.blocks for step in block.instructions]
        branch = next((block.last for block in reversed(loop.blocks) if block.last), steps[0] if steps else None)
        message = "deadlock: threads wait for something that never happens" if loop.polls else "this loop never ends"
        finding = Finding(kind=Kind.TIMEOUT, message=message)
        if loop.polls and self._admission is not None and self._admission.is_full:
            finding.details.append(
                f"A device holds {self._admission.room:,} of these blocks at most, and the rest cannot start."
            )
        elif loop.polls and branch is not None and not machine.batch.is_last:
            raise WaitsForLaterBlocks("waiting for blocks that are so far ahead is not modelled", str(branch.place))
        if branch is not None:
            finding.sites.append(machine.site("loop", branch, int(lanes.threads[0])))
        lanes.fault(np.ones(lanes.count, bool), finding)
        return True

    def _all_idle(self) -> bool:
        """Whether every other group has itself been found stuck since memory last changed."""
        if any(each.places.min() != PARKED for each in self._calls.activations):
            return False
        if (self._admission is not None and self._admission.has_more) or self._may_have_turn():
            return False
        if self._barriers.waiting and self._barriers.release():
            return False
        changes = self._machine.table.changes
        return all(group.activation.linked.watches[latch].stuck_at == changes for group, latch in self._yielded)


_HANDLERS: dict[int, Callable[[Scheduler, Activation, Lanes, int, Origin], int | None]] = {
    tables.BRANCH: Scheduler._branch,
    tables.LATCH: Scheduler._repeat,
    tables.BARRIER: Scheduler._wait,
    tables.CONVERGE: Scheduler._wait,
    tables.EXIT: Scheduler._exit,
    tables.BIND: Scheduler._bind,
}
