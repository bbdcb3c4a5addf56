"""A function made ready to run: each instruction decoded once, into a closure."""

from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from kernvet.ptx.bundles import Bundle, arrange
from kernvet.ptx.cfg.flow import Block, Flow
from kernvet.ptx.instructions.bundled import decode_bundle
from kernvet.ptx.instructions.decoder import Step
from kernvet.ptx.parse.syntax import TYPES, Function, Instruction, Register
from kernvet.values.domain import Domain
from kernvet.values.exact import Exact

_PLAIN = frozenset({"rn", "ftz", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64"})
# With more, copying a bundle's operands together costs more than it saves.
MOST_LANES_TO_BUNDLE = 1024

_arrangements: WeakKeyDictionary[Block, list[Bundle]] = WeakKeyDictionary()


class Code:
    """Blocks are decoded when lanes first reach them, so a form that never runs need not be supported."""

    def __init__(self, flow: Flow, domain: Domain, fuses: bool = True) -> None:
        self.flow = flow
        self._fuses = fuses
        self._domain = domain
        self._steps: dict[tuple[Block, bool], list[tuple[Instruction, Step]]] = {}

    def steps(self, block: Block, lanes: int) -> list[tuple[Instruction, Step]]:
        key = block, lanes <= MOST_LANES_TO_BUNDLE
        if key not in self._steps:
            self._steps[key] = [(each[0], decode_bundle(each, self.flow, self._domain)) for each in self._bundles(*key)]
        return self._steps[key]

    def _bundles(self, block: Block, lanes_are_few: bool) -> list[Bundle]:
        if not self._fuses:
            return [[part] for step in block.body for part in self._unfused(step)]
        if not lanes_are_few:
            return [[step] for step in block.body]
        if block not in _arrangements:
            _arrangements[block] = arrange(block.body, self.flow.guesses)
        return _arrangements[block]

    def _unfused(self, step: Instruction) -> list[Instruction]:
        if step.opcode != "fma" or step.guard or not _PLAIN.issuperset(step.modifiers):
            return [step]
        result, left, right, addend = step.operands
        product = Register(len(self.flow.function.registers), "a product", TYPES[step.modifiers[-1]])
        return [
            replace(step, opcode="mul", operands=(product, left, right)),
            replace(step, opcode="add", operands=(result, product, addend)),
        ]

    @cached_property
    def unfused(self) -> "Code":
        return Code(self.flow, self._domain, fuses=False)


def code_for(function: Function, domain: Domain, fuses: bool) -> Code:
    """Only exact code is kept with the function: other code would keep its domain's records alive."""
    if not isinstance(function.prepared, Code):
        function.prepared = Code(Flow(function), Exact())
    code = function.prepared if isinstance(domain, Exact) else Code(function.prepared.flow, domain)
    return code if fuses else code.unfused
