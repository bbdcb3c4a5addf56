"""Builds a KernelBench problem's modules."""

import ast
from collections import ChainMap
from functools import lru_cache
from typing import Any

import torch

from kernvet.frontends.pytorch.request import Problem
from kernvet.support.text import read_code
from kernvet.support.user_code import user_error
from kernvet.virtual_gpu.tracing import literals


@lru_cache(maxsize=16)
def names_of(problem: Problem) -> dict[str, Any]:
    """Runs the file. Each size is replaced as it is assigned, so that whatever is derived from it follows."""
    sizes = dict(problem.sizes)

    class Resized(ChainMap[str, Any]):
        def __setitem__(self, name: str, value: Any) -> None:
            super().__setitem__(name, sizes.get(name, value) if type(value) is int else value)

    names: dict[str, Any] = {"__name__": "problem", "__file__": str(problem.path)}
    try:
        module = literals.named(ast.parse(read_code(problem.path)))
        exec(compile(module, problem.path.absolute(), "exec"), names, Resized(names))
    except Exception as error:
        raise user_error(error, problem.path, "importing the file") from None
    return names


def inputs_of(problem: Problem) -> list[Any]:
    torch.manual_seed(1)
    return list(names_of(problem)["get_inputs"]())


def built(problem: Problem, kind: type[torch.nn.Module] | None = None) -> torch.nn.Module:
    """The problem's own `Model`, or a solution that draws its parameters from the same seed."""
    names = names_of(problem)
    torch.manual_seed(0)
    model: torch.nn.Module = (kind or names["Model"])(*names["get_init_inputs"]())
    return model
