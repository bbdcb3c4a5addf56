"""Moves inputs into the region that `assume` allows, changing only the cells that lie outside it."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import ml_dtypes
import numpy as np

from kernvet.fuzz.distributions import to_float
from kernvet.spec import dtypes
from kernvet.spec.assume import Apply, Assumption, Constant, Expression
from kernvet.spec.dtypes import F64, PRED, Array, DType
from kernvet.values.exact import EXACT

_ROUNDS = 400


def broken(assumptions: Sequence[Assumption], inputs: Mapping[str, Array]) -> Assumption | None:
    return next((assumption for assumption in assumptions if not assumption.holds(inputs).all()), None)


def repair(
    assumptions: Sequence[Assumption], inputs: dict[str, Array], held: Collection[str], rng: np.random.Generator
) -> Assumption | None:
    """Changes `inputs`, but none in `held`. Returns an assumption that it could not satisfy, if there is one."""
    for attempt in range(_ROUNDS):
        assumption = broken(assumptions, inputs)
        free = [name for name in assumption.names if name not in held] if assumption else []
        if assumption is None or not free:
            return assumption
        # A scalar that is redrawn upsets every cell that was in order, so mostly change the largest input.
        name = max(free, key=lambda name: inputs[name].size) if rng.random() < 0.9 else str(rng.choice(free))
        related = [each for each in assumptions if name in each.names]
        current = inputs[name]
        wrong = _onto(~assumption.holds(inputs), current.shape)
        # A mirror image comes first, since it keeps the distribution's character.
        with np.errstate(all="ignore"):
            proposal = -current.astype(F64) if attempt < len(assumptions) else _propose(name, related, inputs, rng)
        inputs[name] = np.where(wrong, _cast(proposal, current.dtype), current)
    return broken(assumptions, inputs)


def _onto(mask: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting: the cells of an input that take part in any marked cell."""
    mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, shape))
    mask = np.asarray(mask.any(tuple(range(mask.ndim - len(shape)))))
    return np.asarray(mask.any(tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True))


def numbers_in(assumptions: Sequence[Assumption]) -> list[float]:
    return [number for assumption in assumptions for number in _constants(assumption.tree)]


def _constants(tree: Expression) -> Iterator[float]:
    if isinstance(tree, Constant) and np.isfinite(float(tree.value)):
        yield float(tree.value)
    elif isinstance(tree, Apply):
        for operand in tree.operands:
            yield from _constants(operand)


def _propose(name: str, related: list[Assumption], inputs: Mapping[str, Array], rng: np.random.Generator) -> Array:
    """Values between, at and around the numbers and the other inputs that the assumptions mention."""
    shape = inputs[name].shape
    points = np.unique([0.0, *numbers_in(related)])
    anchors = [rng.choice(points, shape)]
    for other in dict.fromkeys(other for each in related for other in each.names if other != name):
        values = inputs[other].astype(F64)
        fits = np.broadcast_shapes(values.shape, shape) == shape
        anchors.append(np.broadcast_to(values if fits else rng.choice([values.min(), values.max()]), shape))
    anchor, second = anchors[rng.integers(len(anchors))], anchors[rng.integers(len(anchors))]
    edges = np.concatenate([[2 * points[0] - 4], points, [2 * points[-1] + 4]])
    gap = rng.integers(len(edges) - 1, size=shape)
    proposals = [
        rng.uniform(edges[gap], edges[gap + 1]),
        anchor + rng.standard_normal(shape) * (1 + np.abs(anchor)),
        anchor * rng.random(shape) + second * rng.random(shape),
        anchor * rng.integers(-8, 9, shape),
        anchor,
    ]
    return np.asarray(np.choose(rng.choice(len(proposals), shape, p=[0.5, 0.2, 0.15, 0.07, 0.08]), proposals))


def _cast(values: Array, dtype: DType) -> Array:
    if dtype == PRED:
        return np.asarray(values > 0)
    if dtypes.is_integer(dtype):
        return EXACT.convert(np.asarray(np.floor(values)), dtype)
    return to_float(np.clip(np.nan_to_num(values), None, float(ml_dtypes.finfo(dtype).max)), dtype)
