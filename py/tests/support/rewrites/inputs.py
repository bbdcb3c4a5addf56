"""Inputs that are ordinary in machine learning. They share no code with the fuzzer's, which they are to test."""

from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np

from kernvet.frontends.supplied import from_function
from kernvet.spec import assume, dtypes
from kernvet.spec.case import Buffer, Case, Scalar
from kernvet.spec.kernel import Kernel

Inputs = dict[str, np.ndarray]
# From standard normal values, uniform ones that buffers of one shape share, and the type's lowest value.
Kind = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def _first_rows(x: np.ndarray) -> np.ndarray:
    return np.indices(x.shape)[-min(2, x.ndim)] == 0


def _left_half(x: np.ndarray) -> np.ndarray:
    return np.indices(x.shape)[-1] < x.shape[-1] // 2


_ORDINARY: Kind = lambda x, u, lowest: x  # noqa: E731
# Each is given to all inputs at once, and then to each in turn while the others are ordinary.
KINDS: dict[str, Kind] = {
    **{
        f"scale {scale:g}": lambda x, u, lowest, scale=scale: x * scale
        for scale in (1, 0.02, 8, 1e-4, 100, 1e-8, 1e5)
    },
    "positive": lambda x, u, lowest: u + 0.01,
    "ones": lambda x, u, lowest: np.ones_like(x),
    "constant 7.3": lambda x, u, lowest: np.full_like(x, 7.3),
    "zeros": lambda x, u, lowest: np.zeros_like(x),
    "half zeros": lambda x, u, lowest: np.where(u < 0.5, 0, x),
    "ties": lambda x, u, lowest: np.round(x),
    "near ties": lambda x, u, lowest: 1 + x * 1e-5,
    "outliers of 300": lambda x, u, lowest: np.where(u < 0.02, 300, x),
    "mean 1000": lambda x, u, lowest: 1000 + x,
    "mean -150": lambda x, u, lowest: -150 + x,
    "mean -30000": lambda x, u, lowest: -30000 + x,
    "masked with -inf": lambda x, u, lowest: np.where(u < 0.3, -np.inf, x),
    "masked with -1e9": lambda x, u, lowest: np.where(u < 0.3, max(-1e9, lowest), x),
    "left half -inf": lambda x, u, lowest: np.where(_left_half(x), -np.inf, x),
    "a row of -inf": lambda x, u, lowest: np.where(_first_rows(x), -np.inf, x),
    "a row of -1e9": lambda x, u, lowest: np.where(_first_rows(x), max(-1e9, lowest), x),
    "a row of the lowest float": lambda x, u, lowest: np.where(_first_rows(x), lowest, x),
    "stray NaN": lambda x, u, lowest: np.where(u < 0.02, np.nan, x),
}  # fmt: skip


def draws(kernel: Kernel, case: Case, seed: int) -> Iterator[tuple[str, Inputs]]:
    """Each with its name. A draw is left out if it overflows an input's type, or cannot meet `assume`."""
    rng = np.random.default_rng(seed)
    floats = [each.name for each in case.inputs if isinstance(each, Buffer) and dtypes.is_float(each.dtype)]
    groups = [("", floats), *((f" in {name}", [name]) for name in floats if len(floats) > 1)]
    for suffix, chosen in groups:
        for name, kind in KINDS.items():
            shared = int(rng.integers(1 << 32))
            try:
                inputs = {
                    each.name: _drawn(each, kind if each.name in chosen else _ORDINARY, rng, shared)
                    for each in case.inputs
                }
            except OverflowError:
                continue
            inputs |= from_function(kernel, case, rng)
            if all(_mend(inputs, fact, rng) for fact in assume.assumptions(kernel, case)):
                yield name + suffix, inputs


def _drawn(argument: Buffer | Scalar, kind: Kind, rng: np.random.Generator, shared: int) -> np.ndarray:
    shape, dtype = getattr(argument, "shape", ()), argument.dtype
    if not dtypes.is_float(dtype):
        return rng.integers(-128, 256, shape).astype(dtype)
    lowest = float(ml_dtypes.finfo(dtype).min)
    values = np.asarray(kind(rng.standard_normal(shape), np.random.default_rng(shared).random(shape), lowest))
    if (np.isfinite(values) & (np.abs(values) > -lowest)).any():
        raise OverflowError
    return values.astype(dtype)


def _mend(inputs: Inputs, fact: assume.Assumption, rng: np.random.Generator) -> bool:
    """Mirrors or inverts the floats that break the assumption, and redraws the integers."""
    name = fact.names[0]
    first = inputs[name]
    with np.errstate(all="ignore"):
        if dtypes.is_float(first.dtype):
            tries = iter([-first, 1 / first, -1 / first, np.zeros_like(first), np.ones_like(first)])
        else:
            tries = (rng.integers(-128, 256, first.shape) for _ in range(5000))
        while not (holds := fact.holds(inputs)).all():
            if (other := next(tries, None)) is None or holds.shape != first.shape:
                return False
            inputs[name] = np.where(holds, inputs[name], other.astype(first.dtype))
    return True
