"""Loops that end after a few rounds, and branches."""

import contextlib
import operator
from collections.abc import Callable

from kernvet.compilers.programs.builder import Builder, Misfit, limits, require
from kernvet.compilers.programs.steps import arithmetic, indexing, movement
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.shapes import ArrayShape

_MOST_ROUNDS = 6
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "NE": operator.ne,
}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}
_BODY_STEPS = (
    *(arithmetic.binary, arithmetic.binary, arithmetic.unary, arithmetic.select),
    *(indexing.update_slice, indexing.update_slice, movement.reverse, indexing.scatter),
)


def _same_shape_steps(g: Builder, x: Instruction) -> Instruction:
    for _ in range(g.choose.between(1, 2)):
        g.values.append(x)
        with contextlib.suppress(Misfit):
            changed = (g.choose.one_of(STEPS) if g.choose.chance(0.05) else g.choose.one_of(_BODY_STEPS))(g, x)
            x = changed if changed.shape == x.shape else x
    return x


def _counting(g: Builder, element: str) -> tuple[int, int, str, int]:
    """A start, a step, a test and a limit, with which the counter stops soon. It may wrap on its way."""
    low, high = limits(element)

    def wrapped(number: int) -> int:
        return (number - low) % (high - low + 1) + low

    step = g.choose.weighted({1: 5, 2: 2, 3: 1, 4: 1, 7: 0.5, -1: 2, -2: 1, -3: 0.5})
    is_rising = (step > 0) != g.choose.chance(0.1)
    direction = g.choose.weighted({"LT": 4, "LE": 1.5, "NE": 1} if is_rising else {"GT": 3, "GE": 1.5, "NE": 1})
    start = wrapped(g.choose.weighted({0: 5, 1: 2, -2: 1, 5: 2, 20: 1, high - 3: 0.7, low + 3: 0.7}))
    limit = start + step * g.choose.between(0, _MOST_ROUNDS - 1)
    limit = wrapped(limit + (0 if direction == "NE" else g.choose.between(-abs(step), abs(step) - 1)))
    require(not all(_TESTS[direction](wrapped(start + step * done), limit) for done in range(_MOST_ROUNDS + 2)))
    return start, step, direction, limit


def loop(g: Builder, x: Instruction) -> Instruction:
    """Its state is a counter, its limit, an array that changes, and one that does not."""
    element = g.index_type()
    start, step, direction, limit = _counting(g, element)
    bound, is_carried = g.scalar(element, limit), g.choose.chance(0.35)
    # Any limit on the way to this one then ends it too.
    is_plain = direction[0] == ("L" if step > 0 else "G") and 0 < (limit - start) * step < 1000
    low, high = limits(element)
    if is_carried and is_plain and low <= limit + step <= high and not g.is_closed and g.choose.chance(0.5):
        ends = [g.scalar(element, end) for end in sorted((start, limit))]
        bound = g.op("clamp", ends[0], g.parameter(ArrayShape(element)), ends[1])
    state = g.op("tuple", g.scalar(element, start), bound, x, g.operand(x.array))

    test = g.nested()
    given = test.parameter(state.shape)
    sides = [test.element(given, 0), test.element(given, 1) if is_carried else test.scalar(element, limit)]
    if g.choose.chance(0.25):
        sides, direction = sides[::-1], _MIRRORED[direction]
    condition = test.finished(test.op("compare", *sides, direction=direction))

    inner = g.nested()
    given = inner.parameter(state.shape)
    counter, kept_bound, value, invariant = (inner.element(given, index) for index in range(4))
    inner.values += [counter, invariant]
    if g.choose.chance(0.4):
        inner.values.append(inner.spread(inner.convert(counter, x.array.element), x.array.dims, ()))
    subtracts = g.choose.chance(0.2)
    following = inner.op(
        "subtract" if subtracts else "add", counter, inner.scalar(element, -step if subtracts else step)
    )
    arrays = [_same_shape_steps(inner, value), value if g.choose.chance(0.2) else invariant]
    body = inner.finished(following, kept_bound, *arrays)

    result = g.op("while", state, called={"condition": condition, "body": body})
    if g.choose.chance(0.3):
        g.further_results.append(g.element(result, g.choose.one_of((0, 3))))
    return g.element(result, 2)


def _arm(g: Builder, x: Instruction) -> Computation:
    inner = g.nested()
    return inner.finished(_same_shape_steps(inner, inner.parameter(x.shape)))


def branch(g: Builder, x: Instruction) -> Instruction:
    """On a predicate, or on an index, which takes the last branch if it is out of range."""
    if g.choose.chance(0.6):
        branches = {"true_computation": _arm(g, x), "false_computation": _arm(g, x)}
        return g.op("conditional", g.operand(ArrayShape("pred")), x, g.operand(x.array), called=branches)
    arms = tuple(_arm(g, x) for _ in range(g.choose.between(1, 3)))
    operands = [x, *(g.operand(x.array) for _ in arms[1:])]
    selector = g.indices(ArrayShape("s32"), len(arms) - 1)
    return g.op("conditional", selector, *operands, called={"branch_computations": arms})


STEPS = (loop, branch)
