"""Each proof rule rewrites its example, keeps every value, and leaves a near miss alone."""

import itertools

import numpy as np
import pytest

from kernvet.prove.algebra.field import Field
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rings import Rationals
from kernvet.prove.algebra.rules import RULES, Rewriter
from kernvet.prove.ir.expressions import REAL, TRUTH, Node
from kernvet.prove.ir.reading import Reader
from kernvet.spec.dtypes import F64, PRED
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.terms import Terms
from support.proving import Tensor

POINTS = np.array(list(itertools.product([-300.5, -7.25, -1, -0.5, -0.125, 0, 0.25, 0.5, 1, 2.75, 1000], repeat=2))).T


def scaled(x, y):
    return 127 * x / x.abs().max(y.abs()).max(0.0625)


def small(x):
    return x.max(-1000).min(1000)


def first_largest(x, y, default):
    values = [x, y, x * y, x - y]
    best, index = x.max(y).max(values[2].max(values[3])), Tensor(x.domain, np.array([default], np.int32))
    marks = [index.like([at]).where(value.eq(best), index) for at, value in enumerate(values)]
    return marks[0].min(marks[1]).min(marks[2].min(marks[3]))


# By rule: a formula that it rewrites, and a near miss for which the same rewrite would be wrong.
EXAMPLES = {
    "clamped variance": (
        lambda x, y: (x * x + y * y - 2 * x * y).max(0) + (x - y) * (x - y),
        lambda x, y: (x * x + y * y - 3 * x * y).max(0) + (x - y) * (x - y),
    ),
    "clamped truncation": (lambda x, y: x.trunc().max(0), lambda x, y: x.trunc().max(-1)),
    "unreached limit": (lambda x, y: scaled(x, y).min(127), lambda x, y: scaled(x, y).min(126)),
    "root of a product": (lambda x, y: (x.abs() * (y * y)).sqrt(), lambda x, y: (x * y).sqrt()),
    "truncation as floor": (lambda x, y: x.abs().trunc(), lambda x, y: x.trunc()),
    "zero point inside a conversion": (
        lambda x, y: (small(x).to("s32") + 3).max(0),
        lambda x, y: ((x * 1e9).to("s32") + 3).max(0),
    ),
    "conversion as floor": (lambda x, y: x.abs().to("s32"), lambda x, y: x.to("s32")),
    "first of the best": (lambda x, y: first_largest(x, y, 3), lambda x, y: first_largest(x, y, 1)),
    "shortcut for one value": (lambda x, y: y.where(x.eq(1), x * y), lambda x, y: y.where(x.eq(0.5), x * y)),
}


def evaluated(expr):
    dtype = F64 if expr.width == REAL else PRED if expr.width == TRUTH else np.dtype(f"i{expr.width // 8}")
    if expr.op is Node.INPUT:
        return POINTS["xy".index(expr.data[0])]
    if expr.is_constant:
        return np.full(POINTS.shape[1], expr.data).astype(dtype)
    if expr.op is Node.WINNER:
        candidates = sorted(expr.args[1:], key=lambda each: each.data)
        assert (expr.data.op, expr.data.ties_go_low) == (Op.MAX, True)
        return np.array([each.data for each in candidates])[
            np.argmax([evaluated(*each.args) for each in candidates], 0)
        ]
    operands = [evaluated(arg) for arg in expr.args]
    if expr.op is Node.SELECT:
        return np.where(*operands)
    if expr.op in (Node.TO_WORD, Node.TO_REAL):
        return EXACT.convert(*operands, dtype)
    return EXACT.apply(expr.op, *operands)


def before_and_after(formula, rules):
    terms = Terms()
    value = formula(*(Tensor(terms, terms.input(name, (1,), F64)) for name in "xy")).value
    cell = int(terms.cells(value)[0])
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    before = reader.read(cell, value.dtype)
    (after,) = Rewriter(reader, NormalForm(Rationals(Field(0)), reader.graph, Deadline()), rules).rewrite(before)
    return before, after


def test_every_rule_has_an_example():
    assert [rule.name for rule in RULES] == list(EXAMPLES)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_rewrites_its_example_and_not_its_near_miss(rule):
    pairs = (before_and_after(formula, [rule]) for formula in EXAMPLES[rule.name])
    assert [before is not after for before, after in pairs] == [True, False]


@pytest.mark.parametrize("rules", [*([rule] for rule in RULES), RULES], ids=[*(rule.name for rule in RULES), "all"])
def test_rules_keep_the_exact_value_of_every_example(rules):
    for formula in itertools.chain(*EXAMPLES.values()):
        expected = formula(*(Tensor(EXACT, row) for row in POINTS)).value
        np.testing.assert_allclose(evaluated(before_and_after(formula, rules)[1]), expected, rtol=1e-14)
