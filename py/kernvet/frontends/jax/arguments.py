"""Matches a kernel's declared arguments with a Python function's parameters and results."""

import inspect
import re
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Null, Scalar, leaves
from kernvet.support.errors import InputError
from kernvet.support.text import counted, did_you_mean

# Dotted names, split into dicts. A leaf is a declared argument, or a size.
Nest: TypeAlias = dict[str, Any]
# In the idealised module, the custom call that stands for memory which a Pallas kernel has yet to set.
UNSET = "kernvet_unset"
# What was being done, in the message of any error that the function raises.
TRACING = "tracing the function"


@dataclass(frozen=True)
class Request:
    case: Case
    as_reference: bool
    # The function's name for an argument -> the case's name for it.
    bind: Mapping[str, str]
    platform: str = "cpu"

    def nested(self, arguments: "list[Buffer | Scalar | Null]") -> Nest:
        """By the function's names."""
        nest: Nest = {}
        for argument in arguments:
            names = [theirs for theirs, ours in self.bind.items() if ours == argument.name]
            if not names and argument.name not in self.bind:
                names = [argument.name]
            for name in names:
                *branches, last = name.split(".")
                level = nest
                for branch in branches:
                    level = level.setdefault(branch, {})
                level[last] = argument
        return nest


def leaves_of(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for branch in node.values():
            yield from leaves_of(branch)
    else:
        yield node


class Call:
    """What each of a function's parameters is given."""

    # Known once it has been traced.
    uses_erfc = False
    uses_pallas = False

    def __init__(self, function: Callable[..., Any], request: Request, place: str) -> None:
        self.function, self._request, self._place = function, request, place
        self._positional: list[Any] = []
        self._named: Nest = {}
        declared = list(leaves(request.case.parameters))
        for theirs, ours in request.bind.items():
            if ours not in {argument.name for argument in declared}:
                raise InputError(f"`bind` maps `{theirs}` to `{ours}`, but the kernel has no `{ours}`", place)
        readable = [a for a in declared if not isinstance(a, Buffer) or a.is_input or a.fill is not None]
        self._choose(request.nested(readable))
        given = list(leaves_of({**dict(enumerate(self._positional)), **self._named}))
        self.inputs = [argument for argument in request.case.inputs if any(argument is leaf for leaf in given)]
        if not request.as_reference and (unused := [a for a in request.case.inputs if a not in self.inputs]):
            raise InputError(f"`{unused[0].name}` is declared, but the function has no such parameter", place)

    def __call__(self, arrays: Mapping[str, Any], attributes: bool) -> Any:
        """With `attributes`, a pytree is made of named tuples instead of dicts."""

        return self.function(
            *map(partial(_value, arrays, attributes), self._positional),
            **{name: _value(arrays, attributes, n) for name, n in self._named.items()},
        )

    def _choose(self, arguments: Nest) -> None:
        try:
            signature = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):
            signature = {}.values()
        parameters = [p for p in signature if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        # A reference may take loose what the kernel gathers in a struct.
        fields = [(name, leaf) for node in arguments.values() if isinstance(node, dict) for name, leaf in node.items()]
        loose = {name: leaf for name, leaf in fields if [other for other, _ in fields].count(name) == 1}
        available = {**self._request.case.sizes, **loose, **arguments}

        has_no_names = all(re.fullmatch(r"in\d+", name) for name in arguments)
        if not any(p.name in arguments or p.name in loose for p in parameters) and (
            has_no_names or not self._request.as_reference
        ):
            self._positional = [
                node for node in arguments.values() if not (isinstance(node, Buffer) and not node.is_input)
            ]
            parameters = parameters[len(self._positional) :]
        elif not self._request.as_reference and any(p.kind == p.VAR_KEYWORD for p in signature):
            self._named = dict(arguments)
        for parameter in parameters:
            if parameter.name in available and parameter.kind == parameter.POSITIONAL_ONLY:
                self._positional.append(available[parameter.name])
                self._named.pop(parameter.name, None)
            elif parameter.name in available:
                self._named[parameter.name] = available[parameter.name]
            elif parameter.default is parameter.empty:
                raise self._missing(parameter.name, list(available))

    def _missing(self, name: str, available: list[str]) -> InputError:
        if any(buffer.name == self._request.bind.get(name, name) for buffer in self._request.case.buffers):
            remedy = "A JAX function returns its outputs. If it also reads this one, declare it `inout`."
            return InputError(f"the function takes `{name}`, which starts uninitialised", self._place, remedy)
        remedy = f'Name them alike, or write bind = {{"{name}": "THE_KERNELS_NAME"}}.'
        return InputError(
            f"the function's parameter `{name}` is none of the kernel's inputs or sizes ({', '.join(available)})",
            self._place,
            did_you_mean(name, available) or (remedy if self._request.as_reference else "Declare it in `args`."),
        )


def _value(arrays: Mapping[str, Any], attributes: bool, node: Any) -> Any:
    if not isinstance(node, dict):
        return _leaf_value(node, arrays)
    if set(node) == set(map(str, range(len(node)))):
        return [_value(arrays, attributes, node[str(index)]) for index in range(len(node))]
    fields = {name: _value(arrays, attributes, branch) for name, branch in node.items()}
    return namedtuple("Fields", list(fields))(**fields) if attributes else fields


def _leaf_value(leaf: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(leaf, Null):
        return None
    if isinstance(leaf, str):
        return dtypes.BY_NAME.get(leaf, leaf)
    if not isinstance(leaf, Buffer | Scalar):
        return leaf
    if leaf.name in arrays:
        return arrays[leaf.name]
    if isinstance(leaf, Scalar):
        # Rounded to its type, as the kernel sees it.
        return np.array(leaf.value, leaf.dtype).item()
    import jax.numpy as jnp

    return jnp.full(leaf.shape, np.array(leaf.fill, leaf.dtype))


def results_by_name(request: Request, result: Any, place: str) -> dict[str, Any]:
    """The array that the function returned for each output: by key from a dict, else in order."""
    found: dict[str, Any] = {}

    _match(found, place, request.nested(list(request.case.outputs)), result)
    return found


def _match(found: dict[str, Any], place: str, wanted: Any, given: Any) -> None:
    if hasattr(given, "_asdict") and isinstance(wanted, dict) and wanted.keys() <= given._asdict().keys():
        given = given._asdict()
    if not isinstance(wanted, dict):
        found[wanted.name] = given
    elif isinstance(given, Mapping) and wanted.keys() <= given.keys():
        for name, branch in wanted.items():
            _match(found, place, branch, given[name])
    elif isinstance(given, tuple | list) and len(given) == len(wanted):
        for branch, part in zip(wanted.values(), given, strict=True):
            _match(found, place, branch, part)
    elif len(wanted) == 1 and isinstance(only := next(iter(wanted.values())), dict):
        _match(found, place, only, given)
    elif isinstance(given, Mapping):
        raise InputError(
            f"the function returns a dict of {', '.join(map(str, given))}, but the outputs are {', '.join(wanted)}",
            place,
            "Use the outputs' names as keys, or return a tuple in their order.",
        )
    else:
        outputs, parts = list(leaves_of(wanted)), list(_flattened(given))
        if len(parts) != len(outputs):
            names = ", ".join(output.name for output in outputs)
            message = f"the function returns {counted(len(parts), 'value')}, but the outputs are {names or 'none'}"
            raise InputError(message, place, "Return one array for each `out` and `inout` argument, in order.")
        found.update(zip((output.name for output in outputs), parts, strict=True))


def _flattened(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list):
        for part in result:
            yield from _flattened(part)
    elif result is not None:
        yield result
