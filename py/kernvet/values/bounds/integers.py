"""Integers and predicates that are in doubt, and integer operations on the bits of inexact floats."""

import itertools
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, PRED, Array, DType
from kernvet.values.bounds import records
from kernvet.values.bounds.records import FORM_OF, PAIR, RECORD, UNKNOWN, cells_of, forms, unknown, where
from kernvet.values.bounds.words import Words, float_types
from kernvet.values.domain import Abstract, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Op

_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
# Their extremes lie at the corners of the operands' intervals.
_MONOTONE = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.NEG: np.negative,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.MIN_NUM: np.minimum,
    Op.MAX_NUM: np.maximum,
}
_EXACT_IN_FLOAT64 = 2.0**52


def _range_of(dtype: DType) -> tuple[float, float]:
    if dtype == PRED:
        return 0.0, 1.0
    return float(ml_dtypes.iinfo(dtype).min), float(ml_dtypes.iinfo(dtype).max)


def interval(words: Words, value: Value) -> tuple[Array, Array]:
    """The least and the greatest that each element may be, up to float64's rounding."""
    bits, certain = words.known(value)
    least, greatest = _range_of(value.dtype)
    record = cells_of(value).view(RECORD)
    with np.errstate(all="ignore"):
        low, high = record["mid"] - record["radius"], record["mid"] + record["radius"]
    integer_forms = [form for dtype, form in FORM_OF.items() if dtypes.is_integer(dtype)]
    # An interval survives a change of signedness only where both readings agree.
    ranged = np.isin(record["form"], integer_forms) & (low >= least) & (high <= greatest)
    exact = bits.astype(F64)
    return np.where(certain, exact, np.where(ranged, low, least)), np.where(
        certain, exact, np.where(ranged, high, greatest)
    )


def from_interval(low: Array, high: Array, dtype: DType) -> Abstract:
    """Unknown where the interval leaves the type's range, and so wraps."""
    least, greatest = _range_of(dtype)
    fits = (low >= max(least, -_EXACT_IN_FLOAT64)) & (high <= min(greatest, _EXACT_IN_FLOAT64))
    record = np.zeros(np.shape(fits), RECORD)
    record["mid"], record["radius"] = np.where(fits, (low + high) / 2, 0), np.where(fits, (high - low) / 2, 0)
    record["form"] = np.where(fits & (dtype != PRED), FORM_OF[dtype], UNKNOWN)
    single = EXACT.convert(np.where(fits, low, 0).astype(np.int64), dtype)
    return where(fits & (low == high), single, Abstract(record.view(records.CELL), dtype))


