"""The bounds domain as interpreters see it."""

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, Array, DType
from kernvet.values import floats
from kernvet.values.bounds import functions, integers, products, records, taints
from kernvet.values.bounds.accuracy import APPROXIMATE, LIBM, ROUNDINGS, Accuracy
from kernvet.values.bounds.formats import precision
from kernvet.values.bounds.reals import hull
from kernvet.values.bounds.records import FLAGS, LOOSE_ZERO, OVERFLOW, UNDERFLOW, Enclosure, cells_of, unknown, where
from kernvet.values.bounds.words import Words, float_types
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import NEAREST, TESTS, Mode, Op, Rounding

_SUMS = frozenset({Op.ADD, Op.SUB, Op.FMA})
_COMPILED = _SUMS | {Op.MUL, Op.DIV, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.MIN_NUM, Op.MAX_NUM}
_COST_OF_A_CALL = 1000


class Bounds(Domain):
    """Encloses every result that a correct compiler may give. One instance serves one run.

    That takes in any order of summation, fused multiply-adds, flushed subnormals, and roundings that are
    dropped. With `credited`, a rounding into a coarser type than that counts as one into that type.
    """

    def __init__(self, accuracy: Accuracy = LIBM, credited: DType | None = None) -> None:
        self._accuracy = accuracy
        self._credited = credited
        self._words = Words(credited)
        self._reals = self._words.reals
        # The float types that results were rounded into, and the fewest significant bits that `narrow` left.
        self.rounded_types: set[DType] = set()
        self.narrowest_bits = precision(F64)
        # Whether a matrix product asked for the highest precision.
        self.forbids_short_factors = False
        # A measure of the run's cost that is the same on every machine, in elements.
        self.work = 0

    @property
    def overflow_escaped(self) -> bool:
        """Whether a result of overflow decided a comparison or an integer, so that any output may rest on it."""
        return self._reals.overflow_escaped

    @property
    def doubts(self) -> int:
        """The taints of the values that left a comparison or an integer in doubt, on which any output may rest."""
        return self._reals.doubts

    def enclose(self, value: Value) -> Enclosure:
        """Integers past 2^53 are rounded: ask `known` first."""
        if dtypes.is_float(value.dtype):
            return self._reals.unpack(value)
        return hull(*integers.interval(self._words, value), np.zeros((), FLAGS))

    def within(self, enclosure: Enclosure, dtype: DType) -> Value:
        """Floats of this type that lie anywhere in the enclosure."""
        return self._reals.pack(enclosure, dtype)

    def scaled(self, array: Array, factors: Array) -> Value:
        """Floats times these factors, as if their type could hold the products."""
        number = self.enclose(array)
        return self._reals.pack(number._replace(mid=number.mid * factors), array.dtype)

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        dtype = operands[0].dtype
        self.work += _COST_OF_A_CALL + operands[0].size
        if not dtypes.is_float(dtype):
            for operand in operands:
                if isinstance(operand, Abstract):
                    return integers.apply(self._words, op, operands)
            return EXACT.apply(op, *operands)
        if op in TESTS:
            if op in (Op.EQ, Op.NE) and operands[0] is operands[1]:
                is_nan = self._reals.compare(Op.IS_NAN, operands[:1])
                return is_nan if op == Op.NE else self.apply(Op.NOT, is_nan)
            return self._reals.compare(op, operands, mode)
        self.rounded_types.add(dtype)
        if op not in _COMPILED:
            with np.errstate(all="ignore"):
                numbers = [self._reals.unpack(operand, mode) for operand in operands]
                return self._function(op, [x._replace(flags=taints.spread(x.flags)) for x in numbers], dtype, mode)
        result = self._reals.arithmetic(op, operands, mode)
        if mode is not NEAREST and op in _SUMS and (mode.rounding != Rounding.NEAREST_EVEN or dtype.itemsize < 4):
            # Whoever closed this chain later would not know how it rounds.
            return self._reals.pack(self._reals.unpack(result, mode), dtype)
        return result

    def _function(self, op: Op, operands: list[Enclosure], dtype: DType, mode: Mode) -> Value:
        if op in functions.STEPS:
            return self._reals.pack(functions.step(op, *operands), dtype)
        if op == Op.COPYSIGN:
            return self._reals.pack(functions.copy_sign(*operands), dtype)
        if op == Op.REM:
            return self._reals.pack(functions.remainder(*operands), dtype)
        error = APPROXIMATE[op] if mode.approximate and op in APPROXIMATE else self._accuracy[op]
        result = functions.elementary(op, operands, error, float(np.finfo(F64 if dtype == F64 else F32).eps))
        return self._reals.pack(result, dtype, ROUNDINGS.get(op, 3 if mode.approximate else 2), mode)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        source = value.dtype
        if source == dtype:
            return value
        if not dtypes.is_float(source) and not dtypes.is_float(dtype):
            plain = not isinstance(value, Abstract)
            return EXACT.convert(value, dtype) if plain else integers.convert(self._words, value, dtype)
        if dtype == PRED:
            return self.apply(Op.NE, value, np.zeros((), source))
        with np.errstate(all="ignore"):
            if not dtypes.is_float(dtype):
                return self._to_integer(self._reals.unpack(value, mode), dtype)
            self.rounded_types.add(dtype)
            if not dtypes.is_float(source):
                return self._reals.pack(self._from_integer(value), dtype, 1, mode)
            widens = dtype.itemsize > source.itemsize
            if widens and not isinstance(value, Abstract) and source != F32:
                return EXACT.convert(value, dtype)
            number = self._reals.unpack(value, mode)
            if dtype.itemsize < min(4, source.itemsize):
                number = number._replace(flags=number.flags | (number.flags & taints.SUMMED == 0) * taints.CONVERTED)
            return self._reals.pack(number, dtype, 0 if widens else 1, mode)

    def _from_integer(self, value: Value) -> Enclosure:
        if isinstance(value, Abstract):
            mid, radius, flags = self.enclose(value)
        else:
            mid, radius, flags = value.astype(F64), np.zeros(value.shape), np.zeros(value.shape, FLAGS)
        if value.dtype.itemsize == 8:
            radius = radius + np.where(np.abs(mid) >= 2.0**53, np.abs(mid) * 2.0**-53, 0.0)
        return Enclosure(mid, radius, flags)

    def _to_integer(self, x: Enclosure, dtype: DType) -> Value:
        self._reals.note_escape(x.flags)
        low, high = (EXACT.convert(end, dtype) for end in (x.low, x.high))
        certain = low == high
        if certain.all():
            return low
        self._reals.doubts |= int(np.bitwise_or.reduce(x.flags[~certain])) & taints.ALL
        return where(certain, low, integers.from_interval(low.astype(F64), high.astype(F64), dtype))

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        bits = mantissa_bits + 1
        if self._credited is not None:
            bits = max(bits, precision(self._credited))
        self.narrowest_bits = min(self.narrowest_bits, bits)
        nearest = mode.rounding in (Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY)
        largest, smallest = 2.0 ** min(2 ** (exponent_bits - 1), 1023), 2.0 ** (2 - 2 ** (exponent_bits - 1))
        with np.errstate(all="ignore"):
            mid, radius, flags = self._reals.unpack(value)
            kept = (radius == 0) & (floats.narrow(mid, exponent_bits, mantissa_bits, mode.rounding) == mid)
            kept |= ~np.isfinite(mid)
            reach, underflows = np.abs(mid) + radius, ~kept & (np.abs(mid) - radius < smallest)
            error = reach * 2.0 ** (-bits if nearest else 1 - bits)
            overflows = ~kept & (reach + error >= largest) & self._reals.overflows
            radius = np.where(kept, radius, np.where(overflows, np.inf, radius + error + underflows * smallest))
            flags = flags | overflows * OVERFLOW | (underflows & (reach < smallest)) * UNDERFLOW
            flags |= ~kept * taints.of_rounding(bits)
        return self._reals.pack(Enclosure(mid, radius, flags), value.dtype)

    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Value:
        dtype = if_true.dtype
        test, first, second = np.broadcast_arrays(condition.cells, cells_of(if_true), cells_of(if_false))
        bits, certain = self.known(Abstract(test, PRED))
        cells = np.where(bits, first, second)
        pending = np.asarray(~certain)
        with np.errstate(all="ignore"):
            cells[pending] = self._either(Abstract(first[pending], dtype), Abstract(second[pending], dtype)).cells
        result = Abstract(cells, dtype)
        return result if dtypes.is_float(dtype) else self.settle(result)

    def _either(self, first: Abstract, second: Abstract) -> Abstract:
        dtype = first.dtype
        if dtypes.is_float(dtype):
            a, b = self._reals.unpack(first), self._reals.unpack(second)
            result = hull(np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.flags | b.flags | LOOSE_ZERO)
            agree = np.isnan(a.mid) == np.isnan(b.mid)
            return where(
                first.cells == second.cells, first, where(agree, self._reals.pack(result, dtype), unknown((), dtype))
            )
        (a_low, a_high), (b_low, b_high) = (integers.interval(self._words, side) for side in (first, second))
        merged = integers.from_interval(np.minimum(a_low, b_low), np.maximum(a_high, b_high), dtype)
        # An integer register may hold a float.
        for real, which in (*float_types(first.cells), *float_types(second.cells)):
            merged = where(which, self._either(first.view(real), second.view(real)).view(dtype), merged)
        return where(first.cells == second.cells, first, merged)

    def reduce(self, op: Op, value: Value) -> Value:
        result = super().reduce(op, value)
        if op != Op.MUL or not dtypes.is_float(value.dtype):
            return result
        # In another order, the large factors or the small ones may meet first.
        factors, form = self._reals.unpack(value), self._reals.format(value.dtype)
        mid, radius, flags = self._reals.unpack(result)
        with np.errstate(all="ignore"):
            size = np.where(factors.mid == 0, 1.0, np.abs(factors.mid))
            flags = flags | (np.maximum(size, 1).prod(-1) >= form("limit")) * OVERFLOW
            flags = flags | (np.minimum(size, 1).prod(-1) < form("normal")) * UNDERFLOW
        return self._reals.pack(Enclosure(mid, radius, flags), value.dtype)

    def as_factor(self, value: Value, precision: str) -> Value:
        """Shortening is allowed and not demanded, so `Faithful` must not see it as a rounding."""
        self.forbids_short_factors |= precision == "highest"
        if precision not in self._accuracy:
            return value
        return Bounds.narrow(
            self, value, 8, 24 - int(self._accuracy[precision].result).bit_length(), Mode(Rounding.ZERO)
        )

    def matmul(self, left: Value, right: Value) -> Value:
        dtype = left.dtype
        if not dtypes.is_float(dtype):
            left, right = self.settle(left), self.settle(right)
            plain = not isinstance(left, Abstract) and not isinstance(right, Abstract)
            return EXACT.matmul(left, right) if plain else super().matmul(left, right)
        wide = F64 if dtype == F64 else F32
        self.rounded_types.add(wide)
        with np.errstate(all="ignore"):
            product = products.matmul(self._reals.unpack(left), self._reals.unpack(right), self._reals.format(wide))
        self.work += 4 * (left.size + right.size + product.size) + product.size * left.shape[-1] // 64
        return self.convert(product, dtype)

    def join(self, low: Value, high: Value) -> Value:
        plain = not isinstance(low, Abstract) and not isinstance(high, Abstract)
        return EXACT.join(low, high) if plain else self._words.join(low, high)

    def split(self, value: Value) -> tuple[Value, Value]:
        return self._words.split(value) if isinstance(value, Abstract) else EXACT.split(value)

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Value:
        return unknown(shape, dtype)

    def lift(self, array: Array) -> Abstract:
        return Abstract(records.cells_of(np.asarray(array)), array.dtype)

    def known(self, value: Value) -> tuple[Array, Array]:
        return self._words.known(value)

    def settle(self, value: Value) -> Value:
        """Keeps a computed float as it is even when it is exact, since its chain and its flags still count."""
        if isinstance(value, Abstract) and value.size:
            form = int(records.forms(value.cells).flat[0])
            if form != records.BITS and (dtypes.is_float(value.dtype) or form not in records.TYPE_OF):
                return value
        return self._words.settle(value)
