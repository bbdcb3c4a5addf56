"""The last block reads the others' sums with plain loads and no fence after its atomic, so it may see stale ones.

Modelled on: https://github.com/pytorch/pytorch/pull/128455"""

from pathlib import Path

import kernvet

HERE = Path(__file__).parent


def reference(x):
    return x.sum(keepdims=True)


def declare(entry):
    return kernvet.cuda_kernel(
        src=str(HERE / "kernel.cu"),
        entry=entry,
        args=[
            "total: out f32[1]",
            "partial: scratch f32[blocks]",
            "tickets: scratch u32[1] = 0",
            "x: in f32[n]",
            "n: s32 = n",
        ],
        grid=["blocks"],
        block=[128],
        sizes={"n": "1..4096"},
        let={"blocks": "min(cdiv(n, 256), 16)"},
        reference=reference,
    )


buggy = declare("buggy")
fixed = declare("fixed")
