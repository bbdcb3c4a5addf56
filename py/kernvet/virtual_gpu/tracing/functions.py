"""Loads the user's function, and calls it as a case declares."""

import inspect
import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kernvet.frontends.jax import arguments as by_name
from kernvet.frontends.pytorch.request import GRADIENT, Request, Source, Ties
from kernvet.spec.case import Buffer, Null, Role, Scalar, leaves
from kernvet.support.errors import InputError, KernvetError, Undecided
from kernvet.support.text import shown
from kernvet.support.user_code import load_function, user_error
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.journal import Reader
from kernvet.virtual_gpu.pytorch.tensors import GPU
from kernvet.virtual_gpu.tracing import models, parameters, references


def load_file(journal: Reader, source: Source) -> None:
    _entry(source)


def ties(journal: Reader, source: Source, reference: Source) -> Ties:
    if not isinstance(loaded(source), torch.nn.Module) or not isinstance(loaded(reference), torch.nn.Module):
        return Ties()
    with device.current().reporter.muted(), torch.no_grad():
        return parameters.ties(loaded(source), loaded(reference), source.name)


@lru_cache(maxsize=64)
def loaded(source: Source) -> Callable[..., Any]:
    function = _entry(source)
    if isinstance(function, type):
        if (problem := source.problem) is None:
            remedy = "Name a function or an instance, or give a KernelBench problem as the reference."
            raise InputError("it is a class, and nothing says how to build it", source.name, remedy)
        try:
            function = models.built(
                problem, None if (source.path, source.entry) == (problem.path, "Model") else function
            )
        except KernvetError:
            raise
        except Exception as error:
            raise user_error(error, source.path or problem.path, source.name) from None
    return function.to(GPU) if isinstance(function, torch.nn.Module) else function


def _entry(source: Source) -> Callable[..., Any]:
    try:
        return load_function(source.path, source.entry, source.imports) if source.path else pickle.loads(source.pickled)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the function cannot be loaded: {error}", source.name, "Give its file as `src`.") from None


def body_of(source: Source) -> Any:
    function = loaded(source)
    return function.forward if isinstance(function, torch.nn.Module) else function


def place_of(source: Source) -> tuple[Path, int]:
    code = getattr(inspect.unwrap(body_of(source)), "__code__", None)
    return (Path(code.co_filename), code.co_firstlineno) if code else (source.path or Path(source.name), 0)


def guarded(source: Source, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except KernvetError:
        raise
    except Exception as error:
        raise user_error(error, place_of(source)[0], source.name) from None


def results(request: Request, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """By output: what the function returns or changes, and the gradients."""
    with parameters.in_force(loaded(request.source), request.parameter_keys, given := dict(inputs)):
        found = _results(request, given)
    for buffer in (each.buffer for each in request.ties):
        found |= {buffer.name: inputs[buffer.name]} if buffer.is_output else {}
        found |= {name: found[name].view(buffer.shape) for name in found.keys() & {buffer.name + GRADIENT}}
    return found


def _results(request: Request, given: Mapping[str, Any]) -> dict[str, Any]:
    source, case, passed = request.source, request.case, leaves(request.with_own_parameters().case.parameters)
    own = replace(case, parameters=tuple(each for each in passed if not each.name.endswith(GRADIENT)))
    wanted = [each.name.removesuffix(GRADIENT) for each in case.outputs if each.name.endswith(GRADIENT)]
    for name in wanted:
        if not request.parameter_keys.get(name):
            given[name].requires_grad_()
    place = f"{shown(place_of(source)[0])}:{place_of(source)[1]}"
    named = by_name.Request(own, request.is_reference, request.bind or {})

    def call(values: Mapping[str, Any]) -> Any:
        if request.bind is not None:
            return guarded(source, lambda: by_name.Call(body_of(source), named, place)(values, False))
        taken = [each for each in leaves(own.parameters) if not isinstance(each, Buffer) or each.is_input]
        return guarded(source, lambda: loaded(source)(*(_value(each, values) for each in taken)))

    with torch.set_grad_enabled(bool(wanted)), torch.device(GPU if request.is_reference else "cpu"):
        returned = references.result_of(call, given) if request.is_reference else call(given)
    found = {each.name: given[each.name] for each in own.outputs if each.is_input}
    found |= _matched(named, returned, found, place, is_by_name=request.bind is not None)
    if wanted and all(isinstance(each, torch.Tensor) for each in found.values()):
        found |= guarded(source, lambda: _gradients(found, given, wanted))
        if request.is_reference and all(each.size for each in case.buffers):
            _require_gradients([name for name in wanted if name not in request.parameter_keys], given, place)
    return found


def _value(leaf: Buffer | Scalar | Null, given: Mapping[str, Any]) -> Any:
    if isinstance(leaf, Scalar) and leaf.value is not None:
        return np.array(leaf.value, leaf.dtype).item()
    return given.get(leaf.name)


def _matched(
    named: by_name.Request, returned: Any, inouts: Mapping[str, Any], place: str, is_by_name: bool
) -> dict[str, Any]:
    """A function may also return the tensors that it changed. A reference called by name may return new ones."""
    case, parts = named.case, flattened(returned)
    outs = tuple(each for each in case.outputs if each.role == Role.OUT)
    others = [each for each in parts if not any(_is_same(each, inout) for inout in inouts.values())]
    if is_by_name and len(others) == len(case.outputs):
        return by_name.results_by_name(named, returned, place)
    if not (isinstance(returned, Mapping) and returned.keys() >= {each.name for each in outs} and outs):
        returned = parts if len(parts) == len(outs) else others
    return by_name.results_by_name(replace(named, case=replace(case, parameters=outs)), returned, place)


def _is_same(result: Any, given: torch.Tensor) -> bool:
    return torch.is_tensor(result) and (result.data_ptr(), result.numel()) == (given.data_ptr(), given.numel())


def flattened(returned: Any) -> list[Any]:
    if isinstance(returned, Mapping | tuple | list):
        return [
            leaf
            for part in (returned.values() if isinstance(returned, Mapping) else returned)
            for leaf in flattened(part)
        ]
    return [] if returned is None else [returned]


def _gradients(outputs: Mapping[str, Any], given: Mapping[str, Any], wanted: list[str]) -> dict[str, torch.Tensor]:
    """Through `backward`, since some kernels set `.grad` themselves."""
    pairs = [(each, given[name + GRADIENT]) for name, each in outputs.items() if name + GRADIENT in given]
    pairs = [(each, upstream) for each, upstream in pairs if each.requires_grad and upstream.shape == each.shape]
    if pairs and (sources := [given[name] for name in wanted if given[name].requires_grad]):
        results, upstreams = zip(*((each, upstream.to(each.dtype)) for each, upstream in pairs), strict=True)
        torch.autograd.backward(results, upstreams, inputs=sources)
    return {
        name + GRADIENT: torch.zeros_like(given[name]) if given[name].grad is None else given[name].grad
        for name in wanted
    }


def _require_gradients(names: list[str], given: Mapping[str, Any], place: str) -> None:
    """A reference that autograd cannot follow would make any right gradient look wrong."""
    for name in names:
        if given[name].grad is None:
            raise Undecided(
                f"the reference has no gradient for `{name}`", place, "Mend it, or leave that out of `grad`."
            )
