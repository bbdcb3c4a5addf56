"""Passes declared arguments through a kernel's decorators and Triton's own binder, as a launch would."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from triton import knobs
from triton.runtime import Autotuner, Heuristics, JITFunction
from triton.runtime.jit import create_function_from_signature

from kernvet.frontends.triton import wrappers
from kernvet.frontends.triton.arguments import Compiled, compiled, for_constant, for_parameter, is_free
from kernvet.frontends.triton.request import Call, Source
from kernvet.spec import attributes
from kernvet.spec.case import Buffer, Parameter, leaves
from kernvet.spec.constants import ConstantValue, constant_value
from kernvet.support.errors import InputError, KernvetError, Unsupported
from kernvet.support.text import counted, shown, suggest
from kernvet.support.user_code import user_error

_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz"),
    *("debug", "sanitize_overflow", "launch_pdl", "launch_cooperative_grid"),
)
_USUAL_OPTIONS = {"num_ctas": 1}


@dataclass(frozen=True)
class Binding:
    arguments: Mapping[str, Any]
    specialization: list[Any]
    keywords: Mapping[str, Any]
    parameters: list[Compiled]
    # What heuristics and defaults settled, for the grid.
    values: dict[str, int | float]

    @property
    def key(self) -> str:
        return repr((self.specialization, sorted(self.keywords.items())))


class Entry:
    def __init__(self, function: Any, source: Source, backend: Any) -> None:
        self.backend = backend
        *outer, function = wrappers.layers(function)
        self._decorators = [each for each in outer if isinstance(each, Autotuner | Heuristics)]
        if not isinstance(function, JITFunction):
            remedy = "Name the function under @triton.jit, not the one that launches it, and unset TRITON_INTERPRET."
            raise InputError(f"`{source.entry}` is not a Triton kernel", shown(source.files[0]), remedy)
        self.jit = function
        self._file = function.fn.__code__.co_filename
        self.place = "{}:{}".format(*wrappers.definition(function))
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
        wanted = {name: for_constant(value) for name, value in call.config.items()}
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
        free = {name: for_parameter(each, call.examples) for name, each in declared.items() if name not in known}
        binder = create_function_from_signature(self.jit.signature, self.jit.params, self.backend)
        given = {name: value for name, value in (known | free).items() if name in self._formals}
        try:
            arguments, specialization, _ = binder(**given)
        except (TypeError, OverflowError) as error:
            raise InputError(f"Triton cannot take these arguments: {error}", self.place) from None
        parameters: list[Compiled] = []
        for (name, value), (kind, _) in zip(arguments.items(), specialization, strict=True):
            if kind != "constexpr":
                parameters += compiled(declared.get(name), name, kind, value, self.backend.target.arch)
        options = {name: value for name, value in known.items() if name in _OPTIONS or name not in self._formals}
        settled = {name: value for name, value in {**arguments, **options}.items() if name not in declared}
        numbers = {name: value for name, value in settled.items() if isinstance(value, int | float)}
        options["debug"] = options.get("debug", self.jit.debug) or knobs.runtime.debug
        return Binding(arguments, specialization, options, parameters, numbers)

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
        known = {name: for_constant(value) for name, value in keywords.items()}
        for name, parameter in declared.items():
            if self._formals[name].is_constexpr and not _is_constant(parameter):
                remedy = f'Add constants = {{"{name}": ...}}, and check the order of `args`.'
                raise InputError(f"`{parameter.name}` falls on the tl.constexpr parameter `{name}`", self.place, remedy)
            if not is_free(parameter):
                known[name] = for_parameter(parameter, {})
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


def _is_constant(parameter: Parameter) -> bool:
    return not any(isinstance(leaf, Buffer) or is_free(leaf) for leaf in leaves((parameter,)))
