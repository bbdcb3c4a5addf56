"""Steps that combine many elements: reductions, windows, contractions and sorts."""

import math
from collections.abc import Mapping, Sequence

from kernvet.compilers.programs.builder import Builder, kind, limits, require
from kernvet.compilers.programs.steps.movement import divisors, edge_padding
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.opcodes import Kind
from kernvet.hlo.shapes import ArrayShape

_WIDER = {"s8": "s32", "u8": "s32", "s16": "s32", "s4": "s32", "bf16": "f32", "f16": "f32", "f8e4m3fn": "f32"}
_REAL = Kind.INTEGER | Kind.FLOAT


def associative(g: Builder, x: Instruction) -> tuple[str, float]:
    """An opcode, and the value that it leaves alone."""
    if kind(x) == Kind.PRED:
        return g.choose.one_of((("or", 0), ("and", 1), ("xor", 0)))
    if kind(x) == Kind.COMPLEX:
        return "add", 0
    if kind(x) == Kind.FLOAT:
        end = 448 if x.array.element == "f8e4m3fn" else math.inf
        return g.choose.weighted({("add", 0.0): 6, ("maximum", -end): 2, ("minimum", end): 1, ("multiply", 1.0): 0.4})
    low, high = limits(x.array.element)
    rare = dict.fromkeys((("multiply", 1), ("and", -1), ("or", 0), ("xor", 0)), 0.4)
    return g.choose.weighted({("add", 0): 6, ("maximum", low): 1.5, ("minimum", high): 1, **rare})


def _reducer(g: Builder, x: Instruction) -> tuple[Instruction, dict[str, Computation]]:
    opcode, neutral = associative(g, x)
    return g.scalar(x.array.element, neutral), {"to_apply": g.combiner(opcode, x.array.element)}


def _comparator(g: Builder, elements: list[str], direction: str) -> Computation:
    """By the first pair of parameters."""
    body = g.nested()
    pairs = [body.parameter(ArrayShape(element)) for element in elements for _ in range(2)]
    return body.finished(body.op("compare", *pairs[:2], direction=direction))


