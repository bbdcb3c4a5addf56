"""Builds a KernelBench problem's modules."""

from collections import ChainMap
from functools import lru_cache
from typing import Any

import torch

from kernvet.frontends.pytorch.request import Problem
from kernvet.support.errors import Undecided
from kernvet.support.text import read_code, shown
from kernvet.support.user_code import user_error


@lru_cache(maxsize=16)
def names_of(problem: Problem) -> dict[str, Any]:
    """Runs the file. Each size is replaced as it is assigned, so that whatever is derived from it follows."""
    sizes = dict(problem.sizes)

    class Resized(ChainMap[str, Any]):
        def __setitem__(self, name: str, value: Any) -> None:
            super().__setitem__(name, sizes.get(name, value) if type(value) is int else value)

    names: dict[str, Any] = {"__name__": "problem", "__file__": str(problem.path)}
    try:
        exec(compile(read_code(problem.path), problem.path.absolute(), "exec"), names, Resized(names))
    except Exception as error:
        raise user_error(error, problem.path, "importing the file") from None
    return names


def inputs_of(problem: Problem) -> list[Any]:
    torch.manual_seed(1)
    return list(names_of(problem)["get_inputs"]())


def built(problem: Problem, kind: type[torch.nn.Module] | None = None) -> torch.nn.Module:
    """The problem's own `Model`, or a solution with the same parameters."""
    names = names_of(problem)
    torch.manual_seed(0)
    model: torch.nn.Module = (kind or names["Model"])(*names["get_init_inputs"]())
    if kind:
        _tie(model, built(problem), problem)
    return model


def _tie(solution: torch.nn.Module, model: torch.nn.Module, problem: Problem) -> None:
    """By the seed where that gives every value, since a solution may have derived others from them. Else by name."""
    ours, theirs = solution.state_dict(), model.state_dict()
    missing = [name for name, value in theirs.items() if not any(_holds(each, value) for each in ours.values())]
    if missing and {name: each.shape for name, each in ours.items()} == {n: each.shape for n, each in theirs.items()}:
        solution.load_state_dict(theirs)
    elif missing := [name for name in missing if theirs[name].unique().numel() > 1]:
        remedy = "Give the solution's parameters the problem's names and shapes, or make them in the same order."
        raise Undecided(f"no parameter of the solution stands for `{missing[0]}`", shown(problem.path), remedy)


def _holds(tensor: torch.Tensor, values: torch.Tensor) -> bool:
    """In any layout and precision."""
    if tensor.numel() != values.numel():
        return False
    return bool(tensor.cpu().flatten().sort().values.equal(values.to("cpu", tensor.dtype).flatten().sort().values))
