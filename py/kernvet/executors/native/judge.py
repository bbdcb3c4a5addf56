"""Turns a few native runs of a C kernel into an Outcome.

The plain build gives the outputs, and runs twice with different poison in the memory that it
should not depend on. The checked build tells which bytes each line touches.
"""

import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from kernvet.executors.native import library
from kernvet.executors.native.arena import Arena, from_bytes, to_bytes
from kernvet.executors.native.process import AFTER_FREE, BAD_ACCESS, DEAD_END, OVERRUN, Run, Stop, run
from kernvet.frontends.cc import native_objects, sanitizers
from kernvet.frontends.cc.program import CcProgram
from kernvet.frontends.program import Program
from kernvet.spec.case import Buffer, Role
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support import workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.support.workers.errors import signal_name
from kernvet.values.outcome import Outcome

# A NaN or -1, and then a small positive number: between them they show through sums, products and maxima.
_POISONS = (0xFF, 0x3C)
_ENDLESS_SECONDS = 5.0
# With less CPU time than this, running out of it says nothing about the kernel.
_TELLING_SECONDS = 1.0
_CHECKED_SLOWDOWN = 6
_BLOCKED_SECONDS = 300.0
# As far as a 32-bit index can take an 8-byte element.
_REACH_OF_AN_INDEX = 1 << 35
_SI_KERNEL = 128
# A threaded process must not fork.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}

_ACCESSES = {True: (Kind.OUT_OF_BOUNDS_WRITE, "write"), False: (Kind.OUT_OF_BOUNDS_READ, "read")}
_CAUSES = {
    signal.SIGFPE: "an integer division by zero, or one that overflows",
    signal.SIGABRT: "a failed assertion, an uncaught exception, a second free or a call of abort",
    signal.SIGILL: "a trap, or an instruction that this processor lacks",
}


def execute(program: Program, inputs: Mapping[str, Array], deadline: Deadline, variant: str = "") -> Outcome:
    assert isinstance(program, CcProgram)
    return _Execution(program, inputs, deadline, variant).outcome()


