"""Writes a function again, with a marker for each routine and without the code that then goes unused."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernvet.frontends.ptx.routines.dataflow import Dataflow, Operation, Value, is_arithmetic, union
from kernvet.frontends.ptx.routines.matching import Call
from kernvet.ptx.cfg.flow import Block, results, sources
from kernvet.ptx.parse.syntax import (
    Function,
    Immediate,
    Instruction,
    Name,
    Operand,
    Register,
    Symbol,
    Variable,
    parts_of,
)
from kernvet.spec import dtypes
from kernvet.spec.dtypes import DType
from kernvet.values.terms import INLINED


def rewritten(dataflow: Dataflow, calls: Sequence[Call]) -> Function | None:
    function = _Rewriting(dataflow, calls).function()
    # A routine that works in local memory cannot be taken out if other code might see what it left there.
    shared = _local_variables(function.body or ())
    alone = [call for call in calls if not shared & _local_variables([i for s in call.steps for i in s.instructions])]
    if len(alone) == len(calls):
        return function
    return rewritten(dataflow, alone) if alone else None


def _local_variables(instructions: Sequence[Instruction]) -> set[Variable]:
    parts = (part for instruction in instructions for operand in instruction.operands for part in parts_of(operand))
    return {part.variable for part in parts if isinstance(part, Symbol) and part.variable.space == "local"}


class _Rewriting:
    def __init__(self, dataflow: Dataflow, calls: Sequence[Call]) -> None:
        self._dataflow = dataflow
        self._registers = list(dataflow.flow.function.registers)
        self._copies: dict[Value, Register] = {}
        self._skipped = {step.fork: step for call in calls for step in call.steps if step.fork}
        # What takes the place of the step that ends at each position, and what follows that.
        instead: dict[tuple[Block, int], list[Instruction]] = defaultdict(list)
        after: dict[tuple[Block, int], list[Instruction]] = defaultdict(list)
        for call in calls:
            instead[call.result.step.block, call.result.step.ready] += self._marker(call)
            if call.select and (select := call.select[0]).instruction:
                operands = select.outputs[0], call.select[1]
                instead[select.block, select.ready] = [replace(select.instruction, opcode="mov", operands=operands)]
        for (step, register), kept in self._copies.items():
            kind, place = f"b{dtypes.width(kept.dtype)}", dataflow.flow.function.place
            after[step.block, step.ready].append(Instruction("mov", (kind,), (kept, register), None, place))
        self._bodies = {
            block: [
                instruction
                for position, old in enumerate([[], *([each] for each in block.body)])
                for instruction in (*instead.get((block, position), old), *after.get((block, position), ()))
            ]
            for block in dataflow.blocks
        }

    def function(self) -> Function:
        live = self._liveness()
        while needed := [fork for fork, step in self._skipped.items() if self._is_needed(step, live)]:
            for fork in needed:
                del self._skipped[fork]
            live = self._liveness()
        function = copy.copy(self._dataflow.flow.function)
        body: list[Instruction] = []
        function.body, function.registers, function.prepared = body, self._registers, None
        function.labels, function.tables = {}, {}
        labels = {block: f"block {number}" for number, block in enumerate(live)}
        for block, label in labels.items():
            function.labels[label] = len(body)
            body += self._used(block, live)[0]
            body += self._ending(block, labels, function)
        return function

    def _register(self, dtype: DType) -> Register:
        number = 1 + max(register.number for register in self._registers)
        self._registers.append(Register(number, f"%marked{number}", dtype))
        return self._registers[-1]

    def _marker(self, call: Call) -> Iterator[Instruction]:
        dtype, shape, target = call.signature.dtype, call.shape, call.result.register
        place = call.result.step.instructions[-1].place._replace(instruction=INLINED + call.signature.name)

        def instruction(name: str, *operands: Operand) -> Instruction:
            opcode, *modifiers = name.split(".")
            return Instruction(opcode, (*modifiers, dtypes.name_of(dtype)), operands, None, place)

        for value in call.arguments:
            if value not in self._copies:
                self._copies[value] = self._register(dtype)
        first, *rest = (self._copies[value] for value in call.arguments)
        exponent = [] if shape.exponent is None else [Immediate(dtype.type(shape.exponent))]
        own = self._register(dtype)
        yield instruction(shape.before, own, first)
        yield instruction(f"kernvet.{call.signature.op.name.lower()}", own, own, *rest, *exponent)
        if shape.negated:
            yield instruction("neg", own, own)
        if call.fused and call.fused.instruction:
            yield instruction("add", target, own, call.fused.instruction.operands[3])
        else:
            yield instruction("mov", target, own)

    def _successors(self, block: Block) -> list[Block]:
        return [self._skipped[block].block] if block in self._skipped else block.successors

    def _is_needed(self, step: Operation, live: dict[Block, int]) -> bool:
        """Arms that hold a marker of their own may write more than they did."""
        written = union(results(instruction) for block in step.arms for instruction in self._bodies[block])
        return bool(written & live.get(step.block, 0))

    def _liveness(self) -> dict[Block, int]:
        """For the blocks that are still reached, in order."""
        reached = {self._dataflow.flow.entry, self._dataflow.flow.exit}
        for block in self._dataflow.blocks:
            reached.update(self._successors(block) if block in reached else ())
        live = {block: 0 for block in self._dataflow.blocks if block in reached}
        changed = True
        while changed:
            changed = False
            for block in reversed(live):
                needed = self._used(block, live)[1]
                changed |= needed != live[block]
                live[block] = needed
        return live

    def _used(self, block: Block, live: dict[Block, int]) -> tuple[list[Instruction], int]:
        """The instructions of the body that matter, and the registers that the block needs."""
        flow = self._dataflow.flow
        needed = flow.exit.live if block is flow.exit else union(live[other] for other in self._successors(block))
        needed |= sources(block.last) if block.last and block not in self._skipped else 0
        kept = []
        for instruction in reversed(self._bodies[block]):
            written = results(instruction)
            if written & needed or not (is_arithmetic(instruction) or instruction.opcode == "kernvet"):
                kept.append(instruction)
                needed = needed & ~(0 if instruction.guard else written) | sources(instruction)
        return kept[::-1], needed

    def _ending(self, block: Block, labels: dict[Block, str], function: Function) -> Iterator[Instruction]:
        targets = [labels[other] for other in self._successors(block)]
        last = None if block in self._skipped else block.last
        if last and last.opcode == "brx":
            function.tables[table := f"table of {labels[block]}"] = targets
            yield replace(last, operands=(*last.operands[:-1], Name(table)))
            return
        if last:
            yield replace(last, operands=(Name(targets[0]),)) if block.condition else last
        if targets:
            yield Instruction("bra", (), (Name(targets[-1]),), None, last.place if last else function.place)