def apply(words: Words, op: Op, operands: Sequence[Value]) -> Value:
    bits, masks = zip(*map(words.known, operands), strict=True)
    exact = EXACT.apply(op, *bits)
    certain = np.broadcast_to(masks[0] & masks[-1] & masks[len(masks) // 2], exact.shape)
    for operand in operands:
        if isinstance(operand, Abstract):
            words.reals.note_escape(operand.cells.view(RECORD)["flags"])
    if certain.all():
        return exact
    cells, pending = cells_of(exact), np.asarray(~certain)
    rest = [Abstract(np.broadcast_to(cells_of(operand), exact.shape)[pending], operand.dtype) for operand in operands]
    cells[pending] = cells_of(_doubtful(words, op, rest))
    return words.settle(Abstract(cells, exact.dtype))


def _doubtful(words: Words, op: Op, operands: list[Abstract]) -> Value:
    first, last = operands[0], operands[-1]
    if first.dtype == PRED and op in (Op.MIN, Op.MAX):
        op = Op.AND if op == Op.MIN else Op.OR
    if op in _BITWISE:
        return _bitwise(words, op, first, last)
    if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
        return _shift(words, op, first, last)
    ends = [interval(words, operand) for operand in operands]
    if op in TESTS:
        return _compare(op, ends[0], ends[-1])
    if op in _MONOTONE:
        corners = [_MONOTONE[op](*corner) for corner in itertools.product(*ends)]
        precise = np.all(np.abs(ends) <= _EXACT_IN_FLOAT64, axis=(0, 1))
        return from_interval(np.where(precise, np.min(corners, 0), -np.inf), np.max(corners, 0), first.dtype)
    return unknown(first.shape, first.dtype)


def _compare(op: Op, first: tuple[Array, Array], second: tuple[Array, Array]) -> Value:
    below, above = first[1] < second[0], first[0] > second[1]
    if op in (Op.EQ, Op.NE):
        return where(below | above, np.array(op == Op.NE), unknown((), PRED))
    precise = np.all(np.abs([*first, *second]) <= _EXACT_IN_FLOAT64, axis=0)
    holds = below | precise & (first[1] <= second[0]) if op == Op.LE else below
    fails = above if op == Op.LE else above | precise & (first[0] >= second[1])
    return where(holds | fails, holds, unknown((), PRED))


def _bitwise(words: Words, op: Op, first: Abstract, second: Abstract) -> Value:
    dtype = first.dtype
    (first_bits, first_certain), (second_bits, second_certain) = words.known(first), words.known(second)
    value, mask = where(first_certain, second, first), np.where(first_certain, first_bits, second_bits)
    masked = first_certain | second_certain
    zeros, ones = masked & (mask == 0), masked & (EXACT.apply(Op.NOT, mask) == 0)
    result = where(ones if op == Op.AND else zeros, value, unknown((), dtype))
    if op != Op.XOR:
        result = where(zeros if op == Op.AND else ones, mask, result)

    unsigned, sign = mask.view(dtypes.unsigned_of(dtype)), 1 << (8 * dtype.itemsize - 1)
    for real, which in float_types(value.cells):
        number = value.view(real)
        magnitude = words.reals.arithmetic(Op.ABS, [number])
        on_sign = masked & which & (unsigned == sign)
        if op == Op.AND:
            result = where(masked & which & (unsigned == sign - 1), magnitude.view(dtype), result)
            mid, radius, _ = words.reals.unpack(number)
            result = where(on_sign & (np.abs(mid) > radius), np.where(mid < 0, mask, np.zeros_like(mask)), result)
        else:
            flipped = words.reals.arithmetic(Op.NEG, [number if op == Op.XOR else magnitude])
            result = where(on_sign, flipped.view(dtype), result)

    paired = (forms(first.cells) == PAIR) | (forms(second.cells) == PAIR)
    if paired.any():
        halves = zip(words.split(first[paired]), words.split(second[paired]), strict=True)
        result.cells[paired] = cells_of(words.join(*(apply(words, op, pair) for pair in halves)))
    return result


def _shift(words: Words, op: Op, value: Abstract, amount: Abstract) -> Value:
    dtype, (distance, certain) = value.dtype, words.known(amount)
    result = where(certain & (distance == 0), value, unknown((), dtype))
    by_half = certain & (distance == 4 * dtype.itemsize)
    if dtype.itemsize > 1 and by_half.any() and (op == Op.SHIFT_LEFT or not dtypes.is_signed(dtype)):
        low, high = words.split(value[by_half])
        zero = np.zeros((), low.dtype)
        result.cells[by_half] = cells_of(words.join(zero, low) if op == Op.SHIFT_LEFT else words.join(high, zero))
    return result


def convert(words: Words, value: Value, dtype: DType) -> Value:
    """Between integer types and `pred`."""
    bits, certain = words.known(value)
    exact = EXACT.convert(bits, dtype)
    if not isinstance(value, Abstract) or certain.all():
        return exact
    if dtype == PRED:
        return apply(words, Op.NE, [value, np.zeros((), value.dtype)])
    result = from_interval(*interval(words, value), dtype)
    # Floats, and pairs, keep their records in a wider or a narrower register.
    holds_bits = forms(value.cells) > UNKNOWN
    holds_bits &= ~np.isin(forms(value.cells), [form for own, form in FORM_OF.items() if dtypes.is_integer(own)])
    if holds_bits.any() and min(dtypes.width(dtype), dtypes.width(value.dtype)) >= 8:
        resized: Value = value
        while resized.dtype.itemsize > dtype.itemsize:
            resized = words.split(resized)[0]
        while resized.dtype.itemsize < dtype.itemsize:
            half = dtypes.unsigned_of(resized.dtype)
            resized = words.join(resized, unknown((), half) if dtypes.is_signed(value.dtype) else np.zeros((), half))
        result = where(holds_bits, resized.view(dtype), result)
    return where(certain, exact, result)
