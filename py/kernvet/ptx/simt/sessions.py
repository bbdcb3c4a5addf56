"""What all the schedulers of one run share: programs, steps, and the compiled loop's working memory."""

import threading
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from kernvet.ptx.cfg.analyses import Analyses, analyses_of
from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.instructions import decode
from kernvet.ptx.instructions.decoder import Step
from kernvet.ptx.loop import dispatch
from kernvet.ptx.loop.programs import Flavor, Program
from kernvet.ptx.loop.tables import VECTOR_LANES, Group
from kernvet.ptx.loop.tape import CONSTANT_SLOTS, Tape
from kernvet.ptx.memory import shadow
from kernvet.ptx.parse.syntax import Function, Instruction
from kernvet.ptx.simt.activations import Activation, Linked
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Fault, Machine
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain
from kernvet.values.exact import EXACT
from kernvet.values.terms import Terms

BlockObserver = Callable[[Lanes, Block], None]

# Micro-ops times lanes, between two readings of the clock.
_FUEL = 1 << 26
_STOPS_BETWEEN_CLOCK_READINGS = 64


class _CurrentDomain(threading.local):
    """Stands for the domain of whichever run is taking a step, so that one decoding serves them all."""

    current: Domain

    def __getattr__(self, name: str) -> Any:
        if not callable(getattr(self.current, name)):
            return getattr(self.current, name)

        def method(*arguments: Any, **keywords: Any) -> Any:
            return getattr(self.current, name)(*arguments, **keywords)

        setattr(self, name, method)
        return method


_CURRENT = _CurrentDomain()


def program_of(function: Function, domain: Domain) -> Program:
    analyses, flavor = (
        analyses_of(function),
        Flavor(domain.is_compiled and domain.is_real, domain.is_compiled and domain.is_symbolic),
    )
    if flavor not in analyses.decoded:
        analyses.decoded[flavor] = Program(analyses, flavor)
    program: Program = analyses.decoded[flavor]
    return program


class Session:
    def __init__(self, machine: Machine, deadline: Deadline, lanes: int) -> None:
        self.machine = machine
        self.on_block: BlockObserver | None = None
        # The most rounds of loops, and calls.
        self.round_limit = float("inf")
        self.stops = 0
        self._deadline = deadline
        self._steps: dict[Instruction, Step] = {}
        self._spare: dict[Function, list[Linked]] = {}
        table = machine.table
        table.width = width = lanes + -lanes % VECTOR_LANES
        self._groups = Group(), Group()
        for group in self._groups:
            group.point("mask", np.zeros(width, np.int32))
            group.point("lists", np.empty(3 * (width + 1), np.int64))
        table.whole, table.guarded = (group.address for group in self._groups)
        self._accesses = shadow.Accesses(remembers=True)
        self._accesses.point("offsets", np.empty(width + 1, np.int64))
        table.accesses, table.fuel = self._accesses.address, _FUEL
        table.point("scratch", np.zeros(width + 1, np.int64))
        table.point("spare", np.empty(width + 1, np.int64))
        if machine.keeps_shadows:
            table.check_reads, table.check_writes = shadow.check_reads.address, shadow.check_writes.address
        self._terms, self._tape = machine.domain if isinstance(machine.domain, Terms) else None, Tape()
        if self._terms is not None:
            self._tape.point("constants", np.zeros(CONSTANT_SLOTS, np.int32))
            self._tape.point("rows", self._terms.room)
            table.tape = self._tape.address

    def open(self, function: Function) -> Activation:
        machine, spare = self.machine, self._spare.setdefault(function, [])
        linked = spare.pop() if spare else Linked(machine, program_of(function, machine.domain))
        if self.on_block is not None and not linked.openings:
            linked.ops["traps"][list(linked.program.starts.values())] = 1
        return Activation(machine, linked, Frame(linked.program.flow, machine.path))

    def close(self, activation: Activation) -> None:
        activation.note_unset_reads()
        activation.frame.close(self.machine)
        self._spare[activation.program.flow.function].append(activation.linked)

    def step_of(self, instruction: Instruction, analyses: Analyses) -> Step:
        """Steps are kept with the function, but for those of terms, which would keep their records alive."""
        domain, steps = self.machine.domain, self._steps
        if domain.is_real:
            domain, steps = EXACT, analyses.decoded.setdefault(Step, {})
        elif not domain.is_symbolic:
            _CURRENT.current = domain
            domain, steps = cast(Domain, _CURRENT), analyses.decoded.setdefault(_CurrentDomain, {})
        if instruction not in steps:
            steps[instruction] = decode(instruction, analyses, domain)
        step: Step = steps[instruction]
        return step

    def run(self, activation: Activation, passes_trap: bool) -> int:
        """The compiled loop, until it stops."""
        table, terms, tape = self.machine.table, self._terms, self._tape
        table.is_conditional = self.machine.path is not None
        if terms is not None:
            if terms.room is not tape.array("rows"):
                tape.point("rows", terms.room)
            tape.count, tape.room, tape.has_folded = terms.count, len(terms.room), bool(terms.folded.errors)
        status: int = dispatch.run(table.address, activation.table.address, passes_trap)
        if terms is not None:
            terms.extend_to(tape.count)
        self.stops += 1
        if table.fuel < 0 or self.stops % _STOPS_BETWEEN_CLOCK_READINGS == 0:
            table.fuel = _FUEL
            self._check_time(activation)
        return status

    def running(self) -> Array:
        """The lanes of the group at which the loop has stopped."""
        group, lanes = self._groups[0], self.machine.batch.lanes
        low, high = group.low, group.high
        return np.asarray(
            lanes[low:high] if group.count == high - low else np.flatnonzero(group.array("mask")[low:high]) + low
        )

    def _check_time(self, activation: Activation) -> None:
        if self.machine.table.rounds > self.round_limit:
            raise Fault(Finding(kind=Kind.TIMEOUT, message="the kernel runs far longer than it should"))
        if not self._deadline.seconds_left:
            origins = activation.program.origins[: activation.table.place + 1]
            steps = (step for origin in reversed(origins) for step in reversed(origin.block.instructions))
            place = next((step.place for step in steps), activation.program.flow.function.place)
            message = "ran out of time while running the kernel, which may never end"
            raise Undecided(message, str(place), "Check the loop here, or use smaller sizes.")
