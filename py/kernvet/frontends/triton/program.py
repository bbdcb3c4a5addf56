"""A Triton kernel at one choice of sizes: its PTX, and the way from the declared arguments to the compiled ones."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kernvet.frontends import line_tables
from kernvet.frontends.program import Composite, Launcher, Program
from kernvet.frontends.ptx import PtxProgram, parse
from kernvet.frontends.triton.build import Build
from kernvet.frontends.triton.request import Call
from kernvet.spec import dtypes, expressions, sizes
from kernvet.spec.arguments import parse_arguments
from kernvet.spec.case import Buffer, Case, Null, Parameter, Role, Scalar, leaves
from kernvet.spec.constants import ConstantValue, constant_value
from kernvet.spec.declare import check_names_differ
from kernvet.spec.errors import InputError
from kernvet.spec.evaluate import Scope, integer, placed
from kernvet.spec.kernel import Kernel
from kernvet.spec.parameters import with_fixed_scalars
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome

_WARP = 32


def configured(kernel: Kernel) -> Kernel:
    if kernel.configs:
        return kernel
    kernel = replace(kernel, configs=tuple(Build(kernel).ask("autotuned")))
    check_names_differ(kernel, "@triton.autotune")
    return kernel


def cases(kernel: Kernel, seed: int) -> list[Case]:
    """Less those whose config the autotuner's `early_config_prune` rules out."""
    kernel = configured(kernel)
    found = sizes.cases(kernel, seed)
    if not kernel.configs:
        return found
    pruned = Build(kernel).ask("pruned", *(_call(kernel, case) for case in found))
    if all(pruned):
        raise InputError("`early_config_prune` leaves no config at these sizes", kernel.name, "Use other sizes.")
    return [case for case, is_pruned in zip(found, pruned, strict=True) if not is_pruned]


class TritonProgram(Composite):
    """The PTX lacks the arguments that were folded into it, and has two that Triton's launcher adds."""

    def __init__(self, kernel: Kernel, case: Case, compiled: PtxProgram) -> None:
        self.kernel = kernel
        self.case = case
        self._compiled = compiled

    @property
    def parts(self) -> tuple[Program, ...]:
        return (self._compiled,)

    def run(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> Outcome:
        given = {}
        for each in self._compiled.case.inputs:
            value = inputs[each.name]
            given[each.name] = value if value.dtype == each.dtype else domain.convert(value, each.dtype)
        return launch(self._compiled, given)


def load(kernel: Kernel, case: Case) -> TritonProgram:
    kernel = configured(kernel)
    build, call = Build(kernel), _call(kernel, case)
    built = build.ask("compiled", call)
    case = replace(
        case,
        grid=sizes.dimensions("grid", kernel.grid, {**_scope(kernel, case), **built["values"]}, case.name),
        block=(built["warps"] * _WARP, 1, 1),
        shared_bytes=built["shared"],
    )

    def marked() -> str | None:
        text = build.ask("marked", call) if built["calls_library"] else None
        return text and line_tables.with_files(text, build.names)

    module = parse(line_tables.with_files(built["ptx"], build.names), f"{kernel.name}.ptx")
    launch = replace(case, parameters=_compiled_parameters(case, built))
    return TritonProgram(kernel, case, PtxProgram(kernel, launch, module, built["symbol"], marked))


def _scope(kernel: Kernel, case: Case) -> Scope:
    return with_fixed_scalars(parse_arguments(kernel.args or ()), case.sizes, case.name)


def _call(kernel: Kernel, case: Case) -> Call:
    scope = _scope(kernel, case)

    def values(attribute: str, texts: Mapping[str, str]) -> dict[str, ConstantValue]:
        with placed(attribute, case=case.name):
            return {name: constant_value(text, scope) for name, text in texts.items()}

    keywords = values("constants", kernel.constants)
    for name, text in (("num_warps", kernel.num_warps), ("num_stages", kernel.num_stages)):
        if text:
            with placed(name, text, case.name):
                keywords[name] = integer(expressions.parse(text), scope, "this", least=0)
    config = values("configs", sizes.config_at(kernel, case.sizes))
    return Call(case.parameters, keywords, config, dict(sorted(case.sizes.items())))


def _compiled_parameters(case: Case, built: Mapping[str, Any]) -> tuple[Parameter, ...]:
    declared = {parameter.name: parameter for parameter in leaves(case.parameters)}
    parameters: list[Parameter] = []
    for name, type_name, value in built["parameters"]:
        parameters.append(Scalar(name, dtypes.BY_NAME[type_name], value) if type_name else declared[name])
    scratch = built["scratch"] * math.prod(case.grid)
    hidden = "Triton's scratch"
    parameters.append(Buffer(hidden, Role.SCRATCH, dtypes.U8, (scratch,)) if scratch else Null(hidden))
    return (*parameters, Null("Triton's profile"))
