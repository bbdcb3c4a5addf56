"""How much of the machine this process may use."""

import contextlib
import math
import os
import resource
from pathlib import Path

from kernvet.support.errors import InputError

VARIABLE = "KERNVET_CORES"
_LEAST_BYTES_A_CHILD = 1 << 30
_CGROUP = Path("/sys/fs/cgroup")


def count() -> int:
    """A Bazel test has one core unless its rule grants more, and pytest-xdist's workers share them."""
    if given := os.environ.get(VARIABLE):
        if not given.isdecimal() or not int(given):
            raise InputError(f"expected a positive whole number, not `{given}`", VARIABLE)
        return int(given)
    if "TEST_TARGET" in os.environ:
        return 1
    cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return max(1, cores // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT") or 1))


def idle() -> int:
    """Of the whole machine, at this moment. Where there is none, another process would only slow this one."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        return max(0, (os.cpu_count() or 1) - running)
    return count() - 1


def has_memory_for(children: int) -> bool:
    """For processes that may grow to twice the most that this one has taken."""
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return free_bytes() > children * max(_LEAST_BYTES_A_CHILD, 2 * peak)


def free_bytes() -> int:
    free = 0
    with contextlib.suppress(OSError, ValueError, IndexError):
        free = 1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0])
        limit, used = (int((_CGROUP / name).read_text()) for name in ("memory.max", "memory.current"))
        free = min(free, limit - used)
    return free
