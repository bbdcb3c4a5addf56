"""Comparing and selecting."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from kernvet.ptx.instructions.bits import BIT_TYPES
from kernvet.ptx.instructions.decoder import Decoder, Function, Step, constant, decodes
from kernvet.ptx.instructions.floating import FLOAT_TYPES, element_of
from kernvet.ptx.instructions.integer import INTEGER_TYPES
from kernvet.ptx.parse.syntax import TYPES, Group
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, DType
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Mode, Op

_ALL_TYPES = (*BIT_TYPES, *INTEGER_TYPES, *FLOAT_TYPES)

# The operation, whether its operands swap, and whether its result is negated.
_ORDERED = {"eq": (Op.EQ, False), "lt": (Op.LT, False), "le": (Op.LE, False), "gt": (Op.LT, True), "ge": (Op.LE, True)}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
# An unordered comparison is the negation of an ordered one.
_OPPOSITES = {"equ": "ne", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "num": "nan"}
_RELATIONS = (*_ORDERED, *_UNSIGNED, *_OPPOSITES, "ne", "neu", "nan")


def relation(decoder: Decoder, name: str, dtype: DType, mode: Mode) -> Function:
    name, is_float = _UNSIGNED.get(name, name), dtypes.is_float(dtype)
    if name in _ORDERED:
        op, swaps = _ORDERED[name]
        compare = decoder.function(op, dtype, mode)
        return (lambda a, b: compare(b, a)) if swaps else compare
    if name == ("neu" if is_float else "ne"):
        return decoder.function(Op.NE, dtype, mode)
    if not is_float:
        raise decoder.unsupported()
    if name == "nan":
        return lambda a, b: decoder.apply(Op.OR, decoder.apply(Op.IS_NAN, a), decoder.apply(Op.IS_NAN, b))
    if name == "ne":
        differ, are_numbers = (relation(decoder, part, dtype, mode) for part in ("neu", "num"))
        return lambda a, b: decoder.apply(Op.AND, differ(a, b), are_numbers(a, b))
    opposite = relation(decoder, _OPPOSITES[name], dtype, mode)
    return lambda a, b: decoder.apply(Op.NOT, opposite(a, b))


def _tests(decoder: Decoder, source: str) -> tuple[Callable[[Lanes], list[Value]], Callable[[Lanes, Value], Value]]:
    """A function from lanes to the test's result for each packed element, and one that combines it with `c`."""
    dtype, mode = element_of(source), Mode(flush=bool(decoder.take("ftz")))
    compare = relation(decoder, decoder.require(*_RELATIONS), dtype, mode)
    combiner = decoder.take("and", "or", "xor")
    operands = decoder.operands(4 if combiner else 3)
    first, second = (decoder.reader(operand, TYPES[source]) for operand in operands[1:3])

    def test_halves(lanes: Lanes) -> list[Value]:
        pairs = zip(decoder.unpack(first(lanes), 2), decoder.unpack(second(lanes), 2), strict=True)
        return [compare(a.view(dtype), b.view(dtype)) for a, b in pairs]

    test = test_halves if source.endswith("x2") else lambda lanes: [compare(first(lanes), second(lanes))]
    if not combiner:
        return test, lambda lanes, result: result
    combine, third = decoder.function(Op[combiner.upper()], PRED), decoder.reader(operands[3], PRED)
    return test, lambda lanes, result: combine(result, third(lanes))


@decodes("setp", is_pure=True)
def _set_predicate(decoder: Decoder) -> Step:
    test, combine = _tests(decoder, decoder.require(*_ALL_TYPES))
    target = decoder.instruction.operands[0]
    if not isinstance(target, Group):
        write = decoder.writer(target, PRED)
        return lambda lanes: write(lanes, combine(lanes, test(lanes)[0]))
    writers = [decoder.writer(item, PRED) for item in decoder.items(target, 2)]

    def step(lanes: Lanes) -> None:
        first, *rest = test(lanes)
        pair = [combine(lanes, result) for result in (first, rest[0] if rest else decoder.apply(Op.NOT, first))]
        for write, result in zip(writers, pair, strict=True):
            write(lanes, result)

    return step


@decodes("set", is_pure=True)
def _set_value(decoder: Decoder) -> Step:
    result, source = decoder.require(*_ALL_TYPES), decoder.require(*_ALL_TYPES)
    test, combine = _tests(decoder, source)
    dtype = element_of(result) if result in FLOAT_TYPES or not source.endswith("x2") else dtypes.U16
    if dtype.itemsize * (2 if source.endswith("x2") else 1) != TYPES[result].itemsize:
        raise decoder.unsupported()
    true, false = constant(1 if dtypes.is_float(dtype) else -1, dtype), constant(0, dtype)
    write = decoder.writer(decoder.instruction.operands[0], TYPES[result])
    return lambda lanes: write(
        lanes, decoder.pack([decoder.domain.select(combine(lanes, holds), true, false) for holds in test(lanes)])
    )


@decodes("selp", is_pure=True)
def _select(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require(*_ALL_TYPES)]

    def compute(a: Value, b: Value, condition: Value) -> Value:
        if Abstract in (type(a), type(b), type(condition)):
            return decoder.domain.select(condition, a, b)
        return np.where(condition, a, b)  # type: ignore[arg-type]

    return decoder.computes(compute, dtype, dtype, dtype, PRED)


@decodes("slct", is_pure=True)
def _select_on_sign(decoder: Decoder) -> Step:
    mode = Mode(flush=bool(decoder.take("ftz")))
    dtype, tested = TYPES[decoder.require(*_ALL_TYPES)], TYPES[decoder.require("s32", "f32")]
    at_most, zero = decoder.function(Op.LE, tested, mode), constant(0, tested)
    return decoder.computes(lambda a, b, c: decoder.domain.select(at_most(zero, c), a, b), dtype, dtype, dtype, tested)


@decodes("testp", is_pure=True)
def _test_class(decoder: Decoder) -> Step:
    dtype = TYPES[decoder.require("f32", "f64")]
    wanted = decoder.require("finite", "infinite", "number", "notanumber", "normal", "subnormal")
    smallest_normal = np.array([ml_dtypes.finfo(dtype).smallest_normal])

    def compute(a: Value) -> Value:
        if wanted in ("number", "notanumber"):
            is_nan = decoder.apply(Op.IS_NAN, a)
            return is_nan if wanted == "notanumber" else decoder.apply(Op.NOT, is_nan)
        is_finite = decoder.apply(Op.IS_FINITE, a)
        if wanted in ("finite", "infinite"):
            is_other = decoder.apply(Op.OR, is_finite, decoder.apply(Op.IS_NAN, a))
            return is_finite if wanted == "finite" else decoder.apply(Op.NOT, is_other)
        is_small = decoder.apply(Op.LT, decoder.apply(Op.ABS, a), smallest_normal)
        is_subnormal = decoder.apply(Op.AND, is_small, decoder.apply(Op.NE, a, 0))
        return is_subnormal if wanted == "subnormal" else decoder.apply(Op.XOR, is_finite, is_subnormal)

    return decoder.computes(compute, PRED, dtype)
