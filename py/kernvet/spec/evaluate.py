"""The values of expressions over sizes. Integers are exact, and bounded so that no expression takes long."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from kernvet.spec.dtypes import DType, name_of
from kernvet.spec.expressions import Constant, Expression, Name
from kernvet.spec.type_names import find_type, type_named
from kernvet.support.errors import InputError
from kernvet.support.text import abridged, suggest

SizeValue: TypeAlias = int | float | str
Scope: TypeAlias = Mapping[str, SizeValue]

MAX_BITS = 256
NAMED_NUMBERS = {"inf": math.inf, "INFINITY": math.inf, "nan": math.nan, "pi": math.pi}


@contextmanager
def placed(attribute: str, text: str = "", case: str = "") -> Iterator[None]:
    """Gives a place to the InputErrors raised inside that have none."""
    try:
        yield
    except InputError as error:
        if error.place:
            raise
        place = f'{attribute} "{abridged(text)}"' if text else attribute
        raise InputError(error.message, f"{place} at {case}" if case else place, error.remedy) from None


def _power(base: int | float, exponent: int | float) -> int | float:
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        if abs(base) > 1 and exponent > MAX_BITS:
            raise OverflowError
        return int(base**exponent)
    return math.pow(base, exponent)


def _shift_left(value: int, distance: int) -> int:
    if distance > MAX_BITS:
        raise OverflowError
    return value << distance


def _divide(dividend: int | float, divisor: int | float) -> int | float:
    whole = isinstance(dividend, int) and isinstance(divisor, int) and dividend % divisor == 0
    return dividend // divisor if whole else dividend / divisor


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "~": operator.invert,
    "neg": operator.neg,
    "abs": operator.abs,
    "cdiv": lambda dividend, divisor: -(-dividend // divisor),
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = OPERATORS | {
    "/": _divide,
    "**": _power,
    "<<": _shift_left,
    "not": operator.not_,
    "min": min,
    "max": max,
    "next_pow2": lambda value: 1 << max(0, math.ceil(value) - 1).bit_length(),
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "floor", "ceil", "isfinite", "isnan")},
}


def evaluate(tree: Expression, scope: Scope) -> SizeValue:
    if isinstance(tree, Constant):
        return tree.value
    if isinstance(tree, Name):
        return look_up(tree.name, scope)
    if tree.op == "if":
        return evaluate(tree.operands[1 if number(tree.operands[0], scope) else 2], scope)
    if tree.op in ("and", "or"):
        join = all if tree.op == "and" else any
        return join(number(operand, scope) for operand in tree.operands)
    if tree.op == "sizeof":
        return element_type(tree.operands[0], scope).itemsize
    if tree.op in ("==", "!="):
        left, right = (_comparable(evaluate(operand, scope)) for operand in tree.operands)
        return (left == right) == (tree.op == "==")
    return _calculate(tree.op, [number(operand, scope) for operand in tree.operands])


def look_up(name: str, scope: Scope) -> SizeValue:
    if name in scope:
        return scope[name]
    if name in NAMED_NUMBERS:
        return NAMED_NUMBERS[name]
    if find_type(name) is not None:
        return name
    advice = f'Or declare it: sizes = {{"{name}": [...]}}.' if scope else f'Declare it: sizes = {{"{name}": [...]}}.'
    raise InputError(f"unknown name `{name}`", remedy=suggest(name, scope, advice))


def number(tree: Expression, scope: Scope) -> int | float:
    value = evaluate(tree, scope)
    if isinstance(value, str):
        raise InputError(f"a number is needed, but `{value}` is not one")
    return value


def integer(tree: Expression, scope: Scope, what: str, least: int | None = None) -> int:
    value = number(tree, scope)
    if isinstance(value, float) and not value.is_integer():
        raise InputError(f"{what} must be a whole number, not {value}", remedy="To divide, use `//` or `cdiv(a, b)`.")
    if least is not None and value < least:
        raise InputError(f"{what} must be at least {least}, not {int(value)}")
    return int(value)


def element_type(tree: Expression, scope: Scope) -> DType:
    value = tree.name if isinstance(tree, Name) and tree.name not in scope else evaluate(tree, scope)
    if not isinstance(value, str):
        raise InputError(f"a type is needed, but the value is {value}", remedy="Write a type such as f32 or s32.")
    return type_named(value)


def _comparable(value: SizeValue) -> SizeValue:
    """`float32 == f32`."""
    dtype = find_type(value) if isinstance(value, str) else None
    return value if dtype is None else name_of(dtype)


def _calculate(op: str, operands: list[int | float]) -> int | float:
    try:
        result: int | float = _ON_NUMBERS[op](*operands)
        if isinstance(result, int) and result.bit_length() > MAX_BITS:
            raise OverflowError
    except ZeroDivisionError:
        raise InputError("division by zero") from None
    except OverflowError:
        raise InputError(f"the result of `{op}` is too large") from None
    except (TypeError, ValueError):
        raise InputError(f"`{op}` is not defined for {' and '.join(map(str, operands))}") from None
    return result
