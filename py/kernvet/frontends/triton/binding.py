"""Passes declared arguments through a kernel's decorators and Triton's own binder, as a launch would."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import triton.language as tl
from triton.runtime import Autotuner, Heuristics, JITFunction
from triton.runtime.jit import create_function_from_signature

from kernvet.frontends.triton.request import Call, Source
from kernvet.spec import attributes, dtypes
from kernvet.spec.case import Buffer, Null, Parameter, Scalar
from kernvet.spec.constants import ConstantValue, TypeName, constant_value
from kernvet.spec.errors import InputError, KernvetError, Unsupported
from kernvet.spec.text import counted, shown, suggest
from kernvet.spec.user_code import user_error

_IN_TRITON = {
    **{f"s{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"fp{bits}" for bits in (16, 32, 64)},
    **{"pred": "u1", "bf16": "bf16", "f8e4m3fn": "fp8e4nv", "f8e5m2": "fp8e5"},
}
_FROM_TRITON = {theirs: ours for ours, theirs in _IN_TRITON.items()} | {"i1": "pred"}
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz", "debug")
_USUAL_OPTIONS = {"num_ctas": 1}
# For a free scalar: a value of its type that Triton does not specialise on.
_UNREMARKABLE = {"pred": True, "s64": 2**40 + 3, "u32": 2**40 + 3, "u64": 2**63 + 3}


class _Tensor:
    """As much of a tensor as Triton and heuristics look at."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.shape, self.ndim = buffer.shape, len(buffer.shape)
        self.dtype = getattr(sys.modules.get("torch"), buffer.dtype.name, buffer.dtype.name)

    def data_ptr(self) -> int:
        return (1 << 32) + self._buffer.offset * self.element_size()

    def element_size(self) -> int:
        return self._buffer.dtype.itemsize

    def numel(self) -> int:
        return self._buffer.size

    def dim(self) -> int:
        return self.ndim

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return self._buffer.steps if axis is None else self._buffer.steps[axis]

    def is_contiguous(self) -> bool:
        return self._buffer.steps == Buffer("", self._buffer.role, self._buffer.dtype, self.shape).steps


@dataclass(frozen=True)
class Binding:
    arguments: Mapping[str, Any]
    specialization: list[Any]
    keywords: Mapping[str, Any]
    # Of the PTX: the name, and for a scalar the type that it is passed as and its value, unless it is free.
    parameters: list[tuple[str, str, int | float | None]]
    # What heuristics and defaults settled, for the grid.
    values: dict[str, int | float]

    @property
    def key(self) -> str:
        return repr((self.specialization, sorted(self.keywords.items())))


