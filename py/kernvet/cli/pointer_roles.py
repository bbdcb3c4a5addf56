"""Guesses from PTX which of a kernel's pointers it reads through, and which it writes through."""

from collections import defaultdict

from kernvet.ptx.parse.syntax import Address, Function, Register, Symbol, parts_of
from kernvet.support import graphs

# The position of a parameter, and an offset in it.
Slot = tuple[int, int]

_MAKE_ADDRESSES = ("mov", "cvta", "add", "sub", "mad", "selp")
_ROLES = {"ld": "in", "ldu": "in", "cp": "in", "st": "out", "atom": "inout", "red": "inout"}


def roles_in(function: Function) -> dict[Slot, str]:
    loaded: dict[Slot, list[Register]] = defaultdict(list)
    derived: dict[Register, list[Register]] = defaultdict(list)
    uses: dict[Register, set[str]] = defaultdict(set)
    for each in function.body or ():
        results = [part for first in each.operands[:1] for part in parts_of(first) if isinstance(part, Register)]
        for operand in each.operands:
            base = operand.base if isinstance(operand, Address) else None
            if isinstance(operand, Address) and isinstance(base, Symbol) and base.variable in function.parameters:
                start = base.offset + operand.offset
                for lane, result in enumerate(results):
                    loaded[function.parameters.index(base.variable), start + 8 * lane].append(result)
            elif isinstance(base, Register):
                role = "out" if "store" in each.modifiers else "in" if "load" in each.modifiers else None
                uses[base].update(filter(None, [role or _ROLES.get(each.opcode)]))
            elif isinstance(operand, Register) and each.opcode in _MAKE_ADDRESSES:
                derived[operand] += results
    roles = {}
    for slot, registers in loaded.items():
        if found := {role for register in graphs.reached(registers, derived.__getitem__) for role in uses[register]}:
            roles[slot] = found.pop() if len(found) == 1 else "inout"
    return roles
