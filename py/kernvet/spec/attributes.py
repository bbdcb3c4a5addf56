"""Attributes as users write them, checked and turned into the fields of a Kernel."""

import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernvet.spec import expectations, ranges
from kernvet.spec.arguments import parse_arguments
from kernvet.spec.evaluate import SizeValue, placed
from kernvet.spec.expressions import names_in, parse
from kernvet.spec.kernel import Kernel, SizeChoices, Step
from kernvet.spec.sizes import size_value
from kernvet.spec.type_names import find_type
from kernvet.support.errors import InputError
from kernvet.support.text import abridged, is_unicode, require_unicode, suggest
from kernvet.support.user_code import split_location

_TRITON_TYPES = {"fp8e4nv": "f8e4m3fn", "fp8e5": "f8e5m2", "int1": "pred"}
_LONGEST_TEXT = 10_000
_DEVICES = ("gpu", "tpu")
_RELEASE = re.compile(r"[0-9]+\.[0-9]+\.[0-9]++[\w.+]*")


def _wrong(value: object, wanted: str) -> InputError:
    return InputError(f"expected {wanted}, not {abridged(repr(value), 60)}")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _wrong(value, "a string")
    if len(value) > _LONGEST_TEXT:
        raise InputError(f"longer than the limit of {_LONGEST_TEXT:,} characters")
    if "\0" in value or not is_unicode(value):
        raise InputError(f"{ascii(abridged(value, 60))} is not valid text", remedy="Write it in UTF-8, with no NUL.")
    return value


def _items(value: object) -> list[Any]:
    """A lone item stands for a list of one."""
    if isinstance(value, Mapping):
        raise _wrong(value, "a list")
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _texts(value: object) -> tuple[str, ...]:
    return tuple(text(item) for item in _items(value))


def _pairs(value: object) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        raise _wrong(value, "a dict")
    return [(text(key), item) for key, item in value.items()]


