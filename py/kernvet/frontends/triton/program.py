"""A Triton kernel at one choice of sizes: its PTX, and the way from the declared arguments to the compiled ones."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kernvet import ptx
from kernvet.frontends.program import Composite, Launcher, Program
from kernvet.frontends.ptx import line_tables, ptxas
from kernvet.frontends.ptx.program import PtxProgram, parse
from kernvet.frontends.scalar_classes import DIVISOR, Classes, class_of, classes_of
from kernvet.frontends.triton.build import Build, assembler
from kernvet.frontends.triton.request import Call
from kernvet.spec import dtypes, expressions, sizes
from kernvet.spec.arguments import parse_arguments
from kernvet.spec.case import Buffer, Case, Null, Parameter, Role, Scalar, TensorMap, leaves
from kernvet.spec.constants import ConstantValue, constant_value
from kernvet.spec.declare import check_names_differ
from kernvet.spec.dtypes import S64, U32, U64
from kernvet.spec.evaluate import Scope, integer, placed
from kernvet.spec.kernel import Kernel
from kernvet.spec.parameters import with_fixed_scalars
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.tensor_maps import SWIZZLES, TENSOR_MAP
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.outcome import Outcome

_WARP = 32
_MOST_PRECOMPILED = 27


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


class _Variant(Composite):
    """The code for one class of each free integer. Its PTX lacks the arguments that were folded into it."""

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


class _Refused(Composite):
    """Values for which the kernel does not compile, so that their launch raises."""

    def __init__(self, kernel: Kernel, case: Case, error: InputError, examples: Mapping[str, int]) -> None:
        self.kernel = kernel
        self.case = case
        self.error = error
        self._values = ", ".join(f"{name} = {value}" for name, value in examples.items())

    @property
    def parts(self) -> tuple[Program, ...]:
        return ()

    def run(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> Outcome:
        fault = Finding(kind=Kind.CRASH, message=self.error.message)
        file, _, line = self.error.place.rpartition(":")
        if line.isdigit():
            fault.sites.add(role="at", file=file, line=int(line))
        fault.details.append(f"for values like {self._values}")
        fault.details.append("Triton makes a constant of an integer that is 1, and narrows one that fits in 32 bits.")
        return Outcome(faults=[fault])


class TritonProgram(Composite):
    """Compiles for the values of its free integers as they come, as Triton's JIT does."""

    def __init__(self, kernel: Kernel, case: Case) -> None:
        self.kernel = kernel
        self.case = case
        self._build, self._call = Build(kernel), _call(kernel, case)
        self._free = _free_integers(case)
        self._variants: dict[tuple[int, ...], Composite] = {}
        self._by_code: dict[str, _Variant] = {}
        narrow = {each.name: classes_of(each.dtype)[0] for each in self._free}
        self._usual = first = self._variant(narrow)
        if isinstance(first, _Refused):
            # A kernel that is only ever given wide values need not compile for others.
            wide = {each.name: class_of(2**31 + 1, each.dtype) for each in self._free if each.dtype in (S64, U32, U64)}
            self._usual = self._variant(narrow | wide)
            if isinstance(self._usual, _Refused):
                raise first.error
        self.case = self._usual.case

    @property
    def parts(self) -> tuple[Program, ...]:
        return self._usual.parts

    def specialized_scalars(self) -> frozenset[str]:
        return frozenset(each.name for each in self._free)

    def specialized(self, classes: Classes) -> Program:
        return self._variant(classes) if self.specialized_scalars() <= classes.keys() else self

    def constants(self) -> tuple[float, ...]:
        return (*super().constants(), *([float(DIVISOR)] if self._free else []))

    def precompile(self) -> None:
        choices = itertools.product(*(classes_of(each.dtype) for each in self._free))
        for chosen in itertools.islice(choices, _MOST_PRECOMPILED):
            self._variant({scalar.name: each for scalar, each in zip(self._free, chosen, strict=True)}).precompile()

    def run(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> Outcome:
        classes = {}
        for each in self._free:
            if isinstance(value := domain.settle(inputs[each.name]), Abstract):
                message = f"Triton compiles for the value of `{each.name}`, which is not known here"
                raise Undecided(message, self.kernel.name, "Fix it, or give it the same type in every declaration.")
            classes[each.name] = class_of(int(value), each.dtype)
        return self._variant(classes).run(domain, inputs, launch)

    def _variant(self, classes: Classes) -> Composite:
        examples = {each.name: classes[each.name].example for each in self._free}
        if (key := tuple(examples.values())) not in self._variants:
            call = replace(self._call, examples=examples)
            try:
                built = self._build.ask("compiled", call)
            except InputError as error:
                self._variants[key] = _Refused(self.kernel, self.case, error.detached(), examples)
            else:
                # Many classes compile to the same code, which then needs one proof.
                if (code := repr(built)) not in self._by_code:
                    self._by_code[code] = self._loaded(call, built)
                self._variants[key] = self._by_code[code]
        return self._variants[key]

    def _loaded(self, call: Call, built: Mapping[str, Any]) -> _Variant:
        kernel, case, build = self.kernel, self.case, self._build
        x, y, z = sizes.dimensions("grid", kernel.grid, {**_scope(kernel, case), **built["values"]}, case.name)
        case = replace(
            case,
            grid=(x * built["blocks"], y, z),
            cluster=(built["blocks"], 1, 1) if built["blocks"] > 1 else None,
            block=(built["warps"] * _WARP, 1, 1),
            shared_bytes=built["shared"],
        )

        def marked() -> str | None:
            text = build.ask("marked", call) if built["calls_library"] else None
            return text and line_tables.with_files(text, build.names)

        module = parse(line_tables.with_files(built["ptx"], build.names), f"{kernel.name}.ptx")
        launch = replace(case, parameters=_compiled_parameters(case, built))
        # The other classes differ from the first in little that ptxas could mind.
        tool = None if self._by_code else assembler(module.capability)
        registers = ptxas.registers_used(tool, module, built["symbol"]) if tool else 0
        # The autotuner passes over a config that does not fit, which may suit another GPU.
        if not kernel.configs:
            ptx.check_resources(module, built["symbol"], launch, registers)
        compiled = PtxProgram(kernel, launch, module, built["symbol"], marked)
        compiled.is_cooperative, compiled.starts_early = built["is_cooperative"], built["starts_early"]
        return _Variant(kernel, case, compiled)


def load(kernel: Kernel, case: Case) -> TritonProgram:
    return TritonProgram(configured(kernel), case)


def _free_integers(case: Case) -> list[Scalar]:
    return [each for each in case.scalars if each.value is None and each.dtype.kind in "iu"]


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
    """Triton's launcher adds the last two."""
    declared = {parameter.name: parameter for parameter in leaves(case.parameters)}
    parameters: list[Parameter] = []
    layouts = iter(built["tensor_maps"])
    for name, type_name, value in built["parameters"]:
        if type_name == TENSOR_MAP:
            parameters.append(_mapped(declared[name], next(layouts)))
        else:
            parameters.append(Scalar(name, dtypes.BY_NAME[type_name], value) if type_name else _plain(declared[name]))
    scratch = built["scratch"] * math.prod(case.grid)
    hidden = "Triton's scratch"
    parameters.append(Buffer(hidden, Role.SCRATCH, dtypes.U8, (scratch,)) if scratch else Null(hidden))
    return (*parameters, Null("Triton's profile"))


def _mapped(buffer: Parameter, layout: Mapping[str, Any]) -> Buffer:
    """Triton chooses the box and the swizzle."""
    assert isinstance(buffer, Buffer)
    if layout["fp4_padded"]:
        raise Unsupported(f"`{buffer.name}` is a tensor map that pads its elements, which is not modelled")
    return replace(buffer, tensor_map=TensorMap(tuple(layout["block_size"]), SWIZZLES[layout["swizzle"]]))


def _plain(parameter: Parameter) -> Parameter:
    """Before sm_90 a tensor descriptor starts with a pointer."""
    return replace(parameter, tensor_map=None) if isinstance(parameter, Buffer) else parameter
