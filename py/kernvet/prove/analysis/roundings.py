"""Conversions between floats are the identity on reals. This finds where reading them so would mislead."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from kernvet.prove.algebra.field import Residue
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.ir.expressions import REAL, ROUNDS, Expr, Node, fold
from kernvet.values.ops import Op
from kernvet.values.terms import TF32

# Exponent bits and mantissa bits.
Formats: TypeAlias = frozenset[tuple[int, int]]

_FACTORS = ((5, 10), (8, 7))
_TESTS = (Op.EQ, Op.LT, Op.LE)
_PASSING = (Op.ADD, Op.SUB, Op.NEG, Node.ROUND, Node.SELECT)
_LARGEST_SCALE = 16


def too_coarse(used: Formats, required: Formats, declared_bits: int) -> tuple[int, int] | None:
    """A format that the kernel uses, and that is coarser than any that is declared or that the reference uses."""
    allowed = min([declared_bits, *(bits for _, bits in required)])
    return next((each for each in sorted(used) if each[1] < allowed and each != TF32), None)


class Rounded(NamedTuple):
    formats: Formats = frozenset()
    # Whether it looks at what a rounding left out, as `x - bf16(x)` does.
    has_residual: bool = False
    # The formats of all but the factors of products, which tensor cores take in 16 bits.
    beyond_factors: Formats = frozenset()
    # Whether such a residual is compared, scaled up or passed to a function, and not just added to other terms.
    exposes_residual: bool = False


def _rounded_arguments(expr: Expr) -> Iterable[Expr]:
    return expr.args if expr.traits & ROUNDS else ()


class Roundings:
    def __init__(self, ignoring: NormalForm[Residue], keeping: NormalForm[Residue]) -> None:
        self._ignoring = ignoring
        self._keeping = keeping
        self._memo: dict[Expr, Rounded] = {}

    def of(self, expr: Expr) -> Rounded:
        return fold(expr, self._memo, _rounded_arguments, self._compute)

    def _compute(self, expr: Expr) -> Rounded:
        inner = [self._memo[arg] for arg in _rounded_arguments(expr)]
        if not inner:
            return Rounded()
        formats = inner[0].formats.union(
            *(part.formats for part in inner), [expr.data] if expr.op is Node.ROUND else []
        )
        is_product = expr.op is Op.MUL and all(arg.op is Node.ROUND and arg.data in _FACTORS for arg in expr.args)
        beyond = frozenset([expr.data] if expr.op is Node.ROUND else []).union(
            *(self._memo[arg.args[0] if is_product else arg].beyond_factors for arg in expr.args)
        )
        has_residual = any(part.has_residual for part in inner) or self._is_residual(expr)
        exposes = has_residual and (any(part.exposes_residual for part in inner) or self._exposes(expr))
        return Rounded(formats, has_residual, beyond, exposes)

    def is_all_residual(self, expr: Expr) -> bool:
        """Whether it would be zero but for roundings."""
        return expr.width == REAL and self.of(expr).has_residual and self._ignoring.key(expr) == 0

    def _exposes(self, expr: Expr) -> bool:
        if expr.op in _TESTS and self._is_residual(expr):
            return True
        if expr.op in _PASSING:
            return False
        constants = [abs(arg.data) for arg in expr.args if arg.is_constant and arg.width == REAL]
        if expr.op is Op.MUL and max(constants, default=0) <= _LARGEST_SCALE:
            return False
        is_scaled_down = expr.op is Op.DIV and min(constants, default=1) * _LARGEST_SCALE >= 1
        return any(map(self.is_all_residual, expr.args[is_scaled_down:]))

    def _is_residual(self, expr: Expr) -> bool:
        if expr.op in (Op.ADD, Op.SUB) and expr.width == REAL:
            return self._ignoring.key(expr) == 0 and self._keeping.key(expr) != 0
        if expr.op in _TESTS:
            return self._ignoring.equal(*expr.args) and not self._keeping.equal(*expr.args)
        return False
