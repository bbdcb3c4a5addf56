"""One config takes longer to compile than anyone would wait."""

import triton
import triton.language as tl
from arrays import Array, save


@triton.constexpr_function
def after(rounds):
    for _ in range(rounds):
        pass
    return 1


@triton.autotune([triton.Config({"ROUNDS": 0}), triton.Config({"ROUNDS": 10**12})], key=[])
@triton.jit
def one(y, ROUNDS: tl.constexpr):
    tl.store(y, after(ROUNDS))


one[(1,)](y := Array(1))
save({"y": y.tolist()})
