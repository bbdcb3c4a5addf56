"""Integer division as z3 can reason about it: unknown functions and their laws, in place of circuits."""

from typing import Any

import z3

_MOST_SPLITS = 4


def _size(a: Any) -> Any:
    """To be read as unsigned."""
    return z3.If(a < 0, -a, a)


class Quotients:
    """Each law that is added to `truths` holds of machine words, so what is impossible here is impossible."""

    def __init__(self, truths: list[Any]) -> None:
        self._truths = truths
        self._known: dict[tuple[int, int, bool], tuple[Any, Any]] = {}

    def divide(self, a: Any, b: Any, is_signed: bool) -> tuple[Any, Any]:
        """The quotient and the remainder."""
        key = a.get_id(), b.get_id(), is_signed
        if key not in self._known:
            quotient, rest = self._known[key] = self._unknown(a, b, is_signed)
            self._truths.append(self.multiply(quotient, b) == a - rest)
            self._truths += (_signed_laws if is_signed else _unsigned_laws)(a, b, quotient, rest)
            self._truths += [_in_32_bits(a, b, quotient, rest)] if a.size() == 64 else []
        return self._known[key]

    def multiply(self, a: Any, b: Any, splits: int = _MOST_SPLITS) -> Any:
        """Multiplied out over selects and sums, so that `(q - 1) * b` meets the product that the laws speak of."""
        for first, second in ((a, b), (b, a)) if splits else ():
            if z3.is_app_of(first, z3.Z3_OP_ITE):
                test, *arms = first.children()
                return z3.If(test, *(self.multiply(arm, second, splits - 1) for arm in arms))
            if z3.is_app_of(first, z3.Z3_OP_BADD) or z3.is_app_of(first, z3.Z3_OP_BSUB):
                return first.decl()(*(self.multiply(part, second, splits - 1) for part in first.children()))
        if z3.is_bv_value(a) or z3.is_bv_value(b):
            return a * b
        product = z3.Function(f"product {a.size()}", a.sort(), a.sort(), a.sort())
        self._truths.append(product(a, b) == product(b, a))
        return product(a, b)

    @staticmethod
    def _unknown(a: Any, b: Any, is_signed: bool) -> tuple[Any, Any]:
        names = (f"{name} {is_signed} {a.size()}" for name in ("quotient", "remainder"))
        quotient, rest = (z3.Function(name, a.sort(), a.sort(), a.sort())(a, b) for name in names)
        return quotient, rest


def _in_32_bits(a: Any, b: Any, quotient: Any, rest: Any) -> Any:
    """Compilers divide in 32 bits where both operands fit."""
    short = [z3.ZeroExt(32, each) for each in Quotients._unknown(z3.Extract(31, 0, a), z3.Extract(31, 0, b), False)]
    return z3.Implies(z3.And(z3.Extract(63, 32, a | b) == 0, b != 0), z3.And(quotient == short[0], rest == short[1]))


def _unsigned_laws(a: Any, b: Any, quotient: Any, rest: Any) -> list[Any]:
    return [
        z3.ULE(rest, a),
        z3.If(b == 0, z3.And(quotient == -1, rest == a), z3.And(z3.ULT(rest, b), z3.ULE(quotient, a))),
        z3.Implies(b == 1, quotient == a),
        z3.Implies(z3.ULT(a, b), z3.And(quotient == 0, rest == a)),
        z3.Implies(z3.And(z3.ULE(b, a), z3.ULT(a - b, b)), z3.And(quotient == 1, rest == a - b)),
    ]


def _signed_laws(a: Any, b: Any, quotient: Any, rest: Any) -> list[Any]:
    unsigned = Quotients._unknown(a, b, False)
    is_less = z3.If(b > 0, z3.And(-b < rest, rest < b), z3.And(b < rest, rest <= ~b))
    return [
        z3.If(a < 0, rest <= 0, rest >= 0),
        z3.If(b == 0, z3.And(quotient == -1, rest == a), is_less),
        z3.Implies(b == 1, quotient == a),
        z3.Implies(b == -1, quotient == -a),
        z3.Implies(z3.ULT(_size(a), _size(b)), z3.And(quotient == 0, rest == a)),
        z3.Implies(
            z3.And(a >= 0, b > 0),
            z3.And(quotient == unsigned[0], rest == unsigned[1], *_unsigned_laws(a, b, quotient, rest)),
        ),
    ]
