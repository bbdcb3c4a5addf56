"""Bit provenance: where each bit of a word comes from, through shifts, masks and joins. Equal origins are one word."""

from typing import TypeAlias

from kernvet.prove.ir.expressions import Expr, Node
from kernvet.values.ops import Op

# A constant, or a word and which of its bits.
Origin: TypeAlias = int | tuple[Expr, int]
# From the lowest bit.
Origins: TypeAlias = tuple[Origin, ...]


def _bitwise(op: int, a: Origin, b: Origin) -> Origin | None:
    neutral = int(op is Op.AND)
    if neutral in (a, b):
        return b if a == neutral else a
    if op is Op.XOR:
        return 0 if a == b else None
    return a if a == b else 1 - neutral if 1 - neutral in (a, b) else None


class BitProvenance:
    def __init__(self) -> None:
        self._origins: dict[Expr, Origins] = {}
        self._first: dict[Origins, Expr] = {}

    def of(self, word: Expr) -> Origins:
        if word not in self._origins:
            bits = range(word.width)
            origins: Origins = tuple(word.data >> bit & 1 if word.is_constant else (word, bit) for bit in bits)
            self._origins[word] = origins
            self._first.setdefault(origins, word)
        return self._origins[word]

    def known(self, word: Expr) -> Origins | None:
        return self._origins.get(word)

    def knows(self, origins: Origins) -> bool:
        return origins in self._first

    def first_with(self, origins: Origins, word: Expr | None) -> Expr | None:
        if word is not None and origins not in self._first:
            self._first[origins], self._origins[word] = word, origins
        return self._first.get(origins)

    def trace(self, word: Expr) -> Origins | None:
        """None unless its operation only moves bits."""
        op, width, args = word.op, word.width, word.args
        if op is Op.ADD and not (args[0] in self._origins and args[1] in self._origins):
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
        if op in (Op.AND, Op.OR, Op.XOR, Op.ADD) and any(arg.is_constant or arg in self._origins for arg in args):
            origins = []
            for a, b in zip(*map(self.of, args), strict=True):
                if (origin := (a or b if 0 in (a, b) else None) if op is Op.ADD else _bitwise(op, a, b)) is None:
                    return None
                origins.append(origin)
            return tuple(origins)
        return None
