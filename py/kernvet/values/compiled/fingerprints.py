"""A digest of all that a function can reach: its bytecode, the functions that it names, and their constants."""

import hashlib
from collections.abc import Iterator
from enum import Enum, EnumMeta
from functools import cached_property, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, np.generic, np.dtype, np.ufunc, Enum)
# Their versions are part of the key, or do not change the code.
_LIBRARIES = {"builtins", "numpy", "numba", "llvmlite", "ml_dtypes", "math", "typing", "functools", "ctypes"}
_LIBRARIES |= {"collections", "itertools", "operator", "contextlib", "dataclasses", "enum", "abc", "struct"}


def fingerprint(root: object) -> str:
    """It does not depend on where the source is, nor on its comments."""
    words: list[str] = []
    # Holds the objects too, so that no id is used twice.
    seen: dict[int, tuple[int, object]] = {}
    pending = [root]
    while pending:
        value = pending.pop()
        if isinstance(value, _PLAIN):
            words.append(repr(value))
        elif id(value) in seen:
            words.append(f"@{seen[id(value)][0]}")
        else:
            # Whether equal tuples are one object differs between fresh and stored bytecode.
            if not isinstance(value, tuple | frozenset | CodeType):
                seen[id(value)] = len(seen), value
            parts = list(_parts(value))
            words.append(f"{type(value).__name__}:{len(parts)}")
            pending += parts
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _parts(value: Any) -> Iterator[object]:
    if isinstance(value, tuple | list):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(map(fingerprint, value))
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, np.ndarray):
        yield from (value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest())
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_argcount, value.co_exceptiontable)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, EnumMeta):
        yield from value.__members__.values()
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, property | cached_property):
        yield value.fget if isinstance(value, property) else value.func
    elif isinstance(value, type | FunctionType | BuiltinFunctionType) and _is_library(value):
        yield from (value.__module__, value.__qualname__, getattr(value, "__wrapped__", None))
    elif isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__, *_named_by(value))
    elif isinstance(value, type):
        members = (each for name, each in vars(value).items() if not name.startswith("__") or callable(each))
        yield from (value.__qualname__, *value.__bases__, *members)
    elif hasattr(value, "__fingerprint__"):
        yield value.__fingerprint__()
    elif wrapped := getattr(value, "__wrapped__", None) or getattr(value, "__func__", None):
        yield wrapped
    elif type(value).__module__.startswith("llvmlite"):
        yield str(value)
    elif not _is_library(type(value)):
        slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
        yield from (type(value), getattr(value, "__dict__", None), *slots)


def _is_library(value: Any) -> bool:
    module = value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
    return isinstance(value, BuiltinFunctionType) or str(module).partition(".")[0] in _LIBRARIES


def _named_by(function: FunctionType) -> Iterator[object]:
    names = list(dict.fromkeys(_names(function.__code__)))
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    searched = set()  # Modules may name each other, as os and os.path do.
    for value in values:
        yield value
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
            if value in searched:
                continue
            searched.add(value)
            values += [vars(value)[name] for name in names if vars(value).get(name, value) is not value]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
