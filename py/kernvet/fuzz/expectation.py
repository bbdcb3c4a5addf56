"""What a program's outputs may be on given inputs, according to the bounds domain."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernvet.frontends.program import Program
from kernvet.frontends.pytorch.request import GRADIENT
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, Array, DType
from kernvet.spec.kernel import Language
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.bounds import Bounds, Enclosure, taints
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.formats import precision
from kernvet.values.bounds.records import OVERFLOW
from kernvet.values.bounds.sampling import SIGMAS, noisy_domains
from kernvet.values.domain import Value

JUDGED_SHARE = 0.9
_NOISY_RUNS = 8
SHORT_PRECISION = 11


def as_real(value: Value) -> Value:
    """A complex array as its parts, along a last axis of two."""
    if value.dtype.kind != "c" or not isinstance(value, np.ndarray):
        return value
    return np.stack([value.real, value.imag], -1)


@dataclass(frozen=True)
class Expected:
    """One output, in the kernel's type."""

    enclosure: Enclosure
    # The bits of the cells that are certain: a float64 midpoint cannot hold every integer.
    bits: Array
    certain: Array
    # Whether it, or a value that it rests on, was rounded to tf32 or to 16 bits or fewer.
    is_short: bool
    # The cells whose radius is statistical.
    sampled: Array | bool = False

    @property
    def tolerance(self) -> float:
        """The widest radius, relative to the value, that still tells right from wrong."""
        return 2.0**-3 if self.is_short else 2.0**-7

    @cached_property
    def allowance(self) -> Array:
        size = np.abs(self.enclosure.mid)
        usable = np.isfinite(size) & np.isfinite(self.enclosure.radius)
        median = np.median(size[usable]) if usable.any() else 0.0
        return np.asarray(self.tolerance * np.maximum(np.where(usable, size, 0.0), median))

    @cached_property
    def judged(self) -> Array:
        """A result of overflow may have no meaning, so it judges nothing."""
        _, radius, flags = self.enclosure
        if not dtypes.is_float(self.bits.dtype):
            return np.asarray(radius <= 0.5)
        return np.asarray((radius <= self.allowance) & (flags & OVERFLOW == 0))

    def contains(self, got: Array) -> Array:
        mid, radius, _ = self.enclosure
        with np.errstate(all="ignore"):
            value = got.astype(F64)
            inside = (
                (np.abs(value - mid) <= radius) | (value == mid) | np.isinf(radius) | np.isnan(value) & np.isnan(mid)
            )
        return np.asarray(inside) if dtypes.is_float(got.dtype) else np.where(self.certain, got == self.bits, inside)


@dataclass(frozen=True)
class Expectation:
    outputs: Mapping[str, Expected]
    written: Mapping[str, Array]
    # Whether the program computes with floats at all, and the fewest significant bits that it keeps.
    has_floats: bool
    bits: int
    # The taints of whatever left a comparison or an integer in doubt.
    doubts: int
    forbids_short_factors: bool
    overflow_escaped: bool
    work: int

    @property
    def rounds_narrowly(self) -> bool:
        return self.bits < precision(F32)

    @property
    def judged_share(self) -> float:
        masks = [expected.judged for expected in self.outputs.values() if expected.judged.size]
        return min((float(mask.mean()) for mask in masks), default=1.0)


def expect(program: Program, domain: Bounds, inputs: Mapping[str, Value], deadline: Deadline) -> Expectation:
    """Raises Undecided where an address or a loop is in doubt."""
    outcome = program.interpret(domain, inputs, deadline)
    if outcome.faults and not outcome.outputs:
        raise Undecided(f"`{program.kernel.name}` may stop early: {outcome.faults[0].message}")
    values = {name: as_real(value) for name, value in outcome.outputs.items()}
    floats = domain.rounded_types | {value.dtype for value in values.values() if dtypes.is_float(value.dtype)}
    bits = min([domain.narrowest_bits, *map(precision, floats)])
    outputs = {}
    for buffer in program.case.outputs:
        value = values[buffer.name]
        if buffer.dtype.kind != "c":
            value = domain.convert(value, buffer.dtype)
        enclosure = domain.enclose(value)
        flags = np.bitwise_or.reduce(enclosure.flags, None) | domain.doubts
        kept = min(int(taints.fewest_bits(flags, *taints.FIELDS)), output_precision(program, buffer.name, value.dtype))
        outputs[buffer.name] = Expected(enclosure, *domain.known(value), kept <= SHORT_PRECISION)
    facts = domain.doubts, domain.forbids_short_factors, domain.overflow_escaped
    return Expectation(outputs, outcome.written, bool(floats), bits, *facts, domain.work)


def output_precision(program: Program, output: str, dtype: DType) -> int:
    """A gradient has its input's type, but can be no more precise than the results that it is taken of."""
    is_gradient = program.kernel.language is Language.TORCH and output.endswith(GRADIENT)
    upstream = (each for each in program.case.inputs if is_gradient and each.name.endswith(GRADIENT))
    return min(map(precision_of, (dtype, *(each.dtype for each in upstream))))


def precision_of(dtype: DType) -> int:
    """An integer is as exact as any float."""
    return precision(dtype) if dtypes.is_float(dtype) else taints.FULL


def capped(
    sound: Expectation, program: Program, accuracy: Accuracy, inputs: Mapping[str, Array], deadline: Deadline
) -> Expectation:
    """Where a sound radius is too wide to judge by, takes 8 sigma over runs with errors injected, if that is less."""
    runs = (expect(program, domain, inputs, deadline) for domain in noisy_domains(accuracy))
    nominal, samples = next(runs), list(itertools.islice(runs, 2))
    if _is_much_tighter(_narrowed(sound, nominal, samples), sound):
        samples += itertools.islice(runs, _NOISY_RUNS - len(samples))
        return _narrowed(sound, nominal, samples)
    return sound


def _is_much_tighter(new: Expectation, old: Expectation) -> bool:
    return any(
        (4 * new.outputs[name].enclosure.radius < each.enclosure.radius).any() for name, each in old.outputs.items()
    )


def _narrowed(sound: Expectation, nominal: Expectation, samples: list[Expectation]) -> Expectation:
    outputs = {}
    for name, expected in sound.outputs.items():
        centre = nominal.outputs[name].enclosure
        noisy = [sample.outputs[name].enclosure for sample in samples]
        with np.errstate(all="ignore"):
            sigma = np.sqrt(np.mean([(np.abs(each.mid - centre.mid) + each.radius) ** 2 for each in noisy], 0))
        sigma = np.where(np.isfinite(sigma + centre.radius), sigma, np.inf)
        # In a few cells the errors cancel in every run, by chance.
        typical = np.median(sigma[np.isfinite(sigma)]) if np.isfinite(sigma).any() else 0.0
        radius = SIGMAS * np.maximum(sigma, typical)
        better = ~expected.judged & (radius < expected.enclosure.radius)
        if dtypes.is_float(expected.bits.dtype):
            # Noise that float64 itself absorbs does not show that there is none.
            better &= (radius > 0) | np.isinf(expected.enclosure.radius)
        flags = np.bitwise_or.reduce([each.flags for each in (centre, *noisy)])
        parts = zip((centre.mid, radius, flags), expected.enclosure, strict=True)
        enclosure = Enclosure(*(np.where(better, new, old) for new, old in parts))
        is_short = expected.is_short or nominal.outputs[name].is_short
        outputs[name] = replace(expected, enclosure=enclosure, is_short=is_short, sampled=better)
    escaped = any(each.overflow_escaped for each in (nominal, *samples))
    return replace(sound, outputs=outputs, overflow_escaped=escaped)
