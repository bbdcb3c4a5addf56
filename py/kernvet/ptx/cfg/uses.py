"""What a function does with the values that it reads strongly. That decides which orders of arrival can differ."""

from collections.abc import Iterator
from functools import cached_property

from kernvet.ptx.cfg.flow import Block, Flow, Loop, is_barrier, registers_read, registers_written
from kernvet.ptx.parse.syntax import Address, Immediate, Instruction, Register, Symbol

_WITH_EFFECTS = frozenset(
    {"st", "ld", "atom", "red", "cp", "call", "mbarrier", "wgmma", "tcgen05", "stmatrix", "wmma", "sust"}
)
_CARRIERS = frozenset({"mov", "cvt", "add", "sub", "shfl"})
_UPDATES = {
    "add": "add",
    "fma": "add",
    "mad": "add",
    "min": "min",
    "max": "max",
    "or": "or",
    "and": "and",
    "xor": "xor",
}


def _is_shared(step: Instruction, opcode: str) -> bool:
    return step.opcode == opcode and any(each.startswith("shared") for each in step.modifiers)


def _address(step: Instruction) -> Address | None:
    return next((operand for operand in step.operands if isinstance(operand, Address)), None)


class Uses:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._steps = [step for block in flow.blocks for step in block.instructions]
        self._verdicts: dict[tuple[str, Instruction], bool] = {}
        self._retried: dict[int, set[Instruction]] = {}
        self._later_rounds: dict[Instruction, set[Instruction]] = {}

    @cached_property
    def _homes(self) -> dict[Instruction, tuple[Block, int]]:
        return {step: (block, at) for block in self._flow.blocks for at, step in enumerate(block.instructions)}

    def _readers(self, source: Instruction, number: int) -> list[Instruction]:
        """Those that may read what it puts in this register."""
        (home, at), found, seen = self._homes[source], dict[Instruction, None](), set[Block]()
        pending = [(home, at + 1)]
        while pending:
            block, start = pending.pop()
            for step in block.instructions[start:]:
                found |= {step: None} if number in registers_read(step) else {}
                if step.guard is None and number in registers_written(step):
                    break
            else:
                pending += [(each, 0) for each in block.successors if each.live >> number & 1 and each not in seen]
                seen.update(block.successors)
        return list(found)

    def _next(self, step: Instruction) -> list[Instruction]:
        """One thread often stores a value in shared memory for its block, which loads it after a barrier."""
        if not _is_shared(step, "st"):
            return [user for number in registers_written(step) for user in self._readers(step, number)]
        address, later = _address(step), self._steps[self._steps.index(step) :]
        if address is not None and isinstance(address.base, Symbol):
            return [each for each in self._steps if _is_shared(each, "ld") and _address(each) == address]
        barrier = next((at for at, each in enumerate(later) if is_barrier(each)), len(later))
        return [each for each in later[barrier:] if _is_shared(each, "ld")][:1]

    def _ends(self, start: Instruction, passes: frozenset[str] | None) -> set[Instruction]:
        """The instructions at which the value stops, having gone through those that `passes`, or all with no effect."""
        ends, seen, pending = set(), {start}, [start]
        while pending:
            source = pending.pop()
            for step in self._next(source):
                written = registers_written(source)
                is_guard_only = step.opcode != "bra" and not written & registers_read(_unguarded(step))
                if step in seen or (is_guard_only and step.opcode in _WITH_EFFECTS and not _is_shared(source, "st")):
                    continue
                seen.add(step)
                is_relay = _is_shared(source, "st") or (_is_shared(step, "st") and not _in_address(step, written))
                is_plain = (
                    step.opcode not in _WITH_EFFECTS | {"bra", "brx"} if passes is None else step.opcode in passes
                )
                if is_relay or is_plain:
                    pending.append(step)
                else:
                    ends.add(step)
        return ends

    def only_waits(self, read: Instruction) -> bool:
        """Whether its value decides when a polling loop ends, and nothing else."""
        if ("waits", read) not in self._verdicts:
            ends, polls = self._ends(read, None), self._flow.polls
            exits = {block.last for block in self._flow.ways_round}
            is_wait = len(ends) == 1 and all(end.opcode == "bra" for end in ends)
            self._verdicts["waits", read] = is_wait and (ends <= exits if read in polls else self.is_peeled(read))
        return self._verdicts["waits", read]

    def is_idle_poll(self, read: Instruction) -> bool:
        """Whether a round of its loop that fails leaves nothing behind."""
        if ("idle", read) not in self._verdicts:
            latches = [block for block in self._flow.blocks if block.latch_of and read in block.latch_of.polls]
            is_idle = self.only_waits(read)
            if latches and latches[0].latch_of and not is_idle:
                steps = [step for block in latches[0].latch_of.blocks for step in block.instructions]
                touched = registers_written(read)
                for step in steps:
                    touched |= registers_written(step) if touched & registers_read(step) else set()
                is_alone = all(step is read or step.opcode not in _WITH_EFFECTS for step in steps)
                is_idle = is_alone and not any(latches[0].live >> number & 1 for number in touched)
            self._verdicts["idle", read] = is_idle
        return self._verdicts["idle", read]

    def only_paces(self, timer: Instruction) -> bool:
        """Whether a reading of the time only decides how long a polling loop sleeps."""
        inside = set[Instruction | None]()
        for loop in self._flow.loops:
            if loop.polls and all(
                step in loop.polls or step.opcode not in _WITH_EFFECTS for b in loop.blocks for step in b.instructions
            ):
                inside |= {block.last for block in loop.blocks if block not in self._flow.ways_round}
        return self._ends(timer, None) <= inside

    def is_peeled(self, read: Instruction) -> bool:
        """Whether it is the first round of a polling loop, which the compiler has put before the loop."""
        return bool(self.later_rounds(read))

    def later_rounds(self, read: Instruction) -> set[Instruction]:
        """The polls of the loop whose first round it is."""
        if read not in self._later_rounds:
            loops = [
                loop
                for loop in self._flow.loops
                if any((poll.name, _address(poll)) == (read.name, _address(read)) for poll in loop.polls)
                and read not in self._flow.polls
            ]
            tests = [self._homes[end][0] for end in self._ends(read, None) if end.opcode == "bra"] if loops else []
            own = [loop for loop in loops if any(_skips_only(test, set(loop.blocks)) for test in tests)]
            self._later_rounds[read] = {poll for loop in own for poll in loop.polls}
        return self._later_rounds[read]

    def retried_by(self, loop: Loop) -> set[Instruction]:
        """Those whose last reads have failed if this loop goes round. A wait inside a loop that does work has not."""
        if id(loop) not in self._retried:
            steps = {step for block in loop.blocks for step in block.instructions}
            inner = [each for each in self._flow.loops if each is not loop and set(each.blocks) <= set(loop.blocks)]
            nested = {poll for each in inner for poll in each.polls}
            nested |= {step for step in steps if step.opcode in ("ld", "atom") and self.later_rounds(step) & nested}
            works = any(step.opcode in _WITH_EFFECTS for step in steps - loop.polls)
            self._retried[id(loop)] = steps - nested if works or loop.polls <= nested else steps
        return self._retried[id(loop)]

    def leads_to_poll(self, test: Instruction) -> bool:
        """Whether a test of an mbarrier only spares a later loop, which polls it, its first round."""
        has_poll = any(poll.opcode == "mbarrier" for poll in self._flow.polls)
        return has_poll and all(end.opcode == "bra" for end in self._ends(test, None))

    def is_broadcast(self, atomic: Instruction) -> bool:
        """Whether a shuffle hands its result to the warp, which shows the other lanes that it has been made."""
        if ("broadcast", atomic) not in self._verdicts:
            ends = self._ends(atomic, frozenset({"mov", "and", "or", "setp", "selp"}))
            self._verdicts["broadcast", atomic] = any(end.opcode in ("shfl", "vote") for end in ends)
        return self._verdicts["broadcast", atomic]

    def is_ticket(self, read: Instruction) -> bool:
        """Whether its value is only tested for being one number, as when the last block to arrive finishes a sum."""
        if ("ticket", read) not in self._verdicts:
            ends = self._ends(read, _CARRIERS)
            is_test = all(end.opcode == "setp" and {"eq", "ne"} & set(end.modifiers) for end in ends)
            self._verdicts["ticket", read] = is_test and len({end.operands[-1] for end in ends}) == 1
        return self._verdicts["ticket", read]

    def only_accumulates(self, lock: Instruction, unlock: Instruction) -> bool:
        """Whether all that is stored between the two is `*p = *p + x` or its like, so that turns can be swapped."""
        if lock not in self._steps or unlock not in self._steps:
            return False
        inside = self._steps[self._steps.index(lock) + 1 : self._steps.index(unlock)]
        inside = [step for step in inside if step.opcode in _WITH_EFFECTS and step not in self._flow.polls]
        loads, updated, kinds = [step for step in inside if step.opcode == "ld"], set(), set()
        for store in (step for step in inside if step.opcode != "ld"):
            own = [load for load in loads if _address(load) == _address(store)]
            if store.opcode != "st" or len(own) != 1:
                return False
            for step in self._chains(own[0], store):
                kinds.add(_UPDATES.get(step.opcode) if step else None)
            updated.add(store)
        return bool(updated) and len(kinds) == 1 and None not in kinds

    def _chains(self, load: Instruction, store: Instruction) -> list[Instruction | None]:
        """The one instruction that takes each loaded register to the store, or None where there is no such."""
        found: list[Instruction | None] = []
        for number in registers_written(load):
            users = self._readers(load, number)
            update = users[0] if len(users) == 1 else None
            positions = [at for at, each in enumerate(update.operands if update else ()) if _is(each, number)]
            fits = update and len(positions) == 1 and (len(update.operands) == 3 or positions == [3])
            found.append(update if update and fits and self._next(update) == [store] else None)
        return found


