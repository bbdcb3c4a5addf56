"""Recognises the computations that are one associative operation, which a domain can fold in any order."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from kernvet.hlo.machine import Machine, constant
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.opcodes import ELEMENTWISE, ON_PREDICATES
from kernvet.hlo.tensors import Complex, Tensor, from_array
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, PRED, Array, DType
from kernvet.values.ops import Op

_ASSOCIATIVE = frozenset({"add", "multiply", "minimum", "maximum", "and", "or", "xor"})
IDEMPOTENT = frozenset({Op.MIN, Op.MAX, Op.AND, Op.OR})


class _Combination(NamedTuple):
    op: Op
    parameters: frozenset[int]


# A parameter's number, one operation on two parameters, a tuple of forms, or None for anything else.
_Recognised: TypeAlias = int | _Combination | list["_Recognised"] | None


def _form_of(instruction: Instruction, operands: Sequence[_Recognised]) -> _Recognised:
    opcode = instruction.opcode
    if opcode in ("call", "fusion"):
        return _result_form(instruction.body, operands)
    if opcode == "tuple":
        return list(operands)
    if opcode == "copy" or (opcode == "convert" and _only_emulates(instruction, operands[0])):
        return operands[0]
    parameters = frozenset(operand for operand in operands if isinstance(operand, int))
    if opcode in _ASSOCIATIVE and len(parameters) == 2:
        op = ELEMENTWISE[opcode].op
        if instruction.array.is_complex and op != Op.ADD:
            return None
        return _Combination(ON_PREDICATES.get(op, op) if instruction.array.dtype == PRED else op, parameters)
    return None


def _only_emulates(convert: Instruction, operand: _Recognised) -> bool:
    """XLA does narrow arithmetic by widening the parameters to f32, and narrowing the result."""
    old, new = convert.operands[0].array.dtype, convert.array.dtype
    wide, narrow = (new, old) if isinstance(operand, int) else (old, new)
    return bool(wide == F32 and dtypes.is_float(narrow) and narrow.itemsize < 4)


def _result_form(computation: Computation, arguments: Sequence[_Recognised]) -> _Recognised:
    forms: dict[Instruction, _Recognised] = dict(zip(computation.parameters, arguments, strict=True))
    for instruction, _ in computation.steps:
        if instruction.unmodelled_shape:
            return None
        forms[instruction] = _form_of(instruction, [forms[operand] for operand in instruction.operands])
    return forms[computation.root]


@lru_cache(maxsize=1024)
def recognise(reducer: Computation) -> tuple[Op, ...] | None:
    """The operation behind each result, if each combines just its own two parameters."""
    count = len(reducer.parameters) // 2
    form = _result_form(reducer, range(2 * count))
    ops = []
    for index, result in enumerate(form if isinstance(form, list) else [form]):
        if not isinstance(result, _Combination) or result.parameters != {index, index + count}:
            return None
        ops.append(result.op)
    return tuple(ops)


def rounded_sum(reducer: Computation) -> DType | None:
    """The narrow type, if the reducer adds in f32 and passes each partial sum through that type."""
    widen = reducer.root
    if widen.opcode != "convert" or widen.array.dtype != F32 or (narrow := widen.operands[0]).opcode != "convert":
        return None
    total, dtype = narrow.operands[0], narrow.array.dtype
    is_sum = total.opcode == "add" and set(total.operands) == set(reducer.parameters)
    return dtype if is_sum and dtypes.is_float(dtype) and dtype.itemsize < 4 else None


def fold(machine: Machine, op: Op, rows: Tensor) -> Tensor:
    """Along the last axis, which is not empty."""
    if isinstance(rows, Complex):
        return Complex(machine.domain.reduce(op, rows.real), machine.domain.reduce(op, rows.imag))
    return machine.domain.reduce(op, rows)


def identity(op: Op, dtype: DType) -> Tensor:
    if op in (Op.ADD, Op.OR, Op.XOR):
        return from_array(np.zeros((), dtype))
    if op in (Op.MUL, Op.AND):
        return constant(1 if op == Op.MUL else -1, dtype)
    return _extreme(dtype, highest=op == Op.MIN)


def _extreme(dtype: DType, highest: bool) -> Array:
    if dtypes.is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        return np.array(limits.max if highest else limits.min, dtype)
    infinity = constant(np.inf if highest else -np.inf, dtype)
    # Some 8-bit formats have no infinity.
    largest = float(ml_dtypes.finfo(dtype).max)
    return constant(largest if highest else -largest, dtype) if np.isnan(infinity) else infinity
