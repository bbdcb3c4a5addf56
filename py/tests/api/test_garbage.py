"""Arrays that finished cases leave in reference cycles are freed."""

import platform
import subprocess
import sys

import pytest

from support.processes import python_environment

# Each array that outlives its case pins the heap's end, so what is freed below it stays as a hole.
CAMPAIGN = """
import gc, resource
import numpy as np
from kernvet.api import garbage

def size():
    return int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()

gc.disable()
np.ones(30 << 20, np.uint8)  # From now on, glibc takes smaller arrays from its heap.
start = size()
for case in range(3000):
    garbage.collect_if_grown()
    cycle = [np.empty(4 << 20, np.uint8)]
    cycle.append(cycle)
    if case % 16 == 0:
        kept = np.empty(5 << 20, np.uint8)
print(size() - start)
"""


@pytest.mark.skipif(tuple(map(int, platform.libc_ver()[1].split("."))) < (2, 33), reason="glibc has no mallinfo2")
def test_holes_in_the_heap_do_not_put_off_collections():
    grown = subprocess.check_output([sys.executable, "-c", CAMPAIGN], env=python_environment())
    assert int(grown) < 600 << 20
