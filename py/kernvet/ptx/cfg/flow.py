"""A function's control-flow graph, in the order that brings diverged lanes together soonest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernvet.ptx.parse.syntax import CARRY, Address, Function, Group, Instruction, Name, Negated, Register, parts_of

_JUMPS = frozenset({"bra", "brx", "ret"})
_ENDS = frozenset({"exit", "trap"})
_NO_RESULT = frozenset({"bra", "brx", "cp", "nanosleep", "pmevent", "stackrestore", "sust"})
_WARP_WIDE = frozenset({"shfl", "vote", "match", "redux", "elect", "ldmatrix", "stmatrix", "movmatrix", "mma", "wmma"})
_STRONG = frozenset({"volatile", "relaxed", "acquire", "release"})


def is_barrier(instruction: Instruction) -> bool:
    return instruction.opcode in ("bar", "barrier") and "warp" not in instruction.modifiers


def is_warp_wide(instruction: Instruction) -> bool:
    """Whether it waits for other lanes of the warp."""
    if instruction.opcode == "bar":
        return "warp" in instruction.modifiers
    return instruction.opcode in _WARP_WIDE | {"wgmma", "tcgen05"} and "sync" in instruction.modifiers


def is_strong(instruction: Instruction) -> bool:
    if instruction.opcode in ("ld", "st"):
        return not _STRONG.isdisjoint(instruction.modifiers)
    return instruction.opcode in ("atom", "red")


def may_poll(instruction: Instruction) -> bool:
    """Whether repeating it can give what another thread wrote in the meantime."""
    if instruction.opcode == "ld":
        return is_strong(instruction)
    return instruction.opcode in ("atom", "mbarrier")


def _has_result(instruction: Instruction) -> bool:
    if not instruction.operands or isinstance(instruction.operands[0], Address):
        return False
    if instruction.opcode in ("bar", "barrier"):
        return "red" in instruction.modifiers
    if instruction.opcode == "tcgen05":
        return "ld" in instruction.modifiers
    if instruction.opcode == "call":
        return isinstance(instruction.operands[0], Group)
    return instruction.opcode not in _NO_RESULT


def _numbers(operands: Iterable[object]) -> set[int]:
    return {part.number for operand in operands for part in parts_of(operand) if isinstance(part, Register)}  # type: ignore[arg-type]


def _bits(operands: Iterable[object]) -> int:
    return sum(1 << number for number in _numbers(operands))


def registers_written(instruction: Instruction) -> set[int]:
    return _numbers((*instruction.operands[: _has_result(instruction)], "cc" in instruction.modifiers and CARRY))


def registers_read(instruction: Instruction) -> set[int]:
    skipped = _has_result(instruction) and instruction.opcode != "wgmma"
    uses_carry = instruction.opcode in ("addc", "subc", "madc")
    return _numbers((*instruction.operands[skipped:], instruction.guard, uses_carry and CARRY))


def results(instruction: Instruction) -> int:
    """The registers written, as a bit set."""
    return sum(1 << number for number in registers_written(instruction))


def sources(instruction: Instruction) -> int:
    """The registers read, as a bit set."""
    return sum(1 << number for number in registers_read(instruction))


@dataclass(eq=False)
class Loop:
    """`steering` is the registers that decide its branches, and `listens` whether memory or other lanes do too."""

    blocks: list["Block"]
    steering: int = 0
    listens: bool = False
    polls: set[Instruction] = field(default_factory=set)
    # Whether one thread polls for its block, and passes on what it sees through shared memory.
    relays: bool = False


@dataclass(eq=False)
class Block:
    """Straight-line code. An instruction that may have to wait for other lanes comes first in its block.

    `last` is the branch, call, exit or trap that follows the body. A conditional branch goes to the
    first successor where `condition` holds. A loop's back edges all pass through its empty `latch` block.
    """

    body: list[Instruction] = field(default_factory=list)
    last: Instruction | None = None
    condition: Register | Negated | None = None
    successors: list["Block"] = field(default_factory=list)
    rank: int = 0
    # Bit sets of registers: those that are needed on entry, that it reads before it sets them, and that it surely sets.
    live: int = 0
    used: int = 0
    killed: int = 0
    latch_of: Loop | None = None

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.body, self.last] if self.last else self.body


def _postorder(roots: Iterable[Block], edges: Callable[[Block], Iterable[Block]], seen: set[Block]) -> list[Block]:
    order: list[Block] = []
    stack = [(Block(), iter(roots))]
    while stack:
        block, rest = stack[-1]
        following = next((other for other in rest if other not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, iter(edges(following))))
    return order[:-1]


class Flow:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.exit = Block()
        self.entry = self._split(function)
        reachable = _postorder([self.entry], lambda block: block.successors, set())[::-1]
        self.blocks = [block for block in self._arrange(reachable) if block is not self.exit] + [self.exit]
        for rank, block in enumerate(self.blocks):
            block.rank = rank
        self._find_live_registers()
        self.loops = [block.latch_of for block in self.blocks if block.latch_of]
        for loop in self.loops:
            _find_steering(loop)
        self.polls = {instruction for loop in self.loops for instruction in loop.polls}
        self._first_readers: dict[int, Instruction] = {}
        self.used = self.exit.live
        for block in self.blocks:
            for instruction in block.instructions:
                self.used |= sources(instruction)

    def _split(self, function: Function) -> Block:
        body = function.body or []
        jumps = [instruction.operands[-1] for instruction in body if instruction.opcode in ("bra", "brx")]
        names = [
            label for jump in jumps if isinstance(jump, Name) for label in function.tables.get(jump.text, [jump.text])
        ]
        starts = {function.labels[name]: Block() for name in names}
        entry = block = Block()
        for position, instruction in enumerate(body):
            if position in starts:
                block.successors, block = [starts[position]], starts[position]
            block = self._append(block, instruction, lambda label: starts[function.labels[label]])
        if len(body) in starts:
            block.successors, block = [starts[len(body)]], starts[len(body)]
        block.successors = [self.exit]
        return entry

    def _append(self, block: Block, instruction: Instruction, labelled: Callable[[str], Block]) -> Block:
        """Returns the block that takes the next instruction."""
        opcode, waits = instruction.opcode, is_barrier(instruction) or is_warp_wide(instruction)
        if not waits and opcode not in _JUMPS | _ENDS and opcode != "call":
            block.body.append(instruction)
            return block
        own, after = Block(), Block()
        block.successors = [own]
        if instruction.guard is not None:
            block.last = replace(instruction, opcode="bra", modifiers=(), operands=())
            block.condition, block.successors = instruction.guard, [own, after]
            instruction = replace(instruction, guard=None)
        elif waits:
            after = own
        if waits:
            own.body, own.successors = [instruction], [after]
        elif opcode in ("bra", "ret") or (opcode == "exit" and self.function.is_entry):
            target = instruction.operands[0] if opcode == "bra" else None
            block.successors[0] = labelled(target.text) if isinstance(target, Name) else self.exit
        elif opcode == "brx":
            table = instruction.operands[-1]
            assert isinstance(table, Name)
            own.last, own.successors = instruction, [labelled(label) for label in self.function.tables[table.text]]
        else:
            own.last, own.successors = instruction, [after] if opcode == "call" else []
        return after

    def _arrange(self, blocks: list[Block]) -> list[Block]:
        """Topological order with each loop in one piece, so lanes that leave a loop wait for the rest."""
        inside = set(blocks)
        predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
        for block in blocks:
            for successor in inside.intersection(block.successors):
                predecessors[successor].append(block)
        finished = _postorder(blocks, lambda block: (other for other in block.successors if other in inside), set())
        arranged: list[Block] = []
        assigned: set[Block] = set()
        for header in reversed(finished):
            members = _postorder([header], predecessors.__getitem__, assigned)
            if len(members) > 1 or (members and header in header.successors):
                latch = Block(successors=[header])
                for member in members:
                    member.successors = [latch if other is header else other for other in member.successors]
                latch.latch_of = Loop(self._arrange(members[::-1]))
                members = [*latch.latch_of.blocks, latch]
            arranged += members
        return arranged

    def _find_live_registers(self) -> None:
        self.exit.live = _bits(self.function.results)
        for block in reversed(self.blocks[:-1]):
            used = killed = 0
            for instruction in reversed(block.instructions):
                overwritten = results(instruction) if instruction.guard is None else 0
                used, killed = used & ~overwritten | sources(instruction), killed | overwritten
            block.used, block.killed = used, killed
        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks[:-1]):
                live = block.used | live_after(block) & ~block.killed
                changed |= live != block.live
                block.live = live

    @cached_property
    def _postdominators(self) -> dict[Block, int]:
        """By rank, as bit sets. Paths that end in a trap do not count."""
        sets = {self.exit: 1 << self.exit.rank}
        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks[:-1]):
                common = -1
                for successor in block.successors:
                    common &= sets.get(successor, -1)
                if common != -1 and sets.get(block) != (common := common | 1 << block.rank):
                    sets[block], changed = common, True
        return sets

    @cached_property
    def never_reads_locals(self) -> bool:
        """PTX does not mark local variables as volatile, but no others keep their stores when nothing reads them."""
        return all(step.opcode == "st" for step in self.function.body or () if "local" in step.modifiers)

    @cached_property
    def guesses(self) -> set[Instruction]:
        """The loads that start compare-and-swap loops. A stale value only costs such a loop another round."""
        expected = _bits(step.operands[2] for step in self.polls if "cas" in step.modifiers and step.operands[2:])
        steps = [step for block in self.blocks for step in block.body if step.opcode in ("mov", "ld")]
        found: set[Instruction] = set()
        while feeding := [step for step in steps if results(step) & expected and step not in found]:
            found.update(feeding)
            expected |= _bits(step.operands[1] for step in feeding if step.opcode == "mov")
        return {step for step in found if step.opcode == "ld"}

    @cached_property
    def ways_round(self) -> dict[Block, bool]:
        """For each branch that may leave a loop, the outcome of its condition that stays inside."""
        found = {}
        for latch in (block for block in reversed(self.blocks) if block.latch_of):
            assert latch.latch_of is not None
            inside = {latch, *latch.latch_of.blocks}
            for block in inside:
                if block.condition is not None and len(inside.intersection(block.successors)) == 1:
                    found[block] = block.successors[0] in inside
        return found

    def join_after(self, block: Block) -> Block:
        """The first block that every path from this one reaches."""
        sets = self._postdominators
        wanted = sets.get(block, 0) & ~(1 << block.rank)
        return next((other for other, dominators in sets.items() if dominators == wanted), self.exit)

    def first_reader(self, number: int) -> Instruction:
        """For a register that is live at the entry, an instruction that may read it before it is set."""
        if number not in self._first_readers:
            self._first_readers[number] = self._find_first_reader(number)
        return self._first_readers[number]

    def _find_first_reader(self, number: int) -> Instruction:
        for block in _postorder(
            [self.entry], lambda block: (b for b in block.successors if b.live >> number & 1), set()
        )[::-1]:
            for instruction in block.instructions:
                if sources(instruction) >> number & 1:
                    return instruction
                if results(instruction) >> number & 1 and instruction.guard is None:
                    break
        return Instruction("ret", (), (), None, self.function.place)

    def reachable_from(self, block: Block) -> set[Block]:
        return set(_postorder(block.successors, lambda other: other.successors, set()))


def live_after(block: Block) -> int:
    live = 0
    for successor in block.successors:
        live |= successor.live
    return live


def _find_steering(loop: Loop) -> None:
    for block in loop.blocks:
        loop.steering |= sources(block.last) if block.last else 0
        loop.listens |= block.last is not None and block.last.opcode == "call"
    others = [(step, results(step), sources(step)) for block in reversed(loop.blocks) for step in block.body]
    while feeding := [entry for entry in others if entry[1] & loop.steering]:
        others = [entry for entry in others if not entry[1] & loop.steering]
        for instruction, _, read in feeding:
            loop.steering |= read
            reads_outside = any(isinstance(operand, Address | Name) for operand in instruction.operands)
            loop.listens |= reads_outside or is_barrier(instruction) or is_warp_wide(instruction)
            if may_poll(instruction):
                loop.polls.add(instruction)
    body = [step for block in loop.blocks for step in block.body]
    shared = [step for step in body if "shared" in step.modifiers or "shared::cta" in step.modifiers]
    if any(step.opcode == "ld" and results(step) & loop.steering for step in shared):
        stored = _bits(step.operands[1] for step in shared if step.opcode == "st" and step.operands[1:])
        relayed = {step for step in body if may_poll(step) and results(step) & stored and step not in shared}
        loop.polls |= relayed
        loop.relays = bool(relayed)
