"""Room for a library that takes another way to the same real result."""

import numpy as np

from kernvet.hlo.machine import Machine, constant
from kernvet.hlo.tensors import Complex, Tensor, parts
from kernvet.values.domain import Value
from kernvet.values.ops import Op

# No format holds the product of these two exactly, and each unit of it costs about one rounding in what follows.
_INEXACT = 0.3, 0.37


def size_of(machine: Machine, tensor: Tensor) -> Value:
    """Within a factor of two, for a complex number."""
    first, *rest = (machine.domain.apply(Op.ABS, part) for part in parts(tensor))
    return machine.domain.apply(Op.MAX, first, *rest) if rest else first


def loosened(machine: Machine, tensor: Tensor, size: Value, roundings: float) -> Tensor:
    """Adds a zero that error bounds take to be as uncertain as so many roundings of a number of this size."""
    if not machine.covers_open_results:
        return tensor
    domain, dtype = machine.domain, size.dtype
    size = domain.select(domain.apply(Op.IS_FINITE, size), size, np.zeros((), dtype))
    first, second = constant(_INEXACT[0], dtype), constant(_INEXACT[1] * roundings, dtype)
    both = (domain.apply(Op.MUL, domain.apply(Op.MUL, size, first), second) for _ in range(2))
    zero = domain.apply(Op.MUL, domain.apply(Op.SUB, *both), constant(1.0, dtype))
    values = [domain.apply(Op.ADD, part, zero) for part in parts(tensor)]
    return Complex(*values) if isinstance(tensor, Complex) else values[0]
