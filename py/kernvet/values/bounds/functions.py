"""Enclosures of the float functions that have no compiled loop. Callers silence numpy's warnings."""

import itertools

import numpy as np

from kernvet.spec.dtypes import F64, Array
from kernvet.values import floats
from kernvet.values.bounds.accuracy import Error
from kernvet.values.bounds.reals import hull
from kernvet.values.bounds.records import FLAGS, LOOSE_ZERO, OVERFLOW, UNDERFLOW, Enclosure
from kernvet.values.ops import Op

STEPS = frozenset({Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND_EVEN, Op.ROUND_AWAY, Op.SIGN})
_NEVER_ZERO = frozenset({Op.EXP, Op.EXP2, Op.LOGISTIC, Op.ERFC, Op.POW})


def _flag(mask: Array, flag: int) -> Array:
    return np.asarray(mask * FLAGS.type(flag))


def _spans_zero(x: Enclosure) -> Array:
    return np.asarray((x.radius > 0) & (np.abs(x.mid) <= x.radius))


def step(op: Op, x: Enclosure) -> Enclosure:
    """Near a step, both neighbours are allowed."""
    function = floats.function(op, F64)
    result = hull(function(x.low), function(x.high), x.flags | _flag(x.radius > 0, LOOSE_ZERO))
    return result._replace(radius=np.where(np.isinf(x.radius), np.inf, result.radius))


def copy_sign(x: Enclosure, sign: Enclosure) -> Enclosure:
    doubtful = _spans_zero(sign) | np.isnan(sign.mid) | (sign.mid == 0) & (sign.flags & LOOSE_ZERO != 0)
    either = doubtful & ~np.isnan(x.mid)
    return Enclosure(
        np.where(either, 0.0, np.copysign(x.mid, sign.mid)),
        np.where(either, np.abs(x.mid) + x.radius, x.radius),
        x.flags | sign.flags | _flag(doubtful, LOOSE_ZERO),
    )


def remainder(x: Enclosure, y: Enclosure) -> Enclosure:
    mid = np.fmod(x.mid, y.mid)
    exact = (x.radius == 0) & (y.radius == 0)
    moved = x.radius + np.abs(x.mid / y.mid) * y.radius
    same_quotient = (np.abs(mid) > moved) & (np.abs(mid) + moved < np.abs(y.mid) - y.radius)
    radius = np.where(exact, 0.0, np.where(same_quotient, moved, np.inf))
    return Enclosure(mid, radius, x.flags | y.flags | _flag(np.isnan(mid), OVERFLOW))


def _is_irregular(op: Op, operands: list[Enclosure]) -> Array | bool:
    """Where the function's extremes are not at the corners of its operands' intervals."""
    x, y = operands[0], operands[-1]
    if op == Op.TAN:
        return np.asarray((x.radius > 1) | (np.tan(x.low) > np.tan(x.high)))
    if op == Op.ATAN2:
        return np.asarray(_spans_zero(x) & (y.low <= 0) | _spans_zero(y) & (x.mid == 0))
    if op == Op.POW:
        return np.asarray(_spans_zero(x) & (y.low <= 0) | (x.low < 0) & (y.radius > 0))
    return False


def _ends(x: Enclosure) -> tuple[Array, Array]:
    """A radius that is lost beside the middle still counts, as that of `1 + 1e-17` does under a logarithm."""
    is_lost = (x.radius > 0) & ((x.low == x.mid) | (x.high == x.mid)) & np.isfinite(x.mid)
    return np.where(is_lost, np.nextafter(x.low, -np.inf), x.low), np.where(
        is_lost, np.nextafter(x.high, np.inf), x.high
    )


def _spread(op: Op, operands: list[Enclosure], mid: Array) -> Array:
    """How far the real function moves over its operands' intervals. NaN or infinite where that is not known."""
    if op in (Op.SIN, Op.COS):
        return np.minimum(operands[0].radius, 2.0)
    function, radius = floats.function(op, F64), np.zeros(mid.shape)
    for corner in itertools.product(*(_ends(x) if x.radius.any() else (x.mid,) for x in operands)):
        value = function(*corner)
        same = (value == mid) | (np.isnan(value) & np.isnan(mid))
        radius = np.maximum(radius, np.where(same, 0.0, np.abs(value - mid)))
    if op == Op.POW:
        radius = np.where(_spans_zero(operands[0]), np.maximum(radius, np.abs(mid)), radius)
    # Both ends may lie outside a function's domain, and the middle of the interval inside it.
    outside = np.isnan(mid) & _spans_zero(operands[0])
    return np.where(_is_irregular(op, operands) | outside, np.inf, radius)


def elementary(op: Op, operands: list[Enclosure], error: Error, ulp: float) -> Enclosure:
    """The result before it is rounded to its type. `ulp` is the spacing at 1 of the type it is computed in."""
    x, y = operands[0], operands[-1]
    if error.argument:
        # An exponent that is a whole number stays one, so that a negative base keeps its power.
        movable = np.isfinite(y.mid) & (y.mid != np.rint(y.mid) if op == Op.POW else True)
        moved = y._replace(radius=y.radius + np.where(movable, error.argument * ulp * np.abs(y.mid), 0.0))
        operands = [*operands[:-1], moved]
    mid = np.asarray(floats.function(op, F64)(*(operand.mid for operand in operands)))
    finite, from_finite = np.isfinite(mid), np.isfinite(x.mid) & np.isfinite(y.mid)
    radius = _spread(op, operands, mid)
    radius = radius + np.where(finite, ulp * (error.result * (np.abs(mid) + radius) + error.absolute), 0.0)
    if op in (Op.LOG, Op.LOG2):
        from_finite &= x.mid != 0  # The logarithm of an empty sum is meant to be -inf.
    flags = x.flags | y.flags | _flag(~finite & (from_finite | np.isnan(mid) & ~np.isnan(x.mid + y.mid)), OVERFLOW)
    if op in _NEVER_ZERO:
        vanished = (mid == 0) & from_finite & (x.mid != 0)
        radius, flags = radius + vanished * np.finfo(F64).smallest_normal, flags | _flag(vanished, UNDERFLOW)
    if op == Op.ATAN2:
        # On the cut the result rests on the sign of a zero alone, which is worth no more than a warning.
        flags = flags | _flag((x.mid == 0) & (np.signbit(y.mid) | (y.mid == 0) & (y.flags & LOOSE_ZERO != 0)), OVERFLOW)
    return Enclosure(mid, np.where(np.isinf(x.radius + y.radius), np.inf, radius), flags)
