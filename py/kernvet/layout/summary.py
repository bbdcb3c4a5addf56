"""A layout's measurements in words."""

from kernvet.layout.gain import gain_of, interval
from kernvet.spec.proto.layout_pb2 import Layout, Simulation, Timing
from kernvet.support.text import counted, shown

_METHODS = {"CPU time": "sharing one core", "cycles": "on one core", "GPU time": "on the device"}


def summarize(layout: Layout) -> list[str]:
    """Covers the steps that were reached."""
    if not layout.HasField("before"):
        return []
    if not layout.blocks:
        return ["nothing to reorder: no generated code ran, only the libraries of the runtime"]
    before, after = _figures(layout.before), _figures(layout.after)
    ran = (
        f"{layout.hot_blocks:,} of {counted(layout.blocks, 'block')} ran in {counted(layout.hot_functions, 'function')}"
    )
    lines = []
    if not layout.reordered:
        figures = ", ".join(f"{name} {_number(value)}" for name, value in before.items())
        lines += [
            f"nothing to reorder: {ran}, already in {layout.policy}'s order",
            f"baseline, simulated on held-out inputs: {figures}",
        ]
    elif layout.HasField("after"):
        changes = ", ".join(f"{name} {_change(value, after[name])}" for name, value in before.items())
        product = "PTX" if layout.before.warps else "binary"
        lines += [
            f"reordered by {layout.policy}: {ran}; order verified in the {product}, outputs identical",
            f"simulated on held-out inputs: {changes}",
        ]
    if layout.HasField("timing"):
        timing = layout.timing
        lines.append(_time(timing))
        if counters := sorted(timing.counters_before.items()):
            changes = ", ".join(f"{name} {_change(count, timing.counters_after[name])}" for name, count in counters)
            lines.append(f"counted: {changes}")
        lines.append(f"not controlled: {', '.join(timing.uncontrolled)}")
    if layout.files:
        lines.append(f"saved: {', '.join(map(shown, layout.files))}")
    return lines


def _figures(counts: Simulation) -> dict[str, float]:
    if counts.warps:
        return {
            "taken branches per warp": counts.taken_branches / counts.warps,
            "instructions per warp": counts.instructions / counts.warps,
        }
    return {
        "taken branches": counts.taken_branches,
        "I-cache misses": counts.instruction_cache_misses,
        "I-TLB misses": counts.instruction_tlb_misses,
        "instructions": counts.instructions,
    }


def _number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _change(before: float, after: float) -> str:
    return f"{_number(before)} -> {_number(after)} ({0 - gain_of(before, after):+.1%})"


def _time(timing: Timing) -> str:
    if timing.gain_low > 0:
        outcome = f"{timing.gain:.1%} less"
    elif timing.gain_high < 0:
        outcome = f"{-timing.gain:.1%} more"
    else:
        outcome = "no measurable difference"
    return (
        f"{timing.clock}: {outcome} (gain's {interval(timing)}; {timing.pairs} pairs of runs {_METHODS[timing.clock]})"
    )
