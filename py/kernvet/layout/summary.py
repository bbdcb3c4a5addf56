"""A layout's measurements in words."""

from kernvet.layout.gain import gain_of, interval
from kernvet.spec.proto.layout_pb2 import Layout, Timing
from kernvet.spec.text import counted, shown


def summarize(layout: Layout) -> list[str]:
    """Covers the steps that were reached."""
    if not layout.HasField("before"):
        return []
    before, after = layout.before, layout.after
    ran = (
        f"{layout.hot_blocks:,} of {counted(layout.blocks, 'block')} ran in {counted(layout.hot_functions, 'function')}"
    )
    lines = []
    if not layout.reordered:
        lines += [
            f"nothing to reorder: {ran}, already in {layout.policy}'s order",
            f"baseline, simulated on held-out inputs: instructions {before.instructions:,}, "
            f"taken branches {before.taken_branches:,}, I-cache misses {before.instruction_cache_misses:,}",
        ]
    elif layout.HasField("after"):
        lines += [
            f"reordered by {layout.policy}: {ran}; order verified in the binary, outputs identical",
            f"simulated on held-out inputs: taken branches {_change(before.taken_branches, after.taken_branches)}, "
            f"I-cache misses {_change(before.instruction_cache_misses, after.instruction_cache_misses)}",
        ]
    if layout.HasField("timing"):
        lines += [_time(layout.timing), f"not controlled: {', '.join(layout.timing.uncontrolled)}"]
    if layout.files:
        lines.append(f"Propeller profiles: {', '.join(map(shown, layout.files))}")
    return lines


def _change(before: int, after: int) -> str:
    return f"{before:,} -> {after:,} ({0 - gain_of(before, after):+.1%})"


def _time(timing: Timing) -> str:
    if timing.gain_low > 0:
        outcome = f"{timing.gain:.1%} less"
    elif timing.gain_high < 0:
        outcome = f"{-timing.gain:.1%} more"
    else:
        outcome = "no measurable difference"
    return f"CPU time: {outcome} (gain's {interval(timing)}; {timing.pairs} pairs of runs sharing one core)"
