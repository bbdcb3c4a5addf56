"""Finds libdevice's inlined routines in ready-made PTX, and puts one marker instruction in the place of each."""

from functools import lru_cache

from kernvet.frontends.ptx.routines.dataflow import Dataflow
from kernvet.frontends.ptx.routines.matching import find_calls
from kernvet.frontends.ptx.routines.rewriting import rewritten
from kernvet.frontends.ptx.routines.signatures import numbers_in, signatures_among
from kernvet.ptx.parse.syntax import Function, Module

__all__ = ["with_markers"]


@lru_cache(maxsize=16)
def with_markers(module: Module, entry: str) -> Module:
    """The module itself if the kernel has no such routine."""
    changed = {function.name: marked for function in module.reachable(entry) if (marked := _marked(function))}
    return module.with_functions(changed) if changed else module


def _marked(function: Function) -> Function | None:
    signatures = signatures_among(numbers_in(function.body or ()))
    if not signatures:
        return None
    dataflow = Dataflow(function)
    calls = find_calls(dataflow, signatures)
    return rewritten(dataflow, calls) if calls else None
