"""The drawings on a report's page, as SVG."""

import math
from collections.abc import Iterator

from kernvet.report.markup import Markup, tag
from kernvet.spec import cell_maps
from kernvet.spec.errors import KernvetError
from kernvet.spec.proto.finding_pb2 import CellMap
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.spec.proto.layout_pb2 import Timing
from kernvet.spec.text import abridged

_TILE = 12
_CLASSES = {cell_maps.SOME: "some", cell_maps.ALL: "all"}
_MOST_NODES = 40
_NODE_WIDTH, _NODE_HEIGHT, _NODE_GAP, _NODE_LETTERS = 190, 40, 26, 25
_AXIS = 320


def _svg(width: float, height: float, label: str, shapes: Iterator[Markup] | list[Markup]) -> Markup:
    return tag("svg", shapes, width=width, height=height, role="img", aria_label=label)


def wrong_cells(buffer: str, cells: CellMap) -> Markup:
    def tiles() -> Iterator[Markup]:
        for row, marks in enumerate(cells.rows):
            for column, mark in enumerate(marks):
                place = {"x": column * _TILE + 0.5, "y": row * _TILE + 0.5}
                yield tag("rect", **place, width=_TILE, height=_TILE, class_=_CLASSES.get(mark, "none"))

    caption = f"The wrong cells of {buffer}{list(cells.shape)}, with the last dimension across."
    if cells.tile_rows * cells.tile_columns > 1:
        caption += f" A square is {cells.tile_rows} × {cells.tile_columns} cells, and is pale if only some are wrong."
    width = max(map(len, cells.rows), default=0)
    return tag(
        "figure", _svg(width * _TILE + 1, len(cells.rows) * _TILE + 1, caption, tiles()), tag("figcaption", caption)
    )


def graph(isolation: Isolation) -> Markup | str:
    """The module that a fault was shrunk to. Nothing, if it is too large to take in."""
    from kernvet import hlo

    try:
        entry = hlo.parse(isolation.small_module, "the small module").entry
    except KernvetError:
        return ""
    if len(entry.instructions) > _MOST_NODES:
        return ""
    # Each instruction sits just above its first user.
    depths = dict.fromkeys(entry.instructions, 0)
    for user in reversed(entry.instructions):
        for operand in user.operands:
            depths[operand] = max(depths[operand], depths[user] + 1)
    layers = [[each for each in depths if depths[each] == depth] for depth in range(max(depths.values()), -1, -1)]
    across, down = _NODE_WIDTH + _NODE_GAP, _NODE_HEIGHT + _NODE_GAP
    widest = max(map(len, layers))
    centres = {
        each: ((column + (widest - len(layer) + 1) / 2) * across, row * down + 2)
        for row, layer in enumerate(layers)
        for column, each in enumerate(layer)
    }
    marked = [each for each in centres if each.name in (isolation.fusion, isolation.instruction)] or [entry.root]
    edges, nodes = [], []
    for each, (x, y) in centres.items():
        for from_x, from_y in (centres[operand] for operand in each.operands):
            # One that skips a layer swings out, so that it is not hidden behind the nodes between.
            swing = across * 0.68 if y - from_y > down and from_x == x else 0
            middle = (from_y + _NODE_HEIGHT + y) / 2
            path = f"M{from_x},{from_y + _NODE_HEIGHT} C{from_x + swing},{middle} {x + swing},{middle} {x},{y}"
            edges.append(tag("path", d=path, class_="edge"))
        box = {"x": x - _NODE_WIDTH / 2, "y": y, "width": _NODE_WIDTH, "height": _NODE_HEIGHT, "rx": 5}
        nodes.append(tag("rect", **box, class_="marked" if each in marked else "none"))
        for line, words in enumerate((each.opcode, f"{each.name} {each.shape}")):
            nodes.append(tag("text", abridged(words, _NODE_LETTERS), x=x, y=y + 17 + 15 * line, text_anchor="middle"))
    caption = "The smallest module that shows the fault. The marked value is wrong."
    return tag(
        "figure",
        _svg(widest * across, len(layers) * down - _NODE_GAP + 4, caption, edges + nodes),
        tag("figcaption", caption),
    )


def gain(timing: Timing) -> Markup | str:
    """The interval, on an axis that includes no gain at all."""
    values = (timing.gain_low, timing.gain, timing.gain_high)
    if not all(map(math.isfinite, values)):
        return ""
    reach = max(*map(abs, values), 0.01)
    low, middle, high = (round(_AXIS / 2 * (1 + 0.9 * value / reach), 1) for value in values)
    caption = (
        f"Gain in {timing.clock or 'time'}: {timing.gain:+.1%}, between {timing.gain_low:+.1%} and "
        f"{timing.gain_high:+.1%} at {timing.confidence:.0%} confidence, from {timing.pairs} pairs of runs."
    )
    shapes = [
        tag("path", d=f"M0,14 H{_AXIS} M{_AXIS / 2},2 V26", class_="edge"),
        tag("rect", x=low, y=11, width=max(high - low, 1), height=6, class_="bar"),
        tag("circle", cx=middle, cy=14, r=6, class_="bar"),
        tag("text", "slower", x=0, y=40),
        tag("text", "0", x=_AXIS / 2, y=40, text_anchor="middle"),
        tag("text", "faster", x=_AXIS, y=40, text_anchor="end"),
    ]
    return tag("figure", _svg(_AXIS, 46, caption, shapes), tag("figcaption", caption))
