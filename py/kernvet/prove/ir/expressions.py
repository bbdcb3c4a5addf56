"""Scalar expressions over reals, truth values and machine words, and how to walk them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum, auto
from typing import Any, TypeVar

from kernvet.values.ops import Op

# The width of an expression is one of these, or else the bits of a word. Words have no sign of their own.
REAL = 0
TRUTH = 1

NO_PLACE = -1


class Node(IntEnum):
    """The expressions that are not an `Op`, and their `data`. That of an `Op` on words is whether it is signed."""

    CONSTANT = 200  # a finite float, or an unsigned integer
    INPUT = auto()  # a name and a flat index
    SELECT = auto()
    ROUND = auto()  # exponent bits and mantissa bits
    QUANTIZE = auto()  # a rounding that is no mere error: as for ROUND, and a direction or 0 for nearest
    SIGN_BIT = auto()  # of a real: as `x < 0`, but either way at zero
    JOIN = auto()
    LOW_HALF = auto()
    HIGH_HALF = auto()
    SIGN_EXTEND = auto()  # to twice the width
    FIELD = auto()  # equals its operand, which depends on one byte of a wide integer; with no operand, that byte
    TO_REAL = auto()  # whether the word is signed, and the significant bits kept (0 for all)
    TO_WORD = auto()  # whether the word is signed
    BITS_OF = auto()  # a float type
    FROM_BITS = auto()  # a float type
    WINNER = auto()  # equals its first operand, and is the index of the best among the others; how they are ranked
    CONTEST = auto()  # the index of the best among its operands, as an operand of a WINNER; how they are ranked
    CANDIDATE = auto()  # the index that stands for its operand in a CONTEST


# Traits say what occurs anywhere in an expression. They are plain bits, since every node has them.
PARTIAL = 1  # an operation that may leave the finite reals, such as a division by something that may be zero
ALGEBRAIC = 2  # exp, log or sqrt
JUMPS = 4  # a comparison, a word or another discontinuity
ROUNDS = 8  # a rounding to a narrower format
FREE = 16  # an input that has too many values for a table
EXPANDS = 32  # an operation that the expanding normal form takes apart
CONTINUOUS = 64  # a float input
QUANTIZES = 128


class Expr:
    """Interned by an `ExprGraph`, so equal expressions are the same object."""

    __slots__ = ("args", "data", "op", "place", "serial", "traits", "width")

    def __init__(
        self, op: int, width: int, args: tuple["Expr", ...], data: Any, traits: int, place: int, serial: int
    ) -> None:
        self.op = op
        self.width = width
        self.args = args
        self.data = data
        self.traits = traits
        self.place = place  # a position in `Terms.places`
        self.serial = serial

    @property
    def is_constant(self) -> bool:
        return self.op is Node.CONSTANT

    def equals(self, number: float) -> bool:
        return self.op is Node.CONSTANT and bool(self.data == number)


COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.MUL_HIGH})

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


def arguments(expr: Expr) -> tuple[Expr, ...]:
    return expr.args


def fold(
    root: _Key, memo: dict[_Key, _Result], needs: Callable[[_Key], Iterable[_Key]], compute: Callable[[_Key], _Result]
) -> _Result:
    """Fills `memo` bottom up, without recursion: a sum can be 100,000 deep."""
    stack = [(root, False)]
    while stack:
        key, ready = stack.pop()
        if key in memo:
            continue
        if ready:
            memo[key] = compute(key)
            continue
        stack.append((key, True))
        for needed in needs(key):
            if needed not in memo:
                stack.append((needed, False))
    return memo[root]


def walk(roots: Iterable[Expr], below: Callable[[Expr], Iterable[Expr]] = arguments) -> Iterator[Expr]:
    """Each expression under the roots once, the nearest first."""
    queue = list(dict.fromkeys(roots))
    seen = set(queue)
    for expr in queue:
        yield expr
        for arg in below(expr):
            if arg not in seen:
                seen.add(arg)
                queue.append(arg)


def flatten(expr: Expr, op: int, most: int | None = None) -> list[Expr]:
    """The operands of a tree of one associative operation, or none if there may be over `most`."""
    parts = list(itertools.islice(walk([expr], lambda part: part.args if part.op is op else ()), most and 2 * most))
    return [] if most and len(parts) == 2 * most else [part for part in parts if part.op is not op]


def signed_value(bits: int, width: int) -> int:
    return bits - (1 << width) if bits >> (width - 1) else bits
