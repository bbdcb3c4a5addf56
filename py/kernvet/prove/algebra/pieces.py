"""Forms that depend on which value one small input has, as a gather by a label does."""

from collections.abc import Callable, Sequence
from typing import Generic

import numpy as np

from kernvet.prove.algebra.field import ONE, ZERO, Residue
from kernvet.prove.algebra.rings import Element, Ring
from kernvet.prove.ir.expressions import PARTIAL, Expr, Node
from kernvet.spec.dtypes import Array

_MOST_PIECES_COMPUTED = 2_000_000


class Pieces(Generic[Element]):
    """For each value of the variable, a position in `Splitter`'s list of forms."""

    __slots__ = ("joined", "may_be_undefined", "positions", "variable")

    def __init__(self, variable: Expr, positions: Array, may_be_undefined: bool) -> None:
        self.variable = variable
        self.positions = positions
        self.may_be_undefined = may_be_undefined
        self.joined: Element | None = None


class Splitter(Generic[Element]):
    """Pieces are computed apart while one variable alone is involved, and then summed, each times its indicator."""

    def __init__(self, ring: Ring[Element]) -> None:
        self._ring = ring
        # Truth values are their own positions.
        self._forms = [ring.lift(ZERO), ring.lift(ONE)]
        self._positions = {form: position for position, form in enumerate(self._forms)}
        self._layouts: dict[bytes, tuple[int, list[tuple[int, int]]]] = {}
        self._firsts: dict[Expr, Residue] = {}
        self._computed = 0

    def truth(self, variable: Expr, holds: Array) -> Pieces[Element]:
        return Pieces(variable, holds.view(np.int8), False)

    def numbers(self, variable: Expr, numbers: list[int]) -> Pieces[Element]:
        forms = (self._ring.lift(self._ring.field.number(number)) for number in numbers)
        return Pieces(variable, np.array(list(map(self._position, forms)), np.int32), False)

    def apply(
        self, expr: Expr, operands: Sequence[Element | Pieces[Element]], rule: Callable[..., Element]
    ) -> Element | Pieces[Element]:
        """The operands that are split are so on one variable."""
        (variable,) = {operand.variable for operand in operands if isinstance(operand, Pieces)}
        if self._computed > _MOST_PIECES_COMPUTED:
            return rule(expr, *map(self.whole, operands))
        columns = [each.positions if isinstance(each, Pieces) else self._position(each) for each in operands]
        if expr.op is Node.SELECT and isinstance(columns[0], np.ndarray) and columns[0].dtype == np.int8:
            positions = np.where(columns[0], *map(np.int32, columns[1:]))
        elif expr.op is Node.SELECT and np.max(columns[0]) <= 1:
            positions = np.where(*columns).astype(np.int32)
        else:
            rows = list(zip(*(column.tolist() for column in np.broadcast_arrays(*columns)), strict=True))
            results = {row: self._position(rule(expr, *(self._forms[at] for at in row))) for row in dict.fromkeys(rows)}
            positions = np.array([results[row] for row in rows], np.int32)
            self._computed += len(results)
        return Pieces(variable, positions, bool(expr.traits & PARTIAL))

    def whole(self, value: Element | Pieces[Element]) -> Element:
        if not isinstance(value, Pieces):
            return value
        if value.joined is None:
            value.joined = self._join(value)
        return value.joined

    def _join(self, pieces: Pieces[Element]) -> Element:
        ring, key = self._ring, pieces.positions.astype(np.int32, copy=False).tobytes()
        if key not in self._layouts:
            found, counts = np.unique(pieces.positions, return_counts=True)
            most = int(found[counts.argmax()])
            self._layouts[key] = most, [item for item in enumerate(pieces.positions.tolist()) if item[1] != most]
        most, others = self._layouts[key]
        if not others:
            return self._forms[most]

        def piece(position: int) -> Element:
            # A piece that is not chosen may divide by zero, and zero times that is no rational function.
            form = self._forms[position]
            is_sealed = pieces.may_be_undefined and position > 1
            return ring.lift(ring.field.atom("piece", ring.collapse(form)[0])) if is_sealed else form

        if not most and len(others) == 1 and others[0][1] == 1:  # as in a count
            return ring.lift(self._indicator(pieces.variable, others[0][0], len(pieces.positions)))
        total = base = piece(most)
        for case, position in others:
            indicator = ring.lift(self._indicator(pieces.variable, case, len(pieces.positions)))
            total = ring.add(total, ring.multiply(indicator, ring.subtract(piece(position), base)))
        return total

    def _indicator(self, variable: Expr, case: int, count: int) -> Residue:
        """They add up to one."""
        field = self._ring.field
        if case:
            return field.atom("case", variable, case)
        if variable not in self._firsts:
            rest = ONE
            for other in range(1, count):
                rest = field.add(rest, field.negate(field.atom("case", variable, other)))
            self._firsts[variable] = rest
        return self._firsts[variable]

    def _position(self, form: Element) -> int:
        if isinstance(form, tuple) and form[0] in (0, 1):
            return int(form[0])
        position = self._positions.setdefault(form, len(self._forms))
        if position == len(self._forms):
            self._forms.append(form)
        return position