class _Execution:
    def __init__(self, program: CcProgram, inputs: Mapping[str, Array], deadline: Deadline, variant: str) -> None:
        self._program, self._inputs, self._deadline = program, inputs, deadline
        self._build, self._case = program.build, program.case
        self._arena = Arena(program.case)
        self._plain = library.link(self._build, native_objects.plain(self._build, variant))
        self._checked = library.link(self._build, native_objects.checked(self._build))
        self._limit = min(_ENDLESS_SECONDS, deadline.seconds_left / 2)
        # A kernel that is to equal its reference must do so at every call.
        self._calls = 1 if program.kernel.reference is None else 2
        self._writers: dict[str, Array] = {}

    def outcome(self) -> Outcome:
        first = self._run(self._plain, _POISONS[0])
        if first.stop and first.stop.reason == signal.SIGPROF:
            return Outcome(faults=[self._stopped(first.stop, self._plain)])
        checked = self._run(self._checked, _POISONS[0])
        if checked.stop and checked.stop.reason == signal.SIGPROF:
            raise self._out_of_time()
        if checked.stop and checked.stop.reason == DEAD_END:
            return Outcome(faults=[self._undefined(checked)])
        second = first if first.stop or checked.stop else self._run(self._plain, _POISONS[1], self._calls)
        for result, path in ((checked, self._checked), (first, self._plain), (second, self._plain)):
            if result.stop:
                fault = self._stopped(result.stop, path)
                if checked.undefined:
                    earlier = self._undefined(checked)
                    fault.details.append(f"Before that, on line {earlier.sites[0].line}, {earlier.message}.")
                return Outcome(faults=[fault])
        self._writers = checked.writers
        outcome = Outcome(writer=self._writer)
        if first.stray is not None or second.stray is not None:
            outcome.faults.append(self._out_of_bounds(first.stray or second.stray or 0, True, self._site("write")))
        outcome.faults += self._modified_inputs(first)
        for buffer in self._case.outputs:
            outcome.outputs[buffer.name] = from_bytes(first.cells[buffer.name], buffer.dtype)
            written = outcome.written[buffer.name] = self._written(buffer, first, second)
            if buffer.role == Role.OUT and not buffer.partial and buffer.fill is None and not written.all():
                message = f"is never written, like {np.sum(~written) - 1} more of its {buffer.size} cells"
                outcome.faults.append(self._at_cell(Kind.UNWRITTEN_OUTPUT, buffer, ~written, message))
        if not outcome.faults:
            outcome.faults += self._unsteady(outcome.written, first, second, checked)
        # A variable that is never set explains whatever is then done with its value.
        if checked.undefined and not any(fault.kind == Kind.UNINITIALIZED_READ for fault in outcome.faults):
            outcome.faults.insert(0, self._undefined(checked))
        return outcome

    def _run(self, path: Path, poison: int, calls: int = 1) -> Run:
        self._deadline.check("running the kernel")
        limit = self._limit * (1 if path == self._plain else _CHECKED_SLOWDOWN)
        arguments = (path, self._program.signature, self._case, dict(self._inputs), poison, limit, calls)
        seconds = min(self._deadline.seconds_left, _BLOCKED_SECONDS)
        try:
            result: Run = workers.shared("native", _ONE_THREAD).call(run, *arguments, seconds=seconds)
        except workers.Crashed as error:
            raise Undecided(error.message, self._build.place, "Use smaller sizes, if memory ran out.") from None
        return result

    def _out_of_time(self) -> Undecided:
        return Undecided("ran out of time while running the kernel", remedy="Use smaller sizes, or allow more time.")

    def _site(self, role: str, frames: Sequence[int] = (), path: Path | None = None) -> Site:
        return library.site(self._build, path or self._checked, frames, role)

    def _writer(self, buffer: str, flat_index: int) -> Site:
        store = int(self._writers[buffer].flat[flat_index])
        return self._site("write", [store]) if store else self._site("kernel")

    def _undefined(self, checked: Run) -> Finding:
        kind = Kind.MISALIGNED_ACCESS if checked.undefined in sanitizers.ABOUT_ALIGNMENT else Kind.UNDEFINED_VALUE
        site = self._site("at", checked.undefined_frames)
        finding = Finding(kind=kind, message=sanitizers.MEANINGS[checked.undefined], sites=[site])
        finding.details.append("This is undefined behaviour. Mend it, or rule such inputs out with `assume`.")
        return finding

    def _stopped(self, stop: Stop, path: Path) -> Finding:
        if stop.reason in (OVERRUN, AFTER_FREE):
            kind, verb = _ACCESSES[stop.is_write]
            where = "outside a local array, a global or a heap block" if stop.reason == OVERRUN else "of freed memory"
            message = f"{verb} {where}"
            return Finding(kind=kind, message=message, sites=[self._site(verb, stop.frames, path)])
        segfault = stop.reason in (signal.SIGSEGV, signal.SIGBUS)
        near = segfault and stop.signal_code != _SI_KERNEL and abs(stop.position) < _REACH_OF_AN_INDEX
        if stop.reason == BAD_ACCESS or (near and self._arena.regions):
            site = self._site("write" if stop.is_write else "read", stop.frames, path)
            return self._out_of_bounds(stop.position, stop.is_write, site)
        sites = [self._site("at", stop.frames, path)]
        if stop.reason == signal.SIGPROF:
            if self._limit < _TELLING_SECONDS:
                raise self._out_of_time()
            return Finding(
                kind=Kind.TIMEOUT, message=f"still running after {self._limit:.0f} s of CPU time", sites=sites
            )
        if not stop.reason:
            return Finding(kind=Kind.CRASH, message=f"called exit({stop.exit_status}) and did not return", sites=sites)
        cause = _CAUSES.get(signal.Signals(stop.reason), "") if stop.reason < signal.SIGRTMIN else ""
        if segfault and stop.signal_code == _SI_KERNEL:
            cause = "a wild pointer, or a misaligned vector access"
        elif segfault:
            target = "a null pointer" if stop.address < 1 << 16 else "a wild pointer, or past the end of the stack"
            cause = f"a {'write' if stop.is_write else 'read'} through {target}"
        return Finding(kind=Kind.CRASH, message=": ".join(filter(None, [signal_name(stop.reason), cause])), sites=sites)

    def _out_of_bounds(self, position: int, is_write: bool, site: Site) -> Finding:
        kind, verb = _ACCESSES[is_write]
        if not 0 <= position < self._arena.size:
            return Finding(kind=kind, message=f"{verb} far outside every buffer", sites=[site])
        buffer = self._arena.nearest(position)
        index = (position - self._arena.first_cell(buffer)) // buffer.dtype.itemsize
        in_gap = 0 <= index < buffer.extent - buffer.offset
        where = "in a gap of the view" if in_gap else f"outside its {buffer.size} elements"
        message = f"{verb} of {buffer.name}[{index}], {where}"
        return Finding(kind=kind, message=message, sites=[site], buffer=buffer.name, index=[index])

    def _at_cell(self, kind: Kind, buffer: Buffer, mask: Array, predicate: str) -> Finding:
        flat = int(np.argmax(mask))
        index = [int(coordinate) for coordinate in np.unravel_index(flat, buffer.shape)]
        message = f"{buffer.name}[{', '.join(map(str, index))}] {predicate}"
        return Finding(
            kind=kind, message=message, sites=[self._writer(buffer.name, flat)], buffer=buffer.name, index=index
        )

    def _modified_inputs(self, first: Run) -> Iterator[Finding]:
        aliased = {buffer.aliases for buffer in self._case.buffers}
        for buffer in self._case.buffers:
            if buffer.role == Role.IN and buffer.name not in aliased and buffer.aliases is None:
                changed = (first.cells[buffer.name] != to_bytes(self._inputs[buffer.name], buffer.dtype)).any(-1)
                stored = changed if changed.any() else self._writers[buffer.name] != 0
                if stored.any():
                    yield self._at_cell(Kind.INPUT_MODIFIED, buffer, stored, "is written, but is declared `in`")

    def _written(self, buffer: Buffer, first: Run, second: Run) -> Array:
        """Stores that the checked build saw, and changes that it cannot see, such as the C library's."""
        written = self._writers[buffer.name] != 0
        if buffer.is_input or buffer.fill is not None:
            start = self._inputs[buffer.name] if buffer.is_input else np.array(buffer.fill)
            return np.asarray(written | (first.cells[buffer.name] != to_bytes(start, buffer.dtype)).any(-1))
        if buffer.aliases is None:
            for result, poison in zip((first, second), _POISONS, strict=True):
                written = written | (result.cells[buffer.name] != poison).any(-1)
        return np.asarray(written)

    def _unsteady(self, written: Mapping[str, Array], first: Run, second: Run, checked: Run) -> Iterator[Finding]:
        def difference(one: Run, other: Run) -> tuple[Buffer, Array] | None:
            for buffer in () if one.stop or other.stop else self._case.outputs:
                mask = (one.cells[buffer.name] != other.cells[buffer.name]).any(-1) & written[buffer.name]
                if mask.any():
                    return buffer, mask
            return None

        from_poison, from_build = difference(first, second), difference(first, checked)
        if not (from_poison or from_build):
            return
        # The builds may differ in rounding alone. Only a change of the locals' first values tells.
        from_locals = difference(checked, self._run(self._zeroed_locals(), _POISONS[0]))
        if from_locals and not difference(checked, self._run(self._checked, _POISONS[0])):
            yield self._at_cell(Kind.UNINITIALIZED_READ, *from_locals, "depends on a local variable that is never set")
            return
        if from_poison or from_locals:
            if again := difference(first, self._run(self._plain, _POISONS[0])):
                yield self._at_cell(Kind.NONDETERMINISM, *again, "differs between two runs on the same inputs")
            elif from_poison and self._calls > 1 and not difference(first, self._run(self._plain, _POISONS[1])):
                yield self._at_cell(Kind.NONDETERMINISM, *from_poison, "differs at the second call: state is kept")
            elif from_poison:
                yield self._at_cell(Kind.UNINITIALIZED_READ, *from_poison, "depends on memory that was never written")

    def _zeroed_locals(self) -> Path:
        return library.link(self._build, native_objects.checked(self._build, locals_start_as="zero"))