def reduce(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    initial, called = _reducer(g, x)
    return g.op("reduce", x, initial, called=called, dimensions=sorted(g.choose.some(range(x.array.rank), 1)))


def argmax(g: Builder, x: Instruction) -> Instruction:
    """A reduction of two arrays at once, in which the first index wins a tie."""
    require(x.array.rank and kind(x) in _REAL and x.array.dtype.itemsize > 1)
    element, axis, body = x.array.element, g.choose.between(0, x.array.rank - 1), g.nested()
    value, index, other, other_index = (body.parameter(ArrayShape(name)) for name in (element, "s32") * 2)
    tie = body.op(
        "and", body.op("compare", value, other, direction="EQ"), body.op("compare", index, other_index, direction="LT")
    )
    wins = body.op("or", body.op("compare", value, other, direction="GT"), tie)
    reducer = body.finished(body.op("select", wins, value, other), body.op("select", wins, index, other_index))
    least = -math.inf if kind(x) == Kind.FLOAT else limits(element)[0]
    operands = x, g.iota(ArrayShape("s32", x.array.dims), axis), g.scalar(element, least), g.scalar("s32", 2**31 - 1)
    both = g.op("reduce", *operands, called={"to_apply": reducer}, dimensions=[axis])
    g.further_results.append(g.element(both, 1))
    return g.element(both, 0)


def reduce_two(g: Builder, x: Instruction) -> Instruction:
    """Two arrays at once, each by its own operation, along axes or in windows."""
    require(x.array.rank)
    arrays = [x, g.operand(ArrayShape(g.choose.one_of((x.array.element, "s32", "f32")), x.array.dims))]
    opcodes, neutrals = zip(*(associative(g, array) for array in arrays), strict=True)
    elements, body = [array.array.element for array in arrays], g.nested()
    given = [body.parameter(ArrayShape(element)) for element in elements * 2]
    called = {"to_apply": body.finished(*(body.op(opcodes[n], given[n], given[n + 2]) for n in range(2)))}
    operands = (*arrays, *map(g.scalar, elements, neutrals))
    if g.choose.chance(0.7) or x.array.size > 512:
        both = g.op("reduce", *operands, called=called, dimensions=sorted(g.choose.some(range(x.array.rank), 1)))
    else:
        both = g.op("reduce-window", *operands, called=called, window=_window(g, list(x.array.dims), False)[0])
    g.further_results.append(g.element(both, 1))
    return g.element(both, 0)


def _window_text(fields: Mapping[str, Sequence[object]]) -> str:
    return "{" + " ".join(f"{name}={'x'.join(map(str, values))}" for name, values in fields.items()) + "}"


def _window(g: Builder, dims: list[int], dilates: bool, reverses: bool = False) -> tuple[str, list[int]]:
    """Its text, and its size along each axis."""
    fields: dict[str, list[object]] = {"size": [], "stride": [], "pad": [], "lhs_dilate": [], "rhs_dilate": []}
    sizes = []
    for length in dims:
        (low, high), size, stride, base, gap = (0, 0), 1, 1, 1, 1
        form = g.choose.weighted({"none": 3, "sliding": 6, "running": 0.6, "whole": 0.6})
        if form == "sliding":
            base, gap = (g.choose.weighted({1: 5, 2: 2, 3: 1}) if dilates else 1 for _ in range(2))
            low, high = edge_padding(g, length)
            room = (length - 1) * base + low + high
            size, stride = g.choose.between(1, min(4, room // gap + 1)), g.choose.weighted({1: 6, 2: 3, 3: 1})
        elif form != "none" and length <= 256:
            size = length
            low, high = g.choose.shuffled([length - 1, 0]) if form == "running" else (0, 0)
        for values, value in zip(fields.values(), (size, stride, f"{low}_{high}", base, gap), strict=True):
            values.append(value)
        sizes.append(size)
    if reverses:
        fields["rhs_reversal"] = [g.choose.between(0, 1) for _ in dims]
    require(math.prod(sizes) <= 256)
    return _window_text(fields), sizes


def reduce_window(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank)
    initial, called = _reducer(g, x)
    window, sizes = _window(g, list(x.array.dims), dilates=g.choose.chance(0.3))
    require(math.prod(sizes) * x.array.size <= 16 * g.most_cells)
    return g.op("reduce-window", x, initial, called=called, window=window)


def select_and_scatter(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank and kind(x) in _REAL and x.array.size <= 512)
    element = x.array.element
    sizes = [g.choose.between(1, min(3, length)) for length in x.array.dims]
    strides, pads = [g.choose.between(1, 2) for _ in sizes], [g.choose.between(0, size - 1) for size in sizes]
    positions = [
        (n + 2 * pad - size) // step + 1 for n, size, step, pad in zip(x.array.dims, sizes, strides, pads, strict=True)
    ]
    fields: dict[str, Sequence[object]] = {"size": sizes, "stride": strides, "pad": [f"{pad}_{pad}" for pad in pads]}
    window = _window_text(fields)
    called = {"select": _comparator(g, [element], g.choose.one_of(("GE", "LE"))), "scatter": g.combiner("add", element)}
    source = g.operand(ArrayShape(element, tuple(positions)))
    return g.op("select-and-scatter", x, source, g.scalar(element, 0), called=called, window=window)


def _product_type(g: Builder, x: Instruction) -> str:
    require(kind(x) != Kind.PRED)
    return _WIDER.get(x.array.element, x.array.element) if g.choose.chance(0.5) else x.array.element


def dot(g: Builder, x: Instruction) -> Instruction:
    element, dims = _product_type(g, x), x.array.dims
    roles = [g.choose.weighted({"batch": 1.2, "contracting": 4, "free": 4}) for _ in dims]
    axes = g.choose.shuffled(range(len(dims)))
    ours = [[axis for axis in axes if roles[axis] == role] for role in ("batch", "contracting")]
    if g.choose.chance(0.15):
        other, theirs = x, ours
    else:
        added = g.dims(g.choose.weighted({0: 1, 1: 5, 2: 1}), 64)
        layout = g.choose.shuffled([*((dims[axis], axis) for axis in ours[0] + ours[1]), *((n, -1) for n in added)])
        other = g.operand(ArrayShape(x.array.element, tuple(size for size, _ in layout)))
        theirs = [[[axis for _, axis in layout].index(each) for each in group] for group in ours]
    sides = g.choose.shuffled([(x, ours), (other, theirs)])
    free = [
        n for value, (batch, summed) in sides for axis, n in enumerate(value.array.dims) if axis not in batch + summed
    ]
    attributes = {
        f"{side}_{role}_dims": group
        for side, (_, groups) in zip(("lhs", "rhs"), sides, strict=True)
        for role, group in zip(("batch", "contracting"), groups, strict=True)
    }
    shape = ArrayShape(element, (*(dims[axis] for axis in ours[0]), *free))
    require(shape.rank <= 5 and shape.size * math.prod(dims[axis] for axis in ours[1]) <= 64 * g.most_cells)
    return g.op("dot", sides[0][0], sides[1][0], shape=shape, called=None, **attributes)


def convolution(g: Builder, x: Instruction) -> Instruction:
    require(kind(x) in _REAL and x.array.rank <= 4)
    if x.array.rank < 3:
        x = g.reshape(x, g.choose.shuffled([*x.array.dims, *[1] * (3 - x.array.rank)]))
    space = "01"[: x.array.rank - 2]
    labels = ["".join(g.choose.shuffled(list(start + space))) for start in ("bf", "oi", "bf")]
    length = dict(zip(labels[0], x.array.dims, strict=True))
    grouping = g.choose.weighted({"": 5, "feature": 3, "batch": 1})
    groups = g.choose.one_of(divisors(length[grouping[0]])) if grouping else 1
    window, sizes = _window(g, [length[axis] for axis in space], g.choose.chance(0.4), g.choose.chance(0.15))
    taps = {"o": groups * g.choose.between(1, 3), "i": length["f"] // (groups if grouping == "feature" else 1)}
    taps |= zip(space, sizes, strict=True)
    require(math.prod(sizes) * x.array.size <= 8 * g.most_cells)
    kernel = g.operand(ArrayShape(x.array.element, tuple(taps[label] for label in labels[1])))
    attributes = {"window": window, "dim_labels": "{}_{}->{}".format(*labels)}
    attributes |= {f"{grouping}_group_count": str(groups)} if grouping else {}
    result = g.op("convolution", x, kernel, shape=None, called=None, **attributes)
    result.shape = ArrayShape(_product_type(g, x), result.array.dims)
    return result


def sort(g: Builder, x: Instruction) -> Instruction:
    """Stable, so that ties have one order."""
    require(x.array.rank and kind(x) in _REAL and x.array.size <= 4096)
    axis, direction = g.choose.between(0, x.array.rank - 1), g.choose.one_of(("LT", "GT"))
    carried = ArrayShape("s32", x.array.dims)
    arrays = [x, *g.choose.one_of(((), (g.iota(carried, axis),), (g.operand(carried),)))]
    called = {"to_apply": _comparator(g, [array.array.element for array in arrays], direction)}
    result = g.op("sort", *arrays, called=called, dimensions=[axis], is_stable=True)
    return result if len(arrays) == 1 else g.element(result, g.choose.between(0, 1))


def top_k(g: Builder, x: Instruction) -> Instruction:
    require(x.array.rank and kind(x) in _REAL and x.array.size <= 4096)
    both = g.op("topk", x, k=g.choose.between(1, x.array.dims[-1]), largest=True)
    # Which of two equal floats comes first may rest on a rounding, or on the sign of a zero.
    return g.element(both, g.choose.between(0, 1) if kind(x) == Kind.INTEGER else 0)


STEPS = (reduce, reduce_two, argmax, reduce_window, select_and_scatter, dot, convolution, sort, top_k)
