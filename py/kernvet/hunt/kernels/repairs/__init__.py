"""Small edits that often mend a fault of some kind. They are guesses, likeliest first: only the review decides."""

from collections.abc import Iterator, Mapping

from kernvet.hunt.kernels.repairs import compiled, ptx, triton
from kernvet.hunt.kernels.repairs.fault import OF_MEMORY, Fault
from kernvet.hunt.kernels.workspace import launches
from kernvet.hunt.patches import Change
from kernvet.spec.kernel import Language

__all__ = ["OF_MEMORY", "Fault", "for_fault"]


def for_fault(fault: Fault, texts: Mapping[str, str]) -> Iterator[Change]:
    languages = {launch.language for launch in launches(fault.kernel)}
    seen = set()
    for name, text in texts.items():
        if name.endswith(".py"):
            found = triton.repairs(fault, name, text) if Language.TRITON in languages else iter(())
        else:
            found = (ptx if name.endswith(".ptx") else compiled).repairs(fault, name, text)
        for summary, repaired in found:
            if repaired != text and repaired not in seen:
                seen.add(repaired)
                yield Change(summary, {name: repaired})
