"""Complex functions in terms of real ones, by the formulas that XLA uses."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kernvet.hlo.tensors import Complex, Tensor
from kernvet.values.domain import Domain, Value
from kernvet.values.ops import Op


def _by_parts(op: Op, domain: Domain, *operands: Complex) -> Complex:
    return Complex(domain.apply(op, *(z.real for z in operands)), domain.apply(op, *(z.imag for z in operands)))


def _test(op: Op, combine: Op, domain: Domain, z: Complex, w: Complex) -> Value:
    return domain.apply(combine, domain.apply(op, z.real, w.real), domain.apply(op, z.imag, w.imag))


def _multiply(domain: Domain, z: Complex, w: Complex) -> Complex:
    times = partial(domain.apply, Op.MUL)
    return Complex(
        domain.apply(Op.SUB, times(z.real, w.real), times(z.imag, w.imag)),
        domain.apply(Op.ADD, times(z.real, w.imag), times(z.imag, w.real)),
    )


def _divide(domain: Domain, z: Complex, w: Complex) -> Complex:
    """Smith's method, which does not square the divisor."""
    apply = domain.apply
    turn = apply(Op.LT, apply(Op.ABS, w.real), apply(Op.ABS, w.imag))
    # Multiplying both by -i makes the divisor's real part the larger.
    (a, b), (c, d) = (
        (domain.select(turn, v.imag, v.real), domain.select(turn, apply(Op.NEG, v.real), v.imag)) for v in (z, w)
    )
    ratio = apply(Op.DIV, d, c)
    scale = apply(Op.ADD, c, apply(Op.MUL, d, ratio))
    real, imag = apply(Op.ADD, a, apply(Op.MUL, b, ratio)), apply(Op.SUB, b, apply(Op.MUL, a, ratio))
    return Complex(apply(Op.DIV, real, scale), apply(Op.DIV, imag, scale))


def _magnitude(domain: Domain, z: Complex) -> Value:
    apply = domain.apply
    sizes = apply(Op.ABS, z.real), apply(Op.ABS, z.imag)
    large, small = apply(Op.MAX, *sizes), apply(Op.MIN, *sizes)
    zero, one = (np.array(number, large.dtype) for number in (0, 1))
    ratio = apply(Op.DIV, small, domain.select(apply(Op.EQ, large, zero), one, large))
    return apply(Op.MUL, large, apply(Op.SQRT, apply(Op.ADD, one, apply(Op.MUL, ratio, ratio))))


def _sign(domain: Domain, z: Complex) -> Complex:
    size = _magnitude(domain, z)
    zero, one = (np.array(number, size.dtype) for number in (0, 1))
    divisor = domain.select(domain.apply(Op.EQ, size, zero), one, size)
    return _by_parts(Op.DIV, domain, z, Complex(divisor, divisor))


def _exp(domain: Domain, z: Complex) -> Complex:
    size = domain.apply(Op.EXP, z.real)
    return Complex(*(domain.apply(Op.MUL, size, domain.apply(op, z.imag)) for op in (Op.COS, Op.SIN)))


def _log(domain: Domain, z: Complex) -> Complex:
    return Complex(domain.apply(Op.LOG, _magnitude(domain, z)), domain.apply(Op.ATAN2, z.imag, z.real))


FUNCTIONS: dict[Op, Callable[..., Tensor]] = {
    Op.ADD: partial(_by_parts, Op.ADD),
    Op.SUB: partial(_by_parts, Op.SUB),
    Op.NEG: partial(_by_parts, Op.NEG),
    Op.EQ: partial(_test, Op.EQ, Op.AND),
    Op.NE: partial(_test, Op.NE, Op.OR),
    Op.MUL: _multiply,
    Op.DIV: _divide,
    Op.ABS: _magnitude,
    Op.SIGN: _sign,
    Op.EXP: _exp,
    Op.LOG: _log,
}
