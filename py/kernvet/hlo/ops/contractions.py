"""Dots and convolutions, both as the domain's batched matrix product."""

import math
import re

import numpy as np

from kernvet.hlo import attributes
from kernvet.hlo.attributes import WindowAxis
from kernvet.hlo.machine import Handler, Machine, part_type
from kernvet.hlo.module import Instruction
from kernvet.hlo.ops import movement
from kernvet.hlo.tensors import Complex, Tensor, parts, real_only
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, S32, DType

# The exponent and mantissa bits to which a dot's `algorithm` rounds its operands.
ALGORITHMS: dict[str, tuple[int, int] | None] = {
    "unset": None,
    "dot_f32_f32_f32": None,
    "dot_f64_f64_f64": None,
    "dot_bf16_bf16_f32": (8, 7),
    "dot_tf32_tf32_f32": (8, 10),
    "dot_f16_f16_f32": (5, 10),
    "dot_any_f8_any_f8_f32": None,
    # These split each operand into narrow parts and drop the least products, which loses no more than this rounding.
    "dot_bf16_bf16_f32_x3": (8, 13),
    "dot_tf32_tf32_f32_x3": (8, 19),
    "dot_bf16_bf16_f32_x6": (8, 20),
    "dot_bf16_bf16_f32_x9": (8, 21),
}
# Windows are unfolded about this many elements at a time.
UNFOLDED_AT_ONCE = 1 << 22


def _accumulator(*types: DType) -> DType:
    """The last type is the result's. Narrow floats add up in f32; integers wrap as the result does."""
    reals = [part_type(dtype) for dtype in types]
    if any(dtype.kind == "c" for dtype in types):
        return np.dtype(np.complex128 if F64 in reals else np.complex64)
    if any(map(dtypes.is_float, reals)):
        return F64 if F64 in reals else F32
    return S32 if types[-1] == PRED else types[-1]


def _widened(machine: Machine, instruction: Instruction, left: Tensor, right: Tensor) -> list[Tensor]:
    accumulator = _accumulator(left.dtype, right.dtype, instruction.array.dtype)
    algorithm = instruction.attributes.get("algorithm", "unset")
    if algorithm not in ALGORITHMS:
        raise instruction.unsupported(f"the algorithm `{algorithm}`")
    operands = [machine.convert(operand, accumulator) for operand in (left, right)]
    if (bits := ALGORITHMS[algorithm]) and dtypes.is_float(accumulator):
        return [machine.domain.narrow(real_only(operand), *bits) for operand in operands]
    if accumulator.kind in "iu":
        return operands
    precisions = [*re.findall(r"\w+", instruction.attributes.get("operand_precision", "").lower()), *["default"] * 2]
    if algorithm != "unset" or F64 in (part_type(left.dtype), part_type(right.dtype)):
        precisions = ["highest"] * 2
    loosened = (
        [machine.domain.as_factor(part, precision) for part in parts(operand)]
        for operand, precision in zip(operands, precisions, strict=False)
    )
    return [values[0] if len(values) == 1 else Complex(*values) for values in loosened]


def _grouped(machine: Machine, tensor: Tensor, *groups: tuple[int, ...]) -> Tensor:
    """One axis for each group of axes."""
    sizes = tuple(math.prod(tensor.shape[axis] for axis in group) for group in groups)
    return machine.transpose(tensor, [axis for group in groups for axis in group]).reshape(sizes)


def _dot(machine: Machine, instruction: Instruction, left: Tensor, right: Tensor) -> Tensor:
    lhs, rhs = attributes.dot_axes(instruction)
    left, right = _widened(machine, instruction, left, right)
    product = machine.matmul(
        _grouped(machine, left, lhs.batch, lhs.free, lhs.contracting),
        _grouped(machine, right, rhs.batch, rhs.contracting, rhs.free),
    )
    return machine.convert(product, instruction.array.dtype).reshape(instruction.array.dims)


def _convolution(machine: Machine, instruction: Instruction, image: Tensor, kernel: Tensor) -> Tensor:
    shape, axes, window = instruction.array, attributes.convolution_axes(instruction), attributes.window(instruction)
    if shape.size == 0:
        return machine.zeros(shape.dims, shape.dtype)
    image, kernel = _widened(machine, instruction, image, kernel)
    batch, outputs, *space = (shape.dims[axis] for axis in axes.output)
    feature_groups, batch_groups = (instruction.integer(f"{name}_group_count", 1) for name in ("feature", "batch"))
    groups, inputs = feature_groups * batch_groups, kernel.shape[axes.kernel[1]]
    depth = inputs * math.prod(axis.size for axis in window)

    reversal = tuple(slice(None, None, -1 if axis.reversed else 1) for axis in window)
    kernel = machine.index(machine.transpose(kernel, axes.kernel), (..., *reversal))
    weights = machine.transpose(kernel.reshape((groups, outputs // groups, depth)), (0, 2, 1))

    # As [group, batch, feature, *space], whichever way it is grouped.
    image = machine.transpose(image, axes.input)
    extent = image.shape[2:]
    image = image.reshape((batch_groups, batch, feature_groups, inputs, *extent))
    image = machine.transpose(image, (0, 2, 1, *range(3, len(image.shape)))).reshape((groups, batch, inputs, *extent))
    window = (WindowAxis(), WindowAxis(), WindowAxis(inputs), *window)
    padded = movement.pad(machine, image, machine.zeros((), image.dtype), [axis.padding for axis in window])

    cells, pieces = math.prod(space), []
    step = max(1, UNFOLDED_AT_ONCE // max(1, groups * cells * depth))
    for start in range(0, batch, step):
        machine.check_time()
        rows = range(start, min(batch, start + step))
        patches = movement.windows(machine, padded, window, [range(groups), rows, range(1), *map(range, space)])
        pieces.append(machine.matmul(patches.reshape((groups, len(rows) * cells, depth)), weights))
    product = machine.concatenate(pieces, 1).reshape((groups, batch, cells, outputs // groups))
    result = machine.transpose(product, (1, 0, 3, 2)).reshape((batch, outputs, *space))
    return machine.convert(machine.transpose(result, np.argsort(axes.output).tolist()), shape.dtype)


HANDLERS: dict[str, Handler] = {"dot": _dot, "convolution": _convolution}
