"""The drawings on a report's page, as SVG."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate

from kernvet.report.markup import Markup, tag
from kernvet.spec import cell_maps
from kernvet.spec.proto.figures_pb2 import BlockMap
from kernvet.spec.proto.finding_pb2 import CellMap
from kernvet.spec.proto.layout_pb2 import Timing
from kernvet.support.text import abridged

_TILE, _MARGIN = 12, 56
_CLASSES = {cell_maps.SOME: "some", cell_maps.ALL: "all"}
_AXIS = 640
_STRIP, _BETWEEN_STRIPS = 26, 54


def figure(width: float, height: float, caption: str, shapes: Iterable[Markup]) -> Markup:
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    return tag("figure", tag("svg", shapes, **size, role="img", aria_label=caption), tag("figcaption", caption))


def _note(words: str, x: float, y: float, anchor: str = "start") -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, class_="faint")


def wrong_cells(buffer: str, cells: CellMap) -> Markup:
    rows = [marks[: cell_maps.MOST_COLUMNS] for marks in cells.rows[: cell_maps.MOST_ROWS]]
    width, height = max(map(len, rows)) * _TILE, len(rows) * _TILE
    *outer, across = cells.shape or (1,)
    down, top = math.prod(outer[:64]), _TILE + 6

    def shapes() -> Iterator[Markup]:
        for row, marks in enumerate(rows):
            for column, mark in enumerate(marks):
                place = {"x": _MARGIN + column * _TILE + 0.5, "y": top + row * _TILE + 0.5}
                yield tag("rect", **place, width=_TILE, height=_TILE, class_=_CLASSES.get(mark, "none"))
        yield _note("0", _MARGIN + 2, _TILE)
        if across > 1:
            yield _note(str(across - 1), _MARGIN + width, _TILE, "end")
        if down > 1:
            yield _note("0", _MARGIN - 5, top + _TILE - 1, "end")
            yield _note(str(down - 1), _MARGIN - 5, top + height - 1, "end")

    caption = f"The wrong cells of {buffer}{list(cells.shape)}, with the last dimension across."
    if cells.tile_rows * cells.tile_columns > 1:
        caption += f" A square is {cells.tile_rows} × {cells.tile_columns} cells, and is pale if only some are wrong."
    return figure(_MARGIN + width + 1, top + height + 1, caption, shapes())


def block_order(blocks: BlockMap) -> Markup | str:
    """Two strips of blocks, with a ribbon from each hot block's old place to its new one."""
    old = range(len(blocks.sizes))
    if not blocks.order or len(blocks.counts) != len(old) or not set(blocks.order) <= set(old):
        return ""
    sizes, hottest = [max(1, size) for size in blocks.sizes], max(1, *blocks.counts)
    scale, lower = _AXIS / sum(sizes), _STRIP + _BETWEEN_STRIPS
    shapes = [_note("before", 0, 18), _note("after", 0, lower + 18)]
    starts = []
    for top, order in ((1, list(old)), (lower, list(dict.fromkeys([*blocks.order, *old])))):
        lefts = accumulate((sizes[block] * scale for block in order), initial=float(_MARGIN))
        starts.append({block: round(left, 1) for block, left in zip(order, lefts, strict=False)})
        for block, left in starts[-1].items():
            count, box = blocks.counts[block], {"x": left, "y": top, "width": round(sizes[block] * scale, 1)}
            shade = {"class_": "hot", "fill_opacity": _shade(count, hottest)} if count > 0 else {"class_": "none"}
            shapes.append(
                tag("rect", tag("title", f"block {block}: ran {count:,} times"), **box, height=_STRIP, **shade)
            )
    for block in (block for block in old if blocks.counts[block] > 0):
        source, target, width = starts[0][block], starts[1][block], round(sizes[block] * scale, 1)
        path = f"M{source},{_STRIP + 1} h{width} L{target + width:.1f},{lower} h{-width} Z"
        shapes.append(
            tag("path", d=path, class_="ribbon", fill_opacity=round(_shade(blocks.counts[block], hottest) / 4, 2))
        )
    caption = f"The blocks of {abridged(blocks.function)}, to scale. Stronger colours ran more, and grey never."
    return figure(_MARGIN + _AXIS + 1, lower + _STRIP + 1, caption, shapes)


def _shade(count: int, hottest: int) -> float:
    return round(0.15 + 0.85 * math.sqrt(count / hottest), 2)


def gain(timing: Timing) -> Markup | str:
    """The interval, on an axis that includes no gain at all."""
    values = (timing.gain_low, timing.gain, timing.gain_high)
    if not all(abs(value) < 1e6 for value in values):
        return ""
    reach, zero = 1.2 * max(*map(abs, values), 0.01), _MARGIN + _AXIS / 2
    low, middle, high = (round(zero + _AXIS / 2 * value / reach, 1) for value in values)
    style = "good" if timing.gain_low > 0 else "bad" if timing.gain_high < 0 else "faint"
    caption = (
        f"Gain in {timing.clock or 'time'}: {timing.gain:+.1%}, between {timing.gain_low:+.1%} and "
        f"{timing.gain_high:+.1%} at {timing.confidence:.0%} confidence, from {timing.pairs} pairs of runs."
    )
    shapes = [
        tag("path", d=f"M{_MARGIN},28 h{_AXIS} M{zero},18 V38", class_="edge"),
        tag("rect", x=low, y=22, width=max(high - low, 1), height=12, rx=2, fill_opacity=0.4, class_=style),
        tag("circle", cx=middle, cy=28, r=4, class_=style),
        tag("text", f"{timing.gain:+.1%}", x=middle, y=13, text_anchor="middle", class_="name"),
        _note(f"{reach:.0%} more time", _MARGIN, 52),
        _note("0", zero, 52, "middle"),
        _note(f"{reach:.0%} less time", _MARGIN + _AXIS, 52, "end"),
    ]
    return figure(_MARGIN + _AXIS + 1, 58, caption, shapes)
