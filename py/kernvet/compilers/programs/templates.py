"""The outlines of programs: what compilers fuse and rewrite, and a few kinds of step at a time."""

import contextlib
from functools import cache
from typing import NamedTuple

from kernvet import hlo
from kernvet.compilers.programs.builder import ELEMENTS, FLOATS, INTEGERS, Builder, Misfit
from kernvet.compilers.programs.choices import Choices
from kernvet.compilers.programs.steps import STEPS
from kernvet.hlo import building
from kernvet.hlo.shapes import ArrayShape

_SMALL, _MEDIUM, _LARGE = 1 << 12, (1 << 14) - 1, 1 << 21
_TRIES_AT_A_STEP = 3

_MOVES = "reshape transpose reverse crop pad broadcast concatenate"
_SLICES = "crop pad dynamic_slice update_slice concatenate"
_CHEAP = "unary binary binary convert select"


class Template(NamedTuple):
    """Each stage lists the steps to choose among. One that ends in `?` may be left out; `*` repeats a few kinds."""

    weight: float
    stages: tuple[str, ...]
    elements: dict[str, float] = ELEMENTS
    ranks: tuple[int, ...] = (1, 1, 2, 2, 2, 3, 3, 4)
    # The chance that it has no inputs, so that it is the constant folder that runs it.
    folds: float = 0.06
    most_cells: int = _SMALL


TEMPLATES = {
    "few kinds": Template(16, (" ".join(STEPS) + " *",)),
    "integers": Template(
        9, ("unary binary binary divide power compare select clamp convert reinterpret *",), INTEGERS, (0, 1, 1, 2)
    ),
    "floats": Template(
        6, ("unary binary divide power function function compare select convert *",), FLOATS, (0, 1, 1, 2)
    ),
    "logic": Template(
        4, ("compare", "binary unary ?", "binary ?", "select convert function", "binary function unary ?"), ranks=(1, 2)
    ),
    "constants": Template(7, (" ".join(STEPS) + " unary unary binary divide convert", f"{_CHEAP} ?"), folds=1),
    "moves": Template(7, (f"{_MOVES} *", f"{_CHEAP} reduce ?")),
    "slices": Template(9, (f"{_CHEAP} ?", f"{_SLICES} *", f"{_MOVES} ?")),
    "updates": Template(
        4, (f"{_CHEAP} ?", "update_slice scatter update_slice", f"{_SLICES} ?", f"{_MOVES} {_CHEAP} ?")
    ),
    "lookups": Template(5, (f"{_MOVES} ?", "gather scatter", f"{_MOVES} gather scatter reduce ?")),
    "windows": Template(
        7,
        (
            f"{_MOVES} pad pad convert ?",
            "reduce_window reduce_window select_and_scatter",
            f"{_MOVES} reduce reduce_window ?",
        ),
    ),
    "reductions": Template(
        7,
        (
            f"{_MOVES} {_CHEAP} ?",
            f"{_MOVES} {_CHEAP}",
            "reduce reduce reduce argmax argmax reduce_two",
            f"reduce {_CHEAP} broadcast ?",
        ),
    ),
    "convolutions": Template(
        5,
        (f"{_MOVES} pad pad binary ?", "convolution", f"{_CHEAP} crop ?", "reduce reduce_window ?"),
        ranks=(2, 3, 3, 4),
    ),
    "products": Template(
        7, (f"{_MOVES} {_CHEAP} gather ?", "dot", f"{_MOVES} {_CHEAP} dynamic_slice ?", "reduce dot ?")
    ),
    "quantised": Template(2, ("dot binary ?", "quantise", "dot convolution binary reduce", "quantise ?"), FLOATS),
    "sorts": Template(2, (f"{_MOVES} {_CHEAP} ?", "sort top_k", "crop gather sort reverse ?")),
    "loops": Template(5, (f"{_CHEAP} ?", "loop loop loop branch", f"{_SLICES} {_CHEAP} loop ?"), ranks=(0, 1, 1, 2)),
    "long axes": Template(
        3,
        (
            f"{_MOVES} {_CHEAP} ?",
            "reduce argmax reduce_window dot dot sort top_k gather scatter update_slice",
            f"{_CHEAP} reduce ?",
        ),
        ranks=(1, 2, 2, 3),
        folds=0,
        most_cells=_MEDIUM,
    ),
    "large": Template(
        1.5,
        (
            "dot dot broadcast broadcast transpose binary pad concatenate",
            f"{_CHEAP} reshape ?",
            "reduce reduce reduce dot reduce_window",
        ),
        {"f32": 12, "bf16": 1, "s32": 2, "s8": 1, "f64": 1},
        (1, 2, 2, 3),
        folds=0,
        most_cells=_LARGE,
    ),
}


def generate(template: Template, choices: Choices) -> hlo.Module:
    while True:
        graph = Builder(choices, template.most_cells, is_closed=choices.chance(template.folds))
        with contextlib.suppress(Misfit):
            return building.module("generated", _entry(template, graph))


def _entry(template: Template, g: Builder) -> hlo.Computation:
    x = first = g.fresh(ArrayShape(g.choose.weighted(template.elements), _dims(template, g)))
    for stage in template.stages:
        names = [name for name in stage.split() if name in STEPS]
        count = 0 if stage.endswith("?") and g.choose.chance(0.45) else 1
        if stage.endswith("*"):
            names, count = [g.choose.one_of(names) for _ in range(g.choose.between(1, 3))], g.choose.between(2, 5)
        for _ in range(count):
            g.values.append(x)
            x = _step(g, names, x)
    if x is first:
        raise Misfit
    if g.choose.chance(0.12):
        g.further_results.append(g.choose.one_of(g.values))
    results = [each for each in dict.fromkeys([x, *g.further_results]) if each.opcode != "parameter"]
    entry = g.finished(*results or [x])
    # Steps that did not fit have left parameters behind.
    used = [each for each in building.in_order([entry.root]) if each.opcode == "parameter"]
    for number, parameter in enumerate(used):
        parameter.argument = str(number)
    return building.computation("main", used, entry.root)


def _dims(template: Template, g: Builder) -> tuple[int, ...]:
    rank = g.choose.one_of(template.ranks)
    if template.most_cells == _SMALL:
        return g.dims(rank, 48 if g.is_closed else 256)
    # One long axis, at or just past a size at which work is tiled or shared among threads.
    others = g.dims(rank - 1, 16)
    power = 1 << (g.choose.between(9, 16) if template.most_cells == _LARGE else g.choose.between(4, 9))
    long = power + g.choose.one_of((0, 0, 1, -1, g.choose.between(2, min(power, 500))))
    return tuple(g.choose.shuffled([*others, long]))


def _step(g: Builder, names: list[str], x: hlo.Instruction) -> hlo.Instruction:
    for _ in range(_TRIES_AT_A_STEP):
        with contextlib.suppress(Misfit):
            return STEPS[g.choose.one_of(names)](g, x)
    return x


@cache
def opcodes_made() -> frozenset[str]:
    modules = (generate(template, Choices(seed)) for template in TEMPLATES.values() for seed in range(150))
    return frozenset(instruction.opcode for module in modules for instruction in module.instructions)
