"""CUDA arrays, which lie in plain rows here, and the formats of their elements."""

import ctypes
from typing import NamedTuple

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu.cuda.api import memory
from kernvet.virtual_gpu.cuda.calls import Handles, Unsigned, exports, read, require, write, write_if_asked

# By `cudaChannelFormatKind`, numpy's letter.
_KINDS = "iuf"
_CUBEMAP = 4


class Extent(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("width", "height", "depth")]


class Format(NamedTuple):
    kind: str
    bytes: int
    channels: int

    @property
    def size(self) -> int:
        return self.bytes * self.channels

    @staticmethod
    def at(address: int) -> "Format":
        """From a `cudaChannelFormatDesc`."""
        *bits, kind = read(address, "5i")
        if not 0 <= kind < len(_KINDS):
            raise Unsupported(f"the cudaChannelFormatKind {kind} is not modelled")
        channels = 4 - bits.count(0)
        require(channels in (1, 2, 4) and bits[0] in (8, 16, 32), "InvalidChannelDescriptor")
        require(bits[:channels] == bits[:1] * channels, "InvalidChannelDescriptor")
        return Format(_KINDS[kind], bits[0] // 8, channels)


class Array(NamedTuple):
    address: int
    format: Format
    # As it was given: 0 for an axis that it lacks.
    extent: tuple[int, int, int]
    flags: int

    @property
    def pitch(self) -> int:
        return self.extent[0] * self.format.size

    @property
    def rows(self) -> int:
        return max(1, self.extent[1])

    def start_of(self, x: int, y: int, z: int, width: int, height: int, depth: int) -> int:
        """Of a box that must lie inside it. `x` and `width` count bytes."""
        require(x + width <= self.pitch and y + height <= self.rows and z + depth <= max(1, self.extent[2]))
        return self.address + x + (y + z * self.rows) * self.pitch


ARRAYS = Handles[Array]()


@exports("cudaMalloc3DArray")
def _allocate_box(out: int, description: int, extent: Extent, flags: Unsigned) -> None:
    if flags & _CUBEMAP:
        raise Unsupported("cubemaps are not modelled")
    element, sizes = Format.at(description), (extent.width, extent.height, extent.depth)
    require(extent.width)
    address = memory.allocate(element.size * extent.width * max(1, extent.height) * max(1, extent.depth))
    write(out, "Q", ARRAYS.add(Array(address, element, sizes, flags)))


@exports("cudaMallocArray")
def _allocate(out: int, description: int, width: int, height: int, flags: Unsigned) -> None:
    _allocate_box(out, description, Extent(width, height, 0), flags)


@exports("cudaFreeArray")
def _free(handle: int) -> None:
    if handle:
        memory.free(ARRAYS.remove(handle).address)


@exports("cudaArrayGetInfo")
def _about(description: int, extent: int, flags: int, handle: int) -> None:
    array = ARRAYS[handle]
    bits = [8 * array.format.bytes * (channel < array.format.channels) for channel in range(4)]
    write_if_asked(description, "5i", *bits, _KINDS.index(array.format.kind))
    write_if_asked(extent, "3Q", *array.extent)
    write_if_asked(flags, "I", array.flags)


@exports("cudaGetChannelDesc")
def _format(description: int, handle: int) -> None:
    _about(description, 0, 0, handle)
