"""The part of the PTX parser that reads operands and constant expressions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kernvet.ptx.parse.locations import Locations
from kernvet.ptx.parse.scopes import Scope
from kernvet.ptx.parse.syntax import Address, Group, Immediate, Name, Negated, Operand, Register, Sink, Symbol, Variable
from kernvet.ptx.parse.tokens import Tokens
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Place

_OPERATORS: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)),
}


class OperandParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.locations = Locations(tokens.text)
        self.scope = Scope()
        # In a call, round brackets hold a list; elsewhere, a constant expression.
        self.in_call = False
        self.in_address = False

    def _place(self, text: str = "") -> Place:
        file, line = self.locations.current or (self.tokens.path, self.tokens.line)
        return Place(file, line, text)

    def _operands(self) -> list[Operand]:
        operands: list[Operand] = []
        while not operands or self.tokens.accept(","):
            operand = self._operand()
            operands.append(Group((operand, self._operand())) if self.tokens.accept("|") else operand)
        return operands

    def _operand(self) -> Operand:
        tokens = self.tokens
        if tokens.at_name():
            return self._named(tokens.take())
        if tokens.accept("!"):
            register = self._operand()
            if not isinstance(register, Register):
                raise tokens.error("only a declared predicate register can be negated")
            return Negated(register)
        if tokens.accept("["):
            return self._address()
        if tokens.next == "{" or (tokens.next == "(" and self.in_call):
            closer = "}" if tokens.take() == "{" else ")"
            items = [] if tokens.next == closer else self._operands()
            tokens.expect(closer)
            return Group(tuple(items))
        return Immediate(self._expression())

    def _named(self, name: str) -> Operand:
        if name == "_":
            return Sink()
        if name == "WARP_SZ":
            return Immediate(32)
        found = self.scope.find(name)
        if isinstance(found, Register) and self.tokens.next == "+" and not self.in_address:
            raise Unsupported("a register plus a number as an operand is not modelled", str(self._place()))
        if not isinstance(found, Variable):
            return found or Name(name)
        if self.tokens.accept("["):
            offset = self._integer() * found.dtype.itemsize
            self.tokens.expect("]")
            return Symbol(found, offset)
        return Symbol(found, self._integer() if self.tokens.next in ("+", "-") else 0)

    def _address(self) -> Operand:
        tokens = self.tokens
        self.in_address = True
        base = self._operand()
        self.in_address = False
        address = Address(base, self._integer() if tokens.next in ("+", "-") else 0)
        # Textures and tensor maps list coordinates after the address.
        coordinates = self._operands() if tokens.accept(",") else []
        tokens.expect("]")
        return Group((address, *coordinates)) if coordinates else address

    def _integer(self) -> int:
        value = self._expression()
        if not isinstance(value, int):
            raise self.tokens.error(f"expected an integer, but found {value}")
        return value

    def _expression(self, binding: int = 0) -> int | float | np.floating:
        value = self._factor()
        while self.tokens.next in _OPERATORS and _OPERATORS[self.tokens.next][0] > binding:
            strength, combine = _OPERATORS[self.tokens.take()]
            other = self._expression(strength)
            try:
                with np.errstate(all="ignore"):
                    value = combine(value, other)
            except (TypeError, ArithmeticError):
                raise self.tokens.error("this constant expression has no value") from None
            if isinstance(value, int) and abs(value) >= 2**64:
                value %= 2**64
        return value

    def _factor(self) -> int | float | np.floating:
        tokens = self.tokens
        if tokens.accept("-"):
            return -self._factor()
        if tokens.accept("+"):
            return self._factor()
        if tokens.accept("~"):
            if not isinstance(value := self._factor(), int):
                raise tokens.error("`~` takes an integer")
            return ~value
        if tokens.accept("("):
            value = self._expression()
            tokens.expect(")")
            return value
        return tokens.number()
