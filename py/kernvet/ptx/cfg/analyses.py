"""All that is worked out about a function once, and kept with it."""

from functools import cached_property
from typing import Any

from kernvet.ptx.cfg.flow import Flow
from kernvet.ptx.cfg.in_flight import early_uses, unfenced_products
from kernvet.ptx.cfg.uses import Uses
from kernvet.ptx.parse.syntax import Function, Instruction


class Analyses:
    def __init__(self, function: Function) -> None:
        self.flow = Flow(function)
        # The function's decoded forms.
        self.decoded: dict[object, Any] = {}

    @cached_property
    def uses(self) -> Uses:
        return Uses(self.flow)

    @cached_property
    def early_uses(self) -> dict[Instruction, set[Instruction]]:
        return early_uses(self.flow)

    @cached_property
    def works_in_pairs(self) -> bool:
        return any("cta_group::2" in each.modifiers for each in self.flow.function.body or ())

    @cached_property
    def watched_products(self) -> set[Instruction]:
        """Those that may be misused, so that a run must keep track of them."""
        return unfenced_products(self.flow).union(*self.early_uses.values())


def analyses_of(function: Function) -> Analyses:
    if not isinstance(function.prepared, Analyses):
        function.prepared = Analyses(function)
    return function.prepared
