"""From Python to LLVM's IR, by numba's front end. Nothing is optimised here, since a loop is optimised once, whole."""

import inspect
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import compiler, sigutils, targetconfig, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from kernvet.support.errors import InternalError
from kernvet.values.compiled import entries

_TYPING, _TARGET = cpu_target.typing_context, cpu_target.target_context


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def for_python(loop: Any) -> Any:
    return _with_entry(loop, entries.for_python)


def for_c(loop: Any) -> Any:
    return _with_entry(loop, entries.for_c)


def _with_entry(loop: Any, write_entry: Any) -> Any:
    with global_compiler_lock:
        result = _translate(loop, *_signatures(loop)[0], loop.options.get("allocates", False))
        entry = _TARGET.create_module("entry")
        write_entry(_TARGET, entry, result, loop.function.__name__)
        module = binding.parse_assembly(str(entry))
        module.link_in(result.library._get_module_for_linking(), preserve=True)
    if any(variable.name.startswith("numba.dynamic.globals") for variable in module.global_variables):
        raise InternalError(f"the compiled loop {loop.function.__name__} holds an address, and so cannot be stored")
    return module


def _signatures(helper: Any) -> list[tuple[Any, Any]]:
    """The types of the arguments, and of the result if it is given."""
    found = helper.function.__globals__.items()
    names = {name: numba.from_dtype(each) for name, each in found if isinstance(each, np.dtype) and each.fields}
    names["const"] = lambda array: array.copy(readonly=True)
    return [sigutils.normalize_signature(eval(text, vars(types) | names)) for text in helper.signatures]


@cache
def _translate(helper: Any, arguments: tuple[Any, ...], result: Any, allocates: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = allocates, "numpy", helper.options.get("inlined", False)
    library = _Unoptimised(_TARGET.codegen(), helper.function.__name__)
    return compiler.compile_extra(_TYPING, _TARGET, helper.function, arguments, result, flags, {}, library)


def type_of(helper: Any) -> Any:
    """What numba takes a helper for, when compiled code names it."""
    parameters = list(inspect.signature(helper.function).parameters.values())
    if not helper.options.get("emits"):
        parameters.insert(0, inspect.Parameter("context", inspect.Parameter.POSITIONAL_ONLY))

    def typed(context: Any, *arguments: Any) -> Any:
        return _emitted(helper, arguments) if helper.options.get("emits") else _called(helper, arguments)

    typed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    typed.__name__ = helper.function.__name__
    wrapper = _kept[helper] = intrinsic(typed)
    _TYPING.refresh()
    return _TYPING.resolve_value_type(wrapper)


_kept: dict[Any, Any] = {}


def _called(helper: Any, arguments: tuple[Any, ...]) -> Any:
    given = _signatures(helper)[0] if helper.signatures else (tuple(map(types.unliteral, arguments)), None)
    result = _translate(helper, *given, helper.options.get("allocates", targetconfig.ConfigStack().top().nrt))

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, operands)

    return result.signature, generate


def _emitted(helper: Any, arguments: tuple[Any, ...]) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
        value = helper.function(builder, *operands)
        if isinstance(value, tuple):
            return context.make_tuple(builder, signature.return_type, value)
        return context.get_dummy_value() if value is None else value

    choices = [result(*given) for given, result in _signatures(helper)]
    chosen = _TYPING.resolve_overload(helper.function.__name__, choices, arguments, {})
    return chosen and (chosen, generate)
