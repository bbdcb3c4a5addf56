"""Textures and surfaces. Only a host can make one, so they run on the virtual GPU alone.

An object's handle is opaque. Here it is the address of a descriptor, whose layout is our own.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, decodes
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import TYPES, Group, Operand
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import F32, F64, S32, S64, U32, Array
from kernvet.spec.verdicts import Kind

# Sizes and strides are by axis: x, y, and z or the layer. `kind` is numpy's letter for a channel.
DESCRIPTOR = np.dtype(
    [
        ("address", "i8"),
        ("sizes", "i8", 3),
        ("strides", "i8", 3),
        ("border", "f4", 4),
        ("modes", "i4", 3),
        *((name, "i4") for name in ("kind", "bytes", "channels", "interpolates", "normalizes", "has_unit_coordinates")),
    ],
    align=True,
)
_WRAP, _CLAMP, _MIRROR, _BORDER = range(4)
# The operand that gives each axis. A layer comes first among the operands, and lies along z.
_GEOMETRIES = {"1d": (0,), "2d": (0, 1), "3d": (0, 1, 2), "a1d": (1, None, 0), "a2d": (1, 2, 0)}
# Weights of interpolation have eight bits after the point.
_WEIGHT_STEPS = 256


class _Image:
    """The operand `[handle, {coordinates}]`."""

    def __init__(self, decoder: Decoder, operand: Operand, coordinate: np.dtype[np.generic]) -> None:
        self._decoder, geometry = decoder, decoder.require(*_GEOMETRIES)
        if not isinstance(operand, Group) or len(operand.items) != 2:
            raise decoder.unsupported("a separate sampler")
        self._handles, given = decoder.addresses(operand.items[0]), operand.items[1]
        items = given.items if isinstance(given, Group) else (given,)
        if len(items) <= max(at or 0 for at in _GEOMETRIES[geometry]):
            raise decoder.malformed("too few coordinates")
        self._readers = {
            axis: decoder.reader(items[at], S32 if at == 0 and axis == 2 else coordinate)
            for axis, at in enumerate(_GEOMETRIES[geometry])
            if at is not None
        }

    def step(self, run: Callable[[Lanes, np.void, dict[int, Array]], None]) -> Step:
        """Runs the lanes of each object together."""
        access = Access(self._decoder.instruction, "", 8, DESCRIPTOR.itemsize // 8, alignment=8)

        def step(lanes: Lanes) -> None:
            if lanes.machine.addresses.on_miss is None:
                raise self._decoder.unsupported()
            for handle in np.unique(handles := self._handles(lanes)):
                some = lanes.subset(np.flatnonzero(handles == handle))
                words = np.asarray(load(some.subset(np.zeros(1, np.intp)), access, np.array([handle])))
                at = {axis: np.broadcast_to(np.asarray(read(some)), some.count) for axis, read in self._readers.items()}
                run(some, np.frombuffer(words.tobytes(), DESCRIPTOR)[0], at)
                some.publish()

        return step


def _addresses(image: np.void, cells: dict[int, Array]) -> Array:
    return np.asarray(image["address"] + sum(index * image["strides"][axis] for axis, index in cells.items()))


def _folded(index: Array, size: int, mode: int) -> Array:
    if mode == _MIRROR:
        return np.asarray(np.minimum(index % (2 * size), (-1 - index) % (2 * size)))
    return index % size if mode == _WRAP else np.clip(index, 0, size - 1)


def _texels(decoder: Decoder, lanes: Lanes, image: np.void, cells: dict[int, Array], modes: Sequence[int]) -> Array:
    """As [channel, lane]."""
    size, channels = int(image["bytes"]), int(image["channels"])
    inside = {axis: _folded(index, image["sizes"][axis], modes[axis]) for axis, index in cells.items()}
    is_outside = np.zeros(lanes.count, bool)
    for axis, index in cells.items():
        is_outside |= (modes[axis] == _BORDER) & (index != inside[axis])
    stored = np.zeros((channels, lanes.count), f"{chr(image['kind'])}{size}")
    if len(chosen := np.flatnonzero(~is_outside)):
        access = Access(decoder.instruction, "", size, channels)
        words = load(lanes.subset(chosen), access, _addresses(image, inside)[chosen])
        stored[:, chosen] = np.asarray(words).view(stored.dtype)
    if stored.dtype.kind == "f":
        return np.where(is_outside, image["border"][:channels, None], stored.astype(F32))
    if image["normalizes"]:
        scaled = np.maximum(stored / np.iinfo(stored.dtype).max, -1).astype(F32)
        return np.where(is_outside, image["border"][:channels, None], scaled)
    return stored.astype(S32 if stored.dtype.kind == "i" else U32)


def _sample(decoder: Decoder, lanes: Lanes, image: np.void, at: dict[int, Array]) -> Array:
    modes: list[int] = image["modes"].tolist()
    corners: list[list[tuple[Array, Array | float]]] = []
    for axis, position in at.items():
        if position.dtype != F32:
            # A layer, or an index into linear memory.
            modes[axis] = _CLAMP if axis == 2 else _BORDER
            corners.append([(position.astype(S64), 1.0)])
            continue
        if image["has_unit_coordinates"]:
            position = position * np.float32(image["sizes"][axis])
        elif modes[axis] != _BORDER:
            modes[axis] = _CLAMP
        exact = np.clip(np.nan_to_num(position.astype(F64)), -(2.0**40), 2.0**40)
        if image["interpolates"]:
            index, rest = np.divmod(np.rint((exact - 0.5) * _WEIGHT_STEPS).astype(S64), _WEIGHT_STEPS)
            corners.append([(index, 1 - rest / _WEIGHT_STEPS), (index + (rest > 0), rest / _WEIGHT_STEPS)])
        else:
            corners.append([(np.floor(exact).astype(S64), 1.0)])
    total = np.zeros(1, F64)
    for corner in itertools.product(*corners):
        cells = {axis: index for axis, (index, _) in zip(at, corner, strict=True)}
        value = _texels(decoder, lanes, image, cells, modes)
        if not image["interpolates"]:
            return value
        for _, weight in corner:
            value = value * weight
        total = total + value
    return total.astype(F32)


@decodes("tex")
def _fetch(decoder: Decoder) -> Step:
    decoder.require("v4")
    result, coordinate = (TYPES[decoder.require("f32", "s32", "u32")] for _ in range(2))
    targets, operand = decoder.operands(2)
    writers = [decoder.writer(each, result) for each in decoder.items(targets, 4)]

    def run(lanes: Lanes, image: np.void, at: dict[int, Array]) -> None:
        channels = _sample(decoder, lanes, image, at).view(result)
        for write, value in itertools.zip_longest(writers, channels, fillvalue=np.zeros(1, result)):
            write(lanes, value)  # type: ignore[operator]

    return _Image(decoder, operand, coordinate).step(run)


@decodes("suld", "sust")
def _surface(decoder: Decoder) -> Step:
    decoder.require("b")
    decoder.take("ca", "cg", "cs", "cv", "wb", "wt")
    count, dtype = int(decoder.take("v2", "v4")[1:] or 1), TYPES[decoder.require("b8", "b16", "b32", "b64")]
    beyond, is_load = decoder.require("trap", "clamp", "zero"), decoder.opcode == "suld"
    values, operand = decoder.operands(2)[:: 1 if is_load else -1]
    access, items = Access(decoder.instruction, "", dtype.itemsize, count), decoder.items(values, count)
    writers = [decoder.writer(each, dtype) for each in items if is_load]
    readers = [decoder.reader(each, dtype) for each in items if not is_load]

    def run(lanes: Lanes, image: np.void, at: dict[int, Array]) -> None:
        # x counts bytes.
        last = [image["sizes"][0] * image["strides"][0] - access.length, *(image["sizes"][1:] - 1)]
        inside = {axis: np.clip(index.astype(S64), 0, last[axis]) for axis, index in at.items()}
        is_outside = np.any([inside[axis] != index for axis, index in at.items()], axis=0)
        if beyond == "trap" and is_outside.any():
            kind = Kind.OUT_OF_BOUNDS_READ if is_load else Kind.OUT_OF_BOUNDS_WRITE
            raise decoder.refuse(lanes, is_outside, kind, "an access lies outside its surface")
        chosen = np.flatnonzero(~is_outside | (beyond == "clamp"))
        some, addresses = lanes.subset(chosen), (inside.pop(0) + _addresses(image, inside))[chosen]
        loaded = np.zeros((count, lanes.count), dtype)
        if len(chosen) and is_load:
            loaded[:, chosen] = load(some, access, addresses)
        elif len(chosen):
            store(some, access, addresses, 0, [read(some) for read in readers])
        for write, value in zip(writers, loaded, strict=False):
            write(lanes, value)

    return _Image(decoder, operand, S32).step(run)
