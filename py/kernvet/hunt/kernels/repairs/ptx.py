"""Repairs for PTX text: a barrier."""

import re
from collections.abc import Iterator

from kernvet.hunt.kernels.repairs.fault import Fault, Repair
from kernvet.spec.verdicts import Kind

_SHARED_LOAD = re.compile(r"\bld[.\w]*\.shared\b")


def repairs(fault: Fault, file: str, text: str) -> Iterator[Repair]:
    if fault.finding.kind not in (Kind.RACE, Kind.UNINITIALIZED_READ):
        return
    lines = text.split("\n")
    # Where the PTX has `.loc`, a finding names lines of its source, which is not at hand.
    sites = fault.lines_in(file) or [number for number, line in enumerate(lines, 1) if _SHARED_LOAD.search(line)]
    for where, shift in (("before", -1), ("after", 0)):
        for number in sorted(sites):
            line, position = lines[number - 1], number + shift
            barrier = line[: len(line) - len(line.lstrip())] + "bar.sync 0;"
            yield f"add a barrier {where} line {number}", "\n".join([*lines[:position], barrier, *lines[position:]])
