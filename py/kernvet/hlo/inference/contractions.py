"""Shape rules for dots and convolutions."""

from kernvet.hlo import attributes
from kernvet.hlo.inference.checks import Rule, arrays_of, require, require_axes
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape, Shape


def _sizes(array: ArrayShape, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(array.dims[axis] for axis in axes)


def _dot(instruction: Instruction) -> Shape:
    left, right = arrays_of(instruction, 2)
    lhs, rhs = attributes.dot_axes(instruction)
    for array, axes in ((left, lhs), (right, rhs)):
        require_axes(instruction, axes.batch + axes.contracting, array.rank, "batch and contracting dimensions")
    require(instruction, _sizes(left, lhs.batch) == _sizes(right, rhs.batch), "the batch dimensions differ in size")
    fits = _sizes(left, lhs.contracting) == _sizes(right, rhs.contracting)
    require(instruction, fits, "the contracting dimensions differ in size")
    return ArrayShape(instruction.array.element, _sizes(left, lhs.batch + lhs.free) + _sizes(right, rhs.free))


def _convolution(instruction: Instruction) -> Shape:
    image, kernel = arrays_of(instruction, 2)
    axes, window = attributes.convolution_axes(instruction), attributes.window(instruction)
    require(instruction, image.rank == kernel.rank == len(axes.input), "dim_labels must name each dimension")
    batch, features, *space = _sizes(image, axes.input)
    outputs, inputs, *taps = _sizes(kernel, axes.kernel)
    require(instruction, [axis.size for axis in window] == taps, f"the window's size must be the kernel's, {taps}")
    groups, batch_groups = (instruction.integer(f"{name}_group_count", 1) for name in ("feature", "batch"))
    require(instruction, min(groups, batch_groups) == 1, "group counts must be positive, and one of them 1")
    require(instruction, features == inputs * groups, f"{features} input features are not {groups} x {inputs}")
    fits = outputs % (groups * batch_groups) == 0 and batch % batch_groups == 0
    require(instruction, fits, "the group count must divide the output features, and a grouped batch")
    sizes = (batch // batch_groups, outputs, *(axis.positions(n) for axis, n in zip(window, space, strict=True)))
    return ArrayShape(instruction.array.element, tuple(n for _, n in sorted(zip(axes.output, sizes, strict=True))))


RULES: dict[str, Rule] = {"dot": _dot, "convolution": _convolution}
