"""Judges a measurement against `min_gain`. A single timing never decides."""

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.layout_pb2 import Layout, Timing
from kernvet.spec.verdicts import Kind


def gain_of(before: float, after: float) -> float:
    return 1 - after / (before or 1) if after != before else 0.0


def interval(timing: Timing) -> str:
    return f"{timing.confidence:.0%} interval {timing.gain_low:+.1%} to {timing.gain_high:+.1%}"


def shortfall(layout: Layout, min_gain: float) -> Finding | None:
    """The time decides if its whole interval lies on one side of `min_gain`, and simulated taken branches if not."""
    timing = layout.timing
    branches = gain_of(layout.before.taken_branches, layout.after.taken_branches)
    if not layout.reordered:
        reason = "there is nothing to reorder" if min_gain > 0 else ""
    elif not layout.HasField("timing"):
        reason = f"simulated taken branches gain {branches:+.1%}" if branches < min_gain else ""
    elif timing.gain_high < min_gain:
        reason = f"{timing.clock} gains {timing.gain:+.1%} ({interval(timing)})"
    elif timing.gain_low < min_gain and branches < min_gain:
        reason = f"simulated taken branches gain {branches:+.1%}, and {timing.clock} cannot tell ({interval(timing)})"
    else:
        reason = ""
    if not reason:
        return None
    return Finding(
        kind=Kind.INSUFFICIENT_GAIN,
        message=f"min_gain is {100 * min_gain:g}%, but {reason}",
        details=["Lower min_gain, or give `inputs` that take the branches that real data would."],
    )