class Entry:
    def __init__(self, function: Any, source: Source, backend: Any) -> None:
        self.backend = backend
        self._decorators = []
        while isinstance(function, Autotuner | Heuristics):
            self._decorators.append(function)
            function = function.fn
        if not isinstance(function, JITFunction):
            remedy = "Name the function under @triton.jit, not the one that launches it, and unset TRITON_INTERPRET."
            raise InputError(f"`{source.entry}` is not a Triton kernel", shown(source.files[0]), remedy)
        self.jit = function
        self._file = function.fn.__code__.co_filename
        lines, first = function.raw_src, function.starting_line_number
        line = first + next(number for number, text in enumerate(lines) if text.lstrip().startswith("def "))
        self.place = f"{shown(self._file)}:{line}"
        if function.is_gluon():
            raise Unsupported("Gluon kernels are not compiled", self.place, "Declare its PTX as a ptx_kernel.")
        self._tuner = next((each for each in self._decorators if isinstance(each, Autotuner)), None)
        self._formals = {formal.name: formal for formal in function.params}
        self._heuristics = {
            name: rule
            for each in self._decorators
            if isinstance(each, Heuristics)
            for name, rule in each.values.items()
        }

    def configs(self) -> list[dict[str, str]]:
        return [
            {name: self._expression(name, value) for name, value in _values_of(config).items()}
            for config in (self._tuner.configs if self._tuner else ())
        ]

    def _expression(self, name: str, value: Any) -> str:
        try:
            return attributes.constant(f'"{value}"' if isinstance(value, str) else value)
        except InputError:
            remedy = "List the configs to check in `configs`."
            raise Unsupported(f"a config's `{name}` is a {type(value).__name__}", self.place, remedy) from None

    def prunes(self, call: Call) -> bool:
        tuner = self._tuner
        if tuner is None or not tuner.early_config_prune or len(tuner.configs) == 1:
            return False
        declared, keywords = self._matched(call)
        wanted = {name: _for_triton(value) for name, value in call.config.items()}
        known = {name: value for name, value in self._known(declared, keywords).items() if name not in wanted}
        outer = self._decorators[: self._decorators.index(tuner)]
        for name, rule in (item for each in outer for item in each.values.items()):
            known[name] = self._users(f"the heuristic `{name}`", rule, dict(known))
        # A launch may pass an argument by position or by keyword, and the function looks where it expects it.
        further = {name: value for name, value in known.items() if name not in declared}
        prune = tuner.early_config_prune
        takes_more = any(each.kind == each.VAR_KEYWORD for each in inspect.signature(prune).parameters.values())
        kept = self._users("`early_config_prune`", prune, tuner.configs, known, **(known if takes_more else further))
        return wanted in map(_values_of, tuner.configs) and wanted not in map(_values_of, kept)

    def bind(self, call: Call) -> Binding:
        declared, keywords = self._matched(call)
        known = self._known(declared, keywords)
        for name, rule in self._heuristics.items():
            known[name] = self._users(f"the heuristic `{name}`", rule, dict(known))
        free = {name: _unremarkable(each) for name, each in declared.items() if name not in known}
        binder = create_function_from_signature(self.jit.signature, self.jit.params, self.backend)
        given = {name: value for name, value in (known | free).items() if name in self._formals}
        try:
            arguments, specialization, _ = binder(**given)
        except (TypeError, OverflowError) as error:
            raise InputError(f"Triton cannot take these arguments: {error}", self.place) from None
        parameters = []
        for (name, value), (kind, _) in zip(arguments.items(), specialization, strict=True):
            if kind != "constexpr":
                parameters.append(self._compiled(declared.get(name), name, kind, None if name in free else value))
        options = {name: value for name, value in known.items() if name in _OPTIONS or name not in self._formals}
        settled = {name: value for name, value in {**arguments, **options}.items() if name not in declared}
        numbers = {name: value for name, value in settled.items() if isinstance(value, int | float)}
        return Binding(arguments, specialization, {"debug": self.jit.debug, **options}, parameters, numbers)

    def _compiled(self, declared: Parameter | None, name: str, kind: Any, value: Any) -> tuple[str, str, Any]:
        if isinstance(declared, Buffer) and str(kind).startswith("*"):
            return declared.name, "", None
        if isinstance(declared, Buffer) or kind not in _FROM_TRITON:
            raise InputError(f"`{name}` would be passed as {kind}", self.place, "Check the order of `args`.")
        return declared.name if declared else f"Triton's {name}", _FROM_TRITON[kind], value

    def _matched(self, call: Call) -> tuple[dict[str, Parameter], dict[str, ConstantValue]]:
        """By the kernel's names for them: the declared arguments, and every other value."""
        keywords = {**call.keywords, **call.config}
        for name in keywords:
            if name not in self._formals and name not in _OPTIONS:
                raise InputError(f"the kernel has no parameter `{name}`", self.place, suggest(name, self._formals))
        declared = {each.name: each for each in call.parameters if each.name in self._formals}
        for name in declared.keys() & {*keywords, *self._heuristics}:
            raise InputError(f"`{name}` is in `args`, but is also set as a constant", self.place, "Remove it from one.")
        waiting = []
        for name, formal in self._formals.items():
            if name in keywords or name in declared or name in self._heuristics:
                continue
            if formal.is_constexpr and name in call.sizes:
                keywords[name] = constant_value(name, call.sizes)
            elif not (formal.is_constexpr and formal.has_default):
                waiting.append(name)
        others = [each for each in call.parameters if each.name not in declared]
        self._check_count(waiting, others)
        return declared | dict(zip(waiting, others, strict=False)), keywords

    def _check_count(self, waiting: list[str], others: list[Parameter]) -> None:
        required = [name for name in waiting if not self._formals[name].has_default]
        if len(required) <= len(others) <= len(waiting):
            return
        if len(others) < len(required) and (unset := [name for name in required if self._formals[name].is_constexpr]):
            remedy = f'Add constants = {{"{unset[0]}": ...}}.'
            raise InputError(f"the tl.constexpr parameter `{unset[0]}` has no value", self.place, remedy)
        runtime = [name for name, formal in self._formals.items() if not formal.is_constexpr]
        difference = len(others) - len(waiting if len(others) > len(waiting) else required)
        message = f"`args` has {counted(abs(difference), 'argument')} too {'many' if difference > 0 else 'few'}"
        raise InputError(message, self.place, f"List one for each of {', '.join(runtime)}.")

    def _known(self, declared: Mapping[str, Parameter], keywords: Mapping[str, ConstantValue]) -> dict[str, Any]:
        """Everything but the free scalars, which a heuristic must not depend on."""
        known = {name: _for_triton(value) for name, value in keywords.items()}
        for name, parameter in declared.items():
            if isinstance(parameter, Null):
                known[name] = None
            elif self._formals[name].is_constexpr and getattr(parameter, "value", None) is None:
                remedy = f'Add constants = {{"{name}": ...}}, and check the order of `args`.'
                raise InputError(f"`{parameter.name}` falls on the tl.constexpr parameter `{name}`", self.place, remedy)
            elif isinstance(parameter, Buffer):
                _spelt(dtypes.name_of(parameter.dtype))
                known[name] = _Tensor(parameter.whole or parameter)
            elif not isinstance(parameter, Scalar):
                raise Unsupported(f"`{parameter.name}` is a struct, and tuple arguments are not modelled", self.place)
            elif parameter.value is not None:
                known[name] = bool(parameter.value) if parameter.dtype == dtypes.PRED else parameter.value
        return known

    def _users(self, what: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except KernvetError:
            raise
        except Exception as error:
            failure = user_error(error, self._file, what)
            if isinstance(error, KeyError) and error.args and error.args[0] in self._formals:
                remedy = f"Give `{error.args[0]}` a fixed value in `args` or `constants`."
                raise InputError(f"{what} needs the value of `{error.args[0]}`", failure.place, remedy) from None
            raise failure from None


def _values_of(config: Any) -> dict[str, Any]:
    return {name: value for name, value in config.all_kwargs().items() if (name, value) not in _USUAL_OPTIONS.items()}


def _spelt(type_name: str) -> str:
    if type_name not in _IN_TRITON:
        raise InputError(f"Triton has no type like {type_name}", "args", f"Choose from {', '.join(_IN_TRITON)}.")
    return _IN_TRITON[type_name]


def _for_triton(value: ConstantValue) -> Any:
    return tl.str_to_ty(_spelt(value.name), None) if isinstance(value, TypeName) else value


def _unremarkable(scalar: Parameter) -> int | float:
    assert isinstance(scalar, Scalar)
    return 0.5 if dtypes.is_float(scalar.dtype) else _UNREMARKABLE.get(dtypes.name_of(scalar.dtype), 3)