def impatient_polls(flow: Flow) -> Iterator[Instruction]:
    """Those of loops that only wait, but count their rounds and leave at some count, other than by a trap."""
    for latch in flow.blocks:
        if not (loop := latch.latch_of) or not loop.polls:
            continue
        steps, inside = [step for block in loop.blocks for step in block.instructions], {latch, *loop.blocks}
        written = {number for step in steps for number in registers_written(step)}
        if any(
            step.opcode in _WITH_EFFECTS and (step not in loop.polls or _in_address(step, written)) for step in steps
        ):
            continue
        plain, counted = [step for step in steps if step not in loop.polls], set[int]()
        for number in (number for number in written if latch.live >> number & 1):
            reached = _spread(plain, {number})
            if any(number in registers_written(step) and reached & registers_read(step) for step in plain):
                counted |= reached
        for block in inside:
            exits = set(block.successors) - inside
            goes_on = not all(map(_traps, exits))
            if goes_on and block.last and counted & registers_read(block.last):
                yield next(step for step in steps if step in loop.polls)


def _traps(block: Block) -> bool:
    """A failed `assert` is a call."""
    while block.last is None and len(block.successors) == 1:
        block = block.successors[0]
    return block.last is not None and (block.last.opcode == "trap" or "assertfail" in block.last.place.text)


