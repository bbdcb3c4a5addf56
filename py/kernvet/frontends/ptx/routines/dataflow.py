"""What a function computes by arithmetic alone, as a graph in which each value is made once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from kernvet.frontends.ptx.routines.signatures import numbers_in
from kernvet.ptx.cfg.flow import Block, Flow, live_after, results, sources
from kernvet.ptx.parse.syntax import CARRY, Function, Instruction, Name, Register, Symbol, parts_of

_OPCODES = """abs add and bfe bfi clz copysign cos cvt cvta div ex2 fma lg2 lop3 mad max min mov mul neg not or prmt rcp
    rsqrt selp set setp shf shl shr sin slct sqrt sub testp xor addc subc madc"""
_ARITHMETIC = frozenset(_OPCODES.split())


class Value(NamedTuple):
    step: "Operation"
    register: Register


@dataclass(eq=False)
class Operation:
    """One instruction; or the branches in `arms`, from `fork` to `block`; or, with neither, a value from elsewhere.

    Its results are in their registers just before position `ready` of the block's body.
    """

    block: Block
    ready: int
    serial: int
    instruction: Instruction | None = None
    fork: Block | None = None
    arms: list[Block] = field(default_factory=list)
    inputs: dict[Register, Value] = field(default_factory=dict)
    outputs: list[Register] = field(default_factory=list)
    is_constant: bool = False
    # The constants that it uses, those of constant operands included.
    numbers: frozenset[int] = frozenset()

    @property
    def instructions(self) -> list[Instruction]:
        return [self.instruction] if self.instruction else [each for block in self.arms for each in block.body]

    @property
    def variable_inputs(self) -> list[Value]:
        return [value for value in self.inputs.values() if not value.step.is_constant]


def is_arithmetic(instruction: Instruction) -> bool:
    """Whether its results depend on its registers alone, and it has no other effect."""
    return instruction.opcode in _ARITHMETIC and not any(
        isinstance(part, Name) or (isinstance(part, Symbol) and part.variable.space not in ("local", "global", "const"))
        for operand in instruction.operands
        for part in parts_of(operand)
    )


def _is_private(instruction: Instruction) -> bool:
    """The reduction of a large angle reads a table, and works in local memory."""
    spaces = {"st": {"local"}, "ld": {"local", "nc", "const"}}.get(instruction.opcode, set())
    return not spaces.isdisjoint(instruction.modifiers)


def union(bit_sets: Iterable[int]) -> int:
    return reduce(or_, bit_sets, 0)


def _numbers_set(bits: int) -> Iterator[int]:
    while bits:
        top = bits.bit_length() - 1
        yield top
        bits ^= 1 << top


class Dataflow:
    """`blocks` are those of the function, and an empty one wherever the arms of a step meet."""

    def __init__(self, function: Function) -> None:
        self.flow = Flow(function)
        self.steps: list[Operation] = []
        self.users: dict[Value, list[Operation]] = defaultdict(list)
        self._registers = {register.number: register for register in function.registers}
        self._order = {block: (block.rank, 1) for block in self.flow.blocks}
        self._before: dict[Block, set[Block]] = defaultdict(set)
        for block in self.flow.blocks:
            for successor in block.successors:
                self._before[successor].add(block)
        self._joins: dict[Block, tuple[Block, list[Block]]] = {}
        for block in reversed(self.flow.blocks):
            if block.condition is not None:
                self._close_arms(block)
        self.blocks = sorted(self._order, key=self._order.__getitem__)
        if self._loops_have_one_entry():
            self._trace()

    def _close_arms(self, fork: Block) -> None:
        """If the arms of a branch only compute, and nothing else enters them, gives them a join of their own."""
        frontier, arms = set(fork.successors), []
        while len(frontier) > 1:
            block = min(frontier, key=self._order.__getitem__)
            frontier.remove(block)
            arms.append(block)
            computes = all(is_arithmetic(each) or _is_private(each) for each in block.body)
            if not computes or not block.successors or (block.last and block.condition is None):
                return
            if block.latch_of and block.successors[0] not in arms:
                return
            frontier.update(() if block.latch_of else block.successors)
        inside = {fork, *arms}
        memory = {each.opcode for block in arms for each in block.body if "local" in each.modifiers}
        if not arms or memory == {"ld"}:
            return
        if any(self._before[block] - inside for block in arms):
            return
        (end,) = frontier
        join = Block(successors=[end], live=end.live)
        self._order[join] = self._order[end][0], -fork.rank
        self._before[join] = self._before[end] & inside
        self._before[end] = self._before[end] - inside | {join}
        for block in inside:
            block.successors = [join if other is end else other for other in block.successors]
        self._joins[join] = fork, arms

    def _loops_have_one_entry(self) -> bool:
        for latch in (block for block in self.flow.blocks if block.latch_of):
            first, last = self._order[latch.successors[0]], self._order[latch]
            inner = (block for block in self.blocks if first < self._order[block] <= last)
            if any(self._order[other] < first for block in inner for other in self._before[block]):
                return False
        return True

    def _trace(self) -> None:
        ends: dict[Block, dict[int, Value]] = {}
        forks = {fork: join for join, (fork, _) in self._joins.items()}
        closed: dict[Block, Operation] = {}
        for block in self.blocks:
            if block in closed:
                held = self._after(closed[block], ends[self._joins[block][0]])
            else:
                held = self._meet(block, ends)
            for position, instruction in enumerate(block.instructions):
                self._execute(block, position, instruction, held)
            if block in forks:
                closed[forks[block]] = self._branches(forks[block], held)
            live = live_after(block)
            ends[block] = {number: value for number, value in held.items() if live >> number & 1}

    def _meet(self, block: Block, ends: dict[Block, dict[int, Value]]) -> dict[int, Value]:
        first, *others = [ends[other] for other in self._before[block] if not other.latch_of] or [{}]
        looped = [member for other in self._before[block] if other.latch_of for member in other.latch_of.blocks]
        changed = union(results(instruction) for member in looped for instruction in member.instructions)
        kept = ((number, value) for number, value in first.items() if not changed >> number & 1)
        return {number: value for number, value in kept if all(other.get(number) == value for other in others)}

    def _execute(self, block: Block, position: int, instruction: Instruction, held: dict[int, Value]) -> None:
        written, read = results(instruction), sources(instruction)
        if not is_arithmetic(instruction) or (written | read) >> CARRY.number & 1:
            for number in _numbers_set(written):
                held.pop(number, None)
            return
        inputs = self._read(block, position, read | (written if instruction.guard else 0), held)
        if instruction.opcode == "mov" and not instruction.guard:
            target, source = instruction.operands[0], instruction.operands[-1]
            sizes = {each.dtype.itemsize if isinstance(each, Register) else 0 for each in (target, source)}
            if isinstance(target, Register) and isinstance(source, Register) and sizes == {_type_bytes(instruction)}:
                held[target.number] = inputs[source]
                return
        step = self._add(Operation(block, position + 1, len(self.steps), instruction, inputs=inputs), written)
        held.update((register.number, Value(step, register)) for register in step.outputs)

    def _branches(self, join: Block, held: dict[int, Value]) -> Operation:
        fork, arms = self._joins[join]
        assert fork.last is not None
        inside = [instruction for block in arms for instruction in block.instructions]
        written = union(map(results, inside)) & join.live
        read = (union(map(sources, inside)) | written) & live_after(fork) | sources(fork.last)
        inputs = self._read(fork, len(fork.body), read, held)
        return self._add(Operation(join, 0, len(self.steps), fork=fork, arms=arms, inputs=inputs), written)

    @staticmethod
    def _after(step: Operation, before: dict[int, Value]) -> dict[int, Value]:
        written = union(map(results, step.instructions))
        kept = {number: value for number, value in before.items() if not written >> number & 1}
        return kept | {register.number: Value(step, register) for register in step.outputs}

    def _read(self, block: Block, position: int, bits: int, held: dict[int, Value]) -> dict[Register, Value]:
        for number in _numbers_set(bits):
            if number not in held:
                self.steps.append(step := Operation(block, position, len(self.steps)))
                held[number] = Value(step, self._registers[number])
        return {self._registers[number]: held[number] for number in _numbers_set(bits)}

    def _add(self, step: Operation, written: int) -> Operation:
        step.outputs = [self._registers[number] for number in _numbers_set(written)]
        step.is_constant = not step.variable_inputs
        constants = (value.step.numbers for value in step.inputs.values() if value.step.is_constant)
        step.numbers = numbers_in(step.instructions).union(*constants)
        for value in dict.fromkeys(step.inputs.values()):
            self.users[value].append(step)
        self.steps.append(step)
        return step


def _type_bytes(instruction: Instruction) -> int:
    digits = instruction.modifiers[-1][1:] if instruction.modifiers else ""
    return int(digits) // 8 if digits.isdigit() else 1


def steps_behind(values: Iterable[Value], inputs: Iterable[Value]) -> list[Operation]:
    """What computes the values from the inputs, in order."""
    known, pending = set(inputs), list(values)
    found: set[Operation] = set()
    while pending:
        value = pending.pop()
        if value not in known and value.step not in found:
            found.add(value.step)
            pending += value.step.inputs.values()
    return sorted(found, key=lambda step: step.serial)
