"""The algebra of exp, log and sqrt: sums of coefficient x e^exponent x powers of factors.

Coefficients and exponents are residues. A factor is a root, a logarithm, or a sum that was divided or multiplied by.
Such a sum is interned up to a unit, so every softmax of a row has the same denominator whatever it subtracts first.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

from kernvet.prove.algebra.field import ONE, ZERO, Field, Residue, TooLarge
from kernvet.prove.algebra.rings import Ring
from kernvet.values.ops import Op

_MOST_TERMS = 100_000
_EAGER_TERMS = 4
_MOST_PARTS_COMPARED = 2048
_LARGEST_POWER = 8

# Positions in the list of factors, in order, each with a power that is not zero.
Powers: TypeAlias = tuple[tuple[int, int], ...]


class Term(NamedTuple):
    coefficient: Residue
    exponent: Residue = ZERO
    powers: Powers = ()


_UNIT = Term(ONE)


class Sum:
    """Its parts are multiplied out only on demand, so that rescaling a running sum takes constant time."""

    __slots__ = ("collapsed", "factored", "is_sealed", "parts", "size", "terms")

    def __init__(self, terms: list[Term] | None, parts: tuple[tuple["Sum", Term], ...] = ()) -> None:
        self.terms = terms
        self.parts = parts
        self.size: int = len(terms) if terms is not None else sum(part.size for part, _ in parts)
        # Whether `plainly_equal` takes it as a whole.
        self.is_sealed = False
        self.factored: Term | None = None
        self.collapsed: Residue | None = None


Exponential: TypeAlias = Residue | Sum


@dataclass(frozen=True)
class _Factor:
    op: Op  # ADD, SQRT or LOG
    inside: list[Term]
    value: Residue


class Exponentials(Ring[Exponential]):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self._factors: list[_Factor] = []
        self._positions: dict[Hashable, int] = {}

    def lift(self, residue: Residue) -> Exponential:
        return residue

    def collapse(self, form: Exponential) -> Residue:
        if not isinstance(form, Sum):
            return form
        if form.collapsed is None:
            form.collapsed = self._value(self._tidy(self._terms(form)))
        return form.collapsed

    def add(self, a: Exponential, b: Exponential) -> Exponential:
        if not isinstance(a, Sum) and not isinstance(b, Sum):
            return self.field.add(a, b)
        return self._settle(Sum(None, ((self._sum(a), _UNIT), (self._sum(b), _UNIT))))

    def multiply(self, a: Exponential, b: Exponential) -> Exponential:
        if not isinstance(a, Sum) and not isinstance(b, Sum):
            return self.field.multiply(a, b)
        small, large = sorted((self._sum(a), self._sum(b)), key=lambda part: part.size)
        if small.size == 1:
            return self._settle(Sum(None, ((large, self._terms(small)[0]),)))
        if small.size * large.size <= _EAGER_TERMS**2:
            return self._form(self._product(self._terms(small), self._terms(large)))
        return self._form([self._times(self._factored(small), self._factored(large))])

    def divide(self, a: Exponential, b: Exponential) -> Exponential:
        if not isinstance(b, Sum):
            return self.multiply(a, self.field.invert(b))
        if isinstance(a, Sum) and b.size > 1:  # so that it can cancel a denominator later
            a = self._form([self._factored(a)])
        return self.multiply(a, self._form([self._inverse(self._factored(b))]))

    def function(self, op: int, a: Exponential) -> Exponential:
        if op is Op.EXP:
            return self._exp(a)
        if op is Op.LOG:
            return self._log(a)
        radicand = self.collapse(a)
        return Sum([Term(ONE, ZERO, ((self._function(Op.SQRT, [Term(radicand)], radicand), 1),))])

    def is_zero(self, form: Exponential) -> bool:
        terms = self._cancelled(self._expand(self._terms(form)))
        while terms:
            below = [(at, -power) for term in terms for at, power in term.powers if self._is_sum(at)]
            if not below:
                return False
            # A factor holds only earlier ones, so clearing the last first comes to an end.
            terms = self._expand(self._product(terms, [Term(ONE, ZERO, (max(below),))]))
        return True

    def plainly_equal(self, a: Exponential, b: Exponential) -> bool:
        """Without looking inside sealed sums, which makes it quick, and false more often than it need be."""
        found: dict[Sum | None, list[Term]] = defaultdict(list)
        stack = [(self._sum(a), _UNIT), (self._sum(b), Term(self.field.minus_one))]
        for _ in range(_MOST_PARTS_COMPARED):
            if not stack:
                return not any(map(self._collect, found.values()))
            part, scale = stack.pop()
            if part.is_sealed:
                found[part].append(scale)
            elif part.terms is None:
                stack.extend((inner, self._times(scale, more)) for inner, more in part.parts)
            else:
                found[None].extend(self._times(scale, term) for term in part.terms)
        return False

    @staticmethod
    def sealed(form: Exponential) -> Exponential:
        if isinstance(form, Sum) and form.size > _EAGER_TERMS:
            form.is_sealed = True
        return form

    def _exp(self, a: Exponential) -> Exponential:
        logarithms = [term for term in self._terms(a) if self._is_whole_logarithm(term)]
        if logarithms:
            a = self.subtract(a, Sum(logarithms))
        result = self._form([Term(ONE, self.collapse(a))])
        for term in logarithms:
            inside, count = self._form(self._factors[term.powers[0][0]].inside), self.field.signed(term.coefficient)
            for _ in range(abs(count)):
                result = self.multiply(result, inside) if count > 0 else self.divide(result, inside)
        return result

    def _is_whole_logarithm(self, term: Term) -> bool:
        if term.exponent[0] or len(term.powers) != 1 or abs(self.field.signed(term.coefficient)) > _LARGEST_POWER:
            return False
        at, power = term.powers[0]
        return power == 1 and self._factors[at].op is Op.LOG

    def _log(self, a: Exponential) -> Exponential:
        terms = self._tidy(self._terms(a))
        for at, power in terms[0].powers if len(terms) == 1 else ():
            inside = self._factors[at].inside
            # A sum of plain exponentials is positive, so its logarithm may be taken apart from the rest.
            if self._is_sum(at) and all(term.coefficient[0] == 1 and not term.powers for term in inside):
                rest = self._form([self._times(terms[0], Term(ONE, ZERO, ((at, -power),)))])
                return self.add(self._log(rest), self.multiply(self._log_of_factor(at), self.field.number(power)))
        centre = self._centre(terms) if terms else ZERO
        inside = self._product(terms, [Term(ONE, self.field.negate(centre))])
        value = self._value(inside)
        if value[0] == 1:
            return centre
        if value[0] == 2:  # which every exp2 multiplies by
            return self.field.add(centre, self.field.atom(Op.LOG, 2))
        return self.add(centre, Sum([Term(ONE, ZERO, ((self._function(Op.LOG, inside, value), 1),))]))

    def _log_of_factor(self, at: int) -> Exponential:
        factor = self._factors[at]
        return Sum([Term(ONE, ZERO, ((self._function(Op.LOG, factor.inside, factor.value), 1),))])

    def _function(self, op: Op, inside: list[Term], value: Residue) -> int:
        key = op, value[0]
        if key not in self._positions:
            self._positions[key] = len(self._factors)
            self._factors.append(_Factor(op, inside, self.field.atom(*key)))
        return self._positions[key]

    def _factored(self, form: Sum) -> Term:
        if form.factored is None:
            terms = self._terms(form)
            form.factored = self._factor(self._tidy(terms) if len(terms) > 1 else terms)
        return form.factored

    def _factor(self, terms: list[Term]) -> Term:
        """A unit times one interned sum, whose exponents add up to zero and whose first coefficient is one."""
        if len(terms) < 2:
            return terms[0] if terms else Term(ZERO)
        field, centre = self.field, self._centre(terms)
        common = tuple(sorted(set(terms[0].powers).intersection(*(term.powers for term in terms))))
        first = min(terms, key=lambda term: ((term.exponent[0] - centre[0]) % field.prime, term.powers))
        unit = Term(first.coefficient, centre, common)
        inside = self._product(terms, [self._inverse(unit)])
        key = frozenset((term.coefficient[0], term.exponent[0], term.powers) for term in inside)
        if key not in self._positions:
            self._positions[key] = len(self._factors)
            self._factors.append(_Factor(Op.ADD, inside, self._value(inside)))
        return self._times(unit, Term(ONE, ZERO, ((self._positions[key], 1),)))

    def _centre(self, terms: list[Term]) -> Residue:
        total = reduce(self.field.add, (term.exponent for term in terms))
        return self.field.multiply(total, self.field.invert(self.field.number(len(terms))))

    def _value(self, terms: list[Term]) -> Residue:
        field, total = self.field, ZERO
        for value, exponent, powers in terms:
            if exponent[0]:
                value = field.multiply(value, field.atom(Op.EXP, exponent[0]))
            for at, power in powers:
                value = field.multiply(value, field.power(self._factors[at].value, power))
            total = field.add(total, value)
        return total

    def _tidy(self, terms: list[Term]) -> list[Term]:
        try:
            return self._expand(terms)
        except TooLarge:
            return terms

    def _expand(self, terms: list[Term]) -> list[Term]:
        """Multiplies out the sums in numerators."""
        done: list[Term] = []
        work = 0
        while terms:
            waiting: list[Term] = []
            for term in terms:
                at = next((at for at, power in reversed(term.powers) if power > 0 and self._is_sum(at)), None)
                if at is None:
                    done.append(term)
                    continue
                work += len(self._factors[at].inside)
                if work > _MOST_TERMS:
                    raise TooLarge
                rest = self._times(term, Term(ONE, ZERO, ((at, -1),)))
                waiting.extend(self._times(rest, inner) for inner in self._factors[at].inside)
            terms = self._collect(waiting)
        return self._collect(done) if work else done

    def _cancelled(self, terms: list[Term]) -> list[Term]:
        """Terms that add up to a multiple of their denominator become one, as the weights of a softmax add up to 1."""
        left, whole = {(term.exponent[0], term.powers): term for term in terms}, []
        for term in terms:
            for at in (at for at, power in term.powers if power < 0 and self._is_sum(at)):
                inside, keys = self._factors[at].inside, []
                scale = self._times(term, self._inverse(inside[0]))
                for part in (self._times(scale, each) for each in inside):
                    if (found := left.get(key := (part.exponent[0], part.powers))) is None or found.coefficient[
                        0
                    ] != part.coefficient[0]:
                        break
                    keys.append(key)
                if len(set(keys)) == len(inside):
                    whole.append(self._times(scale, Term(ONE, ZERO, ((at, 1),))))
                    for key in keys:
                        del left[key]
        return self._collect([*left.values(), *whole]) if whole else terms

    def _is_sum(self, at: int) -> bool:
        return self._factors[at].op is Op.ADD

    def _sum(self, form: Exponential) -> Sum:
        return form if isinstance(form, Sum) else Sum([Term(form)] if form[0] else [])

    def _form(self, terms: list[Term]) -> Exponential:
        if not terms or not terms[0].coefficient[0]:
            return ZERO
        if len(terms) == 1 and not terms[0].exponent[0] and not terms[0].powers:
            return terms[0].coefficient
        return Sum(terms)

    def _settle(self, form: Sum) -> Exponential:
        if _EAGER_TERMS < form.size <= _MOST_TERMS:
            return form
        terms = self._terms(form)
        return self._value(terms) if 2 * len(terms) > _MOST_TERMS else self._form(terms)

    def _terms(self, form: Exponential) -> list[Term]:
        form = self._sum(form)
        if form.terms is None:
            found: list[Term] = []
            stack = list(form.parts)
            while stack:
                part, scale = stack.pop()
                if part.terms is None:
                    stack.extend((inner, self._times(scale, more)) for inner, more in part.parts)
                else:
                    found.extend(self._times(scale, term) for term in part.terms)
            form.terms, form.parts = self._collect(found), ()
            form.size = len(form.terms)
        return form.terms

    def _product(self, a: list[Term], b: list[Term]) -> list[Term]:
        return self._collect(self._times(left, right) for left in a for right in b)

    def _collect(self, terms: Iterable[Term]) -> list[Term]:
        alike: dict[tuple[int, Powers], Term] = {}
        for term in terms:
            key = term.exponent[0], term.powers
            if other := alike.get(key):
                term = Term(self.field.add(term.coefficient, other.coefficient), other.exponent, other.powers)
            alike[key] = term
        return [term for term in alike.values() if term.coefficient[0]]

    def _times(self, a: Term, b: Term) -> Term:
        if a is _UNIT or b is _UNIT:
            return b if a is _UNIT else a
        coefficient = self.field.multiply(a.coefficient, b.coefficient)
        exponent = self.field.add(a.exponent, b.exponent)
        if not a.powers or not b.powers:
            return Term(coefficient, exponent, a.powers or b.powers)
        powers = dict(a.powers)
        for at, power in b.powers:
            powers[at] = powers.get(at, 0) + power
        return self._reduced(coefficient, exponent, powers)

    def _inverse(self, term: Term) -> Term:
        powers = {at: -power for at, power in term.powers}
        return self._reduced(self.field.invert(term.coefficient), self.field.negate(term.exponent), powers)

    def _reduced(self, coefficient: Residue, exponent: Residue, powers: dict[int, int]) -> Term:
        """Takes the squares of roots into the coefficient."""
        for at, power in powers.items():
            factor = self._factors[at]
            if factor.op is Op.SQRT and power not in (0, 1):
                squares = self.field.power(factor.inside[0].coefficient, power // 2)
                coefficient, powers[at] = self.field.multiply(coefficient, squares), power % 2
        return Term(coefficient, exponent, tuple(sorted(item for item in powers.items() if item[1])))
