"""Compares the CPU time of two binaries.

Both run at once, pinned to one core, so that whatever else the machine is doing slows them alike.
"""

import contextlib
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernvet.layout.workload import Workload
from kernvet.spec.proto.layout_pb2 import Timing
from kernvet.spec.settings import Deadline
from kernvet.workers import Crashed
from kernvet.workers.group import Group

CONFIDENCE = 0.99
# With fewer, not even the whole range of the gains holds their median with that confidence.
FEWEST_PAIRS = 8
_MOST_PAIRS = 24
_MOST_ROUNDS = 1 << 30
_SECONDS_A_RUN = 0.025
_SECONDS_IN_ALL = 2 * _MOST_PAIRS * _SECONDS_A_RUN
_SYSTEM = Path("/sys/devices/system/cpu")


def compare(before: Path, after: Path, workload: Workload, deadline: Deadline) -> Timing:
    cores = sorted(os.sched_getaffinity(0))
    # Tests that run side by side should not all choose the same core.
    core = cores[os.getpid() % len(cores)]
    rounds, seconds = _calibrate(before, workload, core, deadline)
    count = max(FEWEST_PAIRS, min(_MOST_PAIRS, 2 * round(_SECONDS_IN_ALL / seconds / 4)))
    commands = [workload.command(program, rounds) for program in (before, after)]
    pairs = []
    for number in range(count):
        turn = -1 if number % 2 else 1  # they take turns to start first
        pairs.append(_run_together(commands[::turn], core, deadline)[::turn])
    timing = summarize(pairs)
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
    )


def _calibrate(program: Path, workload: Workload, core: int, deadline: Deadline) -> tuple[int, float]:
    """Enough rounds to dwarf the start of a process, and the seconds that they take."""
    rounds = 1
    while True:
        [seconds] = _run_together([workload.command(program, rounds)], core, deadline)
        if not workload.repeats or seconds > 0.7 * _SECONDS_A_RUN or rounds > _MOST_ROUNDS:
            return rounds, seconds
        rounds = math.ceil(rounds * _SECONDS_A_RUN / seconds)


def _run_together(commands: Sequence[Sequence[str]], core: int, deadline: Deadline) -> list[float]:
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory(prefix="kernvet-")) for _ in commands]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        processes = []
        with _pinned(core):
            for command, folder in zip(commands, folders, strict=True):
                group = Group(command, None, cwd=folder, **quiet)
                stack.callback(group.end)
                processes.append(group.process)
        return [_cpu_seconds(process, deadline) for process in processes]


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
