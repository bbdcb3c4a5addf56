"""Fourier transforms, as products with small matrices."""

import math

import numpy as np

from kernvet.hlo import tensors
from kernvet.hlo.machine import Handler, Machine, constant, part_type
from kernvet.hlo.module import Instruction
from kernvet.hlo.ops import slack
from kernvet.hlo.tensors import Complex, Tensor, parts, real_only
from kernvet.spec.dtypes import DType
from kernvet.values.ops import Op

_LARGEST_RADIX = 16
_LARGEST_PRIME = 2048


def _roots(rows: int, columns: int, order: int, sign: int, dtype: DType) -> Tensor:
    turns = np.outer(np.arange(rows), np.arange(columns)) % order / order
    roots = np.exp(sign * 2j * np.pi * turns)
    return tensors.from_array(np.where(4 * turns % 1 == 0, np.round(roots), roots).astype(dtype))


def _transformed(machine: Machine, instruction: Instruction, rows: Tensor, sign: int) -> Tensor:
    """Each row of a matrix, by Cooley and Tukey's method, which keeps the sums short and so their bounds tight."""
    count, length = rows.shape
    factors = [each for each in range(2, length + 1) if length % each == 0] if length > _LARGEST_RADIX else [length]
    radix = max((each for each in factors if each <= _LARGEST_RADIX), default=factors[0])
    if radix > _LARGEST_PRIME:
        raise instruction.unsupported(f"a transform whose length has the prime factor {radix}")
    rest = length // radix
    columns = machine.transpose(rows.reshape((count, radix, rest)), (0, 2, 1)).reshape((count * rest, radix))
    short = machine.matmul(columns, _roots(radix, radix, radix, sign, rows.dtype)).reshape((count, rest, radix))
    if rest == 1:
        return short.reshape((count, length))
    turned = machine.apply(Op.MUL, short, _roots(rest, radix, length, sign, rows.dtype))
    long = _transformed(machine, instruction, machine.transpose(turned, (0, 2, 1)).reshape((count * radix, rest)), sign)
    return machine.transpose(long.reshape((count, radix, rest)), (0, 2, 1)).reshape((count, length))


def _along(machine: Machine, instruction: Instruction, array: Tensor, axis: int, sign: int) -> Tensor:
    moved = machine.move(lambda cells: cells.swapaxes(axis, -1), array)
    rows = _transformed(machine, instruction, moved.reshape((-1, moved.shape[-1])), sign)
    return machine.move(lambda cells: cells.swapaxes(axis, -1), rows.reshape(moved.shape))


def _with_mirror_image(machine: Machine, half: Tensor, length: int) -> Tensor:
    real, imag = parts(machine.index(half, (..., np.arange((length - 1) // 2, 0, -1))))
    return machine.concatenate([half, Complex(real, machine.domain.apply(Op.NEG, imag))], -1)


def _fft(machine: Machine, instruction: Instruction, array: Tensor) -> Tensor:
    shape, kind, lengths = instruction.array, instruction.text("fft_type"), instruction.integers("fft_length")
    if shape.size == 0 or 0 in array.shape:
        return machine.zeros(shape.dims, shape.dtype)
    real, count, is_inverse = part_type(shape.dtype), math.prod(lengths), kind.startswith("I")
    batch = array.shape[: -len(lengths)]
    largest = machine.domain.reduce(Op.MAX, slack.size_of(machine, array).reshape((*batch, -1)))
    result = machine.convert(array, np.result_type(real, np.complex64))
    for axis in range(-len(lengths), 0):
        if axis == -1 and kind == "IRFFT":
            result = _with_mirror_image(machine, result, lengths[-1])
        result = _along(machine, instruction, result, axis, 1 if is_inverse else -1)
    result = machine.index(result, np.s_[..., : shape.dims[-1]])
    # Any input takes part in the roundings of every cell, even where its weight in that cell is zero.
    size = largest.reshape((*batch, *[1] * len(lengths)))
    result = slack.loosened(machine, result, size, 2 * count * math.log2(2 * count))
    values = [
        machine.domain.apply(Op.DIV, part, constant(count, real)) if is_inverse else part for part in parts(result)
    ]
    return Complex(*values) if shape.is_complex else real_only(values[0])


HANDLERS: dict[str, Handler] = {"fft": _fft}
