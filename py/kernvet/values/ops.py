"""The element-wise operations that every domain implements, and how they round."""

from dataclasses import dataclass
from enum import IntEnum, auto


class Op(IntEnum):
    """Operands share one type, which is also the result's, except that tests give `pred`.

    Integers wrap. Integer division truncates; by zero it gives all ones, and the remainder is
    then the dividend. A shift amount is read as unsigned, and one past the width shifts every
    bit out. A right shift is arithmetic on signed types. `pred` takes the bitwise operations,
    the comparisons, MIN and MAX.
    """

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    REM = auto()  # has the sign of the dividend
    FMA = auto()  # a * b + c, rounded once
    NEG = auto()
    ABS = auto()
    SIGN = auto()
    MIN = auto()  # NaN if either operand is
    MAX = auto()
    MIN_NUM = auto()  # NaN only if both operands are
    MAX_NUM = auto()

    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    MUL_HIGH = auto()
    POPCOUNT = auto()
    LEADING_ZEROS = auto()

    EQ = auto()  # EQ, LT and LE are false on NaN; NE is true
    NE = auto()
    LT = auto()
    LE = auto()
    IS_NAN = auto()
    IS_FINITE = auto()

    COPYSIGN = auto()  # the first operand with the sign of the second
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    ROUND_EVEN = auto()
    ROUND_AWAY = auto()

    SQRT = auto()
    RSQRT = auto()
    CBRT = auto()
    POW = auto()  # floats only
    EXP = auto()
    EXP2 = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG2 = auto()
    LOG1P = auto()
    LOGISTIC = auto()
    ERF = auto()
    ERFC = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    ATAN2 = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    ASINH = auto()
    ACOSH = auto()
    ATANH = auto()


TESTS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE, Op.IS_NAN, Op.IS_FINITE})


class Rounding(IntEnum):
    NEAREST_EVEN = auto()
    NEAREST_AWAY = auto()
    ZERO = auto()
    DOWN = auto()
    UP = auto()


@dataclass(frozen=True)
class Mode:
    """How a float result departs from the real one. Proofs, which read floats as reals, ignore it."""

    rounding: Rounding = Rounding.NEAREST_EVEN
    # Subnormal operands and results become zero.
    flush: bool = False
    # A fast hardware approximation, such as `ex2.approx`.
    approximate: bool = False


NEAREST = Mode()
