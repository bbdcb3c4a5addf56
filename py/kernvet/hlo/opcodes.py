"""The element-wise opcodes: what each computes, and on which kinds of element."""

from enum import Flag, auto
from typing import NamedTuple

from kernvet.hlo.shapes import ArrayShape
from kernvet.spec import dtypes
from kernvet.values.ops import Op


class Kind(Flag):
    PRED = auto()
    INTEGER = auto()
    FLOAT = auto()
    COMPLEX = auto()


def kind_of(shape: ArrayShape) -> Kind:
    if shape.is_complex:
        return Kind.COMPLEX
    if shape.element == "pred":
        return Kind.PRED
    return Kind.FLOAT if dtypes.is_float(shape.dtype) else Kind.INTEGER


class Elementwise(NamedTuple):
    op: Op
    arity: int
    kinds: Kind


_INEXACT = Kind.FLOAT | Kind.COMPLEX
_NUMBER = Kind.INTEGER | _INEXACT
_BITS = Kind.PRED | Kind.INTEGER
_ANY = Kind.PRED | _NUMBER

ELEMENTWISE: dict[str, Elementwise] = {
    "add": Elementwise(Op.ADD, 2, _ANY),
    "subtract": Elementwise(Op.SUB, 2, _NUMBER),
    "multiply": Elementwise(Op.MUL, 2, _ANY),
    "fma": Elementwise(Op.FMA, 3, Kind.FLOAT),
    "mulhi": Elementwise(Op.MUL_HIGH, 2, Kind.INTEGER),
    "divide": Elementwise(Op.DIV, 2, _NUMBER),
    "remainder": Elementwise(Op.REM, 2, Kind.INTEGER | Kind.FLOAT),
    "power": Elementwise(Op.POW, 2, _NUMBER),
    "minimum": Elementwise(Op.MIN, 2, _ANY),
    "maximum": Elementwise(Op.MAX, 2, _ANY),
    "negate": Elementwise(Op.NEG, 1, _NUMBER),
    "abs": Elementwise(Op.ABS, 1, _NUMBER),
    "sign": Elementwise(Op.SIGN, 1, _NUMBER),
    "and": Elementwise(Op.AND, 2, _BITS),
    "or": Elementwise(Op.OR, 2, _BITS),
    "xor": Elementwise(Op.XOR, 2, _BITS),
    "not": Elementwise(Op.NOT, 1, _BITS),
    "shift-left": Elementwise(Op.SHIFT_LEFT, 2, Kind.INTEGER),
    "shift-right-arithmetic": Elementwise(Op.SHIFT_RIGHT, 2, Kind.INTEGER),
    "shift-right-logical": Elementwise(Op.SHIFT_RIGHT, 2, Kind.INTEGER),
    "popcnt": Elementwise(Op.POPCOUNT, 1, Kind.INTEGER),
    "count-leading-zeros": Elementwise(Op.LEADING_ZEROS, 1, Kind.INTEGER),
    "is-finite": Elementwise(Op.IS_FINITE, 1, Kind.FLOAT),
    "floor": Elementwise(Op.FLOOR, 1, Kind.FLOAT),
    "ceil": Elementwise(Op.CEIL, 1, Kind.FLOAT),
    "round-nearest-even": Elementwise(Op.ROUND_EVEN, 1, Kind.FLOAT),
    "round-nearest-afz": Elementwise(Op.ROUND_AWAY, 1, Kind.FLOAT),
    "sqrt": Elementwise(Op.SQRT, 1, _INEXACT),
    "rsqrt": Elementwise(Op.RSQRT, 1, _INEXACT),
    "cbrt": Elementwise(Op.CBRT, 1, _INEXACT),
    "exponential": Elementwise(Op.EXP, 1, _INEXACT),
    "exponential-minus-one": Elementwise(Op.EXPM1, 1, _INEXACT),
    "exp2": Elementwise(Op.EXP2, 1, _INEXACT),
    "log": Elementwise(Op.LOG, 1, _INEXACT),
    "log-plus-one": Elementwise(Op.LOG1P, 1, _INEXACT),
    "log2": Elementwise(Op.LOG2, 1, _INEXACT),
    "logistic": Elementwise(Op.LOGISTIC, 1, _INEXACT),
    "erf": Elementwise(Op.ERF, 1, Kind.FLOAT),
    "sine": Elementwise(Op.SIN, 1, _INEXACT),
    "cosine": Elementwise(Op.COS, 1, _INEXACT),
    "tan": Elementwise(Op.TAN, 1, _INEXACT),
    "asin": Elementwise(Op.ASIN, 1, _INEXACT),
    "acos": Elementwise(Op.ACOS, 1, _INEXACT),
    "atan2": Elementwise(Op.ATAN2, 2, _INEXACT),
    "sinh": Elementwise(Op.SINH, 1, _INEXACT),
    "cosh": Elementwise(Op.COSH, 1, _INEXACT),
    "tanh": Elementwise(Op.TANH, 1, _INEXACT),
    "asinh": Elementwise(Op.ASINH, 1, _INEXACT),
    "acosh": Elementwise(Op.ACOSH, 1, _INEXACT),
    "atanh": Elementwise(Op.ATANH, 1, _INEXACT),
}

# On `pred`, XLA adds with `or` and multiplies with `and`.
ON_PREDICATES = {Op.ADD: Op.OR, Op.MUL: Op.AND, Op.MAX: Op.OR, Op.MIN: Op.AND}
