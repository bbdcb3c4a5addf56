"""What a normal form needs of the algebra that it computes in, and the simplest such algebra."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from kernvet.prove.algebra.field import Field, Residue
from kernvet.values.ops import Op

Element = TypeVar("Element")


class Ring(ABC, Generic[Element]):
    """Expressions whose forms are equal have the same value wherever both are defined."""

    def __init__(self, field: Field) -> None:
        self.field = field

    @abstractmethod
    def lift(self, residue: Residue) -> Element: ...

    @abstractmethod
    def collapse(self, form: Element) -> Residue:
        """The form as a rational function of atoms, by which other atoms are keyed."""

    @abstractmethod
    def add(self, a: Element, b: Element) -> Element: ...

    @abstractmethod
    def multiply(self, a: Element, b: Element) -> Element: ...

    @abstractmethod
    def divide(self, a: Element, b: Element) -> Element: ...

    @abstractmethod
    def function(self, op: int, a: Element) -> Element:
        """EXP, LOG or SQRT."""

    @abstractmethod
    def is_zero(self, form: Element) -> bool: ...

    def negate(self, a: Element) -> Element:
        return self.multiply(a, self.lift(self.field.minus_one))

    def subtract(self, a: Element, b: Element) -> Element:
        return self.add(a, self.negate(b))


class Rationals(Ring[Residue]):
    """Knows nothing of exp, log and sqrt but that they are functions."""

    def lift(self, residue: Residue) -> Residue:
        return residue

    def collapse(self, form: Residue) -> Residue:
        return form

    def add(self, a: Residue, b: Residue) -> Residue:
        return self.field.add(a, b)

    def negate(self, a: Residue) -> Residue:
        return self.field.negate(a)

    def multiply(self, a: Residue, b: Residue) -> Residue:
        return self.field.multiply(a, b)

    def divide(self, a: Residue, b: Residue) -> Residue:
        return self.field.multiply(a, self.field.invert(b))

    def function(self, op: int, a: Residue) -> Residue:
        return self.field.atom(Op(op), a[0])

    def is_zero(self, form: Residue) -> bool:
        return form[0] == 0
