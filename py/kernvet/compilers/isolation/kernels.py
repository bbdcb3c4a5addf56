"""One step of an optimised module, such as a fusion, as a module that XLA:CPU runs as it is."""

import re
from functools import cached_property, partial

from kernvet import hlo
from kernvet.compilers.isolation.example import Example
from kernvet.frontends.hlo.modules import from_module
from kernvet.frontends.hlo.program import HloProgram
from kernvet.hlo import building, editing, printer, survey
from kernvet.spec.proto.figures_pb2 import Node
from kernvet.support.deadlines import Deadline

# Smaller constants stay, since they may be initial values or indices. Larger ones are weights.
_LARGEST_CONSTANT = 4096
_OP_NAME = re.compile(r'op_name="([^"]*)"')


def obstacle(step: hlo.Instruction) -> str:
    """Why it cannot run alone, if it cannot."""
    if unmodelled := survey.obstacle(step):
        return f"{survey.describe(unmodelled)} is not modelled"
    is_plain = all(not isinstance(each.shape, tuple) and each.shape.element != "token" for each in step.operands)
    return "" if is_plain else "they read tuples"


class Kernel:
    def __init__(self, step: hlo.Instruction) -> None:
        self.step = step
        # For a report to draw, if it is at fault.
        self.neighbours: list[Node] = []
        constants = {each for each in step.operands if each.opcode == "constant"}
        self._kept = {step, *(each for each in constants if survey.cells(each) <= _LARGEST_CONSTANT)}
        self._operands = [each for each in dict.fromkeys(step.operands) if each not in self._kept]
        self.module = _alone(step, self._operands)

    @cached_property
    def key(self) -> str:
        """The same for kernels that differ only in their names."""
        return printer.scheduled_text(building.module("key", editing.renumbered(self.module.entry, "")))

    @cached_property
    def program(self) -> HloProgram:
        return from_module(self.module, printer.scheduled_text(self.module))

    @property
    def is_library_call(self) -> bool:
        return self.step.attributes.get("kind") == "kCustom"

    @cached_property
    def origins(self) -> set[str]:
        """The names that its instructions had as written, if XLA was given no metadata."""
        inside = self.step.body.instructions if self.step.opcode == "fusion" else ()
        found = (_OP_NAME.search(each.attributes.get("metadata", "")) for each in (self.step, *inside))
        return {match[1].rpartition("/")[2] for match in found if match}

    def on_values_of(self, whole: Example, deadline: Deadline) -> Example:
        """With the operands that the reference gives it in the entry computation of `whole`."""
        return Example(self.module, whole.values(self._operands, deadline), lambda _: self.program)

    def opened(self, closed: Example, deadline: Deadline) -> Example:
        """A fusion's body, which is fused again whenever it runs, so that parts of it can be tried."""
        fusion = next(each for each in closed.module.entry.instructions if each.opcode == "fusion")
        body = building.module(closed.module.name, fusion.body)
        return Example(body, closed.values(fusion.operands, deadline), partial(_fused_like, self.step))


def _alone(step: hlo.Instruction, inputs: list[hlo.Instruction]) -> hlo.Module:
    new = {old: building.parameter(old.name, number, old.shape, old.place) for number, old in enumerate(inputs)}
    root = building.copied(step, [new.get(operand, operand) for operand in step.operands])
    return editing.as_scheduled("fusion", building.computation("step", list(new.values()), root))


def _fused_like(model: hlo.Instruction, body: hlo.Module) -> HloProgram:
    entry, attributes = body.entry, dict(model.attributes)
    if entry.root.shape != model.shape and attributes.get("kind") != "kCustom":
        # It says how to share the old shape among threads.
        attributes.pop("backend_config", None)
    operands = [building.copied(each, (), f"kernvet.operand{each.argument}") for each in entry.parameters]
    fusion = hlo.Instruction(model.name, "fusion", entry.root.shape, tuple(operands), model.place, attributes)
    fusion.called["calls"] = (entry,)
    module = _alone(fusion, operands)
    return from_module(module, printer.scheduled_text(module))
