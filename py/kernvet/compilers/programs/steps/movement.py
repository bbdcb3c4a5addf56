"""Steps that move elements in a pattern that is written in the program."""

import math

from kernvet.compilers.programs.builder import Builder, require
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape


def divisors(number: int) -> list[int]:
    return [each for each in range(1, min(number, 64) + 1) if number % each == 0]


def reshape(g: Builder, x: Instruction) -> Instruction:
    """Adds, drops, merges or splits an axis, or starts afresh."""
    dims, form = list(x.array.dims), g.choose.one_of(("add", "drop", "merge", "split", "any"))
    at = g.choose.between(0, max(0, len(dims) - 1))
    if form == "drop" and 1 in dims:
        dims.remove(1)
    elif form == "merge" and at:
        dims[at - 1 : at + 1] = [dims[at - 1] * dims[at]]
    elif form == "split" and dims:
        factor = g.choose.one_of(divisors(dims[at]))
        dims[at : at + 1] = g.choose.shuffled([factor, dims[at] // factor])
    elif form == "any":
        dims = []
        for _ in range(g.choose.between(0, 2)):
            dims.append(g.choose.one_of(divisors(x.array.size // math.prod(dims))))
        dims.append(x.array.size // math.prod(dims))
    else:
        dims.insert(g.choose.between(0, len(dims)), 1)
    require(len(dims) <= 5)
    return g.reshape(x, dims)


def transpose(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank > 1)
    return g.op("transpose", x, dimensions=g.choose.shuffled(range(x.array.rank)))


def reverse(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    return g.op("reverse", x, dimensions=sorted(g.choose.some(range(x.array.rank), 1)))


def crop(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    ranges = []
    for size in x.array.dims:
        if g.choose.chance(0.35):
            ranges.append(f"[0:{size}]")
            continue
        start = 0 if g.choose.chance(0.4) else g.choose.between(0, size // 2)
        stop = size if g.choose.chance(0.35) else g.choose.between(max(start + 1, size // 2), size)
        ranges.append(f"[{start}:{stop}:{g.choose.weighted({1: 7, 2: 2, 3: 1})}]")
    return g.op("slice", x, slice=f"{{{', '.join(ranges)}}}")


def edge_padding(g: Builder, size: int) -> tuple[int, int]:
    """It may be negative, but leaves an element."""
    low, high = (g.choose.weighted({0: 5, 1: 3, 2: 1.5, 3: 0.5, -1: 1.5, -2: 0.4}) for _ in range(2))
    return (low, high) if size + min(low, 0) + min(high, 0) > 0 else (abs(low), abs(high))


def pad(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    element, has_interior = x.array.element, g.choose.chance(0.25)
    axes = [(*edge_padding(g, size), g.choose.between(0, 2) if has_interior else 0) for size in x.array.dims]
    filler = g.scalar(element, 0) if g.choose.chance(0.6) else g.operand(ArrayShape(element))
    return g.op("pad", x, filler, padding="x".join("_".join(map(str, axis)) for axis in axes))


def broadcast(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank < 4)
    room, axes = g.most_cells // x.array.size, [(size, True) for size in x.array.dims]
    added = g.dims(g.choose.between(1, 2), max(1, min(room, 64)))
    if g.most_cells > 1 << 16:
        # What is cheap to write down and large to compute is what gets shared among threads.
        added = (*added[1:], max(1, g.choose.between(room // 4, room) // math.prod(added[1:])))
    for size in added:
        axes.insert(g.choose.between(0, len(axes)), (size, False))
    return g.spread(x, [size for size, _ in axes], [axis for axis, (_, is_old) in enumerate(axes) if is_old])


def concatenate(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    axis, parts = g.choose.between(0, x.array.rank - 1), [x]
    for _ in range(g.choose.between(1, 2)):
        dims = list(x.array.dims)
        dims[axis] = dims[axis] if g.choose.chance(0.5) else g.choose.between(1, 3)
        parts.append(g.operand(ArrayShape(x.array.element, tuple(dims))))
    return g.op("concatenate", *g.choose.shuffled(parts), dimensions=[axis])


def with_nothing(g: Builder, x: Instruction) -> Instruction:
    """An array of no elements takes part."""
    require(x.array.rank)
    dims, axis = x.array.dims, g.choose.between(0, x.array.rank - 1)
    at, form = g.choose.between(0, dims[axis]), g.choose.one_of(("concatenate", "pad", "update"))
    ranges = ", ".join(f"[{at}:{at}]" if each == axis else f"[0:{size}]" for each, size in enumerate(dims))
    empty = g.empty("slice", x, slice=f"{{{ranges}}}")
    if form == "concatenate":
        return g.op("concatenate", *g.choose.shuffled([x, empty, g.operand(x.array)]), dimensions=[axis])
    if form == "update":
        return g.op("dynamic-update-slice", x, empty, *(g.indices(ArrayShape("s32"), size) for size in dims))
    padding = "x".join(f"1_{g.choose.between(0, 2)}_{g.choose.between(0, 1)}" for _ in dims)
    return g.op("pad", empty, g.operand(ArrayShape(x.array.element)), padding=padding)


STEPS = (with_nothing, reshape, transpose, reverse, crop, pad, broadcast, concatenate)
