"""Whatever the prover calls equal must be equal when evaluated. Every case is seeded."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

from kernvet.prove.algebra.expanding import Expanding
from kernvet.prove.algebra.exponentials import Exponentials
from kernvet.prove.algebra.field import Field, TooLarge
from kernvet.prove.algebra.normal_form import NormalForm
from kernvet.prove.algebra.rescaling import Rescaling
from kernvet.prove.algebra.rings import Rationals
from kernvet.prove.analysis.ranges import ANYTHING
from kernvet.prove.batch import polynomials
from kernvet.prove.ir.expressions import TRUTH, Node
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt import z3_worker
from kernvet.prove.smt.query import Query, QueryNode
from kernvet.spec.dtypes import F64, S8, U8
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Op
from kernvet.values.terms import Terms
from support.proving import Tensor, attempt

REAL_POINTS = np.array(list(itertools.product([-2, -1, -0.5, 0, 0.25, 1, 2], repeat=2)), F64).T
WORD_POINTS = np.array(list(itertools.product([-128, -127, -65, -2, -1, 0, 1, 2, 7, 8, 16, 64, 127], repeat=2)), S8).T

# Each takes two operands and the two inputs. Comparisons are of the inputs, where rounding cannot tip them.
REAL_STEPS = [
    *[lambda a, b, x, y, op=op: a.apply(op, b) for op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV) * 3 + (Op.MAX, Op.MIN)],
    *[lambda a, b, x, y, op=op: a.apply(op) for op in (Op.NEG, Op.ABS, Op.EXP, Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT)],
    *[lambda a, b, x, y, op=op: a.apply(op) for op in (Op.TANH, Op.LOGISTIC, Op.EXP2, Op.LOG2, Op.SIN, Op.COS)],
    lambda a, b, x, y: a.where(x < y, b),
    lambda a, b, x, y: (a * (x - y).exp() + b).where(x < y, a + b * (y - x).exp()),
    lambda a, b, x, y: a + b * (x.min(y) - x.max(y)).exp(),
    lambda a, b, x, y: x.max(-1).min(1).apply(Op.ROUND_EVEN) + y.to("s8").to("f64"),
    lambda a, b, x, y: (x * 4).to("s32").min(3).max(-2).to("f64"),
    lambda a, b, x, y: a.where(x.ne(0), b),
    lambda a, b, x, y: a.where((y >= 0) & (x.abs() <= 1), b),
]
WORD_OPS = [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.REM, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR]
WORD_OPS += [Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.MUL_HIGH]
UNARY_WORD_OPS = [Op.NEG, Op.NOT, Op.ABS, Op.SIGN, Op.POPCOUNT, Op.LEADING_ZEROS]
WORD_STEPS = [
    *[lambda a, b, x, y, op=op: a.apply(op, b) for op in WORD_OPS],
    *[lambda a, b, x, y, op=op: a.view("u8").apply(op, b.view("u8")).view("s8") for op in WORD_OPS],
    *[lambda a, b, x, y, op=op: a.apply(op) for op in UNARY_WORD_OPS],
    lambda a, b, x, y: a.where(a < b, b),
    lambda a, b, x, y: x.where(a.view("u8") <= b.view("u8"), y),
    lambda a, b, x, y: a.eq(b).to("s8"),
    lambda a, b, x, y: a.where(x < 2, b),
    lambda a, b, x, y: a.where(y.eq(1) | (y > 7), b),
    lambda a, b, x, y: a & 15 | b << 4,
    lambda a, b, x, y: (a << 2 >> 5) + (b & 64),
    lambda a, b, x, y: ((a & 7).to("f32") - ((b >> 4) + 3).to("f32")).to("s8"),
    lambda a, b, x, y: (a.view("u8").to("u16") * 171 >> 9).to("s8"),
    lambda a, b, x, y: (a.view("u8").to("u16") * 86 >> 8).to("s8"),
    lambda a, b, x, y: (a.view("u8") / 3).view("s8"),
    lambda a, b, x, y: (a.to("s16") * b.to("s16") >> 8).to("s8"),
    lambda a, b, x, y: ((a.view("u8").to("s16") << 8 | b.view("u8").to("s16")) >> 8).to("s8"),
    lambda a, b, x, y: a.view("u8").to("s32").to("f32").to("s8"),
]


def grow(steps, points, seed, count):
    """Random expressions over two inputs, with their values. Early ones are reused most, so that many are equal."""
    generator, terms = random.Random(seed), Terms()
    dtype = points.dtype
    symbols = [Tensor(terms, terms.input(name, (1,), dtype)) for name in "xy"]
    values = [Tensor(EXACT, row) for row in points]
    for number in (0, 1, 2, -1):
        symbols.append(Tensor(terms, np.full(1, number, dtype)))
        values.append(Tensor(EXACT, np.full(points.shape[1], number, dtype)))
    while len(symbols) < count:
        step = generator.choice(steps)
        chosen = [int(len(symbols) ** generator.random() ** power) - 1 for power in (1, 2)] + [0, 1]
        generator.shuffle(first_two := chosen[:2])
        symbol, value = (step(*(side[at] for at in first_two + chosen[2:])) for side in (symbols, values))
        if isinstance(symbol.value, np.ndarray):
            continue
        if dtype == F64:  # Where it is undefined, or so near to it that float64 is no guide.
            size = np.abs(value.value)
            value.value = np.where((size < 1e4) & ((size > 1e-4) | (size == 0)), value.value, np.nan)
        symbols.append(symbol)
        values.append(value)
    cells = [int(terms.cells(symbol.value)[0]) for symbol in symbols]
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    if dtype == S8 and seed % 2:
        reader.possible_values = dict.fromkeys("xy", np.unique(points))
    for cell, value in zip(cells, values, strict=True):
        try:
            yield reader, reader.read(cell, dtype), value.value
        except Undecided:
            continue


def normal_form(name, reader, seed):
    field, graph = Field(seed), reader.graph
    simpler = NormalForm(Rationals(field), graph, Deadline())
    return {
        "rational": simpler,
        "exponential": Rescaling(Exponentials(field), reader, Deadline(), simpler),
        "expanding": Expanding(Rationals(field), graph, Deadline(), simpler),
        "expanding exponential": Expanding(Exponentials(field), graph, Deadline(), simpler),
    }[name]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["rational", "exponential", "expanding", "expanding exponential"])
@pytest.mark.parametrize("kind", ["reals", "words"])
def test_one_normal_form_means_one_value(kind, name, seed):
    form, alike = None, defaultdict(dict)
    steps, points = (REAL_STEPS, REAL_POINTS) if kind == "reals" else (WORD_STEPS, WORD_POINTS)
    for reader, expr, value in grow(steps, points, seed, 1500):
        form = form or normal_form(name, reader, seed)
        if not isinstance(expr, tuple):
            alike[form.key(expr)][expr] = value
    pairs = [pair for values in alike.values() for pair in itertools.pairwise(values.values())]
    assert len(pairs) > 20
    for first, second in pairs:
        defined = ~np.isnan(first.astype(F64) + second)
        np.testing.assert_allclose(first[defined], second[defined], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_ranges_hold_the_values(seed):
    for reader, expr, value in grow(REAL_STEPS, REAL_POINTS, seed, 1500):
        if not isinstance(expr, tuple):
            low, high, _ = reader.graph.ranges.of(expr)
            assert not np.any((value < low - 1e-9) | (value > high + 1e-9))


@pytest.mark.parametrize("seed", range(2))
def test_intervals_and_tables_hold_the_words(seed):
    for reader, expr, value in grow(WORD_STEPS, WORD_POINTS, seed, 1500):
        low, high = reader.words.intervals.of(expr)
        assert low <= value.min() <= value.max() <= high
        if (table := reader.graph.tables.of(expr)) and table.variable and table.variable.op is Node.INPUT:
            cases = np.searchsorted(np.unique(WORD_POINTS), WORD_POINTS["xy".index(table.variable.data[0])])
            np.testing.assert_array_equal(reader.graph.tables.columns[table.column][cases].view(S8), value)


@pytest.mark.parametrize("seed", range(4))
def test_polynomials_agree_on_the_tape_just_where_their_values_do(seed):
    generator, terms = random.Random(seed), Terms()
    points = np.random.default_rng(seed).uniform(1, 2, (2, 3))
    pool = [
        (Tensor(terms, terms.input(name, (1,), F64)), Tensor(EXACT, row))
        for name, row in zip("xy", points, strict=True)
    ]
    while len(pool) < 300:
        op, arity = generator.choice([(Op.ADD, 2), (Op.SUB, 2), (Op.MUL, 2), (Op.FMA, 3), (Op.NEG, 1)])
        first, *rest = (pool[int(len(pool) ** generator.random() ** 2) - 1] for _ in range(arity))
        rest = [generator.choice([each, each, (2.0, 2.0), (-0.5, -0.5)]) for each in rest]
        pool.append(tuple(first[side].apply(op, *(each[side] for each in rest)) for side in (0, 1)))
    cells = np.concatenate([symbol.value.cells for symbol, _ in pool])
    values = np.array([value.value for _, value in pool])
    (found,) = polynomials.compare(terms, [tuple(Abstract(grid, F64) for grid in np.meshgrid(cells, cells))], seed)
    assert found.equal.sum() > 2 * len(pool)
    np.testing.assert_array_equal(found.equal, np.isclose(values[:, None], values, rtol=1e-9, atol=1e-12).all(-1))


@pytest.mark.parametrize("dtype", [S8, U8])
@pytest.mark.parametrize("op", [*WORD_OPS, *UNARY_WORD_OPS, Op.LT, Op.EQ], ids=lambda op: op.name)
def test_z3_computes_words_as_the_exact_domain_does(op, dtype):
    reader = Reader(Terms().nodes, [], Deadline())
    operands = WORD_POINTS.view(dtype)[: 1 if op in UNARY_WORD_OPS else 2, ::3]
    expr = reader.words.apply(op, dtype == S8, *(reader.input(name, 0, dtype) for name in "xy"[: len(operands)]))
    steps, truths = [], []

    def add(op, width, args=(), data=None):
        steps.append(QueryNode(op, width, tuple(args), data, ANYTHING))
        return len(steps) - 1

    for point, result in zip(operands.T, EXACT.apply(op, *operands), strict=True):
        args = [add(Node.CONSTANT, 8, data=int(number) % 256) for number in point]
        expected = add(Node.CONSTANT, TRUTH if op in TESTS else 8, data=int(result) % 256)
        truths.append(add(Op.EQ, TRUTH, (add(op, expr.width, args, expr.data), expected)))
    assert z3_worker.solve(Query(tuple(steps), tuple(truths)), 30).models


def test_a_degree_too_high_for_the_error_bound_is_refused():
    field = Field(0)
    power = field.atom("x")
    with pytest.raises(TooLarge):
        for _ in range(130):
            power = field.multiply(power, power)


class Mutating:
    """A domain that changes the operation of one call."""

    SWAPS = {Op.ADD: Op.SUB, Op.SUB: Op.ADD, Op.MUL: Op.DIV, Op.DIV: Op.MUL, Op.MAX: Op.MIN, Op.LT: Op.LE}
    SWAPS |= {Op.LE: Op.LT, Op.EXP: Op.EXP2, Op.RSQRT: Op.SQRT, Op.ABS: Op.NEG, Op.OR: Op.AND}

    def __init__(self, domain, target):
        self._domain, self._calls, self._target = domain, itertools.count(), target

    def __getattr__(self, name):
        return getattr(self._domain, name)

    def apply(self, op, *operands):
        return self._domain.apply(self.SWAPS[op] if next(self._calls) == self._target else op, *operands)


def _softmax_of_two(x, y):
    top = x.max(y)
    return (x - top).exp() * (1 / ((x - top).exp() + (y - top).exp()))


PAIRS = {
    "softmax": (_softmax_of_two, lambda x, y: (x - y).logistic(), 9),
    "norm": (lambda x, y: x * (x * x + y * y + 1).rsqrt(), lambda x, y: x / (1 + y * y + x * x).sqrt(), 6),
    "threshold": (lambda x, y: x.where((x > y) | (x < 0 - y), 0), lambda x, y: x.where(x.abs() > y, 0), 4),
    "huber": (
        lambda x, y: x.abs().where(x.abs() <= 1, 1) * (2 * x.abs() - x.abs().where(x.abs() < 1, 1)),
        lambda x, y: (x * x).where(x.abs() < 1, 2 * x.abs() - 1),
        10,
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_mutant_that_runs_can_tell_apart_is_not_proved(name):
    kernel, reference, operations = PAIRS[name]
    assert attempt(kernel, reference, (1,), "f64").proved
    expected, told_apart = reference(*(Tensor(EXACT, row) for row in REAL_POINTS)).value, 0
    for target in range(operations):

        def mutant(x, y, target=target):
            domain = Mutating(x.domain, target)
            return kernel(Tensor(domain, x.value), Tensor(domain, y.value))

        if not np.allclose(mutant(*(Tensor(EXACT, row) for row in REAL_POINTS)).value, expected):
            told_apart += 1
            assert not attempt(mutant, reference, (1,), "f64", seconds=8).proved
    assert told_apart >= operations - 3
