"""The rules that the CUDA driver has for a tensor map."""

from kernvet.spec.case import Buffer
from kernvet.support.errors import InputError

TENSOR_MAP = "tensormap"
SWIZZLES = (0, 32, 64, 128)
_MOST_AXES, _LONGEST_SIDE, _ALIGNMENT = 5, 256, 16


def check(buffer: Buffer) -> None:
    assert buffer.tensor_map is not None
    (box, swizzle), item = buffer.tensor_map, buffer.dtype.itemsize
    if not 1 <= len(buffer.shape) <= _MOST_AXES or not buffer.size:
        raise InputError(f"a tensor map has 1 to {_MOST_AXES} dimensions, and none is empty")
    if len(box) != len(buffer.shape) or not all(0 < side <= _LONGEST_SIDE for side in box):
        raise InputError(f"the box is {list(box)}", remedy=f"Give each dimension a side from 1 to {_LONGEST_SIDE}.")
    *outer, last = buffer.steps
    if last != 1 or any(step < 0 or step * item % _ALIGNMENT for step in (buffer.offset, *outer)):
        message = f"a tensor map needs contiguous rows that start at multiples of {_ALIGNMENT} bytes"
        raise InputError(message, remedy="Use other sizes, or pad with `strides`.")
    if swizzle not in SWIZZLES:
        raise InputError(f"there is no swizzle of {swizzle} bytes", remedy="Write 32, 64 or 128, or leave it out.")
    if (width := box[-1] * item) % _ALIGNMENT or 0 < swizzle < width:
        remedy = f"It must be a multiple of {_ALIGNMENT}, and no wider than any swizzle."
        raise InputError(f"a row of the box has {width} bytes", remedy=remedy)
