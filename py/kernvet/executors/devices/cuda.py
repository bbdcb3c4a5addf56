"""Turns a few launches on a GPU into an Outcome.

A GPU tells little about a fault, so the kernel runs twice with each of two poisons around and in its buffers. What
changes that should not, or changes with the poison, is a fault. The PTX executor then looks for its source line.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kernvet.executors.devices.cuda_driver import DriverError
from kernvet.executors.devices.cuda_launches import KERNEL_FAULTS, arena_of, call, image_of, launch_of
from kernvet.executors.native.arena import from_bytes
from kernvet.frontends.program import Program
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Role
from kernvet.spec.dtypes import PRED, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support import budget, workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

# A NaN or -1, and then a small positive number: between them they show through sums, products and maxima.
_POISONS = (0xFF, 0x3C)
_REPEATS = 2
_ENDLESS_SECONDS = 20.0
_KINDS = {"MISALIGNED_ADDRESS": Kind.MISALIGNED_ACCESS, "LAUNCH_TIMEOUT": Kind.TIMEOUT}


def execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline) -> Outcome:
    assert isinstance(program, PtxProgram)
    outcome = _Execution(program, inputs, deadline).outcome()
    if outcome.faults and outcome.faults[0].kind != Kind.TIMEOUT:
        with contextlib.suppress(Undecided, Unsupported):
            soon = deadline.allot(budget.EXPLAINING)
            if located := program.interpret(EXACT, inputs, soon).faults:
                located[0].details.append(f"On the GPU: {outcome.faults[0].message}.")
                outcome.faults = located
    return outcome


def time_in_turn(
    programs: Sequence[Program], inputs: Mapping[str, Array], rounds: int, deadline: Deadline
) -> list[list[float]]:
    kernels = [each for each in programs if isinstance(each, PtxProgram)]
    if len(kernels) < len(programs):
        raise Unsupported("only a single launch of PTX can be timed on the GPU", programs[0].kernel.name)
    arena = arena_of(kernels[0])
    launches, image = [launch_of(each, arena, inputs) for each in kernels], image_of(kernels[0], arena, inputs, 0)
    try:
        seconds: list[list[float]] = call("time_in_turn", launches, image, rounds, seconds=deadline.seconds_left)
    except DriverError as error:
        raise Undecided(f"the GPU stopped the kernel while it was timed: {KERNEL_FAULTS[error.message]}") from None
    return seconds


class _Execution:
    def __init__(self, program: PtxProgram, inputs: Mapping[str, Array], deadline: Deadline) -> None:
        self._program, self._deadline = program, deadline
        self._arena = arena_of(program)
        self._launch = launch_of(program, self._arena, inputs)
        self._before = [image_of(program, self._arena, inputs, poison) for poison in _POISONS]

    def outcome(self) -> Outcome:
        call("prepare", self._launch, seconds=min(budget.SLOW_TOOL_SECONDS, self._deadline.seconds_left))
        try:
            after = [self._run(image) for image in self._before * _REPEATS]
        except DriverError as error:
            message = f"the GPU stopped the kernel for {KERNEL_FAULTS[error.message]}"
            return Outcome(faults=[self._finding(_KINDS.get(error.message, Kind.CRASH), message)])
        except workers.TimedOut:
            self._deadline.check("running the kernel")
            return Outcome(faults=[self._finding(Kind.TIMEOUT, f"still running after {_ENDLESS_SECONDS:.0f} s")])
        changed = np.zeros(self._arena.size, PRED)
        for before, image in zip(self._before * _REPEATS, after, strict=True):
            changed |= before != image
        outcome = Outcome(faults=list(self._stray_writes(changed)), writer=lambda name, index: self._site())
        for buffer in self._program.case.outputs:
            outcome.outputs[buffer.name] = from_bytes(self._arena.cells(buffer, after[0]), buffer.dtype)
            # In place, a cell that is rewritten with its old value cannot be told from one that is left alone.
            if buffer.aliases is None:
                outcome.written[buffer.name] = self._arena.cells(buffer, changed).any(-1)
            written = outcome.written.get(buffer.name, np.ones(buffer.shape, PRED))
            if buffer.role == Role.OUT and buffer.fill is None and not buffer.partial and not written.all():
                outcome.faults.append(self._at_cell(Kind.UNWRITTEN_OUTPUT, buffer, ~written, "is never written"))
            elif not outcome.faults:
                outcome.faults += self._unsteady(buffer, written, after)
        return outcome

    def _run(self, image: Array) -> Array:
        self._deadline.check("running the kernel")
        return np.asarray(call("run", self._launch, image, seconds=min(_ENDLESS_SECONDS, self._deadline.seconds_left)))

    def _stray_writes(self, changed: Array) -> Iterator[Finding]:
        stray, buffers = changed.copy(), self._program.case.buffers
        for buffer in buffers:
            if buffer.role != Role.IN:
                self._arena.cells(buffer, stray)[...] = False
        for buffer in buffers:
            if (cells := self._arena.cells(buffer, stray)).any():
                yield self._at_cell(Kind.INPUT_MODIFIED, buffer, cells.any(-1), "is written, but is declared `in`")
                cells[...] = False
        if stray.any():
            buffer = self._arena.nearest(position := int(np.argmax(stray)))
            index = (position - self._arena.first_cell(buffer)) // buffer.dtype.itemsize
            message = f"write of {buffer.name}[{index}], which is none of its {buffer.size} cells"
            yield self._finding(Kind.OUT_OF_BOUNDS_WRITE, message, buffer.name, [index])

    def _unsteady(self, buffer: Buffer, written: Array, after: list[Array]) -> Iterator[Finding]:
        """Atomics may come in any order, so with them only a NaN that follows the poison counts."""
        runs = [self._arena.cells(buffer, image) for image in after]
        if {"atom", "red"} & self._program.module.inventory(self._program.entry).opcodes.keys():
            if not dtypes.is_float(buffer.dtype):
                return
            runs = [np.isnan(from_bytes(cells, buffer.dtype))[..., None] for cells in runs]
        pairs = zip(runs, runs[len(_POISONS) :], strict=False)
        varies = written & np.any([(first != again).any(-1) for first, again in pairs], axis=0)
        if varies.any():
            yield self._at_cell(Kind.NONDETERMINISM, buffer, varies, "differs between two runs on the same inputs")
        elif (follows_poison := written & (runs[0] != runs[1]).any(-1)).any():
            predicate = "depends on memory that nothing wrote, or that is outside every buffer"
            yield self._at_cell(Kind.UNINITIALIZED_READ, buffer, follows_poison, predicate)

    def _site(self) -> Site:
        place = self._program.module.functions[self._program.entry].place
        return Site(role="kernel", file=place.file, line=place.line)

    def _finding(self, kind: Kind, message: str, buffer: str = "", index: Sequence[int] = ()) -> Finding:
        return Finding(kind=kind, message=message, sites=[self._site()], buffer=buffer, index=index)

    def _at_cell(self, kind: Kind, buffer: Buffer, mask: Array, predicate: str) -> Finding:
        index = [int(i) for i in np.unravel_index(np.argmax(mask), buffer.shape)] if buffer.shape else []
        return self._finding(kind, f"{buffer.name}{index} {predicate}", buffer.name, index)
