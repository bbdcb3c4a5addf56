"""Fuses multiplications with the additions that use them, as ptxas may wherever neither names a rounding."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from kernvet.ptx.cfg.flow import registers_written
from kernvet.ptx.parse.syntax import TYPES, Function, Instruction, Module, Operand, Register, Variable, parts_of
from kernvet.spec import dtypes

_FLOATS = ("f16", "bf16", "f32", "f64", "f16x2", "bf16x2", "f32x2")


@lru_cache(maxsize=16)
def contracted(module: Module, entry: str) -> tuple[Module, ...]:
    """Empty if nothing can be fused. Two modules if some sum adds two products, since either may be the fused one."""
    found = [each for each in map(_Products, module.reachable(entry)) if each.sums]
    choices = max((len(sides) for each in found for sides in each.sums.values()), default=0)
    return tuple(
        module.with_functions({each.function.name: _Fusing(each, pick).function() for each in found})
        for pick in (0, -1)[:choices]
    )


def _is_plain(instruction: Instruction, opcode: str, operands: int, allowed: tuple[str, ...] = ("ftz",)) -> bool:
    *others, kind = instruction.modifiers or ("",)
    fits = instruction.opcode == opcode and len(instruction.operands) == operands
    return fits and kind in _FLOATS and all(each in allowed for each in others)


class _Products:
    """Which instructions of a function give a product, and which add one. They are known by their positions."""

    def __init__(self, function: Function) -> None:
        self.function = function
        # A `mul` has no source. A copy or a negation of a product has the instruction that gave it.
        self.sources: dict[int, int | None] = {}
        # For each sum, what gave each operand that is a product, by the operand's index.
        self.sums: dict[int, dict[int, int]] = {}
        body, joins = function.body or [], set(function.labels.values())
        formals = (part for each in function.parameters if not isinstance(each, Variable) for part in parts_of(each))
        writes = Counter(part.number for part in formals if isinstance(part, Register))
        writes.update(number for instruction in body for number in registers_written(instruction))
        # By register, the product that it holds: on any path, and until the next label.
        always: dict[int, int] = {}
        here: dict[int, int] = {}
        for position, instruction in enumerate(body):
            if position in joins:
                here.clear()
            registers = {n: each.number for n, each in enumerate(instruction.operands) if isinstance(each, Register)}
            held = {n: at for n, r in registers.items() if n and (at := here.get(r, always.get(r))) is not None}
            for number in registers_written(instruction):
                here.pop(number, None)
            if 0 in registers and self._classify(position, instruction, held):
                if writes[registers[0]] == 1:
                    always[registers[0]] = position
                elif instruction.guard is None:
                    here[registers[0]] = position

    def type_at(self, position: int) -> str:
        while (source := self.sources[position]) is not None:
            position = source
        return (self.function.body or [])[position].modifiers[-1]

    def _classify(self, position: int, instruction: Instruction, held: dict[int, int]) -> bool:
        """Returns whether it gives a product."""
        alike = {index: at for index, at in held.items() if self.type_at(at) in instruction.modifiers[-1:]}
        if _is_plain(instruction, "mul", 3):
            self.sources[position] = None
        elif (held and instruction.opcode == "mov") or (alike and _is_plain(instruction, "neg", 2)):
            self.sources[position] = next(iter(held.values()))
        elif alike and any(_is_plain(instruction, opcode, 3, ("ftz", "sat")) for opcode in ("add", "sub")):
            self.sums[position] = alike
        return position in self.sources


class _Fusing:
    """Each product's factors go beside it in registers of their own, since the old ones may be written again."""

    def __init__(self, products: _Products, pick: int) -> None:
        self._products = products
        self._registers = list(products.function.registers)
        self._chosen = {position: list(sides.items())[pick] for position, sides in products.sums.items()}
        self._factors: dict[int, tuple[Register, Register]] = {}
        for _, product in self._chosen.values():
            position: int | None = product
            while position is not None and position not in self._factors:
                kind = products.type_at(position)
                self._factors[position] = self._register(kind), self._register(kind)
                position = products.sources[position]

    def function(self) -> Function:
        old = self._products.function
        body: list[Instruction] = []
        starts = []
        for position, instruction in enumerate(old.body or ()):
            starts.append(len(body))
            if position in self._factors:
                body += self._keeping_factors(position, instruction)
            body += self._fma(position, instruction) if position in self._chosen else [instruction]
        starts.append(len(body))
        labels = {label: starts[position] for label, position in old.labels.items()}
        return replace(old, body=body, labels=labels, registers=self._registers, prepared=None)

    def _register(self, kind: str) -> Register:
        self._registers.append(Register(len(self._registers), "a factor", TYPES[kind]))
        return self._registers[-1]

    def _keeping_factors(self, position: int, instruction: Instruction) -> Iterator[Instruction]:
        source, kind = self._products.sources[position], self._products.type_at(position)
        given = instruction.operands[1:] if source is None else self._factors[source]
        for index, operands in enumerate(zip(self._factors[position], given, strict=True)):
            if instruction.opcode == "neg" and index == 0:
                yield replace(instruction, operands=operands)
            else:
                bits = kind if kind in ("f32", "f64") else f"b{dtypes.width(TYPES[kind])}"
                yield replace(instruction, opcode="mov", modifiers=(bits,), operands=operands)

    def _fma(self, position: int, instruction: Instruction) -> Iterator[Instruction]:
        side, product = self._chosen[position]
        kind = instruction.modifiers[-1]
        terms: list[Operand] = [*self._factors[product], instruction.operands[3 - side]]
        if instruction.opcode == "sub":
            index, negated = 2 if side == 1 else 0, self._register(kind)
            yield replace(instruction, opcode="neg", modifiers=(kind,), operands=(negated, terms[index]))
            terms[index] = negated
        modifiers = ("rn", *instruction.modifiers)
        yield replace(instruction, opcode="fma", modifiers=modifiers, operands=(instruction.operands[0], *terms))
