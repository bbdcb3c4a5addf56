"""Tells two formulas apart where roundings to 16 bits or fewer hide the difference, as that of n from n - 1."""

from collections.abc import Mapping

import numpy as np

from kernvet.frontends.program import Program
from kernvet.fuzz.expectation import expect
from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array
from kernvet.spec.settings import Deadline
from kernvet.values.bounds.accuracy import Accuracy
from kernvet.values.bounds.constants import Unrounded, decay_rates

# An approximation may be off by this share of a value's spacing in the narrowest type.
_FAIR_SHARE = 1 / 8


def rates_of(program: Program, reference: Program) -> list[float]:
    scalars = (scalar.value for scalar in program.case.scalars if scalar.value is not None)
    return decay_rates([*scalars, *program.constants(), *reference.constants()])


def gaps(
    program: Program, reference: Program, accuracy: Accuracy, bits: int, inputs: Mapping[str, Array], deadline: Deadline
) -> dict[str, tuple[Array, Array, Array]]:
    """By float output: the cells that differ if nothing is rounded below f32, and each side's values then.

    `bits` is the precision of the narrowest type that the reference rounds into.
    """
    sides = []
    for side in (program, reference):
        domain = Unrounded(accuracy, rates_of(program, reference))
        sides.append(expect(side, domain, {name: domain.as_data(array) for name, array in inputs.items()}, deadline))
    found = {}
    for buffer in program.case.outputs:
        if dtypes.is_float(buffer.dtype) and not any(side.overflow_escaped for side in sides):
            ours, theirs = (side.outputs[buffer.name] for side in sides)
            (first, near, _), (second, far, _) = ours.enclosure, theirs.enclosure
            fair = _FAIR_SHARE * 2.0 ** (1 - bits) * theirs.allowance / theirs.tolerance
            with np.errstate(all="ignore"):
                apart = np.abs(first - second) > near + far + fair
            found[buffer.name] = apart & theirs.judged & np.isfinite(first), first, second
    return found
