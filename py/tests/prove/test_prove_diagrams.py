"""Decision diagrams, against evaluation on every input."""

import itertools
import random

import numpy as np
import pytest

from kernvet.prove.diagrams import ranking
from kernvet.prove.diagrams.steering import Steering
from kernvet.prove.ir.reading import Reader
from kernvet.spec.dtypes import F32, S8, S32
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.terms import Terms
from support.proving import Tensor, attempt

VALUES = np.array([-3, 0, 1, 2, 100], S8)
STEPS = [
    *(lambda a, b, c, op=op: a.apply(op, b) for op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.REM, Op.MIN, Op.XOR)),
    lambda a, b, c: a.where(b < c, c),
    lambda a, b, c: a.where((a < b) & ~b.eq(c) | (c < 1), b),
    lambda a, b, c: (a.to("s64") * 1000 + b.to("s64") >> 4).to("s8"),
]
# Every order of five values, with every way to tie.
ROWS = np.array(list(itertools.product(range(5), repeat=5)), F32)


@pytest.mark.parametrize("seed", range(3))
def test_a_diagram_has_the_value_of_its_word_on_every_input(seed):
    generator, terms = random.Random(seed), Terms()
    points, cells = np.array(list(itertools.product(VALUES, repeat=3))).T, terms.input("x", (3,), S8)
    pool = [(Tensor(terms, cells[at : at + 1]), Tensor(EXACT, points[at])) for at in range(3)]
    while len(pool) < 60:
        step = generator.choice(STEPS)
        pool.append(tuple(step(*side) for side in zip(*generator.choices(pool, k=3), strict=True)))
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    reader.possible_values = {"x": VALUES}
    steering = Steering(reader, Deadline())
    diagrams = [steering.attempt(reader.read(int(terms.cells(term.value)[0]), S8)) for term, _ in pool]
    for at, point in enumerate(points.T.view(np.uint8)):
        ways = (diagram.way_to(value) for diagram, value in zip(diagrams, point, strict=False))
        bits = {variable: bit for way in ways for variable, bit in way.items()}
        assert [diagram.at(bits) for diagram in diagrams] == [exact.value.view(np.uint8)[at] for _, exact in pool]


def third_best(x, output, flaw=None):
    """By repeated maxima. A flaw changes one step: its round, its position, and how."""
    values = [x[..., at : at + 1] for at in range(5)]
    indices = [Tensor(x.domain, np.array([at], S32)) for at in range(5)]
    for turn in range(3):
        best, index = values[4], indices[4]
        for at in (1, 3, 0, 2):
            how = flaw[2] if flaw and flaw[:2] == (turn, at) else None
            breaks_tie = {"higher": indices[at] > index, "any": index.eq(index)}.get(how, indices[at] < index)
            wins = values[at] > best if how == "none" else (values[at] > best) | (values[at].eq(best) & breaks_tie)
            best, index = values[at].where(wins, best), indices[at].where(wins, index)
        for at in range(5):
            how = flaw[2] if flaw and flaw[:2] == (turn, at) else None
            is_kept = {"by value": values[at].ne(best), "never": index.eq(index)}.get(how, index.ne(at))
            values[at] = values[at].where(is_kept, -np.inf)
    return (best, index)[output]


def third_by_insertion(x, output):
    pairs = [(x[..., at : at + 1], Tensor(x.domain, np.array([at], S32))) for at in range(5)]
    for end in range(1, 5):
        for at in range(end, 0, -1):
            swaps, sides = pairs[at][0] > pairs[at - 1][0], list(zip(pairs[at], pairs[at - 1], strict=True))
            pairs[at - 1], pairs[at] = [a.where(swaps, b) for a, b in sides], [b.where(swaps, a) for a, b in sides]
    return pairs[2][output]


@pytest.mark.parametrize("how", ["higher", "any", "none", "by value", "never"])
@pytest.mark.parametrize("output", [0, 1], ids=["value", "index"])
def test_a_pick_is_proved_just_if_it_is_right_on_every_order(output, how):
    expected, outcomes = third_by_insertion(Tensor(EXACT, ROWS), output).value, []
    for flaw in (None, *itertools.product((0, 2), (0, 2, 3), [how])):
        is_right = np.array_equal(third_best(Tensor(EXACT, ROWS), output, flaw).value, expected)
        found = attempt(lambda x, flaw=flaw: third_best(x, output, flaw), lambda x: third_by_insertion(x, output), (5,))
        outcomes.append((is_right, found.proved))
        assert flaw or ranking.METHOD in found.proof.methods
    assert [proved for _, proved in outcomes] == [is_right for is_right, _ in outcomes]
