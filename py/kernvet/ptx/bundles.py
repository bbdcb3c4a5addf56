"""Finds the instructions of a block that can run as one.

With few lanes an instruction costs the same whatever their number. Unrolled code repeats one instruction on many
registers, and those repeats can run side by side, as if each had lanes of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

from kernvet.ptx.cfg.flow import may_poll, registers_read, registers_written
from kernvet.ptx.parse.syntax import TYPES, Address, Group, Immediate, Instruction, Negated, Operand, Register, parts_of
from kernvet.spec import dtypes

Bundle = Sequence[Instruction]

_SIMPLE = "add sub mul mad and or xor shl shr setp selp min max"
_OTHER = "abs bfe bfi copysign cos cvt div dp4a ex2 fma kernvet lg2 lop3 mov neg not prmt rcp rem rsqrt shf sin sqrt"
_TAKE_ANY_NUMBER = frozenset(_SIMPLE.split())
_PURE = _TAKE_ANY_NUMBER.union(_OTHER.split())
_MOST_MEMBERS = 64
# Below these, gathering the operands costs more than it saves.
_FEWEST_LOADS, _FEWEST_ON_FLOATS, _FEWEST_ON_INTEGERS = 2, 3, 8
_MEMORY = -1


def _is_plain_load(instruction: Instruction) -> bool:
    if instruction.opcode != "ld" or may_poll(instruction) or len(instruction.operands) != 2:
        return False
    address = instruction.operands[1]
    is_parameter = any(modifier.startswith("param") for modifier in instruction.modifiers)
    return (
        isinstance(address, Address)
        and isinstance(address.base, Register)
        and address.base.dtype.itemsize in (4, 8)
        and abs(address.offset) < 2**31
        and not is_parameter
    )


def _is_pure(instruction: Instruction) -> bool:
    return instruction.opcode in _PURE and "cc" not in instruction.modifiers


def _is_on_floats(instruction: Instruction) -> bool:
    return any(dtypes.is_float(TYPES[name]) or name.endswith("x2") for name in instruction.modifiers if name in TYPES)


def _outline(operand: Operand, numbers_may_differ: bool) -> Hashable:
    if isinstance(operand, Register):
        return operand.dtype.itemsize, operand.dtype == dtypes.PRED
    if isinstance(operand, Group):
        return tuple(_outline(item, False) for item in operand.items)
    if isinstance(operand, Negated | Address):
        return isinstance(operand, Address), _outline(next(parts_of(operand)), False)
    assert isinstance(operand, Immediate)
    # As text, since 0.0 equals -0.0, and a NaN has a payload.
    number = operand.value
    return int if numbers_may_differ and isinstance(number, int) else getattr(number, "tobytes", number.__repr__)()


def _kind(instruction: Instruction, guesses: Collection[Instruction]) -> Hashable:
    """Equal for instructions that may share a bundle, and None for one that runs alone."""
    operands = instruction.operands
    if instruction.opcode == "ld":
        may_join = _is_plain_load(instruction) and instruction not in guesses
    else:
        is_copy = instruction.opcode == "mov" and Group not in map(type, operands)
        may_join = _is_pure(instruction) and instruction.guard is None and not is_copy
        may_join = may_join and Address not in map(type, operands)
    parts = (part for operand in operands for part in parts_of(operand))
    if not may_join or not operands or not all(isinstance(part, Register | Immediate) for part in parts):
        return None
    numbers_may_differ = instruction.opcode in _TAKE_ANY_NUMBER and not _is_on_floats(instruction)
    outlines = (_outline(operand, numbers_may_differ) for operand in operands)
    return instruction.opcode, instruction.modifiers, instruction.place.instruction, *outlines


def _fewest(instruction: Instruction) -> int:
    if instruction.opcode == "ld":
        return _FEWEST_LOADS
    return _FEWEST_ON_FLOATS if _is_on_floats(instruction) or instruction.opcode == "mov" else _FEWEST_ON_INTEGERS


def _followers(body: Sequence[Instruction]) -> list[set[int]]:
    """By position, the later instructions that must stay later. All that is not plain arithmetic counts as a store."""
    followers: list[set[int]] = [set() for _ in body]
    writer: dict[int, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    for position, instruction in enumerate(body):
        read, written = registers_read(instruction), registers_written(instruction)
        if instruction.opcode == "ld" and not may_poll(instruction):
            read.add(_MEMORY)
        elif not _is_pure(instruction):
            written.add(_MEMORY)
        for number in read | written:
            if number in writer:
                followers[writer[number]].add(position)
        for number in written:
            writer[number] = position
            for reader in readers.pop(number, ()):
                followers[reader].add(position)
        for number in read - written:
            readers[number].append(position)
    return followers


def arrange(body: Sequence[Instruction], guesses: Collection[Instruction] = ()) -> list[Bundle]:
    """The body in order, but that each instruction takes along the later ones of its kind that need not wait."""
    kinds = [_kind(instruction, guesses) for instruction in body]
    counts = Counter(kinds)
    kinds = [kind if counts[kind] >= _fewest(each) else None for kind, each in zip(kinds, body, strict=True)]
    if not any(kinds):
        return [[instruction] for instruction in body]
    followers = _followers(body)
    awaited = Counter(follower for later in followers for follower in later)
    ready: dict[Hashable, set[int]] = defaultdict(set)
    for position, kind in enumerate(kinds):
        if not awaited[position]:
            ready[kind].add(position)
    bundles: list[Bundle] = []
    for first, kind in enumerate(kinds):
        if first not in ready[kind]:
            continue
        is_worthwhile = kind is not None and len(ready[kind]) >= _fewest(body[first])
        members = sorted(ready[kind])[:_MOST_MEMBERS] if is_worthwhile else [first]
        bundles.append([body[position] for position in members])
        ready[kind].difference_update(members)
        for position in members:
            for follower in followers[position]:
                awaited[follower] -= 1
                if not awaited[follower]:
                    ready[kinds[follower]].add(follower)
    return bundles
