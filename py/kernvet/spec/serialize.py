"""Kernels to and from KernelSpec messages."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from kernvet.spec.declare import declare, plain_function
from kernvet.spec.kernel import Kernel, Language, SizeChoices
from kernvet.spec.proto.kernel_pb2 import Binding, KernelSpec, SequenceStep, SizeAxis, SizeGrid, TritonConfig
from kernvet.spec.ranges import format_range
from kernvet.support.errors import InputError
from kernvet.support.stored import check_version, parse_json
from kernvet.support.text import read_source, shown, suggest
from kernvet.support.user_code import split_location

FORMAT_VERSION = 1

_TEXTS = ("name", "entry", "arch", "num_warps", "num_stages")
_LISTS = ("grid", "block", "cluster", "defines", "copts", "assume", "jaxlib", "validate", "grad")
_PATH_LISTS = ("srcs", "hdrs", "includes", "deps", "imports", "corpus")
_FUNCTIONS = ("inputs", "ensure")
_MAPS = ("bind", "known_findings", "allow_unknown", "skip")


def to_spec(kernel: Kernel, spell: Callable[[Path], str] = str) -> KernelSpec:
    """`spell` writes each path. A function given directly is named by its file, or left out if it has none."""
    fields: dict[str, Any] = {name: getattr(kernel, name) for name in (*_TEXTS, *_LISTS, *_MAPS, "strict", "min_gain")}
    fields |= {name: [spell(path) for path in getattr(kernel, name)] for name in _PATH_LISTS}
    if kernel.src is not None:
        fields["src"] = spell(kernel.src)
    elif home := _home_of(kernel.function):
        fields["src"], fields["entry"] = spell(home[0]), home[1]
    for name in _FUNCTIONS:
        if home := split_location(given) if isinstance(given := getattr(kernel, name), str) else _home_of(given):
            fields[name] = f"{spell(home[0])}:{home[1]}"
    return KernelSpec(
        format_version=FORMAT_VERSION,
        language=kernel.language.value,
        args=kernel.args or (),
        has_args=kernel.args is not None,
        shared_bytes=kernel.shared_bytes,
        sizes=[SizeGrid(axes=[_axis(name, choices) for name, choices in grid.items()]) for grid in kernel.sizes],
        let=_bindings(kernel.let),
        constants=_bindings(kernel.constants),
        configs=[TritonConfig(values=_bindings(config)) for config in kernel.configs],
        steps=[SequenceStep(kernel=to_spec(step.kernel, spell), bind=step.bind) for step in kernel.steps],
        reference=None if kernel.reference is None else to_spec(kernel.reference, spell),
        **fields,
    )


def from_spec(spec: KernelSpec, root: Path) -> Kernel:
    """Checks the declaration as the constructors do. Its paths are relative to `root`."""
    check_version(spec.format_version, FORMAT_VERSION, spec.name)
    languages = [language.value for language in Language]
    if spec.language not in languages:
        raise InputError(f"unknown language `{spec.language}`", "language", suggest(spec.language, languages))
    if spec.language in (Language.JAX, Language.TRITON, Language.TORCH) and not spec.src:
        remedy = "Define it at the top level of a file, and run the check again."
        raise InputError("the function is in no file, so it cannot be loaded", spec.name, remedy)
    attributes: dict[str, Any] = {name: getattr(spec, name) for name in (*_TEXTS, "strict")}
    attributes |= {name: list(getattr(spec, name)) for name in _LISTS}
    attributes |= {name: [root / path for path in getattr(spec, name)] for name in _PATH_LISTS}
    attributes |= {name: dict(sorted(getattr(spec, name).items())) for name in _MAPS}
    attributes["src"] = spec.src and root / spec.src
    attributes["shared_bytes"] = "" if spec.shared_bytes == "0" else spec.shared_bytes
    attributes["sizes"] = [{axis.name: axis.range or list(axis.values) for axis in grid.axes} for grid in spec.sizes]
    attributes["let"] = _bound(spec.let)
    attributes["constants"] = _bound(spec.constants)
    attributes["configs"] = [_bound(config.values) for config in spec.configs]
    attributes["steps"] = [(from_spec(step.kernel, root), dict(sorted(step.bind.items()))) for step in spec.steps]
    attributes = {name: value for name, value in attributes.items() if value}
    if spec.has_args or spec.args:
        attributes["args"] = list(spec.args)
    for name in filter(lambda name: getattr(spec, name), _FUNCTIONS):
        file, function = split_location(getattr(spec, name))
        attributes[name] = f"{root / file}:{function}"
    if spec.HasField("reference"):
        attributes["reference"] = from_spec(spec.reference, root)
    if spec.HasField("min_gain"):
        attributes["min_gain"] = spec.min_gain
    return declare(Language(spec.language), attributes)


def read_spec(path: Path) -> KernelSpec:
    return parse_json(read_source(path), KernelSpec(), FORMAT_VERSION, shown(path))


def _bindings(expressions: Mapping[str, str]) -> list[Binding]:
    return [Binding(name=name, expression=expression) for name, expression in expressions.items()]


def _bound(bindings: Iterable[Binding]) -> dict[str, str]:
    return {binding.name: binding.expression for binding in bindings}


def _axis(name: str, choices: SizeChoices) -> SizeAxis:
    if isinstance(choices, range):
        return SizeAxis(name=name, range=format_range(choices))
    return SizeAxis(name=name, values=[str(value) for value in choices])


def _home_of(function: Callable[..., Any] | None) -> tuple[Path, str] | None:
    """The file and the name under which loading that file gives the function."""
    if function is None:
        return None
    module = sys.modules.get(getattr(inspect.unwrap(plain_function(function)), "__module__", ""))
    file = getattr(module, "__file__", None)
    if module is None or file is None or not Path(file).is_file():
        return None
    return next(((Path(file), name) for name, value in vars(module).items() if value is function), None)
