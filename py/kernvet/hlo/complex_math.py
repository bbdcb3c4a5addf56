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


def _real(number: float, like: Complex) -> Complex:
    return Complex(np.array(number, like.real.dtype), np.zeros((), like.real.dtype))


def _times(domain: Domain, z: Complex, factor: Value) -> Complex:
    return _by_parts(Op.MUL, domain, z, Complex(factor, factor))


def _plus(domain: Domain, z: Complex, number: float) -> Complex:
    return Complex(domain.apply(Op.ADD, z.real, np.array(number, z.real.dtype)), z.imag)


def _turned(domain: Domain, z: Complex, back: bool = False) -> Complex:
    """Times i, or -i."""
    return Complex(z.imag, domain.apply(Op.NEG, z.real)) if back else Complex(domain.apply(Op.NEG, z.imag), z.real)


def _expm1(domain: Domain, z: Complex) -> Complex:
    size = domain.apply(Op.ADD, domain.apply(Op.EXPM1, z.real), np.ones((), z.real.dtype))
    half = domain.apply(Op.SIN, domain.apply(Op.MUL, z.imag, np.array(0.5, z.real.dtype)))
    fall = domain.apply(Op.MUL, domain.apply(Op.MUL, half, half), np.array(-2, z.real.dtype))
    turn = _plus(domain, Complex(fall, domain.apply(Op.SIN, z.imag)), 1)
    return _plus(domain, _times(domain, turn, size), -1)


def _power(domain: Domain, z: Complex, w: Complex) -> Complex:
    is_zero, is_empty = (_test(Op.EQ, Op.AND, domain, each, _real(0, z)) for each in (z, w))
    zero, one = (np.array(number, z.real.dtype) for number in (0, 1))
    base = Complex(domain.select(is_zero, one, z.real), z.imag)
    result = _exp(domain, _multiply(domain, w, _log(domain, base)))
    # Zero to a power with no positive real part has no value, but XLA gives one.
    lost = domain.undefined(result.shape, z.real.dtype)
    is_proper = domain.apply(Op.AND, domain.apply(Op.LT, zero, w.real), domain.apply(Op.EQ, w.imag, zero))
    at_zero = (domain.select(is_empty, each, domain.select(is_proper, zero, lost)) for each in (one, zero))
    return Complex(*(domain.select(is_zero, *pair) for pair in zip(at_zero, (result.real, result.imag), strict=True)))


def _sqrt(domain: Domain, z: Complex) -> Complex:
    apply = domain.apply
    zero, half, one = (np.array(number, z.real.dtype) for number in (0, 0.5, 1))
    large = apply(Op.SQRT, apply(Op.MUL, apply(Op.ADD, _magnitude(domain, z), apply(Op.ABS, z.real)), half))
    small = apply(Op.DIV, apply(Op.MUL, z.imag, half), domain.select(apply(Op.EQ, large, zero), one, large))
    is_left = apply(Op.LT, z.real, zero)
    real = domain.select(is_left, apply(Op.ABS, small), large)
    return Complex(real, domain.select(is_left, apply(Op.COPYSIGN, large, z.imag), small))


def _wave(domain: Domain, z: Complex, is_sine: bool) -> Complex:
    """From e^iz and e^-iz."""
    turned = _turned(domain, z)
    both = _exp(domain, turned), _exp(domain, _by_parts(Op.NEG, domain, turned))
    half = _times(domain, _by_parts(Op.SUB if is_sine else Op.ADD, domain, *both), np.array(0.5, z.real.dtype))
    return _turned(domain, half, back=True) if is_sine else half


def _tanh(domain: Domain, z: Complex) -> Complex:
    """In the right half-plane, where the exponential is small."""
    sign = domain.apply(Op.COPYSIGN, np.ones((), z.real.dtype), z.real)
    small = _exp(domain, _times(domain, z, domain.apply(Op.MUL, sign, np.array(-2, sign.dtype))))
    ratio = _divide(domain, _plus(domain, _by_parts(Op.NEG, domain, small), 1), _plus(domain, small, 1))
    return _times(domain, ratio, sign)


def _atan2(domain: Domain, y: Complex, x: Complex) -> Complex:
    size = _sqrt(domain, _by_parts(Op.ADD, domain, _multiply(domain, x, x), _multiply(domain, y, y)))
    return _turned(domain, _log(domain, _divide(domain, _by_parts(Op.ADD, domain, x, _turned(domain, y)), size)), True)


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
    Op.EXP2: lambda domain, z: _exp(domain, _times(domain, z, np.array(np.log(2), z.real.dtype))),
    Op.LOG2: lambda domain, z: _times(domain, _log(domain, z), np.array(1 / np.log(2), z.real.dtype)),
    Op.ATAN2: _atan2,
    Op.EXPM1: _expm1,
    Op.LOG1P: lambda domain, z: _log(domain, _plus(domain, z, 1)),
    Op.POW: _power,
    Op.SQRT: _sqrt,
    Op.RSQRT: lambda domain, z: _exp(domain, _times(domain, _log(domain, z), np.array(-0.5, z.real.dtype))),
    Op.SIN: partial(_wave, is_sine=True),
    Op.COS: partial(_wave, is_sine=False),
    Op.TANH: _tanh,
    Op.TAN: lambda domain, z: _turned(domain, _tanh(domain, _turned(domain, z)), back=True),
}
