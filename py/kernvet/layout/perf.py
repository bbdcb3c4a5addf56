"""Runs a program under Linux's perf, where the processor has counters or branch records."""

import shutil
from functools import cache
from pathlib import Path

from kernvet.layout import perf_data
from kernvet.layout.profile import Profile
from kernvet.layout.workload import Workload
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.workers import Crashed, TimedOut, run_tool, scratch

CYCLES = "cycles"
_EVENTS = (CYCLES, "stalled-cycles-frontend", "L1-icache-load-misses", "iTLB-load-misses")
_COUNTS = "kernvet-counts.csv"
_RECORDING = "kernvet-perf.data"
# A prime, so that samples do not keep step with a loop.
_PERIOD = 100_003
_PROBE_SECONDS = 20.0


@cache
def has_counters() -> bool:
    if not shutil.which("perf"):
        return False
    with scratch.folder() as folder:
        try:
            done = run_tool([*counting(folder), "true"], _PROBE_SECONDS)
        except (InputError, TimedOut):
            return False
        return not done.returncode and CYCLES in counted(folder)


def counting(folder: Path) -> list[str]:
    """Goes before a command."""
    return ["perf", "stat", "-x,", "-e", ",".join(f"{event}:u" for event in _EVENTS), "-o", str(folder / _COUNTS), "--"]


def counted(folder: Path) -> dict[str, int]:
    """Events that this processor lacks are left out. A hybrid one has a line for each kind of core."""
    counts: dict[str, int] = {}
    path = folder / _COUNTS
    for line in path.read_text(errors="replace").splitlines() if path.is_file() else ():
        value, _, name, *_ = (*line.split(","), "", "")
        event = name.split("/")[1] if "/" in name else name
        if value.isdecimal() and int(value) and (event := event.partition(":")[0]) in _EVENTS:
            counts[event] = counts.get(event, 0) + int(value)
    return counts


def record(program: Path, workload: Workload, deadline: Deadline) -> Profile:
    remedy = "It needs a processor with branch records, such as Intel's LBR. The default profiler, callgrind, does not."
    if not shutil.which("perf"):
        raise InputError("perf is not on PATH", "profiler", remedy)
    with workload.folder(program) as folder:
        tool = ["perf", "record", "-N", "-e", "cycles:u", "-j", "any,u", "-c", str(_PERIOD), "-o", _RECORDING, "--"]
        try:
            workload.start(folder, "perf record", deadline.seconds_left, tool)
        except Crashed as crash:
            raise InputError(crash.message, "profiler", f"{crash.remedy}\n  {remedy}") from None
        profile = perf_data.read(folder / _RECORDING, program.resolve())
    profile.name = workload.name
    return profile
