"""A function made ready to run: each instruction decoded once, into a closure."""

from kernvet.ptx.flow import Block, Flow
from kernvet.ptx.instructions import decode
from kernvet.ptx.instructions.decoder import Step
from kernvet.ptx.syntax import Function, Instruction
from kernvet.values.domain import Domain
from kernvet.values.exact import Exact


class Code:
    """Blocks are decoded when lanes first reach them, so a form that never runs need not be supported."""

    def __init__(self, flow: Flow, domain: Domain) -> None:
        self.flow = flow
        self._domain = domain
        self._steps: dict[Block, list[tuple[Instruction, Step]]] = {}

    def steps(self, block: Block) -> list[tuple[Instruction, Step]]:
        if block not in self._steps:
            self._steps[block] = [(step, decode(step, self.flow, self._domain)) for step in block.body]
        return self._steps[block]


def code_for(function: Function, domain: Domain) -> Code:
    """Only exact code is kept with the function: other code would keep its domain's records alive."""
    if not isinstance(function.prepared, Code):
        function.prepared = Code(Flow(function), Exact())
    return function.prepared if isinstance(domain, Exact) else Code(function.prepared.flow, domain)
