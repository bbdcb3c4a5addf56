"""A function made ready to run: each instruction decoded once, into a closure."""

from dataclasses import replace

from kernvet.ptx.flow import Block, Flow
from kernvet.ptx.instructions import decode
from kernvet.ptx.instructions.decoder import Step
from kernvet.ptx.syntax import TYPES, Function, Instruction, Register
from kernvet.values.domain import Domain
from kernvet.values.exact import Exact

_PLAIN = frozenset({"rn", "ftz", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64"})


class Code:
    """Blocks are decoded when lanes first reach them, so a form that never runs need not be supported."""

    def __init__(self, flow: Flow, domain: Domain, fuses: bool = True) -> None:
        self.flow = flow
        self._fuses = fuses
        self._domain = domain
        self._steps: dict[Block, list[tuple[Instruction, Step]]] = {}

    def steps(self, block: Block) -> list[tuple[Instruction, Step]]:
        if block not in self._steps:
            body = block.body if self._fuses else [part for step in block.body for part in self._unfused(step)]
            self._steps[block] = [(step, decode(step, self.flow, self._domain)) for step in body]
        return self._steps[block]

    def _unfused(self, step: Instruction) -> list[Instruction]:
        if step.opcode != "fma" or step.guard or not _PLAIN.issuperset(step.modifiers):
            return [step]
        result, left, right, addend = step.operands
        product = Register(len(self.flow.function.registers), "a product", TYPES[step.modifiers[-1]])
        return [
            replace(step, opcode="mul", operands=(product, left, right)),
            replace(step, opcode="add", operands=(result, product, addend)),
        ]


def code_for(function: Function, domain: Domain, fuses: bool) -> Code:
    """Only exact code is kept with the function: other code would keep its domain's records alive."""
    if not isinstance(function.prepared, Code):
        function.prepared = Code(Flow(function), Exact())
    return function.prepared if isinstance(domain, Exact) and fuses else Code(function.prepared.flow, domain, fuses)
