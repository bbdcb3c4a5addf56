"""Runs and checks one launch."""

import ctypes
import sys
from functools import cache, partial

from kernvet import ptx
from kernvet.frontends import symbols
from kernvet.ptx.memory.region import WasWritten
from kernvet.ptx.simt.live import Live, LiveOutcome
from kernvet.spec.case import Case
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.virtual_gpu import hazards, reproducer, worlds
from kernvet.virtual_gpu.allocations import Access, Allocation
from kernvet.virtual_gpu.bindings import Binding
from kernvet.virtual_gpu.commits import Commit
from kernvet.virtual_gpu.explanations import explained
from kernvet.virtual_gpu.journal import Event
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Ending, Launch, Observer
from kernvet.virtual_gpu.repeats import Repeats
from kernvet.virtual_gpu.reporter import Reporter
from kernvet.virtual_gpu.streams import Stream, Streams
from kernvet.virtual_gpu.worlds import World

# By kernel, the positions of the parameters that it has been seen to write through.
_written: dict[str, set[int]] = {}
_repeats = Repeats()


@cache
def name_of(entry: str) -> str:
    return symbols.short_name(entry)


def _for_reasoning(launch: Launch) -> ptx.Module:
    from kernvet.frontends.ptx import routines

    return routines.with_markers(launch.module, launch.entry)


class Execution:
    def __init__(self, launch: Launch, stream: Stream, memory: Memory, streams: Streams, reporter: Reporter) -> None:
        self._launch, self._stream, self._memory = launch, stream, memory
        self._streams, self._reporter = streams, reporter
        self._name = name_of(launch.entry)
        self._deadline: Deadline = (launch.trial and launch.trial.deadline) or reporter.deadline
        self._case = Case("", (), {}, launch.grid, launch.block, launch.shared_bytes)

    def run(self, observer: Observer | None) -> Ending:
        launch, reporter = self._launch, self._reporter
        self._deadline.check("waiting to launch the kernel")
        if (earlier := _repeats.accesses_of(launch, self._streams.are_many)) is not None:
            # Only its order against other streams is new.
            reporter.journal.add(Event.RAN, self._name)
            self._order(earlier)
            return Ending.RAN
        written = _written.setdefault(launch.entry, set())
        binding = Binding(self._memory, launch, written, self._streams.are_many, self._survives)
        live = Live(launch.parameters, binding, is_cooperative=launch.is_cooperative)
        try:
            outcome = self._run(binding, live)
            reporter.journal.add(Event.RAN, self._name)
            if outcome.printed:
                _print(b"".join(outcome.printed))
            faults = self._report(binding, live, outcome)
            commit = Commit(launch, self._name, binding, outcome, self._memory, reporter)
            commit.prepare(live, partial(self._run_in_world, binding, outcome))
        except BaseException:
            live.show(None)
            raise
        live.show(outcome)
        has_changed, accesses = commit.settle(), commit.accesses(self._streams.are_many)
        self._order(accesses)
        if observer:
            names = {binding.allocations[address]: name for address, name in binding.names.items()}
            observer.launched(launch, names, [allocation for allocation, access in accesses if access.is_write])
        is_silent = not (has_changed or outcome.printed or launch.trial) and all(map(self._survives, faults))
        if outcome.is_whole and is_silent and not self._memory.is_open_to_host:
            _repeats.note(launch, self._streams.are_many, binding.allocations.values(), accesses)
        return Ending.RAN if outcome.is_whole else Ending.FAULTED

    def _survives(self, finding: Finding) -> bool:
        return self._reporter.goes_on_after(explained(finding, self._launch, self._name, None))

    def _run(self, binding: Binding, live: Live) -> LiveOutcome:
        launch, is_checked = self._launch, binding.world is worlds.ACTUAL
        reasoning = partial(_for_reasoning, launch)
        while True:
            try:
                outcome = ptx.launch(
                    launch.module, launch.entry, self._case, live, EXACT, self._deadline, is_checked, None, reasoning
                )
            except WasWritten as signal:
                binding.note_written(signal.args[0])
            else:
                assert isinstance(outcome, LiveOutcome)
                return outcome

    def _run_in_world(self, binding: Binding, actual: LiveOutcome, number: int) -> LiveOutcome:
        binding.world = World(number)
        # Garbage that bounds a loop need not be waited for.
        return self._run(
            binding, Live(self._launch.parameters, binding, 4 * actual.rounds + 1000, self._launch.is_cooperative)
        )

    def _report(self, binding: Binding, live: Live, outcome: LiveOutcome) -> list[Finding]:
        # After an access that was left out, any other fault may be of our making.
        faults = [*binding.strays.values(), *(outcome.faults if not (binding.strays and outcome.is_whole) else ())]
        for fault in faults:
            live.show(None)
            save = partial(reproducer.save, reproducer.Snapshot(self._launch, binding, self._memory, is_copied=False))
            self._reporter.report(explained(fault, self._launch, self._name, binding), save)
        if not outcome.is_whole:
            self._reporter.trusts_memory = False
        return faults

    def _order(self, accesses: list[tuple[Allocation, Access]]) -> None:
        stream, tick = self._stream, self._streams.begin(self._stream)
        for allocation, access in accesses:
            own = access._replace(stream=stream.handle, tick=tick, caller=self._launch.caller)
            if race := hazards.race_of(self._streams, stream, allocation, own):
                self._reporter.report(race)


def _print(text: bytes) -> None:
    """After what the program has printed, which may still be in Python's buffer or in C's."""
    sys.stdout.flush()
    libc = ctypes.CDLL(None)
    libc.fwrite(text, ctypes.c_size_t(1), ctypes.c_size_t(len(text)), stdout := ctypes.c_void_p.in_dll(libc, "stdout"))
    libc.fflush(stdout)
