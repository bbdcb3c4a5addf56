"""What the worker is asked, and what it answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernvet.frontends.pytorch.trace import Trace
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.support.errors import InputError, Undecided
from kernvet.support.text import suggest

# Sizes that the worker reads: which of each autotuner's configs to use, counted from 1, and how one input is laid out.
CONFIG, LAYOUT = "config", "layout"
LAYOUTS = ("transposed", "sliced", "unaligned", "broadcast")
# In place of an input's name, for a layout of all upstream gradients.
UPSTREAM = "upstream"
# The number of cases that the configs make, and whether those are all combinations of several autotuners' configs.
CONFIGS, COMBINED = "configs", "combined"
# Is 0 in the case that takes no gradients, as inference does.
GRAD = "grad"
GRADIENT = ".grad"
_MOST_COMBINATIONS = 64


@dataclass(frozen=True)
class Problem:
    """A file with KernelBench's `Model`, `get_inputs` and `get_init_inputs`, and values for some of its integers."""

    path: Path
    sizes: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Source:
    """A function in a file, or a pickled one."""

    name: str
    path: Path | None = None
    entry: str = ""
    imports: tuple[Path, ...] = ()
    pickled: bytes = b""
    # How to build `entry`, if that is a class.
    problem: Problem | None = None


@dataclass(frozen=True)
class Tie:
    """A parameter of a module as an input, and its names in the module, if that has it, and in the reference."""

    buffer: Buffer
    ours: str | None
    theirs: str
    has_gradient: bool


@dataclass(frozen=True)
class Ties:
    free: tuple[Tie, ...] = ()
    # The parameters that must keep their initial values, and for each whether those are all the same.
    held: Mapping[str, bool] = field(default_factory=dict)

    def doubt(self, takes_gradients: bool) -> str:
        """Why agreement at those values would say too little."""
        for name, is_uniform in self.held.items():
            if is_uniform or takes_gradients:
                lost = "its gradient was not checked" if takes_gradients else "it was tried only at its initial value"
                remedy = "Give it the reference's name and shape."
                return str(Undecided(f"`{name}` cannot be paired with one tensor of the module, so {lost}", "", remedy))
        return ""


@dataclass(frozen=True)
class Request:
    source: Source
    case: Case
    is_reference: bool = False
    # For the reference of a kernel in another language, which takes its arguments by name.
    bind: Mapping[str, str] | None = None
    ties: tuple[Tie, ...] = ()
    # For the generators of random numbers. With none, it follows from the inputs.
    seed: int | None = None
    # Whether to compute in float64, whatever types the function asks for.
    is_wide: bool = False

    @property
    def parameter_keys(self) -> dict[str, str | None]:
        return {each.buffer.name: each.theirs if self.is_reference else each.ours for each in self.ties}

    def with_own_parameters(self) -> "Request":
        tied = self.parameter_keys
        kept = tuple(each for each in self.case.parameters if each.name.removesuffix(GRADIENT) not in tied)
        return replace(self, case=replace(self.case, parameters=kept), ties=())


@dataclass(frozen=True)
class Description:
    """What an example stands for."""

    args: list[str]
    layouts: list[str]
    # By each size in `args`, the example's length and then others to try.
    lengths: dict[str, list[int]]
    values: dict[str, Array]


@dataclass
class Answer:
    outputs: dict[str, Array] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # By output, the last line to write to it.
    writers: dict[str, Site] = field(default_factory=dict)
    launches: int = 0
    # By autotuner, the number that it had to choose from.
    configs: list[int] = field(default_factory=list)
    # Whether it has raised on purpose, as soon as a branch was forced.
    refuses: bool = False
    # Whether it has drawn random numbers, which it may not have used.
    has_drawn: bool = False
    trace: Trace | None = None

    @property
    def config_cases(self) -> tuple[int, bool]:
        """How many the configs make, and whether those have every combination."""
        most, product = max(self.configs, default=1), math.prod(self.configs)
        return (product, True) if product <= max(most, _MOST_COMBINATIONS) else (most, False)


def with_gradients(case: Case, names: tuple[str, ...]) -> Case:
    """`y.grad` is an input for each output y of floats, and `x.grad` an output for each x that is named."""
    if not names:
        return case
    floats = {each.name: each for each in case.buffers if dtypes.is_float(each.dtype)}
    inputs = [name for name, each in floats.items() if each.role == Role.IN]
    for name in names:
        if name not in inputs:
            raise InputError(f"`{name}` is not an `in` argument of floats", "grad", suggest(name, inputs))
    upstream = [_gradient_of(each, Role.IN) for each in floats.values() if each.role == Role.OUT]
    if not upstream:
        raise InputError("there is no `out` argument of floats to take gradients of", "grad", "Remove `grad`.")
    gradients = (_gradient_of(floats[name], Role.OUT) for name in names)
    return replace(case, parameters=(*case.parameters, *upstream, *gradients))


def _gradient_of(buffer: Buffer, role: Role) -> Buffer:
    return Buffer(buffer.name + GRADIENT, role, buffer.dtype, buffer.shape)
