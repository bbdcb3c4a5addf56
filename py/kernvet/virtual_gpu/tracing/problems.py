"""Finds smaller sizes at which a KernelBench problem still runs."""

import re
from dataclasses import replace
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from kernvet.frontends.pytorch.request import Problem, Source
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError
from kernvet.support.text import shown, suggest
from kernvet.virtual_gpu.journal import Reader
from kernvet.virtual_gpu.tracing import arrays, describing, functions, models
from kernvet.virtual_gpu.tracing.literals import LEAST_SIZE

_RUNGS = (1 << 12, 1 << 16, 1 << 20, 1 << 24)
_MOST_WORK = 1 << 27
_FLOPS_PER_CELL = 8
# What PyTorch's own operators can do in a few seconds, though no kernel could.
_MOST_CELLS, _MOST_FLOPS = 1 << 27, 1 << 37
# A size that saves less than this stays, as a network's image does once its weights are most of the work.
_WORTHWHILE = 0.95
# A solution is often written for one window.
_STAYS = re.compile(r"kernel|stride|padding|dilation")


class _Rung(NamedTuple):
    cells: int
    flops: int
    sizes: dict[str, int]

    @property
    def work(self) -> int:
        return self.cells + self.flops // _FLOPS_PER_CELL

    @property
    def can_run(self) -> bool:
        return self.cells <= _MOST_CELLS and self.flops <= _MOST_FLOPS


def ladder(journal: Reader, problem: Problem) -> tuple[list[dict[str, int]], bool]:
    """The sizes within reach, smallest first, and whether the problem's own can be run at all. Given sizes stay."""
    integers = {name: value for name, value in models.names_of(problem).items() if type(value) is int}
    for name, _ in problem.sizes:
        if name not in integers:
            raise InputError(f"the problem has no integer `{name}`", shown(problem.path), suggest(name, integers))
    if (rung := _measured(problem, dict(problem.sizes))) is None:
        return [dict(problem.sizes)], True
    rungs = [rung]
    for limit in reversed(_RUNGS):
        while rung.work > limit and (smaller := _halved(problem, rung)):
            rung = smaller
        rungs += [rung] * (rung != rungs[-1])
    within_reach = [each.sizes for each in reversed(rungs) if each.work <= _MOST_WORK]
    return within_reach or [rung.sizes] * rung.can_run, rungs[0].can_run


def _halved(problem: Problem, rung: _Rung) -> _Rung | None:
    """The largest size that can be. Equal ones are first tried together, since they may have to match."""
    names = models.names_of(replace(problem, sizes=tuple(rung.sizes.items())))
    free = {name: value for name, value in names.items() if type(value) is int and name not in dict(problem.sizes)}
    free = {name: value for name, value in free.items() if not _STAYS.search(name)}
    for value in sorted({each for each in free.values() if each > LEAST_SIZE}, reverse=True):
        alike = tuple(name for name in free if free[name] == value)
        for group in dict.fromkeys([alike, *((name,) for name in alike)]):
            smaller = _measured(problem, rung.sizes | dict.fromkeys(group, (value + 1) // 2))
            if smaller and smaller.work < _WORTHWHILE * rung.work:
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
    return _Rung(sum(cells), counter.get_total_flops(), sizes) if all(cells) else None


def describe(journal: Reader, source: Source) -> tuple[list[str], dict[str, Array]]:
    """The `args` of the problem's `Model`, and the values of its own inputs."""
    problem = source.problem
    assert problem is not None
    example = functions.guarded(source, lambda: models.inputs_of(problem))
    found = describing.describe(journal, source, source, example, has_gradients=False)
    return found.args, found.values


def scalars(journal: Reader, source: Source) -> dict[str, Array]:
    """The parameters of the problem's `Model` that have one cell."""
    model = functions.loaded(source)
    assert isinstance(model, torch.nn.Module)
    return {name: arrays.values_of(each) for name, each in model.named_parameters() if each.numel() == 1}
