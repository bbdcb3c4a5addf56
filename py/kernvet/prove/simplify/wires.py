"""Words whose bits are only moved about, by shifts, masks and joins. All ways to move them alike are one expression."""

from typing import TypeAlias

from kernvet.prove.ir.expressions import Expr, Node
from kernvet.values.ops import Op

# From the lowest bit: a constant, or a word and which of its bits.
Wire: TypeAlias = int | tuple[Expr, int]
Wiring: TypeAlias = tuple[Wire, ...]


def _bitwise(op: int, a: Wire, b: Wire) -> Wire | None:
    neutral = int(op is Op.AND)
    if neutral in (a, b):
        return b if a == neutral else a
    if op is Op.XOR:
        return 0 if a == b else None
    return a if a == b else 1 - neutral if 1 - neutral in (a, b) else None


class Wires:
    def __init__(self) -> None:
        self._wirings: dict[Expr, Wiring] = {}
        self._first: dict[Wiring, Expr] = {}

    def of(self, word: Expr) -> Wiring:
        if word not in self._wirings:
            bits = range(word.width)
            wiring: Wiring = tuple(word.data >> bit & 1 if word.is_constant else (word, bit) for bit in bits)
            self._wirings[word] = wiring
            self._first.setdefault(wiring, word)
        return self._wirings[word]

    def known(self, word: Expr) -> Wiring | None:
        return self._wirings.get(word)

    def knows(self, wiring: Wiring) -> bool:
        return wiring in self._first

    def first_with(self, wiring: Wiring, word: Expr | None) -> Expr | None:
        if word is not None and wiring not in self._first:
            self._first[wiring], self._wirings[word] = word, wiring
        return self._first.get(wiring)

    def trace(self, word: Expr) -> Wiring | None:
        """None unless its operation only moves bits."""
        op, width, args = word.op, word.width, word.args
        if op is Op.ADD and not (args[0] in self._wirings and args[1] in self._wirings):
            return None
        if op is Node.JOIN:
            return self.of(args[0]) + self.of(args[1])
        if op in (Node.LOW_HALF, Node.HIGH_HALF):
            return self.of(args[0])[width:] if op is Node.HIGH_HALF else self.of(args[0])[:width]
        if op is Node.SIGN_EXTEND:
            return self.of(args[0]) + self.of(args[0])[-1:] * (width // 2)
        if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and args[1].is_constant:
            bits, amount = self.of(args[0]), min(args[1].data, width)
            if op is Op.SHIFT_LEFT:
                return (0,) * amount + bits[: width - amount]
            return bits[amount:] + (bits[-1] if word.data else 0,) * amount
        if op in (Op.AND, Op.OR, Op.XOR, Op.ADD) and any(arg.is_constant or arg in self._wirings for arg in args):
            wiring = []
            for a, b in zip(*map(self.of, args), strict=True):
                if (wire := (a or b if 0 in (a, b) else None) if op is Op.ADD else _bitwise(op, a, b)) is None:
                    return None
                wiring.append(wire)
            return tuple(wiring)
        return None
