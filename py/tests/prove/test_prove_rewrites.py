"""Rewrites that recognise an idiom, against exhaustive or sampled evaluation of the idiom and its neighbours."""

import itertools

import numpy as np
import pytest
import z3

from kernvet.prove.batch import polynomials
from kernvet.prove.batch.grouping import tape_for
from kernvet.prove.ir.expressions import Node
from kernvet.prove.ir.reading import Reader
from kernvet.prove.smt.z3_quotients import Quotients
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


def read_single(function):
    terms = Terms()
    value = function(Tensor(terms, terms.input("x", (), F32))).value
    return Reader(terms.nodes, terms.input_names, Deadline()).read(int(value.cells), value.dtype)


def test_every_rounding_by_bits_that_is_recognised_is_one():
    ends = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    x = (np.array([0, 1, 0x3F80, 0x3F81, 0x3FFF, 0xC0FE, 0xC0FF], np.uint32)[:, None] << 16 | ends).view(F32)
    ways = set()
    for bias, parity, dropped in itertools.product((0, 1, 0x7FFE, 0x7FFF, 0x8000, 0xFFFF), (15, 16, 17, 40), (15, 16)):

        def idiom(x, bias=bias, parity=parity, dropped=dropped):
            bits = x.view("u32")
            return (bits + bias + (bits >> parity & 1) >> dropped << dropped).view("f32")

        if (expr := read_single(idiom)).op in (Node.ROUND, Node.QUANTIZE):
            ways.add(way := Rounding(expr.data[2]) if expr.op is Node.QUANTIZE else Rounding.NEAREST_EVEN)
            np.testing.assert_array_equal(idiom(Tensor(EXACT, x)).value, EXACT.narrow(x, *expr.data[:2], Mode(way)))
    assert ways == {Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY, Rounding.ZERO}


def test_a_test_of_bits_is_settled_only_if_all_finite_floats_agree():
    x = np.array([0, 1, 0x3F800000, 0x7F000000, 0x7F7FFFFF], np.uint32)
    x, settled = np.concatenate([x, x | 1 << 31]).view(F32), 0
    masks, numbers = (0x7F800000, 0x7FFFFFFF, 0x7F000000, -1), (0x7F7FFFFF, 0x7F800000, 0x7F800001, 0)
    for mask, number, op, name in itertools.product(masks, numbers, (Op.LT, Op.LE, Op.EQ, Op.NE), ("u32", "s32")):

        def idiom(x, mask=mask, number=number, op=op, name=name):
            return (x.view("s32") & mask).view(name).apply(op, number)

        if (expr := read_single(idiom)).is_constant:
            settled += 1
            assert (idiom(Tensor(EXACT, x)).value == bool(expr.data)).all()
        elif (sign := expr.args[0] if expr.op is Op.NOT else expr).op is Node.SIGN_BIT:
            np.testing.assert_array_equal(idiom(Tensor(EXACT, x)).value, np.signbit(x) == (sign is expr))
    assert settled > 50


@pytest.mark.parametrize("is_signed", [False, True])
def test_the_laws_of_division_hold_of_machine_words(is_signed):
    a, b = z3.BitVecs("a b", 6)
    truths = []
    quotient, rest = Quotients(truths).divide(a, b, is_signed)
    exact = (z3.If(b == 0, -1, a / b), z3.SRem(a, b)) if is_signed else (z3.UDiv(a, b), z3.URem(a, b))
    word = a.sort()
    first, second = z3.Var(0, word), z3.Var(1, word)
    meanings = [(z3.Function("product 6", word, word, word), first * second)]
    meanings += [(z3.Function("quotient False 6", word, word, word), z3.UDiv(first, second))]
    meanings += [(z3.Function("remainder False 6", word, word, word), z3.URem(first, second))]
    laws = z3.substitute(z3.And(truths), (quotient, exact[0]), (rest, exact[1]))
    solver = z3.Solver()
    solver.add(z3.Not(z3.substitute_funs(laws, *meanings)))
    assert solver.check() == z3.unsat


@pytest.mark.parametrize(("shift", "is_proved"), [(32, True), (33, False)])
def test_a_division_in_32_bits_stands_for_one_in_64_only_where_both_fit(shift, is_proved):
    def bypassed(a, b):
        short = (a.to("u32") / b.to("u32")).to("s64")
        return short.where(((a | b).view("u64") >> shift).eq(0), a / b)

    assert attempt(bypassed, lambda a, b: a / b, (1,), "s64", ["b != 0"], seconds=8).proved == is_proved


def test_a_byte_of_a_wide_integer_has_the_table_of_its_bits():
    terms, words = Terms(), np.random.default_rng(0).integers(-(2**31), 2**31, 200).astype(np.int32)
    x = Tensor(terms, terms.input("x", (), words.dtype))
    idioms = [lambda x, n=n, mask=mask: (x >> n & mask | 64) < 70 for n in (0, 3, 6, 26, 29) for mask in (7, 60)]
    cells = [int(idiom(x).value.cells) for idiom in idioms]
    reader = Reader(terms.nodes, terms.input_names, Deadline())
    for idiom, cell in zip(idioms, cells, strict=True):
        table = reader.graph.tables.of(reader.read(cell, np.dtype(bool)))
        column = reader.graph.tables.columns[table.column][words >> table.variable.data[1] & 255]
        np.testing.assert_array_equal(column, idiom(Tensor(EXACT, words)).value)


def residual(x):
    return x - x.to("f16").to("f32")


@pytest.mark.parametrize(
    ("ours", "is_proved"),
    [
        (lambda x, y: y + y * residual(x), True),
        (lambda x, y: y + 4096 * residual(x), False),
        (lambda x, y: y + residual(x) / 0.001, False),
        (lambda x, y: y + residual(x).abs().sqrt(), False),
        (lambda x, y: y.where(residual(x) <= 0, x), False),
    ],
)
def test_a_kernels_residual_is_read_as_zero_only_while_it_stays_small(ours, is_proved):
    def in_f16(function):
        return lambda x, y: function(x, y).to("f16")

    assert attempt(in_f16(ours), in_f16(lambda x, y: y), seconds=6).proved == is_proved


def test_a_residual_alone_is_not_zero():
    assert not attempt(lambda x: residual(x).to("f16"), lambda x: (x * 0).to("f16"), seconds=4).proved


@pytest.mark.parametrize(("literal", "is_proved"), [(0.044715, True), (0.04471502, False)])
def test_a_double_stands_for_the_single_that_it_rounds_to(literal, is_proved):
    found = attempt(lambda x: (x.to("f64") * literal).tanh().to("f32"), lambda x: (x * 0.044715).tanh(), seconds=4)
    assert found.proved == is_proved


@pytest.mark.parametrize("op", [Op.ATAN, Op.ASINH])
def test_an_odd_function_may_take_its_sign_by_bits(op):
    def signed_like(size, sign):
        return (size.view("u32") | sign.view("u32") & 1 << 31).view("f32")

    assert attempt(lambda x: signed_like(x.abs().apply(op), x), lambda x: x.apply(op)).proved
    assert not attempt(lambda x: signed_like(x.abs().apply(op), -x), lambda x: x.apply(op), seconds=4).proved


@pytest.mark.parametrize(("count", "is_proved"), [(4, True), (3, False)])
def test_the_weights_of_a_softmax_add_up_to_one_only_if_all_are_there(count, is_proved):
    def weighted(x, y):
        return (x.exp() / x.exp().fold() * y[:1].exp())[:count].fold()

    assert attempt(weighted, lambda x, y: y[:1].exp(), (4,), seconds=4).proved == is_proved
