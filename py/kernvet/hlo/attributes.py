"""The attributes that have a grammar of their own: windows, padding, slices and dimension numbers."""

import re
from typing import NamedTuple

from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import other_axes

_PADDING = re.compile(r"(-?\d+)_(-?\d+)(?:_(\d+))?")
_RANGE = re.compile(r"\[\s*(-?\d+)\s*:\s*(-?\d+)\s*(?::\s*(-?\d+)\s*)?\]")
_WINDOW_DEFAULTS = {"size": "1", "stride": "1", "pad": "0_0", "lhs_dilate": "1", "rhs_dilate": "1", "rhs_reversal": "0"}


class Padding(NamedTuple):
    low: int = 0
    high: int = 0
    interior: int = 0

    def padded(self, size: int) -> int:
        return self.low + size + max(0, size - 1) * self.interior + self.high


class WindowAxis(NamedTuple):
    size: int = 1
    stride: int = 1
    # The base dilation is the interior padding, plus one.
    padding: Padding = Padding()
    dilation: int = 1
    reversed: bool = False

    def positions(self, size: int) -> int:
        """How many windows fit along an axis of this size."""
        span = (self.size - 1) * self.dilation + 1
        return max(0, (self.padding.padded(size) - span) // self.stride + 1)


class ConvolutionAxes(NamedTuple):
    """Each lists the axes for batch, feature, then space. The kernel's are output feature, input feature, space."""

    input: tuple[int, ...]
    kernel: tuple[int, ...]
    output: tuple[int, ...]


class DotAxes(NamedTuple):
    batch: tuple[int, ...]
    contracting: tuple[int, ...]
    free: tuple[int, ...]


class IndexAxes(NamedTuple):
    """What gather and scatter have in common, under the names that gather gives them."""

    # The axes of the result, or of the updates, that run along a window.
    window: tuple[int, ...]
    collapsed: tuple[int, ...]
    start_map: tuple[int, ...]
    operand_batch: tuple[int, ...]
    index_batch: tuple[int, ...]
    index_vector: int


INDEX_ATTRIBUTES = {
    "gather": "offset_dims collapsed_slice_dims start_index_map operand_batching_dims start_indices_batching_dims",
    "scatter": "update_window_dims inserted_window_dims scatter_dims_to_operand_dims input_batching_dims "
    "scatter_indices_batching_dims",
}


def index_axes(instruction: Instruction) -> IndexAxes:
    window, collapsed, starts, batch, index_batch = map(
        instruction.integers, INDEX_ATTRIBUTES[instruction.opcode].split()
    )
    return IndexAxes(window, collapsed, starts, batch, index_batch, instruction.integer("index_vector_dim"))


def dot_axes(instruction: Instruction) -> tuple[DotAxes, DotAxes]:
    def side(name: str, operand: Instruction) -> DotAxes:
        batch, contracting = (instruction.integers(f"{name}_{role}_dims") for role in ("batch", "contracting"))
        return DotAxes(batch, contracting, other_axes(operand.array.rank, batch, contracting))

    return side("lhs", instruction.operands[0]), side("rhs", instruction.operands[1])


def _padding(instruction: Instruction, text: str) -> Padding:
    if not (match := _PADDING.fullmatch(text)):
        raise instruction.invalid(f"`{text}` is not padding", "Write LOW_HIGH for each dimension, as in 1_2x0_0.")
    return Padding(int(match[1]), int(match[2]), int(match[3] or 0))


def padding(instruction: Instruction) -> tuple[Padding, ...]:
    return tuple(_padding(instruction, part) for part in instruction.text("padding").split("x"))


def slices(instruction: Instruction) -> tuple[slice, ...]:
    ranges = _RANGE.findall(instruction.text("slice"))
    return tuple(slice(int(start), int(stop), int(step or 1)) for start, stop, step in ranges)


def window(instruction: Instruction) -> tuple[WindowAxis, ...]:
    text = instruction.attributes.get("window", "{}")
    given = {name: value.split("x") for name, value in re.findall(r"\b(\w+)\s*=\s*([^\s}]+)", text)}
    rank = len(given.get("size", ()))
    if given.keys() - _WINDOW_DEFAULTS.keys() or any(len(values) != rank for values in given.values()):
        raise instruction.invalid(f"bad window {text}", "Give `size`, and as many values for each other field.")
    axes = []
    for axis in range(rank):
        fields = {name: given[name][axis] if name in given else value for name, value in _WINDOW_DEFAULTS.items()}
        edges = _padding(instruction, fields.pop("pad"))
        is_reversed = fields.pop("rhs_reversal") != "0"
        if not all(value.isdecimal() and int(value) > 0 for value in fields.values()):
            raise instruction.invalid(f"sizes, strides and dilations must be positive in the window {text}")
        size, stride, base_dilation, dilation = map(int, fields.values())
        axes.append(WindowAxis(size, stride, edges._replace(interior=base_dilation - 1), dilation, is_reversed))
    return tuple(axes)


def convolution_axes(instruction: Instruction) -> ConvolutionAxes:
    text = instruction.text("dim_labels")
    parts = re.split("_|->", text)
    space = "0123456789"[: max(0, len(parts[0]) - 2)]
    orders = ("bf" + space, "oi" + space, "bf" + space)
    if [sorted(part) for part in parts] != [sorted(order) for order in orders]:
        raise instruction.invalid(f"bad dim_labels `{text}`", "Write them as in b01f_01io->b01f.")
    return ConvolutionAxes(*(tuple(map(part.index, order)) for part, order in zip(parts, orders, strict=True)))
