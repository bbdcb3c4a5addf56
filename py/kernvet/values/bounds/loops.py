"""Midpoint-radius arithmetic, one compiled loop per instruction.

In here a value that is not known has an infinite radius, and an infinity or NaN has radius 0.
An operand of length 1 is broadcast.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from kernvet.spec.dtypes import Array
from kernvet.values.bounds.formats import LIMITS  # noqa: F401
from kernvet.values.bounds.records import BITS, LOOSE_ZERO, OVERFLOW, RECORD, UNDERFLOW, UNKNOWN  # noqa: F401
from kernvet.values.bounds.taints import (
    ALL,
    DEPTH,
    DEPTH_MASK,
    DEPTH_OF_A_SUM,
    FIELD,
    FRESH,
    PENDING,
    PRODUCT,
    SPREAD,
    SUMMAND,
    SUMMED,
)
from kernvet.values.compiled import compiled, inlined
from kernvet.values.ops import Op

Record: TypeAlias = Any
Number: TypeAlias = tuple[float, float, int]  # mid, radius, flags
Chain: TypeAlias = tuple[float, float, int, float, float, int]  # the same, then mass, terms, grain

# What a loop returns. A comparison adds the taints of what it left in doubt.
FOREIGN = 1  # some record was made with another type, and was read as unknown
DOUBTFUL = 2
ESCAPED = 4  # some comparison read the result of an overflow

NO, YES, MAYBE = 0, 1, 2
NO_GRAIN = 4096  # of zero, which has no bit set
_NEGLIGIBLE = 2.0**-8
_SHORT_PRECISION = 11
_FEW_ADDENDS = 8

_ADD, _SUB, _MUL, _DIV, _FMA = (int(op) for op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FMA))
_NEG, _ABS, _MIN, _MIN_NUM, _MAX_NUM = (int(op) for op in (Op.NEG, Op.ABS, Op.MIN, Op.MIN_NUM, Op.MAX_NUM))
_EQ, _NE, _LT, _IS_NAN, _IS_FINITE = (int(op) for op in (Op.EQ, Op.NE, Op.LT, Op.IS_NAN, Op.IS_FINITE))

_CELLS, _FORMAT = "const(RECORD[:])", "LIMITS[::1], f8[::1]"


@inlined
def _exponent(x: float) -> int:
    return int((np.float64(x).view(np.int64) >> 52) & 0x7FF) - 1023


@inlined
def _grain(x: float) -> int:
    if x == 0:
        return NO_GRAIN
    significand = np.float64(x).view(np.int64) | (1 << 52)
    return _exponent(x) - 52 + _exponent(float(significand & -significand))


@inlined
def _fits(magnitude: float, grain: int, limits: Record) -> bool:
    """Whether the type holds every multiple of 2^grain up to this magnitude."""
    return bool(grain >= limits.min_grain and _exponent(magnitude) < grain + limits.precision)


@inlined
def _decode(cell: Record, limits: Record, decoded: Array) -> float:
    if cell.form != BITS or limits.bytes == 8:
        return float(cell.mid)
    bits = np.float64(cell.mid).view(np.int64)
    return float(np.float64(np.uint32(bits).view(np.float32)) if limits.bytes == 4 else decoded[bits & 0xFFFF])


@inlined
def _is_foreign(cell: Record, limits: Record) -> bool:
    return bool(cell.form > UNKNOWN and cell.form != limits.form)


@inlined
def _read(cell: Record, mid: float, limits: Record) -> Number:
    """Closes a chain. Any order of n addends errs by at most (n - 1) units of their mass (Jeannerod and Rump)."""
    radius, flags = cell.radius, np.int64(cell.flags)
    if cell.form != BITS and cell.form != limits.form:
        return 0.0, math.inf, int(flags)
    if cell.terms > 1:
        reach = abs(mid) + radius if cell.terms == 2 else cell.mass
        if radius > 0 or not _fits(reach, cell.grain, limits):
            radius += (cell.terms - 1) * (limits.unit * reach + limits.floor)
    if 0 < abs(mid) < limits.flush:
        radius, flags = max(radius, abs(mid)), flags | UNDERFLOW
    if limits.seed and radius > 0:
        # Hashing the value gives all its readers, and all its twins, the same error.
        mixed = (np.float64(mid).view(np.uint64) ^ limits.seed) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        return mid + limits.noise * (radius if mixed >> np.uint64(63) else -radius), 0.0, int(flags)
    return mid, radius, int(flags)


@inlined
def _in_range(mid: float, radius: float, flags: int, limits: Record) -> Number:
    if not radius < math.inf:
        return 0.0, math.inf, flags
    if not math.isfinite(mid):
        return (mid, 0.0, flags) if limits.infinity == math.inf else (math.nan, 0.0, flags | OVERFLOW)
    if abs(mid) + radius < limits.limit:
        return mid, radius, flags
    if abs(mid) - radius > limits.limit:
        return math.copysign(limits.infinity, mid), 0.0, flags | OVERFLOW
    return 0.0, math.inf, flags | OVERFLOW


@inlined
def _rounded(mid: float, radius: float, flags: int, error: float, limits: Record) -> Number:
    """A result that is not zero by construction, with a relative error."""
    mid, radius, flags = _in_range(mid, radius, flags, limits)
    if math.isfinite(mid):
        if abs(mid) + radius < limits.normal:
            flags |= UNDERFLOW
        radius += error * (abs(mid) + radius) + (limits.floor if abs(mid) - radius < limits.normal else 0.0)
    return mid, radius, flags


@inlined
def _special(result: float, a: Number, b: Number) -> Number:
    """An infinity or NaN, which is flagged unless an operand already was one."""
    inherited = (a[0] != a[0] or b[0] != b[0]) if result != result else (math.isinf(a[0]) or math.isinf(b[0]))
    return result, 0.0, a[2] | b[2] | (0 if inherited else OVERFLOW)


@inlined
def _sign_in_doubt(a: Number) -> bool:
    return a[1] > 0 and a[1] >= abs(a[0])


@inlined
def _multiply(a: Number, b: Number, limits: Record) -> Number:
    mid, flags = a[0] * b[0], a[2] | b[2]
    if a[1] == math.inf or b[1] == math.inf:
        return 0.0, math.inf, flags
    if not math.isfinite(mid):
        return (0.0, math.inf, flags) if _sign_in_doubt(a) or _sign_in_doubt(b) else _special(mid, a, b)
    if (a[0] == 0 and a[1] == 0) or (b[0] == 0 and b[1] == 0):
        return mid, 0.0, flags | (LOOSE_ZERO if a[1] + b[1] > 0 else 0)
    if a[1] == 0 and b[1] == 0 and _fits(mid, _grain(a[0]) + _grain(b[0]), limits):
        return _in_range(mid, 0.0, flags, limits)
    return _rounded(mid, abs(a[0]) * b[1] + a[1] * (abs(b[0]) + b[1]), flags, limits.product_unit, limits)


@inlined
def _divide(a: Number, b: Number, limits: Record) -> Number:
    """Allows for multiplying by the reciprocal, so only a power of two divides exactly."""
    flags = a[2] | b[2]
    if a[1] == math.inf or _sign_in_doubt(b) or (b[0] == 0 and _sign_in_doubt(a)):
        return 0.0, math.inf, flags
    mid = a[0] * math.copysign(math.inf, b[0]) if b[0] == 0 else a[0] / b[0]
    if not math.isfinite(mid):
        return _special(mid, a, b)
    if (a[0] == 0 and a[1] == 0) or math.isinf(b[0]):
        return mid, 0.0, flags | (LOOSE_ZERO if a[1] > 0 else 0)
    if abs(b[0]) * limits.flush > 1:
        flags |= UNDERFLOW
    scales = b[1] == 0 and _grain(b[0]) == _exponent(b[0])
    if scales and a[1] == 0 and _fits(mid, _grain(a[0]) - _grain(b[0]), limits):
        return _in_range(mid, 0.0, flags, limits)
    return _rounded(mid, (a[1] + abs(mid) * b[1]) / (abs(b[0]) - b[1]), flags, 2 * limits.product_unit, limits)


@inlined
def _maximum(a: Number, b: Number, skips_nan: bool) -> Number:
    flags = a[2] | b[2]
    if a[1] == math.inf or b[1] == math.inf:
        return 0.0, math.inf, flags
    if a[0] != a[0] or b[0] != b[0]:
        kept = a if (a[0] == a[0]) == skips_nan else b
        return kept[0], kept[1], flags
    if a[0] == 0 and b[0] == 0:
        return a[0] + b[0], max(a[1], b[1]), flags | (LOOSE_ZERO if skips_nan else 0)
    top, other = (a, b) if a[0] >= b[0] else (b, a)
    if math.isinf(top[0]) or top[0] - other[0] > top[1] + other[1]:
        return top[0], top[1], top[2] | (flags & OVERFLOW)
    return top[0], max(top[1], other[1] - (top[0] - other[0])), flags


@inlined
def _negated(a: Number) -> Number:
    return -a[0], a[1], a[2]


@inlined
def _link(a: Number) -> Chain:
    mass = abs(a[0]) + a[1]
    return a[0], a[1], a[2], mass, 1.0 if mass != 0 else 0.0, _grain(a[0])


@inlined
def _chain(cell: Record, closed: Number, limits: Record) -> Chain:
    if cell.terms > 1 and cell.form == limits.form:
        return cell.mid, cell.radius, closed[2], cell.mass, np.float64(cell.terms), np.int64(cell.grain)  # type: ignore[return-value]
    return _link(closed)


@inlined
def _add(a: Chain, b: Chain, sign: float, limits: Record) -> Chain:
    mid, radius, flags = a[0] + sign * b[0], a[1] + b[1], a[2] | b[2] | LOOSE_ZERO
    mass, terms = a[3] + b[3], a[4] + b[4]
    if (a[4] > 0 and not a[2] & UNDERFLOW) or (b[4] > 0 and not b[2] & UNDERFLOW):
        flags &= ~UNDERFLOW
    if radius < math.inf and not math.isfinite(mid):
        return mid, 0.0, _special(mid, (a[0], 0.0, flags), (b[0], 0.0, 0))[2], 0.0, 0.0, 0
    # In rounding to nearest, a negligible addend errs by no more than its own size, wherever in the sum it stands.
    least = min(a[3], b[3])
    if 0 < least < mass * limits.unit * _NEGLIGIBLE and limits.unit * 2.0**limits.precision < 2:
        radius, terms = radius + 2 * least, a[4] if a[3] > b[3] else b[4]
    if terms > 2 and mass >= limits.limit:
        flags |= OVERFLOW
    mid, radius, flags = _in_range(mid, radius, flags, limits)
    return mid, radius, flags, mass, terms if math.isfinite(mid + radius) else 0.0, min(a[5], b[5])


@inlined
def _moved(flags: int, fresh_to: int, product_to: int) -> int:
    return flags & ~PENDING | (flags >> FRESH & FIELD) << fresh_to | (flags >> PRODUCT & FIELD) << product_to


@inlined
def _is_short(a: Number, is_shared: bool) -> bool:
    """Whether a tensor core could take it. One number that scales all lanes is no row of a matrix."""
    if a[2] >> FRESH & FIELD:
        return True
    return not is_shared and a[1] == 0 and _exponent(a[0]) < _grain(a[0]) + _SHORT_PRECISION


@inlined
def _tainted(flags: int, taint: int, is_narrow: bool) -> int:
    """After an inexact result is rounded. Rounding it to the same type again changes nothing."""
    if not is_narrow or flags & taint & PENDING:
        return flags | taint
    steps = DEPTH_OF_A_SUM if flags & SUMMED else 1
    return flags & ~SUMMED | taint | ((flags & DEPTH_MASK) << steps | ((1 << steps) - 1) << DEPTH) & DEPTH_MASK


@inlined
def _store(cell: Record, chain: Chain, limits: Record) -> None:
    cell.mid, cell.radius, cell.flags, cell.mass, cell.terms, cell.grain = chain
    cell.form = limits.form if chain[1] < math.inf else UNKNOWN


@compiled(f"i8(i8, {_CELLS}, {_CELLS}, {_CELLS}, RECORD[::1], {_FORMAT})", allocates=False)
def arithmetic(op: int, first: Array, second: Array, third: Array, out: Array, format_: Array, decoded: Array) -> int:
    limits, status = format_[0], 0
    for i in range(len(out)):
        x, y = first[i if len(first) > 1 else 0], second[i if len(second) > 1 else 0]
        if _is_foreign(x, limits) or _is_foreign(y, limits):
            status = FOREIGN
        a, b = _read(x, _decode(x, limits, decoded), limits), _read(y, _decode(y, limits, decoded), limits)
        rounds = True
        if op == _MUL or op == _FMA:  # noqa: SIM109
            are_short = bool((a[2] | b[2]) & PENDING) and _is_short(a, len(first) < len(out))
            are_short = are_short and _is_short(b, len(second) < len(out))
            a = _multiply(a, b, limits)
            a = a[0], a[1], _moved(a[2], PRODUCT if are_short else SPREAD, SPREAD)
        elif op == _DIV:
            a = _divide(a, b, limits)
            a = a[0], a[1], _moved(a[2], SPREAD, SPREAD)
        elif op == _NEG or op == _ABS:  # noqa: SIM109
            a, rounds = (-a[0] if op == _NEG else abs(a[0]), a[1], a[2]), False
        elif op != _ADD and op != _SUB:
            lowest = op == _MIN or op == _MIN_NUM  # noqa: SIM109
            a = _maximum(_negated(a) if lowest else a, _negated(b) if lowest else b, op in (_MIN_NUM, _MAX_NUM))
            a, rounds = _negated(a) if lowest else a, False
        if op == _FMA:
            y = third[i if len(third) > 1 else 0]
            if _is_foreign(y, limits):
                status = FOREIGN
            b = _read(y, _decode(y, limits, decoded), limits)
        if op == _ADD or op == _SUB or op == _FMA:  # noqa: SIM109
            left = _link(a) if op == _FMA else _chain(x, a, limits)
            mid, radius, flags, mass, terms, grain = _add(
                left, _chain(y, b, limits), -1.0 if op == _SUB else 1.0, limits
            )
            flags = _moved(flags, SPREAD, SUMMAND) | (SUMMED if terms > 1 else 0)
            is_inexact = radius > 0 or (terms > 1 and not _fits(mass, grain, limits))
            if is_inexact and limits.bytes < 4 and terms > _FEW_ADDENDS:
                flags |= DEPTH_MASK
        else:
            mid, radius, flags, mass, terms, grain = a[0], a[1], a[2], 0.0, 0.0, 0
            is_inexact = rounds and radius > 0
        if is_inexact:
            flags = _tainted(flags, limits.taint, limits.bytes < 4)
        _store(out[i], (mid, radius, flags, mass, terms, grain), limits)
    return status


@compiled(f"i8(i8, {_CELLS}, {_CELLS}, u1[::1], {_FORMAT})", allocates=False)
def compare(op: int, first: Array, second: Array, out: Array, format_: Array, decoded: Array) -> int:
    limits, status = format_[0], 0
    for i in range(len(out)):
        x, y = first[i if len(first) > 1 else 0], second[i if len(second) > 1 else 0]
        if _is_foreign(x, limits) or _is_foreign(y, limits):
            status |= FOREIGN
        a, b = _read(x, _decode(x, limits, decoded), limits), _read(y, _decode(y, limits, decoded), limits)
        radius = a[1] + b[1]
        doubtful = radius == math.inf
        if op == _IS_NAN:
            holds = a[0] != a[0]
        elif op == _IS_FINITE:
            holds = math.isfinite(a[0])
        else:
            doubtful |= radius > 0 and abs(a[0] - b[0]) <= radius
            holds = (
                a[0] == b[0] if op == _EQ else a[0] != b[0] if op == _NE else a[0] < b[0] if op == _LT else a[0] <= b[0]
            )
        out[i] = MAYBE if doubtful else YES if holds else NO
        status |= DOUBTFUL | (a[2] | b[2]) & ALL if doubtful else ESCAPED if (a[2] | b[2]) & OVERFLOW else 0
    return status


@compiled(f"i8({_CELLS}, f8[::1], f8[::1], i8[::1], {_FORMAT})", allocates=False)
def unpack(cells: Array, mid: Array, radius: Array, flags: Array, format_: Array, decoded: Array) -> int:
    limits, status = format_[0], 0
    for i in range(len(cells)):
        cell = cells[i]
        if _is_foreign(cell, limits):
            status = FOREIGN
        mid[i], radius[i], flags[i] = _read(cell, _decode(cell, limits, decoded), limits)
    return status


@compiled("void(const(f8[:]), const(f8[:]), const(i8[:]), f8, RECORD[::1], LIMITS[::1])", allocates=False)
def pack(mid: Array, radius: Array, flags: Array, error: float, out: Array, format_: Array) -> None:
    """Rounds with a relative `error`, but not a certain number that the type holds. An error of 0 rounds nothing."""
    limits = format_[0]
    for i in range(len(out)):
        if error == 0:
            a = mid[i], radius[i] if radius[i] < math.inf else math.inf, np.int64(flags[i])
        elif radius[i] == 0 and _fits(mid[i], _grain(mid[i]), limits):
            a = _in_range(mid[i], 0.0, np.int64(flags[i]), limits)  # type: ignore[arg-type,assignment]
        else:
            a = _rounded(mid[i], radius[i], np.int64(flags[i]), error, limits)  # type: ignore[arg-type,assignment]
            a = a[0], a[1], _tainted(a[2], limits.taint, limits.bytes < 4)  # type: ignore[arg-type,assignment]
        _store(out[i], (a[0], a[1], a[2], 0.0, 0.0, 0), limits)  # type: ignore[arg-type]


@compiled("void(const(f8[:]), i2[::1])", allocates=False)
def find_grains(mid: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _grain(mid[i])
