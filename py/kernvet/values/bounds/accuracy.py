"""How far each library's elementary functions may be from the real ones."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from kernvet.values.ops import Op


class Error(NamedTuple):
    """In units in the last place of float32, or of float64 for that type."""

    result: float
    # As if the argument were off by this much: exp(x) is often 2^(x log2 e), with the product rounded.
    argument: float = 0
    # In units in the last place of 1, for functions that lose their relative accuracy near a zero.
    absolute: float = 0


# The keys `default` and `high` are for the f32 operands of a dot of that precision, where a device shortens them.
Accuracy: TypeAlias = Mapping[Op | str, Error]

# The CUDA programming guide's bounds for libdevice, which also hold for glibc and for the PTX executor.
LIBM: Accuracy = {
    Op.SQRT: Error(1),
    Op.RSQRT: Error(2),
    Op.CBRT: Error(4),
    Op.POW: Error(4, argument=1),
    Op.EXP: Error(2, argument=1),
    Op.EXP2: Error(2, argument=1),
    Op.EXPM1: Error(2, argument=1),
    Op.LOG: Error(2),
    Op.LOG2: Error(2),
    Op.LOG1P: Error(2),
    Op.LOGISTIC: Error(4, argument=1),
    Op.ERF: Error(2),
    Op.ERFC: Error(8, argument=1),
    Op.SIN: Error(2),
    Op.COS: Error(2),
    Op.TAN: Error(4),
    Op.ASIN: Error(2),
    Op.ACOS: Error(2),
    Op.ATAN: Error(2),
    Op.ATAN2: Error(3),
    Op.SINH: Error(3, argument=1),
    Op.COSH: Error(2, argument=1),
    Op.TANH: Error(2),
    Op.ASINH: Error(3),
    Op.ACOSH: Error(4),
    Op.ATANH: Error(3),
}

# XLA:CPU inlines polynomials of its own. These leave room above the largest errors seen in sweeps.
XLA_CPU: Accuracy = {
    **{op: error._replace(result=max(error.result, 4)) for op, error in LIBM.items()},
    Op.EXPM1: Error(12, argument=1),
    Op.LOG1P: Error(8),
    Op.ERF: Error(12),
    Op.ERFC: Error(64, argument=1),
    Op.SINH: Error(12, argument=1),
    Op.COSH: Error(8, argument=1),
    Op.TANH: Error(12),
    Op.ASIN: Error(8),
    Op.ASINH: Error(8),
    Op.ACOSH: Error(8),
    Op.ATANH: Error(8),
}

# XLA:GPU calls libdevice, but for its own tanh and erf and the functions built on them. Dots use tf32.
XLA_GPU: Accuracy = {**XLA_CPU, "default": Error(2**13), "high": Error(2**13)}

# Not measured: a TPU's functions are taken to keep 11 bits. Dots use one pass of bf16, or three.
XLA_TPU: Accuracy = {
    **{op: error._replace(result=2**12, absolute=2**12 * (op in (Op.LOG, Op.LOG2))) for op, error in XLA_CPU.items()},
    "default": Error(2**16),
    "high": Error(2**9),
}
OF_XLA: Mapping[str, Accuracy] = {"x86": XLA_CPU, "gpu": XLA_GPU, "tpu": XLA_TPU}

# XLA expands these into several steps, each of which rounds into the type even if that has only 16 bits.
ROUNDINGS: Mapping[Op, int] = {Op.LOGISTIC: 3, Op.EXPM1: 6}

# PTX's `.approx` instructions.
APPROXIMATE: Accuracy = {
    Op.SQRT: Error(2),
    Op.RSQRT: Error(2),
    Op.EXP2: Error(4, argument=1),
    Op.LOG2: Error(4, absolute=4),
    Op.SIN: Error(2, argument=2, absolute=8),
    Op.COS: Error(2, argument=2, absolute=8),
    Op.TANH: Error(2**13),
}
