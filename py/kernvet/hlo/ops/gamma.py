"""The logarithm of the gamma function and its derivative, which JAX leaves to a library on a CPU.

Both move the argument up by recurrence, to where Stirling's series is good to the last bit of an f64.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from kernvet.hlo.machine import Machine
from kernvet.hlo.module import Instruction
from kernvet.hlo.ops import slack
from kernvet.hlo.tensors import Tensor
from kernvet.spec.dtypes import F64
from kernvet.values.domain import Value
from kernvet.values.ops import Op

_SHIFT = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_ROUNDINGS = 32


class _Arithmetic:
    """In f64, on values and Python numbers."""

    def __init__(self, machine: Machine) -> None:
        self.domain = machine.domain

    def __call__(self, op: Op, *operands: Value | float) -> Value:
        return self.domain.apply(
            op, *(np.array(each, F64) if isinstance(each, int | float) else each for each in operands)
        )

    def series(self, coefficients: Sequence[float], z: Value) -> Value:
        """In powers of 1 / z^2, from the zeroth."""
        small, total = self(Op.DIV, self(Op.DIV, 1, z), z), self(Op.MUL, 1, coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = self(Op.ADD, self(Op.MUL, total, small), coefficient)
        return total

    def angle(self, x: Value) -> Value:
        """Pi times the distance to the nearest whole number."""
        return self(Op.MUL, self(Op.SUB, x, self(Op.ROUND_EVEN, x)), math.pi)


def _lgamma(do: _Arithmetic, x: Value, is_left: Value, right: Value) -> Value:
    z = do(Op.ADD, right, _SHIFT)
    terms = [each / ((2 * k + 2) * (2 * k + 1)) for k, each in enumerate(_BERNOULLI)]
    total = do(Op.MUL, do(Op.SUB, z, 0.5), do(Op.SUB, do(Op.LOG, z), 1))
    total = do(Op.ADD, do(Op.ADD, total, math.log(2 * math.pi) / 2 - 0.5), do(Op.DIV, do.series(terms, z), z))
    total = reduce(lambda rest, step: do(Op.SUB, rest, do(Op.LOG, do(Op.ADD, right, step))), range(_SHIFT), total)
    mirrored = do(Op.SUB, do(Op.SUB, math.log(math.pi), do(Op.LOG, do(Op.ABS, do(Op.SIN, do.angle(x))))), total)
    is_infinite = do(Op.EQ, do(Op.ABS, x), math.inf)
    return do.domain.select(is_infinite, np.array(math.inf), do.domain.select(is_left, mirrored, total))


def _digamma(do: _Arithmetic, x: Value, is_left: Value, right: Value) -> Value:
    z = do(Op.ADD, right, _SHIFT)
    terms = [0.0, *(each / (2 * k + 2) for k, each in enumerate(_BERNOULLI))]
    total = do(Op.SUB, do(Op.SUB, do(Op.LOG, z), do(Op.DIV, 0.5, z)), do.series(terms, z))
    total = reduce(lambda rest, step: do(Op.SUB, rest, do(Op.DIV, 1, do(Op.ADD, right, step))), range(_SHIFT), total)
    turn = do(Op.DIV, do(Op.MUL, do(Op.COS, do.angle(x)), math.pi), do(Op.SIN, do.angle(x)))
    # Libraries differ on whether a pole is an infinity or NaN.
    is_pole = do(Op.AND, do(Op.LE, x, 0), do(Op.EQ, x, do(Op.FLOOR, x)))
    result = do.domain.select(is_left, do(Op.SUB, total, turn), total)
    return do.domain.select(is_pole, do.domain.undefined(x.shape, F64), result)


def _handler(function: Callable[[_Arithmetic, Value, Value, Value], Value]) -> Callable[..., Tensor]:
    def run(machine: Machine, instruction: Instruction, value: Value) -> Tensor:
        do, x = _Arithmetic(machine), machine.domain.convert(value, F64)
        is_left = do(Op.LT, x, 0)
        wide = function(do, x, is_left, do.domain.select(is_left, do(Op.SUB, 1, x), x))
        # Near its zeros a library's error is that of the terms that cancel.
        size = do(Op.ADD, do(Op.ABS, wide), do(Op.LOG, do(Op.ADD, do(Op.ABS, x), 3)))
        result, size = (machine.domain.convert(each, value.dtype) for each in (wide, size))
        return slack.loosened(machine, result, size, _ROUNDINGS if value.dtype.itemsize >= 4 else 2)

    return run


lgamma, digamma = _handler(_lgamma), _handler(_digamma)
