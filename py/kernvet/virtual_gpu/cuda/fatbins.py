"""Reads the PTX out of a fat binary, which is what nvcc embeds in a program."""

import ctypes
import re
import struct
from typing import NamedTuple

from kernvet.support.errors import Unsupported

_WRAPPER_MAGIC = 0x466243B1
_MAGIC = 0xBA55ED50
_LINKED = 2
_PTX = 1
_COMPRESSED = 0x2000 | 0x8000
_REBUILD = "Build it again inside `kernvet exec`, with the `nvcc` that is on PATH there."


class _Image(NamedTuple):
    capability: int
    address: int
    size: int
    header: bytes


class Unit(NamedTuple):
    ptx: str
    # For ptxas, which the driver would run.
    options: tuple[str, ...] = ()


def units_at(address: int, capability: int) -> list[Unit]:
    """The translation units of a wrapper, a fat binary or plain PTX."""
    magic = ctypes.c_uint32.from_address(address).value
    if magic == _WRAPPER_MAGIC:
        _, version, data, units = struct.unpack("<IIQQ", ctypes.string_at(address, 24))
        # NVIDIA's library for launches from kernels is linked in too, and has only machine code.
        readable = [each for each in _until_null(units) if _images(each)] if version == _LINKED else []
        return [_best(each, capability) for each in readable or [data]]
    if magic == _MAGIC:
        return [_best(address, capability)]
    if ctypes.string_at(address, 4) == b"\x7fELF":
        raise Unsupported("a cubin holds machine code, and the virtual GPU runs PTX", remedy="Load PTX instead.")
    return [Unit(ctypes.string_at(address).decode(errors="replace"))]


def _until_null(address: int) -> list[int]:
    words: list[int] = []
    while word := ctypes.c_uint64.from_address(address + 8 * len(words)).value:
        words.append(word)
    return words


def _best(address: int, capability: int) -> Unit:
    """The newest that the GPU can run, or else the oldest."""
    images = sorted(_images(address))
    if not images:
        raise Unsupported("this device code has no readable PTX", remedy=_REBUILD)
    chosen = next((image for image in reversed(images) if image.capability <= capability), images[0])
    limits = re.findall(rb"maxrregcount[= ]+(\d+)", chosen.header)
    text = ctypes.string_at(chosen.address, chosen.size).rstrip(b"\0").decode(errors="replace")
    return Unit(text, tuple(f"--maxrregcount={int(each)}" for each in limits[-1:]))


def _images(address: int) -> list[_Image]:
    """Those that are plain PTX."""
    _, _, header_size, size = struct.unpack("<IHHQ", ctypes.string_at(address, 16))
    images, at = [], address + header_size
    while at < address + header_size + size:
        kind, skip, length, capability, flags = struct.unpack("<H2xIQ12xI8xQ", ctypes.string_at(at, 48))
        if kind == _PTX and not flags & _COMPRESSED:
            images.append(_Image(capability, at + skip, length, ctypes.string_at(at, skip)))
        at += max(48, skip + length)
    return images
