"""Rewrites that recognise an idiom, against exhaustive or sampled evaluation of the idiom and its neighbours."""

import itertools

import numpy as np
import pytest

from kernvet.prove.batch import polynomials
from kernvet.prove.batch.grouping import tape_for
from kernvet.prove.ir.reading import Reader
from kernvet.spec.dtypes import F32, F64, S8
from kernvet.support.deadlines import Deadline
from kernvet.values import magic_sums
from kernvet.values.domain import Domain
from kernvet.values.exact import EXACT
from kernvet.values.ops import Mode, Op, Rounding
from kernvet.values.terms import Terms
from support.proving import Tensor, attempt

BYTES = np.arange(-128, 128).astype(S8)


def read(function):
    terms = Terms()
    cell = function(Tensor(terms, terms.input("x", (), S8))).value.cells
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    return reader, reader.read(int(cell), S8)


def test_every_signed_division_that_is_recognised_is_one():
    divisors = set()
    for multiplier, shift, adds in itertools.product(range(-128, 128), (0, 1, 2, 4), (False, True)):

        def idiom(x, multiplier=multiplier, shift=shift, adds=adds):
            high = x.mul_high(multiplier) + x if adds else x.mul_high(multiplier)
            return (high >> shift) + (high.view("u8") >> 7).view("s8")

        _, expr = read(idiom)
        if expr.op is Op.DIV:
            divisors.add(divisor := expr.args[1].data)
            np.testing.assert_array_equal(idiom(Tensor(EXACT, BYTES)).value, np.trunc(BYTES / divisor))
    assert {3, 5, 7, 10} <= divisors


@pytest.mark.parametrize("op", [Op.DIV, Op.REM])
@pytest.mark.parametrize("divisor", [2, 8, 64])
def test_signed_division_by_a_power_of_two_keeps_its_values(op, divisor):
    terms = Terms()
    cell = Tensor(terms, terms.input("x", (), S8)).apply(op, divisor).value.cells
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    reader.possible_values = {"x": BYTES}
    tables = reader.graph.tables
    column = tables.columns[tables.of(reader.read(int(cell), S8)).column]
    np.testing.assert_array_equal(column.view(S8), EXACT.apply(op, BYTES, np.array(divisor, S8)))


@pytest.mark.parametrize("rounding", [Rounding.NEAREST_EVEN, Rounding.DOWN, Rounding.UP, Rounding.ZERO])
@pytest.mark.parametrize("magic", [2.0**23, 12582912.0, 12583039.0, -12582912.0, 1.5 * 2**22, -1.5 * 2**22])
def test_a_magic_sum_is_modelled_to_the_bit(magic, rounding):
    x, addend = (np.arange(-40, 40) / 4 + 16 * (magic == 2**23)).astype(F32), np.array([magic], F32)

    def add(a, b):
        return a.astype(F64) + b

    class Wide(type(EXACT)):
        def apply(self, op, *operands, mode=None):
            return super().apply(op, *(each.astype(F64) if each.dtype == F32 else each for each in operands))

    modelled = magic_sums.rounded_sum(Wide(), add, x, addend, magic_sums.are_magic(addend), rounding)
    np.testing.assert_array_equal(modelled, EXACT.apply(Op.ADD, x, addend, mode=Mode(rounding)))


@pytest.mark.parametrize(
    ("scale", "limit", "is_proved"),
    [
        (lambda x: x.abs().fold(Op.MAX).max(1e-3), 127, True),
        (lambda x: x.abs().fold(Op.MAX) + 1e-3, 127, True),
        (lambda x: x.abs().fold(Op.MAX).max(1e-3), 126, False),
        (lambda x: x.abs().fold(Op.MAX).max(1e-3) / 2, 127, False),
        (lambda x: x[1:].abs().fold(Op.MAX).max(1e-3), 127, False),
        (lambda x: x.fold(Op.MAX).max(1e-3), 127, False),
    ],
)
def test_a_clamp_is_dropped_only_if_it_is_never_reached(scale, limit, is_proved):
    found = attempt(
        lambda x: x * 127 / scale(x), lambda x: (x * 127 / scale(x)).max(-limit).min(limit), (3,), seconds=4
    )
    assert found.proved == is_proved


def test_a_clamp_at_zero_stays_where_the_value_can_be_negative():
    assert not attempt(lambda x: (x * x - x * 2).max(0), lambda x: x * x - x * 2, seconds=4).proved


def test_a_huge_factor_is_no_mask():
    assert not attempt(lambda x: (x.abs() / -2e9).exp(), lambda x: x * 0 + 1, seconds=4).proved


def test_a_row_that_is_all_mask_is_not_read_as_infinite():
    def softmax(x, mask):
        scores = x.where(x > 0, mask)
        weights = (scores - scores.fold(Op.MAX)).exp()
        return weights / weights.fold()

    assert not attempt(lambda x: softmax(x, -np.inf), lambda x: softmax(x, -1e9), seconds=4).proved


@pytest.mark.parametrize("shapes", [((3, 5), (5, 4)), ((2, 3, 40), (40, 1)), ((1, 2, 1), (3, 1, 2))])
def test_a_whole_product_is_the_sum_that_it_stands_for(shapes):
    terms = Terms()
    left, right = (terms.input(name, shape, F32) for name, shape in zip("ab", shapes, strict=True))
    left = terms.select(np.arange(left.size).reshape(left.shape) == 1, np.array(-0.375, F32), left)
    whole, summed = terms.matmul(left, right), Domain.matmul(terms, left, right)
    shifted = terms.rearrange(lambda cells: np.roll(cells, 1), summed)
    same, different = polynomials.compare(terms, [(whole, summed), (whole, shifted)], seed=0)
    assert same.equal.all()
    assert not different.equal.any()

    tape = tape_for(terms, [whole.cells, summed.cells])
    spelt = Terms()
    spelt._use(tape.nodes)
    spelt._count, spelt.input_cells = len(tape.nodes), terms.input_cells
    pair = tuple(type(whole)(roots, F32) for roots in tape.roots)
    assert polynomials.compare(spelt, [pair], seed=1)[0].equal.all()
