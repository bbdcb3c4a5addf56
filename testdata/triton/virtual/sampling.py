"""More configs than there is time for, since each is slow to try."""

import time

import triton
import triton.language as tl
from arrays import Array, save

tried = []


def slowly(arguments, reset_only=False):
    if not reset_only:
        tried[-1].append(arguments["STEP"])
        time.sleep(0.4)


@triton.autotune([triton.Config({"STEP": step}) for step in range(1, 9)], key=["n"], pre_hook=slowly)
@triton.jit
def fill(y, n, STEP: tl.constexpr):
    for at in range(0, n * STEP, STEP):
        tl.store(y + at // STEP, 1)


for n in (2, 3):
    tried.append([])
    fill[(1,)](Array(n), n)
save({"tried": tried})
