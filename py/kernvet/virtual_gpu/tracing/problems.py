"""Finds smaller sizes at which a KernelBench problem still runs."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from kernvet.frontends.pytorch.request import Problem, Source
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError
from kernvet.support.text import shown, suggest
from kernvet.virtual_gpu.journal import Reader
from kernvet.virtual_gpu.tracing import describing, functions, models

_RUNGS = (1 << 12, 1 << 16, 1 << 20, 1 << 24)
_MOST_WORK = 1 << 27
_FLOPS_PER_CELL = 8
# Up to this, an integer is more likely an axis, a stride or a window than a size.
_LEAST_SIZE = 4


class _Rung(NamedTuple):
    work: int
    sizes: dict[str, int]


def ladder(journal: Reader, problem: Problem) -> list[dict[str, int]]:
    """The sizes to try, smallest first. Those that the user has set stay, and any beyond reach are left out."""
    integers = {name: value for name, value in models.names_of(problem).items() if type(value) is int}
    for name, _ in problem.sizes:
        if name not in integers:
            raise InputError(f"the problem has no integer `{name}`", shown(problem.path), suggest(name, integers))
    if (rung := _measured(problem, dict(problem.sizes))) is None:
        return [dict(problem.sizes)]
    rungs = [rung]
    for limit in reversed(_RUNGS):
        while rung.work > limit and (smaller := _halved(problem, rung)):
            rung = smaller
        rungs += [rung] * (rung != rungs[-1])
    return [each.sizes for each in reversed(rungs) if each.work <= _MOST_WORK]


def _halved(problem: Problem, rung: _Rung) -> _Rung | None:
    """The largest size that can be. Equal ones are first tried together, since they may have to match."""
    names = models.names_of(replace(problem, sizes=tuple(rung.sizes.items())))
    free = {name: value for name, value in names.items() if type(value) is int and name not in dict(problem.sizes)}
    for value in sorted({each for each in free.values() if each > _LEAST_SIZE}, reverse=True):
        alike = tuple(name for name in free if free[name] == value)
        for group in dict.fromkeys([alike, *((name,) for name in alike)]):
            smaller = _measured(problem, rung.sizes | dict.fromkeys(group, (value + 1) // 2))
            if smaller and smaller.work < rung.work:
                return smaller
    return None


def _measured(problem: Problem, sizes: dict[str, int]) -> _Rung | None:
    """On PyTorch's meta device, which has shapes and no data. None if the problem does not run, or has no output."""
    problem = replace(problem, sizes=tuple(sizes.items()))
    try:
        with torch.device("meta"), torch.no_grad():
            model, inputs = models.built(problem), models.inputs_of(problem)
            with FlopCounterMode(display=False) as counter:
                outputs = functions.flattened(model(*inputs))
    except Exception:
        return None
    cells = [each.numel() for each in (*inputs, *outputs, *model.parameters()) if torch.is_tensor(each)]
    return _Rung(sum(cells) + counter.get_total_flops() // _FLOPS_PER_CELL, sizes) if all(cells) else None


def describe(journal: Reader, source: Source) -> tuple[list[str], dict[str, Array]]:
    """The `args` of the problem's `Model`, and the values of its own inputs."""
    problem = source.problem
    assert problem is not None
    example = functions.guarded(source, lambda: models.inputs_of(problem))
    found = describing.describe(journal, source, source, example, has_gradients=False)
    return found.args, found.values
