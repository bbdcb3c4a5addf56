"""Draws a graph of HLO instructions in layers, with operands above their users."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from kernvet.report.figures import figure
from kernvet.report.markup import Markup, tag
from kernvet.spec.proto.figures_pb2 import Node
from kernvet.spec.proto.fuzzing_pb2 import Isolation
from kernvet.support.errors import KernvetError
from kernvet.support.text import abridged

_MOST_NODES, _MOST_LETTERS = 40, 44
_LETTER, _PADDING, _HEIGHT, _GAP = 7.3, 10, 40, 22


@dataclass(eq=False)
class _Box:
    """With no lines, it keeps a way clear for an edge that crosses this layer."""

    layer: int
    lines: tuple[str, ...] = ()
    is_marked: bool = False
    above: list["_Box"] = field(default_factory=list)
    x: float = 0.0

    @property
    def width(self) -> float:
        return round(_LETTER * max(map(len, self.lines))) + 2 * _PADDING if self.lines else 0

    @property
    def top(self) -> float:
        return 2 + self.layer * (_HEIGHT + _GAP)


def around_the_fusion(isolation: Isolation) -> Markup | str:
    caption = "The optimised module near the fault. The marked step is wrong even when it runs alone."
    return _drawn(isolation.graph, isolation.fusion, caption)


def of_the_small_module(isolation: Isolation) -> Markup | str:
    from kernvet import hlo
    from kernvet.hlo.neighbours import node_of

    try:
        entry = hlo.parse(isolation.small_module, "the small module").entry
    except KernvetError:
        return ""
    named = (each for each in entry.instructions if isolation.instruction in (each.name, each.place.instruction))
    caption = "The smallest module that shows the fault. The marked value is wrong."
    return _drawn(list(map(node_of, entry.instructions)), next(named, entry.root).name, caption)


def _drawn(nodes: Sequence[Node], marked: str, caption: str) -> Markup | str:
    """Nothing, if it is too large to take in."""
    if not 0 < len(nodes) <= _MOST_NODES:
        return ""
    layers = _layers(nodes, marked)
    widths = [sum(box.width + _GAP for box in layer) for layer in layers]
    for layer, width in zip(layers, widths, strict=True):
        layer.sort(key=lambda box: fmean(each.x for each in box.above) if box.above else max(widths))
        left = (max(widths) - width) / 2
        for box in layer:
            box.x, left = left + (box.width + _GAP) / 2, left + box.width + _GAP
    shapes = [shape for layer in layers for box in layer for shape in _shapes(box)]
    return figure(max(widths), len(layers) * (_HEIGHT + _GAP) - _GAP + 4, caption, shapes)


def _layers(nodes: Sequence[Node], marked: str) -> list[list[_Box]]:
    """Each instruction sits just above its first user."""
    numbers, operands = dict[str, int](), []
    for number, node in enumerate(nodes):
        operands.append([numbers[name] for name in dict.fromkeys(node.operands) if name in numbers])
        numbers[node.name] = number
    depths = [0] * len(nodes)
    for user in reversed(range(len(nodes))):
        for operand in operands[user]:
            depths[operand] = max(depths[operand], depths[user] + 1)
    boxes = [
        _Box(max(depths) - depth, _label(node), node.name == marked) for node, depth in zip(nodes, depths, strict=True)
    ]
    ways = []
    for box, sources in zip(boxes, operands, strict=True):
        for source in (boxes[number] for number in sources):
            ways += (way := [_Box(layer) for layer in range(source.layer + 1, box.layer)])
            for upper, lower in pairwise([source, *way, box]):
                lower.above.append(upper)
    return [[box for box in (*boxes, *ways) if box.layer == layer] for layer in range(max(depths) + 1)]


def _label(node: Node) -> tuple[str, ...]:
    what = f"{node.opcode}: {', '.join(node.inside)}" if node.inside else node.opcode
    return abridged(node.name, _MOST_LETTERS), abridged(f"{node.shape} {what}", _MOST_LETTERS)


def _shapes(box: _Box) -> list[Markup]:
    bend = box.top - _GAP / 2
    paths = [f"M{each.x},{box.top - _GAP} C{each.x},{bend} {box.x},{bend} {box.x},{box.top}" for each in box.above]
    shapes = [tag("path", d=path + ("" if box.lines else f" v{_HEIGHT}"), class_="edge") for path in paths]
    if box.lines:
        outline = {"x": box.x - box.width / 2, "y": box.top, "width": box.width, "height": _HEIGHT, "rx": 5}
        shapes.append(tag("rect", **outline, class_="marked" if box.is_marked else "none"))
    for number, line in enumerate(box.lines):
        style = "faint" if number else "name"
        shapes.append(tag("text", line, x=box.x, y=box.top + 17 + 15 * number, text_anchor="middle", class_=style))
    return shapes
