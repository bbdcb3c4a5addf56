"""Traces a JAX function to HLO text. Imports jax, so a function from a file is traced in a worker."""

import contextlib
import functools
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.extend.core
import jax.extend.source_info_util
import jax.numpy as jnp
from jax.interpreters import mlir

from kernvet.frontends.hlo.stablehlo_export import as_written
from kernvet.frontends.jax import arguments, pallas, promises, widths
from kernvet.frontends.jax.arguments import Call, Request, results_by_name
from kernvet.hlo.sources import unquote
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import S32, S64, U32, U64
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.text import shown
from kernvet.support.user_code import forgetting_imports, load_function, user_error

_FILE_NAME = re.compile(r'^(\d+ )("[/<].*")$', re.MULTILINE)
# JAX leaves these untyped.
_config: Any = jax.config
_Placeholder: Any = jax.ShapeDtypeStruct

for _ours in (__file__, arguments.__file__, pallas.__file__, promises.__file__):
    jax.extend.source_info_util.register_exclusion(_ours)


def trace_file(src: Path, entry: str, imports: Sequence[Path], request: Request) -> dict[str, Any]:
    with leaving_no_trace():
        # One frame, so that the text does not depend on who asked for it.
        _config.update("jax_traceback_in_locations_limit", 1)
        with promises.in_bounds_marked():
            function = load_function(src, entry, imports)
        return trace(function, request, src)


def trace(function: Callable[..., Any], request: Request, src: Path | None = None) -> dict[str, Any]:
    """Gives the text, the names of its parameters, and the file and line of the function."""
    file, line = _definition(function, src)
    place = f"{shown(file)}:{line}"
    call = Call(function, request, place)
    try:
        text = _lower_at_right_width(call, request, place)
    except KernvetError:
        raise
    except (Exception, SystemExit) as error:
        failure = user_error(error, file, arguments.TRACING)
        raise InputError(failure.message, failure.place if ":" in failure.place else place, failure.remedy) from None
    inputs = [argument.name for argument in call.inputs]
    traced = {"text": _with_relative_names(text, file.parent), "inputs": inputs, "file": str(file), "line": line}
    traced["pallas"] = call.uses_pallas
    if call.uses_erfc or call.uses_pallas:
        with contextlib.suppress(Exception):
            traced["idealised"] = _with_relative_names(_lower_at_right_width(call, request, place, True), file.parent)
    return traced


def _lower_at_right_width(call: Call, request: Request, place: str, idealised: bool = False) -> str:
    declared = {dtypes.name_of(argument.dtype) for argument in (*call.inputs, *request.case.outputs)}
    lower = functools.partial(_lower, call, request, place, idealised)
    return widths.lower_at_right_width(lower, declared, call.function if request.as_reference else None)


def flattened(call: Call, request: Request, place: str) -> Callable[..., list[Any]]:
    """The function, from the arrays of `call.inputs` to those of the outputs."""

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

    return flat


def _lower(call: Call, request: Request, place: str, idealised: bool, x64: bool) -> str:
    with widths.at_width(x64), _pallas_as_hlo(), promises.in_bounds_marked(), contextlib.ExitStack() as patches:
        shapes = [_Placeholder(a.shape if isinstance(a, Buffer) else (), a.dtype) for a in call.inputs]
        traced: Any = jax.jit(flattened(call, request, place), keep_unused=True).trace(*shapes)
        call.uses_erfc = _has_erfc(traced.jaxpr.jaxpr)
        call.uses_pallas = pallas.MODULE in sys.modules and "pallas_call[" in str(traced.jaxpr)
        if idealised and call.uses_pallas:
            patches.enter_context(pallas.unset_memory_marked())
        lowered = traced.lower(lowering_platforms=(request.platform,), **(_with_ideal_functions() if idealised else {}))
        return as_written(lowered.compiler_ir("stablehlo"))


def _pallas_as_hlo() -> Any:
    """As if every `pallas_call` said `interpret=True`. Pallas is slow to import, so this waits for the user to."""
    return pallas.interpreted(True) if pallas.MODULE in sys.modules else contextlib.nullcontext()


def _has_erfc(jaxpr: Any) -> bool:
    inside = jax.extend.core.subjaxprs(jaxpr)
    found = (equation.primitive is jax.lax.erfc_p or _is_gaussian(equation.params) for equation in jaxpr.eqns)
    return any(found) or any(map(_has_erfc, inside))


def _is_gaussian(parameters: Mapping[str, Any]) -> bool:
    """Whether they are those of a call of the exp(-x * x) in erf's gradient, which splits x by its bits."""
    called = getattr(parameters.get("call_jaxpr"), "jaxpr", None)
    return called is not None and bool(called.debug_info.func_name == "exp_neg_sq")


def _ideal_call(*operands: Any, **parameters: Any) -> Any:
    if _is_gaussian(parameters):
        return [jnp.exp(-operands[0] * operands[0])]
    return jax.extend.core.jaxpr_as_fun(parameters["call_jaxpr"])(*operands)


def _with_ideal_functions() -> dict[str, Any]:
    """HLO has no erfc, so JAX writes it as polynomials, which equal nothing else."""
    rules: Any = (
        (jax.lax.erfc_p, mlir.lower_fun(lambda x, **_: 1 - jax.lax.erf(x), multiple_results=False)),
        (jax.extend.core.primitives.custom_jvp_call_p, mlir.lower_fun(_ideal_call)),
    )
    return {"_private_parameters": mlir.LoweringParameters(override_lowering_rules=rules)}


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
    # With 64-bit types on for the sake of one step, sums and indices come out that wide too.
    is_widened = array.dtype in (S64, U64) and output.dtype in (S32, U32) and not _declares_wide_types(request)
    return array.astype(output.dtype) if (jax.typeof(array).weak_type and is_alike) or is_widened else array


def _declares_wide_types(request: Request) -> bool:
    return any(each.dtype.itemsize >= 8 for each in (*request.case.inputs, *request.case.outputs))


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
def leaving_no_trace() -> Iterator[None]:
    """The worker is shared, so one file's settings and helper modules must not reach the next."""
    settings = dict(_config.values)
    try:
        with forgetting_imports():
            yield
    finally:
        for name, value in settings.items():
            if _config.values[name] != value:
                _config.update(name, value)
