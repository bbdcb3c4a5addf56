"""The arguments on which a routine is compared with its function, and what counts as agreeing."""

from functools import cache

import numpy as np

from kernvet.frontends.ptx.routines.signatures import SHORT_BITS, RoutineSignature
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, Array, DType
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op

BINARY = frozenset({Op.POW, Op.ATAN2})
LOGARITHMS = frozenset({Op.LOG, Op.LOG2})
# CUDA documents at most 4 units in the last place for these functions, on a GPU.
_UNITS_ALLOWED = 6
_RANDOM = 1 << 14
_SPECIAL = (0.0, 0.5, 1.0, 2.0, 3.0, 0.3, 7.7, 1e-9, 90.0, 1e6, 1e30, np.inf, np.nan)


def _signed(sizes: Array) -> Array:
    return np.concatenate([sizes, -sizes])


@cache
def few(dtype: DType, arity: int) -> list[Array]:
    """Enough to tell which value is the routine's result."""
    special = _signed(np.array(_SPECIAL, dtype))
    return [grid.ravel() for grid in np.meshgrid(*[special] * arity)]


@cache
def many(signature: RoutineSignature, arity: int) -> list[Array]:
    """Every short float in float32's range, the routine's constants, the neighbours of both, and random floats."""
    dtype, rng = signature.dtype, np.random.default_rng(0)
    word, width = dtypes.unsigned_of(dtype), dtypes.width(dtype)
    short = (np.arange(255 << SHORT_BITS, dtype=np.uint32) << 23 - SHORT_BITS).view(F32).astype(dtype)
    powers = np.ldexp(1.0, np.arange(np.finfo(dtype).minexp, np.finfo(dtype).maxexp)).astype(dtype)
    # A double is often compared by its upper half.
    own = np.array([bits if bits >> 32 else bits << width - 32 for bits in sorted(signature.numbers)], np.uint64)
    edges = np.concatenate([own.astype(word), powers.view(word)])
    near = np.concatenate([edges - 1, edges, edges + 1]).view(dtype)
    anywhere = rng.integers(0, 1 << width - 1, _RANDOM // 4, word).view(dtype)
    ordinary = (rng.uniform(1, 2, _RANDOM) * 2.0 ** rng.integers(-12, 20, _RANDOM)).astype(dtype)
    first = _signed(np.concatenate([short, near, anywhere, ordinary]))
    columns = [first]
    if arity == 2:
        mild = rng.choice(np.concatenate([np.arange(-9, 10), rng.normal(0, 2, 64)]), len(first)).astype(dtype)
        columns = [np.concatenate(parts) for parts in ((first, mild), (mild, first))]
    return [np.concatenate(parts) for parts in zip(few(dtype, arity), columns, strict=True)]


def is_normal(values: Array) -> Array:
    """Zero is too. Subnormals are left out, as a routine may flush them."""
    with np.errstate(invalid="ignore"):
        return np.asarray(~(np.abs(values) < np.finfo(values.dtype).smallest_normal) | (values == 0))


def expected(op: Op, arguments: list[Array]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(EXACT.apply(op, *(argument.astype(F64) for argument in arguments)))


def agree(got: Array, wanted: Array) -> Array:
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = wanted.astype(got.dtype)
        allowed = _UNITS_ALLOWED * np.spacing(np.abs(rounded)).astype(F64) + limits.smallest_normal
        return np.asarray((np.abs(got - wanted) <= allowed) | (got == rounded) | np.isnan(got) & np.isnan(wanted))
