"""An in-place step is autotuned with no restore_value, so the first call at each size applies it many times."""

from pathlib import Path

import kernvet

HERE = Path(__file__).parent


def declare(entry):
    reference = kernvet.torch_kernel(src=HERE / "op.py", entry="reference")
    return kernvet.torch_kernel(
        src=HERE / "op.py",
        entry=entry,
        args=["weight: inout f32[n]", "grad: in f32[n]"],
        sizes={"n": [100, 700]},
        reference=reference,
    )


buggy, fixed = declare("buggy"), declare("fixed")