def path(value: object) -> Path:
    """Absolute, so that a kernel means the same after a change of directory."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise _wrong(value, "a path")
    require_unicode(Path(value).name)
    return Path(value).absolute()


def _paths(value: object) -> tuple[Path, ...]:
    return tuple(path(item) for item in _items(value))


def _expression(attribute: str, value: object) -> str:
    if not isinstance(value, str | numbers.Real):
        raise _wrong(value, "a number or an expression")
    with placed(attribute, str(value)):
        parse(text(str(value)))
    return str(value)


def _launch(attribute: str, value: object) -> tuple[str, ...]:
    lengths = tuple(_expression(attribute, item) for item in _items(value))
    if not 1 <= len(lengths) <= 3:
        raise _wrong(value, "one to three dimensions")
    return lengths


def _args(value: object) -> tuple[str, ...]:
    texts = _texts(value)
    parse_arguments(texts)
    return texts


def _identifier(name: str) -> str:
    if not name.isidentifier():
        raise InputError(f"`{name}` is not a name", remedy="Use letters, digits and underscores.")
    return name


def size(value: object) -> SizeValue:
    """One value of a size. An expression over other sizes stays text until a case is made."""
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, np.dtype | type):
        value = np.dtype(value).name
    if not isinstance(value, str):
        raise _wrong(value, "a number or a type")
    if ".." in value:
        raise InputError("a range cannot be an item of a list", remedy=f'Write "{value}" without the brackets.')
    word = text(value).strip()
    if find_type(word) is not None or "::" in word or any(names_in(parse(word))):
        return word
    return size_value(word, {})


def _choices(name: str, value: object) -> SizeChoices:
    with placed("sizes", f"{name}: {value}"):
        if isinstance(value, range):
            return ranges.checked(value)
        items = _items(value)
        if len(items) == 1 and isinstance(items[0], str) and ".." in items[0]:
            return ranges.parse_range(text(items[0]))
        if not items:
            raise InputError("there are no values, so nothing would be tested", remedy="List at least one.")
        return tuple(size(item) for item in items)


def _sizes(value: object) -> tuple[Mapping[str, SizeChoices], ...]:
    grids = ([value] if value else []) if isinstance(value, Mapping) else _items(value)
    return tuple({_identifier(name): _choices(name, choices) for name, choices in _pairs(grid)} for grid in grids)


def _function(value: object) -> str | Callable[..., Any]:
    if callable(value):
        return value
    file, function = split_location(value if isinstance(value, str) else text(value))
    return f"{path(file)}:{function}"


def _reasons(value: object, check_key: Callable[[str], object]) -> dict[str, str]:
    reasons = dict(_pairs(value))
    for key, reason in reasons.items():
        check_key(key)
        if not text(reason).strip():
            raise InputError(f"`{key}` has no reason", remedy="Say why, for the next reader.")
    return reasons


def _defines(value: object) -> tuple[str, ...]:
    return _texts([f"{name}={item}" for name, item in _pairs(value)] if isinstance(value, Mapping) else value)


def _flag(value: object) -> bool:
    if not isinstance(value, bool | int):
        raise _wrong(value, "True or False")
    return bool(value)


def _fraction(value: Any) -> float:
    try:
        fraction = float(value[:-1]) / 100 if str(value).endswith("%") else float(value)
    except (TypeError, ValueError):
        fraction = float("nan")
    if not -1 <= fraction < 1:
        raise _wrong(value, 'a fraction such as 0.02 or "2%"')
    return fraction


def constant(value: object) -> str:
    """A Triton constant as an expression. A word that names no size or type is a string."""
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if type(value).__module__.startswith("triton."):
        return constant(value.value) if hasattr(value, "value") else _TRITON_TYPES.get(str(value), str(value))
    if not isinstance(value, str | numbers.Real | np.bool_ | None):
        raise _wrong(value, "a number, a truth value, a string, a type or None")
    written = text(str(value)).strip() or "''"
    if not written.isidentifier():
        parse(written)
    return written


def _constants(value: object) -> dict[str, str]:
    return {_identifier(name): constant(item) for name, item in _pairs(value)}


def _configs(value: object) -> tuple[Mapping[str, str], ...]:
    configs = [value] if isinstance(value, Mapping) else _items(value)
    return tuple(_constants(each.all_kwargs() if hasattr(each, "all_kwargs") else each) for each in configs)


def _step(value: object) -> Step:
    if isinstance(value, Mapping) and "kernel" in value and set(value) <= {"kernel", "bind"}:
        value = (value["kernel"], value.get("bind", {}))
    kernel, bind = value if isinstance(value, tuple | list) and len(value) == 2 else (value, {})
    if isinstance(value, Step):
        return value
    if not isinstance(kernel, Kernel):
        raise _wrong(value, 'a kernel or {"kernel": KERNEL, "bind": {...}}')
    return Step(kernel, {name: _expression("steps", item) for name, item in _pairs(bind)})


def _steps(value: object) -> tuple[Step, ...]:
    if not (steps := tuple(map(_step, _items(value)))):
        raise InputError("there is nothing to launch", remedy="List at least one kernel.")
    return steps


def _releases(value: object) -> tuple[str, ...]:
    for release in (releases := _texts(value)):
        if not _RELEASE.fullmatch(release):
            raise _wrong(release, 'a release such as "0.10.2"')
    return releases


def _devices(value: object) -> tuple[str, ...]:
    for device in (devices := _texts(value)):
        if device not in _DEVICES:
            raise InputError(f"there is no device `{device}`", remedy=suggest(device, _DEVICES))
    return devices


CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "name": text,
    "src": path,
    "srcs": _paths,
    "entry": text,
    "args": _args,
    "grid": lambda value: _launch("grid", value),
    "cluster": lambda value: _launch("cluster", value),
    "block": lambda value: _launch("block", value),
    "shared_bytes": lambda value: _expression("shared_bytes", value),
    "hdrs": _paths,
    "includes": _paths,
    "defines": _defines,
    "copts": _texts,
    "arch": text,
    "deps": _paths,
    "imports": _paths,
    "constants": _constants,
    "num_warps": lambda value: _expression("num_warps", value),
    "num_stages": lambda value: _expression("num_stages", value),
    "configs": _configs,
    "grad": _texts,
    "steps": _steps,
    "jaxlib": _releases,
    "validate": _devices,
    "sizes": _sizes,
    "let": lambda value: {_identifier(name): _expression("let", item) for name, item in _pairs(value)},
    "assume": lambda value: tuple(_expression("assume", item) for item in _texts(value)),
    "inputs": _function,
    "ensure": _function,
    "corpus": _paths,
    "bind": lambda value: {name: text(item) for name, item in _pairs(value)},
    "known_findings": lambda value: _reasons(value, lambda key: expectations.parse_known_finding(key, "")),
    "allow_unknown": lambda value: _reasons(value, expectations.check_test),
    "skip": lambda value: _reasons(value, expectations.check_test),
    "strict": _flag,
    "min_gain": _fraction,
}
