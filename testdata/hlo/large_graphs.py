"""Large graphs with a small module planted in the middle."""

import random

# Each reads `{x}`, an s32[6,2], and defines `planted`, another.
SHIFTED_UPDATE = """
  flipped = s32[6,2] negate({x})
  rows = s32[5,2] slice(flipped), slice={{[0:5], [0:2]}}
  shifted = s32[6,2] dynamic-update-slice(flipped, rows, one, zero)
  lifted = s32[1,6,2] reshape(shifted)
  held = s32[1,6,2] opt-barrier(lifted)
  planted = s32[6,2] reshape(held)
"""
SLICE_OF_A_SLICE = """
  outer = s32[3,2] dynamic-slice({x}, i, zero), dynamic_slice_sizes={{3,2}}
  inner = s32[2,2] dynamic-slice(outer, j, zero), dynamic_slice_sizes={{2,2}}
  planted = s32[6,2] concatenate(inner, inner, inner), dimensions={{0}}
"""
FAULTS = {"shifted_update": SHIFTED_UPDATE, "slice_of_a_slice": SLICE_OF_A_SLICE}


def planted(fault, instructions, seed=0):
    """The rest is a chain of steps that can be undone, so a wrong value reaches the result."""
    rng = random.Random(seed)
    lines = [f"  {name} = s32[6,2] parameter({number})" for number, name in enumerate(("x", "y", "z"))]
    lines += ["  i = s32[] parameter(3)", "  j = s32[] parameter(4)"]
    lines += ["  zero = s32[] constant(0)", "  one = s32[] constant(1)"]
    last = "x"
    for number in range(instructions):
        if number == instructions * 5 // 8:
            lines += [f"  before = s32[6,2] opt-barrier({last})", FAULTS[fault].format(x="before")]
            last = "planted"
        if number % 50 == 49:
            step = f"opt-barrier({last})"
        else:
            step = rng.choice([f"{op}({last}, {other})" for op in ("add", "xor", "subtract") for other in "yz"])
        lines.append(f"  v{number} = s32[6,2] {step}")
        last = f"v{number}"
    return "\n".join(["HloModule large", "ENTRY main {", *lines, "}"])
