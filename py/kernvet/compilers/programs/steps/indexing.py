"""Steps whose indices are values, and may be out of range."""

from typing import NamedTuple

from kernvet.compilers.programs.builder import Builder, require
from kernvet.compilers.programs.steps import arithmetic, movement
from kernvet.compilers.programs.steps.reductions import associative
from kernvet.hlo.attributes import INDEX_ATTRIBUTES
from kernvet.hlo.module import Instruction
from kernvet.hlo.shapes import ArrayShape


def _window(g: Builder, dims: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(g.choose.one_of((size, 1, g.choose.between(1, size), max(1, size - 1))) for size in dims)


def _starts(g: Builder, dims: tuple[int, ...], window: tuple[int, ...]) -> list[Instruction]:
    index = ArrayShape(g.index_type())
    return [g.indices(index, size - part) for size, part in zip(dims, window, strict=True)]


def dynamic_slice(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    window = _window(g, x.array.dims)
    return g.op("dynamic-slice", x, *_starts(g, x.array.dims, window), dynamic_slice_sizes=window)


def update_slice(g: Builder, x: Instruction) -> Instruction:
    """The update is new, or is read from the array that it overwrites. Or `x` is the update."""
    require(x.array.rank)
    form = g.choose.weighted({"new": 3, "own": 4, "into": 2})
    if form == "into":
        larger = tuple(size + g.choose.between(0, 3) for size in x.array.dims)
        x, update = g.operand(ArrayShape(x.array.element, larger)), x
    elif form == "new":
        update = g.operand(ArrayShape(x.array.element, _window(g, x.array.dims)))
    else:
        update = g.choose.one_of((movement.crop, dynamic_slice))(g, x)
        if g.choose.chance(0.4):
            update = g.choose.one_of((arithmetic.binary, movement.reverse))(g, update)
    return g.op("dynamic-update-slice", x, update, *_starts(g, x.array.dims, update.array.dims))


class _Windows(NamedTuple):
    """What gather and scatter have in common."""

    indices: Instruction
    sizes: tuple[int, ...]
    # The dimensions of the gathered result, or of the updates.
    dims: tuple[int, ...]
    # In the order of `attributes.IndexAxes`.
    axes: tuple[list[int], list[int], list[int], list[int], list[int]]
    index_vector: int


def _windows(g: Builder, x: Instruction, batch: list[int], may_pair: bool) -> _Windows:
    dims = x.array.dims
    paired = [g.choose.between(0, len(dims) - 1)] if may_pair and len(dims) > 1 and g.choose.chance(0.2) else []
    others = [axis for axis in range(len(dims)) if axis not in paired]
    sizes = tuple(1 if axis in paired else size for axis, size in enumerate(_window(g, dims)))
    start_map = g.choose.some(others, 1)
    collapsed = [axis for axis in others if sizes[axis] == 1 and g.choose.chance(0.7)]
    batch = [*(dims[axis] for axis in paired), *batch]
    vector = len(batch) if g.choose.chance(0.7) else g.choose.between(0, len(batch))
    is_implicit = len(start_map) == 1 and vector == len(batch) and g.choose.chance(0.3)
    index_dims = (*batch[:vector], *([] if is_implicit else [len(start_map)]), *batch[vector:])
    indices = g.indices(ArrayShape(g.index_type(), index_dims), max(dims[axis] - sizes[axis] for axis in start_map))
    kept = [sizes[axis] for axis in others if axis not in collapsed]
    window = sorted(g.choose.shuffled(range(len(batch) + len(kept)))[: len(kept)])
    for position, size in zip(window, kept, strict=True):
        batch.insert(position, size)
    return _Windows(
        indices, sizes, tuple(batch), (window, collapsed, start_map, paired, [int(vector == 0)] * len(paired)), vector
    )


def _named(names: str, windows: _Windows) -> dict[str, object]:
    pairs = list(zip(names.split(), windows.axes, strict=True))
    return {**dict(pairs if windows.axes[3] else pairs[:3]), "index_vector_dim": windows.index_vector}


def gather(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    windows = _windows(g, x, list(g.dims(g.choose.between(0, 2), 12)), may_pair=True)
    named = _named(INDEX_ATTRIBUTES["gather"], windows)
    return g.op("gather", x, windows.indices, shape=None, called=None, **named, slice_sizes=windows.sizes)


def scatter(g: Builder, x: Instruction) -> Instruction:
    """Several windows may overlap, so they are combined in a way that does not mind their order."""
    require(x.array.rank)
    overwrites = g.choose.chance(0.25)
    batch = [1] * g.choose.between(0, 1) if overwrites else list(g.dims(g.choose.between(1, 2), 8))
    windows = _windows(g, x, batch, may_pair=True)
    updates = g.operand(ArrayShape(x.array.element, windows.dims))
    combiner = g.combiner("" if overwrites else associative(g, x)[0], x.array.element)
    named = _named(INDEX_ATTRIBUTES["scatter"], windows)
    return g.op("scatter", x, windows.indices, updates, shape=None, called={"to_apply": combiner}, **named)


STEPS = (dynamic_slice, update_slice, gather, scatter)