def _spread(steps: list[Instruction], numbers: set[int]) -> set[int]:
    """With all that the steps compute from these registers."""
    while more := {n for step in steps if numbers & registers_read(step) for n in registers_written(step)} - numbers:
        numbers = numbers | more
    return numbers


def _skips_only(test: Block, loop: set[Block]) -> bool:
    """Whether its branch chooses between entering the loop and going on as if the loop had ended."""
    ahead = _next_effects({test}, loop)
    return bool(ahead & loop) and ahead - loop <= _next_effects(loop, loop)


def _next_effects(starts: set[Block], stops: set[Block]) -> set[Block]:
    found, seen, pending = set(), set(starts), list(starts)
    while pending:
        for block in set(pending.pop().successors) - seen:
            seen.add(block)
            if block in stops or any(step.opcode in _WITH_EFFECTS for step in block.instructions):
                found.add(block)
            else:
                pending.append(block)
    return found


def is_plain_read(atomic: Instruction) -> bool:
    """`atomicAdd(p, 0)` and its kin, with which programs read a flag."""
    operands = atomic.operands[2:]
    if "cas" in atomic.modifiers:
        return len(operands) == 2 and operands[0] == operands[1]
    is_integer = not any("f" in each for each in atomic.modifiers[-1:])
    return is_integer and operands[:1] == (Immediate(0),) and bool({"add", "or", "xor"} & set(atomic.modifiers))


def _is(operand: object, number: int) -> bool:
    return isinstance(operand, Register) and operand.number == number


def _in_address(step: Instruction, numbers: set[int]) -> bool:
    return (address := _address(step)) is not None and any(_is(address.base, number) for number in numbers)


def _unguarded(step: Instruction) -> Instruction:
    return Instruction(step.opcode, step.modifiers, step.operands, None, step.place)
