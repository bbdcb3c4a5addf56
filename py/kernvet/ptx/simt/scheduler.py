"""Runs all lanes of a batch, always taking those that are furthest behind, so that diverged lanes meet again."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kernvet.ptx.cfg.flow import Block, is_barrier, is_warp_wide, live_after
from kernvet.ptx.code import Code, code_for
from kernvet.ptx.instructions.decoder import check_size, known, predicate
from kernvet.ptx.parse.syntax import Function, Register
from kernvet.ptx.simt import calls
from kernvet.ptx.simt.forks import both_ways, without_impossible_rounds
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.loops import LoopWatch, Progress
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.ptx.sync.barriers import Barriers, Party
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.domain import Abstract

_NOWHERE = (1 << 62,)
_BLOCKS_BETWEEN_CLOCK_READINGS = 64

BlockObserver = Callable[[Lanes, Block], None]


@dataclass
class Session:
    """What all schedulers of a run share. `blocks_run` counts each time that some lanes run a block."""

    machine: Machine
    deadline: Deadline
    block_limit: float = float("inf")
    blocks_run: int = 0
    on_block: BlockObserver | None = None
    # Whether `fma` rounds once, as it should.
    fuses: bool = True
    code: dict[Function, Code] = field(default_factory=dict)

    def code_of(self, function: Function) -> Code:
        if function not in self.code:
            self.code[function] = code_for(function, self.machine.domain, self.fuses)
        return self.code[function]


class Scheduler:
    """One for a batch, and one for each side of a branch that depends on data, which `stop` ends."""

    def __init__(self, session: Session, stop: tuple[Frame, Block] | None = None) -> None:
        self._session = session
        self._machine = session.machine
        self._stop = stop
        self._ready: dict[tuple[int, ...], Party] = {}
        # Lanes in a polling loop that have let the others run first.
        self._yielded: list[Party] = []
        self._watches: dict[tuple[int, ...], LoopWatch] = {}
        self._barriers = Barriers(session.machine)
        self._has_arrivals = False

    def run(self, first: Party) -> bool:
        """Returns whether any lane reached `stop`."""
        self._enqueue(first)
        while self._ready or self._wake():
            self._advance(self._ready.pop(min(self._ready)))
        return self._has_arrivals

    def _enqueue(self, party: Party) -> None:
        frame, block = party.frame, party.block
        if self._stop == (frame, block):
            self._has_arrivals = True
        elif block is frame.code.flow.exit and frame.caller is None:
            self._exit(party.index)
        else:
            # Cleared lanes go first, and alone: newcomers at the same place have yet to wait.
            position = (-1, *party.position) if party.is_cleared else party.position
            if other := self._ready.get(position):
                party.index = np.sort(np.concatenate((other.index, party.index)), kind="stable")
            self._ready[position] = party

    def _wake(self) -> bool:
        parties = self._barriers.release() if self._barriers.waiting else []
        parties, self._yielded = parties + self._yielded, []
        if not parties and self._barriers.waiting:
            raise self._barriers.deadlock()
        for party in parties:
            self._enqueue(party)
        return bool(parties)

    def _exit(self, index: Array) -> None:
        if self._machine.path is not None:
            raise Undecided("a thread exits from inside a call, on some data", str(self._machine.domain.place))
        self._barriers.notice_exit(index)
        self._machine.is_alive[index] = False
        self._machine.changes += 1

    def _advance(self, party: Party) -> None:
        """Runs the lanes until they split, must wait, or come up to others."""
        frame, block, is_cleared, domain = party.frame, party.block, party.is_cleared, self._machine.domain
        lanes, horizon, on_block = party.lanes(), min(self._ready, default=_NOWHERE), self._session.on_block
        while True:
            self._count(block)
            if block.body and not is_cleared and not self._may_start(lanes, block):
                self._put_down(lanes, block.live)
                self._barriers.waiting.append(Party(frame, block, lanes.index))
                return
            if on_block is not None:
                on_block(lanes, block)
            for instruction, step in frame.code.steps(block, lanes.count):
                domain.place = instruction.place
                step(lanes)
            following, is_cleared = self._leave(lanes, block), False
            if following is None:
                return
            block = following
            is_end = block is frame.code.flow.exit or self._stop == (frame, block)
            if is_end or (horizon is not _NOWHERE and (*frame.position, block.rank) >= horizon):
                self._put_down(lanes, block.live)
                self._enqueue(Party(frame, block, lanes.index))
                return

    def _may_start(self, lanes: Lanes, block: Block) -> bool:
        if self._barriers.waiting:
            self._barriers.notice_bypass(lanes.frame, block, lanes.index)
        first = block.body[0]
        self._machine.domain.place = first.place
        return not (is_barrier(first) or is_warp_wide(first)) or self._barriers.try_to_pass(lanes, first)

    def _count(self, block: Block) -> None:
        session = self._session
        session.blocks_run += 1
        if session.blocks_run > session.block_limit:
            raise Fault(Finding(kind=Kind.TIMEOUT, message="the kernel runs far longer than it should"))
        if session.blocks_run % _BLOCKS_BETWEEN_CLOCK_READINGS == 0 and not session.deadline.seconds_left:
            message = "ran out of time while running the kernel, which may never end"
            raise Undecided(message, str(self._machine.domain.place), "Check the loop here, or use smaller sizes.")

    @staticmethod
    def _put_down(lanes: Lanes, live: int) -> None:
        if lanes is not lanes.frame.registers:
            lanes.publish(live)

    def _leave(self, lanes: Lanes, block: Block) -> Block | None:
        """The block that all the lanes run next, or None if they have been sent on their ways."""
        last = block.last
        if last is None:
            if block.latch_of is not None:
                return self._repeat(lanes, block)
            if block.successors:
                return block.successors[0]
            self._enqueue(calls.leave(lanes))
            return None
        self._machine.domain.place = last.place
        if block.condition is not None:
            return self._branch(lanes, block)
        if last.opcode == "brx":
            self._jump_through_table(lanes, block)
            return None
        if last.opcode == "call" and calls.run_library_function(lanes, last):
            return block.successors[0]
        if last.opcode == "call":
            self._put_down(lanes, live_after(block))
            for party in calls.enter(lanes, block, self._session.code_of):
                self._enqueue(party)
        elif last.opcode == "exit":
            self._exit(lanes.index)
        else:
            site = self._machine.site("trap", last, int(lanes.threads[0]))
            finding = Finding(kind=Kind.CRASH, message="the kernel traps", sites=[site])
            self._machine.fault(lanes, np.ones(lanes.count, bool), finding)
        return None

    def _branch(self, lanes: Lanes, block: Block) -> Block | None:
        assert block.condition is not None
        condition = predicate(lanes, block.condition)
        if isinstance(condition, Abstract) and block in lanes.frame.code.flow.ways_round:
            condition = without_impossible_rounds(lanes, condition, lanes.frame.code.flow.ways_round[block])
        if isinstance(condition, Abstract):
            return self._fork(lanes, block, condition)
        taken = np.count_nonzero(condition)
        if taken in (0, len(condition)):
            return block.successors[0 if taken else 1]
        self._scatter(lanes, block, [(block.successors[0], condition), (block.successors[1], ~condition)])
        return None

    def _jump_through_table(self, lanes: Lanes, block: Block) -> None:
        assert block.last is not None
        if not isinstance(register := block.last.operands[0], Register):
            raise Unsupported("`brx` needs its index in a register", str(block.last.place))
        check_size(lanes, register, 4)
        choices = np.broadcast_to(known(lanes, lanes[register.number], "a switch").view(np.uint32), lanes.count)
        if (outside := choices >= len(block.successors)).any():
            site = self._machine.site("jump", block.last, int(lanes.threads[np.argmax(outside)]))
            self._machine.fault(
                lanes, outside, Finding(kind=Kind.CRASH, message="a jump misses its table", sites=[site])
            )
        self._scatter(lanes, block, [(block.successors[k], choices == k) for k in np.unique(choices[~outside])])

    def _scatter(self, lanes: Lanes, block: Block, ways: list[tuple[Block, Array]]) -> None:
        self._put_down(lanes, live_after(block))
        for successor, mask in ways:
            self._enqueue(Party(lanes.frame, successor, lanes.index[mask]))

    def _fork(self, lanes: Lanes, block: Block, condition: Abstract) -> Block | None:
        frame = lanes.frame
        join = frame.code.flow.join_after(block)

        def side(start: Block) -> Callable[[Lanes], bool]:
            def run(own: Lanes) -> bool:
                forked = frame.forked(own)
                return Scheduler(self._session, (forked, join)).run(Party(forked, start, own.index))

            return run

        taken, not_taken = map(side, block.successors)
        return join if both_ways(lanes, condition, taken, not_taken, join.live) else None

    def _repeat(self, lanes: Lanes, latch: Block) -> Block | None:
        loop, frame = latch.latch_of, lanes.frame
        assert loop is not None
        position = (*frame.position, latch.rank)
        if position not in self._watches:
            self._watches[position] = LoopWatch(loop, latch.live)
        # The way back into a loop leads through the latch of one around it, which has a later position.
        for other, watch in self._watches.items():
            if other < position:
                watch.notice_departure(lanes)
        progress = self._watches[position].round_done(lanes)
        if progress is Progress.MOVING:
            return latch.successors[0]
        if progress is Progress.STUCK and self._is_endless(lanes, latch):
            return None
        self._put_down(lanes, latch.live)
        self._yielded.append(Party(frame, latch.successors[0], lanes.index))
        return None

    def _is_endless(self, lanes: Lanes, latch: Block) -> bool:
        """A loop that only waits is endless too, once nothing that any lane does changes memory."""
        loop, machine = latch.latch_of, self._machine
        assert loop is not None
        steps = [step for block in loop.blocks for step in block.instructions]
        branch = next((block.last for block in reversed(loop.blocks) if block.last), steps[0] if steps else None)
        if loop.listens and not self._all_idle():
            return False
        if loop.polls and branch is not None and not machine.batch.is_last:
            raise Unsupported("waiting for blocks that have not started is not modelled", str(branch.place))
        message = "deadlock: threads wait for something that never happens" if loop.polls else "this loop never ends"
        finding = Finding(kind=Kind.TIMEOUT, message=message)
        if branch is not None:
            finding.sites.append(machine.site("loop", branch, int(lanes.threads[0])))
        machine.fault(lanes, np.ones(lanes.count, bool), finding)
        return True

    def _all_idle(self) -> bool:
        """Whether every other party has itself been found stuck since memory last changed."""
        others = [*self._ready.values(), *self._yielded]
        return all(self._is_idle(party) for party in others)

    def _is_idle(self, party: Party) -> bool:
        loops = (loop for loop in party.frame.code.flow.blocks if loop.latch_of and loop.successors[0] is party.block)
        watches = (self._watches.get((*party.frame.position, latch.rank)) for latch in loops)
        return any(watch is not None and watch.stuck_at == self._machine.changes for watch in watches)
