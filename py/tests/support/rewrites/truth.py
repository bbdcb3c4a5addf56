"""Whether a kernel is really wrong, from real runs and float64 alone: nothing here uses kernvet's error bounds."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import ml_dtypes
import numpy as np

import kernvet
from kernvet import executors
from kernvet.frontends.jax.arguments import Call, Request, results_by_name
from kernvet.frontends.program import Program
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.kernel import Language
from kernvet.support.deadlines import Deadline
from kernvet.support.user_code import load_function
from support.rewrites import float64
from support.rewrites.inputs import Inputs, draws
from support.rewrites.subjects import Subject, with_text

# In multiples of a cell's usual error.
WRONG_FROM = 100
RIGHT_UP_TO = 4
# In multiples of what a rounding to the output's type after every operation does to a cell.
_FEW_ROUNDINGS = 8
# An input that gives a larger result is no ordinary one: the lowest float is then a factor, and not a mask.
_LARGEST_RESULT = 2.0**64
_NOISY_SAMPLES = 4
_SECONDS_A_RUN = 30

Outputs = dict[str, np.ndarray]
# Gives the result in float64, results that err as the reference does in its own types, and as it would in the outputs'.
Reference = Callable[[Inputs], tuple[Outputs, list[Outputs], list[Outputs]]]


@dataclass(frozen=True)
class Error:
    """A kernel's worst, in multiples of the cell's usual error."""

    # Over the cells where the reference has a meaningful value, and over all where it is finite.
    meaningful: float = 0
    anywhere: float = 0
    # The cell or the fault, and the inputs, of the first.
    description: str = ""
    inputs: Inputs | None = None


@dataclass(frozen=True)
class _Expected:
    value: np.ndarray
    usual_error: np.ndarray
    is_meaningful: np.ndarray
    # With every operation rounded to the output's type. Far above the usual error where a 16-bit result cancels.
    coarse_error: np.ndarray


class GroundTruth:
    def __init__(self, subject: Subject, seed: int, folder: Path) -> None:
        is_jax = subject.kernel.reference.language == Language.JAX
        reference = _jax_reference(subject) if is_jax else _c_reference(subject, folder)
        self._draws: list[tuple[str, Inputs, dict[str, _Expected]]] = []
        # The original's error, beside the reference's alone.
        self.original = Error()
        program = subject.loaded(subject.kernel)
        for name, inputs in draws(subject.kernel, subject.case, seed):
            exact, rounded, coarse = reference(inputs)
            if any((np.abs(each[np.isfinite(each)]) > _LARGEST_RESULT).any() for each in exact.values()):
                continue
            expected = {each.name: _expected(each, exact, rounded, coarse) for each in subject.case.outputs}
            try:
                outputs = _run(program, inputs)
            except _Fault as fault:
                raise kernvet.Unsupported(f"it faults as written ({name}: {fault})") from None
            self.original = _worse(self.original, name, inputs, expected, outputs)
            for output, cells in expected.items():
                own = _distance(outputs[output], cells.value)
                expected[output] = replace(cells, usual_error=np.maximum(cells.usual_error, own))
            self._draws.append((name, inputs, expected))

    def error_of(self, program: Program, only_rounds: bool = False) -> Error:
        """Stops at the first input that shows the kernel to be wrong.

        A few more roundings at the output's precision are no fault, which `only_rounds` allows for.
        """
        error = Error()
        for name, inputs, expected in self._draws:
            try:
                error = _worse(error, name, inputs, expected, _run(program, inputs), only_rounds)
            except _Fault as fault:
                return Error(math.inf, math.inf, f"{name}: {fault}", inputs)
            if error.meaningful >= WRONG_FROM:
                break
        return error


class _Fault(Exception):
    """A race, a stray access or a crash."""


def _run(program: Program, inputs: Inputs) -> Outputs:
    """Not `kernvet.run`, which would compile a Triton or JAX kernel again for each input."""
    outcome = executors.execute(program, inputs, Deadline.after(_SECONDS_A_RUN))
    if outcome.faults:
        raise _Fault(outcome.faults[0].kind)
    return {each.name: np.array(outcome.outputs[each.name]) for each in program.case.outputs}


@np.errstate(all="ignore")
def _distance(values: np.ndarray, exact: np.ndarray) -> np.ndarray:
    distance = np.abs(values.astype(np.float64).reshape(exact.shape) - exact)
    return np.where(np.isfinite(distance), distance, np.inf)


@np.errstate(all="ignore")
def _expected(output: Buffer, results: Outputs, rounded: list[Outputs], coarse: list[Outputs]) -> _Expected:
    exact, dtype = results[output.name].astype(np.float64), output.dtype
    error, coarse_error = (
        np.max([_distance(run[output.name], exact) for run in runs], axis=0) for runs in (rounded, rounded + coarse)
    )
    if not dtypes.is_float(dtype):
        return _Expected(exact, error + 1 / (2 * WRONG_FROM), error == 0, error)
    info, size = ml_dtypes.finfo(dtype), np.where(np.isfinite(exact), np.abs(exact), 0)
    # Subnormals of f32's range may be flushed.
    least = max(float(info.smallest_subnormal), min(float(info.tiny), float(np.finfo(np.float32).tiny)))
    is_meaningful = error <= np.maximum(size, np.median(size)) / 8 + least
    return _Expected(exact, np.maximum(error, size * float(info.eps) / 2 + least), is_meaningful, coarse_error)


@np.errstate(all="ignore")
def _worse(
    error: Error, name: str, inputs: Inputs, expected: dict[str, _Expected], outputs: Outputs, only_rounds: bool = False
) -> Error:
    for output, cells in expected.items():
        got = outputs[output].reshape(cells.value.shape)
        distance, allowed = _distance(got, cells.value), cells.coarse_error if only_rounds else 0
        ratio = np.where(np.isfinite(cells.usual_error), distance / cells.usual_error, 0)
        anywhere = np.fmin(ratio, distance / allowed).max()
        error = replace(error, anywhere=max(error.anywhere, float(anywhere)))
        ratio = np.where(cells.is_meaningful & (distance > _FEW_ROUNDINGS * allowed), ratio, 0)
        cell = np.unravel_index(ratio.argmax(), ratio.shape)
        if ratio[cell] > error.meaningful:
            description = (
                f"{name}: {output}{list(map(int, cell))} is {float(got[cell]):.9g}, "
                f"not {cells.value[cell]:.9g} ± {cells.usual_error[cell]:.2g}"
            )
            error = Error(float(ratio[cell]), error.anywhere, description, inputs)
    return error


def _jax_reference(subject: Subject) -> Reference:
    kernel, case = subject.kernel, subject.case
    function = kernel.reference.function or load_function(kernel.reference.src, kernel.reference.entry)
    request = Request(case, True, kernel.bind)
    call = Call(function, request, subject.name)
    names, outputs = [each.name for each in case.inputs], [each.name for each in case.outputs]
    has_64_bits = any(each.dtype.itemsize == 8 for each in case.buffers)

    def flat(*arguments: jax.Array) -> list[jax.Array]:
        results = results_by_name(request, call(dict(zip(names, arguments, strict=True)), False), subject.name)
        return [results[name] for name in outputs]

    with jax.enable_x64(has_64_bits):
        shapes = [jax.ShapeDtypeStruct(getattr(each, "shape", ()), each.dtype) for each in case.inputs]
        wide, narrow = float64.widened(jax.make_jaxpr(flat)(*shapes)), jax.jit(flat)

    floats = [each for each in case.outputs if dtypes.is_float(each.dtype)]
    epsilons = {each.name: float(ml_dtypes.finfo(each.dtype).eps) for each in floats if each.dtype.itemsize < 4}
    samples = range(1, 1 + _NOISY_SAMPLES)

    def reference(inputs: Inputs) -> tuple[Outputs, list[Outputs], list[Outputs]]:
        arguments = [inputs[name] for name in names]
        with jax.enable_x64(has_64_bits):
            own = list(map(np.asarray, narrow(*arguments)))
        runs = [*(wide(arguments, sample) for sample in (0, *samples)), own]
        exact, *rounded = (dict(zip(outputs, run, strict=True)) for run in runs)
        coarse = [
            exact | {name: wide(arguments, sample, eps)[outputs.index(name)] for name, eps in epsilons.items()}
            for sample in samples
        ]
        return exact, rounded, coarse

    return reference


def _c_reference(subject: Subject, folder: Path) -> Reference:
    """A reference in C or CUDA is widened in its text. The noise is then that of its inputs."""
    narrow = subject.kernel.reference
    wide = with_text(narrow, re.sub(r"\bfloat\b", "double", narrow.src.read_text()), folder / "float64")
    wide = replace(wide, args=tuple(re.sub(r"\bf32\b", "f64", each) for each in wide.args))
    wide_sizes = {name: "f64" if value == "f32" else value for name, value in subject.sizes.items()}
    rng = np.random.default_rng(0)

    def run_wide(inputs: Inputs, noise: float) -> Outputs:
        inputs = {
            name: each.astype(np.float64) * (1 + noise * rng.uniform(-1, 1, each.shape))
            if each.dtype == np.float32
            else each
            for name, each in inputs.items()
        }
        return kernvet.run(wide, inputs, sizes=wide_sizes)

    def reference(inputs: Inputs) -> tuple[Outputs, list[Outputs], list[Outputs]]:
        noisy = [run_wide(inputs, 2**-24) for _ in range(_NOISY_SAMPLES)]
        return run_wide(inputs, 0), [*noisy, kernvet.run(narrow, inputs, sizes=subject.sizes)], []

    return reference
