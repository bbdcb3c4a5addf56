"""Changes of type: by value, and by bits."""

import ml_dtypes
import numpy as np

from kernvet.hlo import tiles
from kernvet.hlo.machine import Handler, Machine, constant, part_type
from kernvet.hlo.module import Instruction
from kernvet.hlo.tensors import Complex, Tensor, parts, real_only
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, PRED, U8, Array, DType
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_U4 = dtypes.BY_NAME["u4"]


def _convert(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    dtype = instruction.array.dtype
    result, real = machine.convert(value, dtype), parts(value)[0]
    if machine.covers_open_results and dtypes.is_float(real.dtype) and dtypes.is_integer(dtype):
        return machine.leave_open(result, _does_not_fit(machine, real, dtype))
    if isinstance(value, Complex) and dtype == PRED:
        # XLA's evaluator looks at both parts, and its code generators at the real one.
        imag = machine.domain.convert(value.imag, PRED)
        return machine.leave_open(result, machine.certainly(imag) & ~machine.certainly(real_only(result)))
    return result


def _does_not_fit(machine: Machine, value: Value, dtype: DType) -> Array:
    apply, limits = machine.domain.apply, ml_dtypes.iinfo(dtype)
    whole = apply(Op.TRUNC, machine.domain.convert(value, F64))
    low, high = constant(float(limits.min), F64), constant(float(int(limits.max) + 1), F64)
    tests = apply(Op.LT, whole, low), apply(Op.LE, high, whole), apply(Op.IS_NAN, value)
    return np.asarray(np.logical_or.reduce([machine.certainly(test) for test in tests]))


def _reduce_precision(machine: Machine, instruction: Instruction, value: Value) -> Value:
    return machine.domain.narrow(value, instruction.integer("exponent_bits"), instruction.integer("mantissa_bits"))


def _halves(machine: Machine, value: Value) -> tuple[Value, Value]:
    domain = machine.domain
    if value.dtype.itemsize > 1:
        return domain.split(value)
    byte = value.view(U8)
    return domain.convert(byte, _U4), domain.convert(domain.apply(Op.SHIFT_RIGHT, byte, constant(4, U8)), _U4)


def _joined(machine: Machine, low: Value, high: Value) -> Value:
    domain = machine.domain
    if dtypes.width(low.dtype) >= 8:
        return domain.join(low, high)
    low, high = (domain.convert(domain.convert(half, _U4), U8) for half in (low, high))
    return domain.apply(Op.OR, low, domain.apply(Op.SHIFT_LEFT, high, constant(4, U8)))


def _side_by_side(machine: Machine, first: Value, second: Value) -> Value:
    """Interleaves two arrays along their last axis."""
    dims = (*first.shape[:-1], 2 * first.shape[-1])
    return machine.domain.rearrange(lambda *cells: np.stack(cells, -1).reshape(dims), first, second)


def reinterpret(machine: Machine, instruction: Instruction, rows: Tensor, dtype: DType) -> Tensor:
    """The same little-endian bytes as another type. The last axis grows or shrinks to suit."""
    if rows.dtype == dtype:
        return rows
    if PRED in (rows.dtype, dtype):
        raise instruction.unsupported("reading the bits of `pred`")
    value = _side_by_side(machine, rows.real, rows.imag) if isinstance(rows, Complex) else rows
    real = part_type(dtype)
    while dtypes.width(value.dtype) > dtypes.width(real):
        value = _side_by_side(machine, *_halves(machine, value))
    while dtypes.width(value.dtype) < dtypes.width(real):
        value = _joined(machine, value[..., 0::2], value[..., 1::2])
    value = machine.domain.convert(value, real) if dtypes.width(real) < 8 else value.view(real)
    return value if real == dtype else Complex(value[..., 0::2], value[..., 1::2])


def _bitcast_convert(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    dtype = instruction.array.dtype
    old, new = dtypes.width(value.dtype), dtypes.width(dtype)
    result = reinterpret(machine, instruction, value if old < new else value.reshape((*value.shape, 1)), dtype)
    return result if old > new else result.reshape(result.shape[:-1])


def _bitcast_tiled(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    old, new = instruction.operands[0].array, instruction.array
    source, target = tiles.memory_order(old), tiles.memory_order(new)
    if source is None or target is None or dtypes.width(old.dtype) != dtypes.width(new.dtype):
        raise instruction.unsupported("this bitcast of a tiled layout")
    places = np.flatnonzero(target != tiles.PADDING)
    origins = np.full(new.size, tiles.PADDING)
    origins[target[places]] = np.append(source, tiles.PADDING)[np.minimum(places, len(source))]
    moved = reinterpret(machine, instruction, machine.index(value.reshape(old.size), origins), new.dtype)
    return machine.leave_open(moved, origins == tiles.PADDING).reshape(new.dims)


def _bitcast(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    old, new = instruction.operands[0].array, instruction.array
    if old.rank == new.rank == 0 and dtypes.width(old.dtype) == dtypes.width(new.dtype):
        return _bitcast_convert(machine, instruction, value)
    if "T(" in old.layout_details + new.layout_details:
        return _bitcast_tiled(machine, instruction, value)
    if old.size * dtypes.width(old.dtype) != new.size * dtypes.width(new.dtype):
        raise instruction.unsupported(f"a bitcast from {old} to {new}, which changes the number of bits,")
    memory = machine.transpose(value, old.major_to_minor).reshape(old.size)
    stored = reinterpret(machine, instruction, memory, new.dtype).reshape(
        tuple(new.dims[a] for a in new.major_to_minor)
    )
    return machine.transpose(stored, np.argsort(new.major_to_minor).tolist())


HANDLERS: dict[str, Handler] = {
    "convert": _convert,
    "reduce-precision": _reduce_precision,
    "bitcast-convert": _bitcast_convert,
    "bitcast": _bitcast,
}
