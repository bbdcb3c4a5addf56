"""Arithmetic, comparisons and selects."""

import ml_dtypes
import numpy as np

from kernvet.hlo.machine import Handler, Machine, constant
from kernvet.hlo.module import Instruction
from kernvet.hlo.opcodes import ELEMENTWISE
from kernvet.hlo.tensors import Complex, Tensor, parts, real_only
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.ops import Op

# The operation, and whether it takes the operands the other way round.
_DIRECTIONS = {
    "EQ": (Op.EQ, False),
    "NE": (Op.NE, False),
    "LT": (Op.LT, False),
    "LE": (Op.LE, False),
    "GT": (Op.LT, True),
    "GE": (Op.LE, True),
}
# XLA's code reads only this many bits of an integer exponent.
_EXPONENT_BITS = 6


def _apply(machine: Machine, instruction: Instruction, *operands: Tensor) -> Tensor:
    return machine.apply(ELEMENTWISE[instruction.opcode].op, *operands)


def _divide(machine: Machine, instruction: Instruction, dividend: Tensor, divisor: Tensor) -> Tensor:
    result, dtype = _apply(machine, instruction, dividend, divisor), dividend.dtype
    if not (machine.covers_open_results and dtypes.is_integer(dtype)):
        return result

    def equals(tensor: Tensor, number: int) -> Array:
        return machine.certainly(machine.domain.apply(Op.EQ, real_only(tensor), constant(number, dtype)))

    undefined = equals(divisor, 0)
    if dtypes.is_signed(dtype) and (by_minus_one := equals(divisor, -1)).any():
        undefined = undefined | by_minus_one & equals(dividend, int(ml_dtypes.iinfo(dtype).min))
    return machine.leave_open(result, undefined)


def _power(machine: Machine, instruction: Instruction, base: Tensor, exponent: Tensor) -> Tensor:
    if not dtypes.is_integer(base.dtype):
        return machine.apply(Op.POW, base, exponent)
    apply, dtype = machine.domain.apply, base.dtype
    zero, one = constant(0, dtype), constant(1, dtype)
    square, rest = real_only(base), real_only(exponent)
    result: Value = one
    for _ in range(_EXPONENT_BITS):
        is_odd = apply(Op.NE, apply(Op.AND, rest, one), zero)
        result = machine.domain.select(is_odd, apply(Op.MUL, result, square), result)
        square, rest = apply(Op.MUL, square, square), apply(Op.SHIFT_RIGHT, rest, one)
    is_fraction = apply(Op.AND, apply(Op.LT, rest, zero), apply(Op.NE, apply(Op.ABS, real_only(base)), one))
    return machine.leave_open(machine.select(is_fraction, zero, result), machine.certainly(apply(Op.NE, rest, zero)))


def _shift_right(machine: Machine, instruction: Instruction, value: Value, amount: Value) -> Value:
    """The opcode says whether to copy the top bit, where the domain goes by the type."""
    domain, dtype = machine.domain, value.dtype
    arithmetic = instruction.opcode == "shift-right-arithmetic"
    if arithmetic == dtypes.is_signed(dtype):
        return domain.apply(Op.SHIFT_RIGHT, value, amount)
    other = dtypes.BY_NAME[f"{'s' if arithmetic else 'u'}{dtypes.width(dtype)}"]
    if dtypes.width(dtype) < 8:
        return domain.convert(domain.apply(Op.SHIFT_RIGHT, *(domain.convert(v, other) for v in (value, amount))), dtype)
    return domain.apply(Op.SHIFT_RIGHT, value.view(other), amount.view(other)).view(dtype)


def total_order_key(array: Array) -> Array:
    """Integers that sort as IEEE 754's total order sorts these floats."""
    if array.dtype.name in ("float4_e2m1fn", "float8_e8m0fnu"):
        array = array.astype(np.float32)  # Their top bit is no sign.
    bits = array.view(dtypes.signed_of(array.dtype))
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def precedes(domain: Domain, left: Value, right: Value) -> Value:
    """Less-than in the total order: -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
    if not dtypes.is_float(left.dtype):
        return domain.apply(Op.LT, left, right)
    if not isinstance(left, Abstract) and not isinstance(right, Abstract):
        return np.asarray(total_order_key(left) < total_order_key(right))
    # No bits are read, so that the domain still sees numbers.
    apply, zero, one = domain.apply, constant(0, left.dtype), constant(1, left.dtype)
    signs = [apply(Op.COPYSIGN, one, side) for side in (left, right)]
    nans = [apply(Op.IS_NAN, side) for side in (left, right)]
    ends = [domain.select(nan, sign, zero) for nan, sign in zip(nans, signs, strict=True)]
    zeros = apply(Op.AND, apply(Op.EQ, left, right), apply(Op.LT, *signs))
    return domain.select(apply(Op.OR, *nans), apply(Op.LT, *ends), apply(Op.OR, apply(Op.LT, left, right), zeros))


def _compare(machine: Machine, instruction: Instruction, left: Tensor, right: Tensor) -> Tensor:
    op, swapped = _DIRECTIONS[instruction.text("direction")]
    if swapped:
        left, right = right, left
    is_total = instruction.attributes.get("type") == "TOTALORDER" or instruction.attributes.get("order") == "TOTAL"
    if not (is_total and dtypes.is_float(left.dtype)):
        return machine.apply(op, left, right)
    domain, first, second = machine.domain, real_only(left), real_only(right)
    if op == Op.LT:
        return precedes(domain, first, second)
    after = precedes(domain, second, first)
    if op == Op.LE:
        return domain.apply(Op.NOT, after)
    differs = domain.apply(Op.OR, precedes(domain, first, second), after)
    return differs if op == Op.NE else domain.apply(Op.NOT, differs)


def _select(machine: Machine, instruction: Instruction, condition: Value, if_true: Tensor, if_false: Tensor) -> Tensor:
    return machine.select(condition, if_true, if_false)


def _clamp(machine: Machine, instruction: Instruction, low: Tensor, value: Tensor, high: Tensor) -> Tensor:
    return machine.apply(Op.MIN, machine.apply(Op.MAX, value, low), high)


def _complex(machine: Machine, instruction: Instruction, real: Value, imag: Value) -> Complex:
    dims = np.broadcast_shapes(real.shape, imag.shape)
    return Complex(real_only(machine.broadcast(real, dims)), real_only(machine.broadcast(imag, dims)))


def _imag(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    return value.imag if isinstance(value, Complex) else machine.zeros(value.shape, value.dtype)


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(ELEMENTWISE, _apply),
    "divide": _divide,
    "remainder": _divide,
    "power": _power,
    "shift-right-arithmetic": _shift_right,
    "shift-right-logical": _shift_right,
    "compare": _compare,
    "select": _select,
    "clamp": _clamp,
    "complex": _complex,
    "real": lambda machine, instruction, value: parts(value)[0],
    "imag": _imag,
}
