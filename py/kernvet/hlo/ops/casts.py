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

_POWERS_OF_TWO, _F4 = dtypes.BY_NAME["f8e8m0fnu"], dtypes.BY_NAME["f4e2m1fn"]


def _convert(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    dtype = instruction.array.dtype
    if dtype in (_POWERS_OF_TWO, _F4) and value.dtype != dtype:
        return _into_a_format_with_no_infinity(machine, parts(value)[0], dtype)
    result, real = machine.convert(value, dtype), parts(value)[0]
    if machine.covers_open_results and dtypes.is_float(real.dtype) and dtypes.is_integer(dtype):
        return machine.leave_open(result, _does_not_fit(machine, real, dtype))
    if isinstance(value, Complex) and dtype == PRED:
        # XLA's evaluator looks at both parts, and its code generators at the real one.
        imag = machine.domain.convert(value.imag, PRED)
        return machine.leave_open(result, machine.certainly(imag) & ~machine.certainly(real_only(result)))
    return result


def _into_a_format_with_no_infinity(machine: Machine, value: Value, dtype: DType) -> Value:
    """`f4e2m1fn` saturates, and has no NaN. `f8e8m0fnu` has neither zero nor a sign."""
    domain, info = machine.domain, ml_dtypes.finfo(dtype)
    wide, low, high = domain.convert(value, F64), constant(float(info.min), F64), constant(float(info.max), F64)
    if dtype == _F4:
        wide = domain.apply(Op.MIN, domain.apply(Op.MAX, wide, low), high)
    else:
        # The least power is subnormal as an f32.
        low = 2 * low
    result = domain.convert(wide, dtype)
    if not machine.covers_open_results:
        return result
    fits = domain.apply(Op.AND, domain.apply(Op.LE, np.asarray(low), wide), domain.apply(Op.LE, wide, high))
    return real_only(machine.leave_open(result, ~(machine.possibly if dtype == _F4 else machine.certainly)(fits)))


def _does_not_fit(machine: Machine, value: Value, dtype: DType) -> Array:
    apply, limits = machine.domain.apply, ml_dtypes.iinfo(dtype)
    whole = apply(Op.TRUNC, machine.domain.convert(value, F64))
    low, high = constant(float(limits.min), F64), constant(float(int(limits.max) + 1), F64)
    tests = apply(Op.LT, whole, low), apply(Op.LE, high, whole), apply(Op.IS_NAN, value)
    return np.asarray(np.logical_or.reduce([machine.certainly(test) for test in tests]))


def _reduce_precision(machine: Machine, instruction: Instruction, value: Value) -> Value:
    return machine.domain.narrow(value, instruction.integer("exponent_bits"), instruction.integer("mantissa_bits"))


def _unsigned(bits: int) -> DType:
    return dtypes.BY_NAME[f"u{bits}"]


def _as_byte(machine: Machine, value: Value) -> Value:
    """The bits of a value of at most a byte, with zeros above them."""
    bits = dtypes.width(value.dtype)
    if bits == 8 or dtypes.is_float(value.dtype):
        return value.view(U8)
    return machine.domain.convert(machine.domain.convert(value, _unsigned(bits)), U8)


def _halves(machine: Machine, value: Value) -> tuple[Value, Value]:
    domain, half = machine.domain, dtypes.width(value.dtype) // 2
    if half >= 8:
        return domain.split(value)
    byte = _as_byte(machine, value)
    high = domain.apply(Op.SHIFT_RIGHT, byte, constant(half, U8))
    return domain.convert(byte, _unsigned(half)), domain.convert(high, _unsigned(half))


def _joined(machine: Machine, low: Value, high: Value) -> Value:
    domain, bits = machine.domain, dtypes.width(low.dtype)
    if bits >= 8:
        return domain.join(low, high)
    raised = domain.apply(Op.SHIFT_LEFT, _as_byte(machine, high), constant(bits, U8))
    return domain.convert(domain.apply(Op.OR, _as_byte(machine, low), raised), _unsigned(2 * bits))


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
    value = _as_byte(machine, value) if dtypes.width(real) in (2, 4) else value
    is_cut = dtypes.width(real) in (2, 4) and dtypes.is_integer(real)
    value = machine.domain.convert(value, real) if is_cut else value.view(real)
    return value if real == dtype else Complex(value[..., 0::2], value[..., 1::2])


def _bitcast_convert(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    dtype = instruction.array.dtype
    old, new = dtypes.width(value.dtype), dtypes.width(dtype)
    result = reinterpret(machine, instruction, value if old < new else value.reshape((*value.shape, 1)), dtype)
    return result if old > new else result.reshape(result.shape[:-1])


def _bitcast_tiled(machine: Machine, instruction: Instruction, value: Tensor) -> Tensor:
    old, new = instruction.operands[0].array, instruction.array
    source, target = tiles.memory_order(old), tiles.memory_order(new)
    is_alike = dtypes.width(old.dtype) == dtypes.width(new.dtype) and bool(old.size) == bool(new.size)
    if source is None or target is None or not is_alike:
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
