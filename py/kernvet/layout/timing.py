"""Compares the speed of two binaries.

With hardware counters they run in turn, and their cycles are compared. Without, both run at once, pinned to one core,
so that whatever else the machine is doing slows them alike.
"""

import contextlib
import math
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernvet.layout import perf
from kernvet.layout.workload import Workload
from kernvet.spec.proto.layout_pb2 import Timing
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import Crashed
from kernvet.support.workers.group import Group

CONFIDENCE = 0.99
# With fewer, not even the whole range of the gains holds their median with that confidence.
FEWEST_PAIRS = 8
_BRIEF_PAIRS = 16
_USUAL_PAIRS = 24
_MOST_PAIRS = 192
# More pairs are run until the interval is this narrow. Stopping by its width, not its place, adds no false alarms.
_WIDTH = 0.015
_MOST_ROUNDS = 1 << 30
_SECONDS_A_RUN = 0.025
_SYSTEM = Path("/sys/devices/system/cpu")


class _Run(NamedTuple):
    seconds: float
    counters: Mapping[str, int]


def compare(before: Path, after: Path, workload: Workload, deadline: Deadline, is_brief: bool = False) -> Timing:
    cores = sorted(os.sched_getaffinity(0))
    # Tests that run side by side should not all choose the same core.
    bench = _Bench(workload, cores[os.getpid() % len(cores)], deadline, perf.has_counters())
    seconds = bench.calibrate(before)
    affordable = deadline.seconds_for(budget.TIMING) / (2 * seconds)
    brief = _BRIEF_PAIRS * _SECONDS_A_RUN / seconds
    most = max(FEWEST_PAIRS, min(affordable, *((brief, _BRIEF_PAIRS) if is_brief else (_MOST_PAIRS,))))
    pairs: list[list[_Run]] = []
    while True:
        # They take turns to start first.
        pairs += [bench.run([before, after]), bench.run([after, before])[::-1]]
        if len(pairs) >= min(most, _USUAL_PAIRS):
            timing = _summary_of(pairs)
            if len(pairs) >= most or timing.gain_high - timing.gain_low <= _WIDTH:
                return timing


def _summary_of(pairs: Sequence[Sequence[_Run]]) -> Timing:
    timing = summarize([[run.seconds for run in pair] for pair in pairs])
    events = set.intersection(*(set(run.counters) for pair in pairs for run in pair))
    if perf.CYCLES in events:
        cycles = summarize([[run.counters[perf.CYCLES] for run in pair] for pair in pairs])
        timing.gain, timing.gain_low, timing.gain_high = cycles.gain, cycles.gain_low, cycles.gain_high
        timing.clock = "cycles"
    for side, medians in enumerate((timing.counters_before, timing.counters_after)):
        medians.update({event: statistics.median_low(pair[side].counters[event] for pair in pairs) for event in events})
    timing.uncontrolled.extend(_uncontrolled())
    return timing


def summarize(pairs: Sequence[Sequence[float]]) -> Timing:
    """The median gain, in the sign test's interval, which assumes nothing about the shape of the noise."""
    gains = sorted(1 - after / before for before, after in pairs)
    n = len(gains)
    if n < FEWEST_PAIRS:
        raise ValueError(f"{n} pairs are too few for an interval")
    dropped, tail = 0, 1 + n
    while 2 * tail / 2**n <= 1 - CONFIDENCE:
        dropped += 1
        tail += math.comb(n, dropped + 1)
    return Timing(
        pairs=n,
        seconds_before=statistics.median(before for before, _ in pairs),
        seconds_after=statistics.median(after for _, after in pairs),
        gain=statistics.median(gains),
        gain_low=gains[dropped],
        gain_high=gains[-1 - dropped],
        confidence=CONFIDENCE,
        clock="CPU time",
    )


@dataclass
class _Bench:
    workload: Workload
    core: int
    deadline: Deadline
    has_counters: bool
    rounds: int = 1

    def calibrate(self, program: Path) -> float:
        """Finds enough rounds to dwarf the start of a process, and gives the seconds that they take."""
        while True:
            seconds = self._run_together([program], counting=False)[0].seconds
            if not self.workload.repeats or seconds > 0.7 * _SECONDS_A_RUN or self.rounds > _MOST_ROUNDS:
                return seconds
            self.rounds = math.ceil(self.rounds * _SECONDS_A_RUN / seconds)

    def run(self, programs: Sequence[Path]) -> list[_Run]:
        if self.has_counters:
            return [self._run_together([program], counting=True)[0] for program in programs]
        return self._run_together(programs, counting=False)

    def _run_together(self, programs: Sequence[Path], counting: bool) -> list[_Run]:
        with contextlib.ExitStack() as stack:
            folders = [stack.enter_context(self.workload.folder(program)) for program in programs]
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            processes = []
            with _pinned(self.core):
                for folder in folders:
                    source = stack.enter_context(open(self.workload.standard_input or os.devnull, "rb"))
                    command = [*(perf.counting(folder) if counting else ()), *self.workload.command(self.rounds)]
                    group = Group(command, None, cwd=folder, stdin=source, **quiet)
                    stack.callback(group.end)
                    processes.append(group.process)
            return [
                _Run(_cpu_seconds(process, self.deadline), perf.counted(folder) if counting else {})
                for process, folder in zip(processes, folders, strict=True)
            ]


@contextlib.contextmanager
def _pinned(core: int) -> Iterator[None]:
    """Children inherit this thread's core."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _cpu_seconds(process: subprocess.Popen[bytes], deadline: Deadline) -> float:
    while True:
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            break
        deadline.check("timing the two layouts")
        time.sleep(0.005)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise Crashed.of("a timed run", process.returncode, "")
    return max(usage.ru_utime + usage.ru_stime, 1e-6)


def _uncontrolled() -> list[str]:
    """Sources of noise that this machine does not show to be off."""
    switches = {
        "turbo": {_SYSTEM / "intel_pstate/no_turbo": "1", _SYSTEM / "cpufreq/boost": "0"},
        "SMT": {_SYSTEM / "smt/control": "off"},
        "ASLR": {Path("/proc/sys/kernel/randomize_va_space"): "0"},
    }
    still_on = [name for name, files in switches.items() if not any(_reads(*file) for file in files.items())]
    return [*still_on, "other processes"]


def _reads(path: Path, text: str) -> bool:
    try:
        return path.read_text().strip() == text
    except OSError:
        return False
