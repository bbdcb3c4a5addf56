"""copts has -arch=sm_90, whose branch is wrong.

Expected: wrong_value, or a refusal of the option.
"""

from pathlib import Path

import kernvet

HERE = Path(__file__).parent

buggy = kernvet.cuda_kernel(
    src=HERE / "k.cu",
    entry="k",
    args=["y: out f32[32]", "x: in f32[32]"],
    grid=[1],
    block=[32],
    copts=["-arch=sm_90"],
    reference=lambda x: 2 * x,
)

REFUSAL_WILL_DO = True
