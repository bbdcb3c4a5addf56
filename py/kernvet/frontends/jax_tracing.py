"""Traces a JAX function to HLO text. Imports jax, so a function from a file is traced in a worker."""

import contextlib
import functools
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.extend.source_info_util
import jax.numpy as jnp

from kernvet.frontends import jax_arguments
from kernvet.frontends.hlo_formats import to_text
from kernvet.frontends.jax_arguments import Call, Request, results_by_name
from kernvet.hlo.sources import unquote
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.errors import InputError, KernvetError
from kernvet.spec.text import shown
from kernvet.spec.user_code import load_function, user_error

_FILE_NAME = re.compile(r'^(\d+ )("[/<].*")$', re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]

for _ours in (__file__, jax_arguments.__file__):
    jax.extend.source_info_util.register_exclusion(_ours)


def trace_file(src: Path, entry: str, imports: Sequence[Path], request: Request) -> dict[str, Any]:
    with _leaving_no_trace([src.parent, *imports]):
        # One frame, so that the text does not depend on who asked for it.
        jax.config.update("jax_traceback_in_locations_limit", 1)
        return trace(load_function(src, entry, imports), request, src)


def trace(function: Callable[..., Any], request: Request, src: Path | None = None) -> dict[str, Any]:
    """Gives the text, the names of its parameters, and the file and line of the function."""
    file, line = _definition(function, src)
    place = f"{shown(file)}:{line}"
    call = Call(function, request, place)
    # With 64-bit types on, `jnp.zeros(n)` is f64 and would quietly widen f32 code.
    declared = [argument.dtype for argument in (*call.inputs, *request.case.outputs)]
    needs_x64 = any(dtypes.width(dtype) >= 64 and dtype != jnp.complex64 for dtype in declared)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            text = _lower(call, request, place, needs_x64 or bool(jax.config.read("jax_enable_x64")))
        if request.as_reference and any(
            "requested dtype" in str(w.message) and "float64" in str(w.message) for w in caught
        ):
            text = _lower(call, request, place, x64=True)
    except KernvetError:
        raise
    except (Exception, SystemExit) as error:
        failure = user_error(error, file, "tracing the function")
        raise InputError(failure.message, failure.place if ":" in failure.place else place, failure.remedy) from None
    inputs = [argument.name for argument in call.inputs]
    return {"text": _with_relative_names(text, file.parent), "inputs": inputs, "file": str(file), "line": line}


def _lower(call: Call, request: Request, place: str, x64: bool) -> str:
    def flat(*arrays: Any) -> list[Any]:
        named = {argument.name: array for argument, array in zip(call.inputs, arrays, strict=True)}
        try:
            result = call(named, attributes=False)
        except AttributeError as error:
            if not isinstance(error.obj, dict):
                raise
            result = call(named, attributes=True)
        results = results_by_name(request, result, place)
        return [_checked(results.get(output.name), output, request, place) for output in request.case.outputs]

    with jax.enable_x64(x64):
        shapes = [jax.ShapeDtypeStruct(a.shape if isinstance(a, Buffer) else (), a.dtype) for a in call.inputs]
        lowered: Any = jax.jit(flat, keep_unused=True).trace(*shapes).lower(lowering_platforms=("cpu",))
        return to_text(lowered.compiler_ir("hlo").get_hlo_module())


def _checked(result: Any, output: Buffer, request: Request, place: str) -> Any:
    if not (hasattr(result, "dtype") or isinstance(result, int | float)):
        raise InputError(f"for `{output.name}` the function returns a {type(result).__name__}, not an array", place)
    array = jnp.asarray(result)
    if array.size != output.size:
        raise InputError(
            f"`{output.name}` is declared {list(output.shape)}, but the function returns {list(array.shape)}",
            place,
            "Check the shapes in `args`, and the order of the outputs.",
        )
    # A Python number, or a result made of them alone, has no type of its own.
    is_alike = dtypes.is_float(array.dtype) == dtypes.is_float(output.dtype)
    return array.astype(output.dtype) if jax.typeof(array).weak_type and is_alike else array


def _definition(function: Any, src: Path | None) -> tuple[Path, int]:
    function = inspect.unwrap(function)
    while isinstance(function, functools.partial):
        function = inspect.unwrap(function.func)
    code = getattr(function, "__code__", None)
    if code is None or (src and Path(code.co_filename) != src.absolute()):
        return (src or Path("<function>")).absolute(), 1
    return Path(code.co_filename).absolute(), code.co_firstlineno


def _with_relative_names(text: str, folder: Path) -> str:
    """The table of files names the user's from `folder`, and a library's from its package."""

    def relative(match: re.Match[str]) -> str:
        path = unquote(match[2])
        if not os.path.isabs(path):
            return match[0]
        _, is_library, inside = path.rpartition("site-packages/")
        return match[1] + json.dumps(inside if is_library else os.path.relpath(path, folder), ensure_ascii=False)

    return _FILE_NAME.sub(relative, text)


@contextlib.contextmanager
def _leaving_no_trace(folders: Sequence[Path]) -> Iterator[None]:
    """The worker is shared, so one file's settings and helper modules must not reach the next."""
    settings, modules = dict(jax.config.values), set(sys.modules)
    try:
        yield
    finally:
        for name, value in settings.items():
            if jax.config.values[name] != value:
                jax.config.update(name, value)
        for name in set(sys.modules) - modules:
            file = Path(getattr(sys.modules[name], "__file__", None) or "/")
            is_library = "site-packages" in file.parts or file.is_relative_to(_PACKAGE)
            if file.suffix == ".py" and not is_library and any(file.is_relative_to(f.absolute()) for f in folders):
                del sys.modules[name]
