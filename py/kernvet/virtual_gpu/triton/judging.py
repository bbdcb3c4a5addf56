"""The findings that only autotuning has: configs that disagree, and an update that is made more than once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kernvet.frontends.triton.wrappers import definition
from kernvet.spec.dtypes import U8, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.text import counted
from kernvet.virtual_gpu import device, worlds
from kernvet.virtual_gpu.allocations import Allocation, Origin
from kernvet.virtual_gpu.callers import python_caller, sites_of, with_source
from kernvet.virtual_gpu.triton import comparison
from kernvet.virtual_gpu.triton.comparison import Difference
from kernvet.virtual_gpu.triton.states import Argument, State, arguments_of


@dataclass
class Result:
    """Of one config: the allocations that it wrote, just before its launch and just after."""

    config: str
    has_atomics: bool = False
    before: dict[Allocation, State] = field(default_factory=dict)
    after: dict[Allocation, State] = field(default_factory=dict)


class Judge:
    def __init__(self, kernel: Any, arguments: Mapping[str, Any]) -> None:
        self._kernel, self._gpu, self._caller = kernel, device.current(), python_caller()
        self._arguments = arguments_of(arguments, self._gpu.memory)
        # The cells that the winner writes and another config does not, and that config.
        self._undefined: list[tuple[Argument, Array, str]] = []

    @cached_property
    def _noise(self) -> comparison.Noise:
        return comparison.noise_of(each.cells(each.allocation) for each in self._arguments)

    def compare_configs(self, winner: Result, other: Result) -> None:
        """Memory must be as it was before either."""
        for argument in self._arguments if self._gpu.reporter.trusts_memory else ():
            allocation = argument.allocation
            if allocation not in winner.after and allocation not in other.after:
                continue
            before = argument.cells(allocation)
            first, second = (argument.cells(each.after.get(allocation, allocation)) for each in (winner, other))
            if difference := comparison.between_configs(before, first, second, self._noise, winner.has_atomics):
                details = [
                    f"It is {difference.first} with {winner.config}",
                    f"  and {difference.second} with {other.config}.",
                    "The autotuner may pick either on a GPU. Mend the kernel, or drop the config that is wrong.",
                ]
                self._report(Kind.NONDETERMINISM, "depends on the autotuner's config", argument, difference, details)
            elif (missing := comparison.left_undefined(before, first, second, self._noise)).any():
                self._undefined.append((argument, missing, other.config))

    def mark_undefined(self) -> None:
        """What any config leaves unwritten counts as unwritten, and is a finding if it reaches a result."""
        for argument, missing, config in self._undefined:
            allocation, site = argument.allocation, self._site(f"never written, with {config}, by")
            origin = Origin(allocation.label, allocation.allocated, Kind.UNWRITTEN_OUTPUT, self._kernel.__name__)
            origin = origin._replace(buffer=argument.name, site=site, launched=self._caller)
            worlds.undefine(allocation, argument.span, np.repeat(missing, argument.dtype.itemsize), origin)

    def compare_repeats(self, once: Result) -> None:
        """Memory must be as a second launch of the same config has left it."""
        for allocation, state in once.after.items() if self._gpu.reporter.trusts_memory else ():
            given = [each for each in self._arguments if each.allocation is allocation]
            for argument in (
                () if allocation.freed else given or [Argument("memory", allocation, 0, allocation.size, U8)]
            ):
                if difference := comparison.between_repeats(argument.cells(state), argument.cells(allocation)):
                    remedy = f'restore_value=["{argument.name}"]' if given else "a `pre_hook` that restores it"
                    details = [
                        f"It is {difference.first} after one run, and {difference.second} after two.",
                        "Autotuning runs every config many times on the caller's own tensors.",
                        f"Give @triton.autotune {remedy}, or `reset_to_zero` for a sum that starts at zero.",
                    ]
                    story = "is updated again by each of the autotuner's trials"
                    self._report(Kind.REPEATED_UPDATE, story, argument, difference, details)

    def _site(self, role: str) -> Site:
        file, line = definition(self._kernel)
        return Site(role=role, file=file, line=line)

    def _report(self, kind: Kind, story: str, argument: Argument, difference: Difference, details: list[str]) -> None:
        others = f", with {counted(difference.cells - 1, 'other cell')}," if difference.cells > 1 else ""
        message = f"{argument.name}[{difference.offset}]{others} {story}"
        finding = Finding(kind=kind, message=message, case=self._kernel.__name__, details=details)
        finding.buffer, finding.index[:] = argument.name, [difference.offset]
        finding.sites.extend([with_source(self._site("kernel")), *sites_of(self._caller, "launch")])
        self._gpu.report(finding)
