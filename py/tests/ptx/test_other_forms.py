"""Forms that take several steps to describe, on values worked out by hand."""

import numpy as np
import pytest

from kernvet.support.errors import Unsupported
from support.recordings import run_instruction

ONE, TWO, NAN = 0x3F800000, 0x40000000, 0x7FFFFFFF
MINUS = 0x80000000


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("vadd4.u32.u32.u32", [0xFF01807F, 0x02018001, 0], 0x01020080),
        ("vadd4.u32.u32.u32.sat", [0xFF01807F, 0x02018001, 0], 0xFF02FF80),
        ("vsub4.s32.s32.s32.sat", [0x807F0005, 0x01FF0107, 0], 0x807FFFFE),
        ("vabsdiff4.u32.u32.u32.add", [0x0A00FF01, 0x000A0002, 1000], 1276),
        ("vavrg2.s32.s32.s32", [0xFFFF0001, 0xFFFE0002, 0], 0xFFFE0002),
        ("vmax2.s32.s32.s32", [0xFFFF0001, 0x00018000, 0], 0x00010001),
        ("vset4.u32.u32.ne", [0x01020304, 0x01000300, 0], 0x00010001),
        ("vadd.s32.u32.s32.sat", [0xFFFFFFFF, 0xFFFFFFFF], 0x7FFFFFFF),
        ("vabsdiff.u32.s32.s32.max", [0x80000000, 1, 5], 0x80000001),
        ("vshl.u32.u32.u32.wrap.add", [3, 33, 10], 16),
        ("dp2a.hi.s32.u32", [0xFFFF0002, 0x0380FFFF, 1], 254),
        ("cvt.pack.sat.s16.s32", [0x12345, 0xFFFFFFFE], 0x7FFFFFFE),
        ("cvt.pack.sat.u8.s32.b32", [300, 0xFFFFFFFF, 0x1234ABCD], 0xABCDFF00),
        ("cvt.pack.sat.s4.s32.b32", [9, 0xFFFFFF00, 0x1234ABCD], 0x34ABCD78),
        ("prmt.b32.b4e", [0x33221100, 0x77665544, 1], 0x66770011),
        ("min.xorsign.abs.f32", [MINUS | TWO, ONE], MINUS | ONE),
        ("max.xorsign.abs.f32", [MINUS | TWO, MINUS | ONE], TWO),
        ("max.NaN.xorsign.abs.f32", [MINUS | TWO, 0x7FC00000], NAN),
        ("max.abs.f32", [ONE, MINUS | TWO, NAN], TWO),
        ("slct.u32.f32", [1, 2, MINUS], 1),
        ("slct.u32.f32", [1, 2, NAN], 2),
        ("div.approx.f32", [0x7F000000, 0xFF000000], MINUS),
        ("div.full.f32", [0x7F000000, 0xFF000000], MINUS | ONE),
    ],
)
def test_a_form_gives_the_value_that_the_isa_describes(name, operands, expected):
    text = f"{name} %o0, {', '.join(f'%i{i}' for i in range(len(operands)))};"
    assert run_instruction(text, [32], [32] * len(operands), [[bits] for bits in operands]) == [[expected]]


def test_every_truth_table_gives_itself_on_the_standard_operands():
    for table in range(256):
        text = f"lop3.or.b32 %o0|%o1, %i0, %i1, %i2, {table}, %i3;"
        operands = [[0xF0F0F0F0], [0xCCCCCCCC], [0xAAAAAAAA], [0]]
        assert run_instruction(text, [32, 1], [32, 32, 32, 1], operands) == [[table * 0x01010101], [table != 0]]


@pytest.mark.parametrize("name", ["ex2.approx.f32", "ex2.approx.ftz.f32"])
def test_a_power_of_two_is_rounded_from_the_real_one(name):
    edges = [np.inf, -np.inf, 3e38, -3e38, 1e-40, -0.0, 128, 127.99999, -126, -126.00001, -149, -150, -149.99]
    x = np.array([*edges, *np.random.default_rng(0).uniform(-160, 130, 1000)], np.float32)
    with np.errstate(over="ignore"):
        expected = np.exp2(x.astype(float)).astype(np.float32)
    expected[expected < (2.0**-126 if "ftz" in name else 0)] = 0
    (actual,) = run_instruction(f"{name} %o0, %i0;", [32], [32], [[*x.view(np.uint32), 0xFFC00001]])
    assert actual == [*expected.view(np.uint32), NAN]


def test_a_warp_reduces_floats():
    values = [NAN, MINUS | TWO, *[ONE] * 30]
    text = "redux.sync.max.f32 %o0, %i0, -1; redux.sync.max.abs.f32 %o1, %i0, -1;"
    assert run_instruction(text, [32, 32], [32], [values]) == [[ONE] * 32, [TWO] * 32]


def test_a_loop_that_waits_for_the_clock_ends():
    text = """.reg .pred %p; mov.u64 %o0, %clock64; again: mov.u64 %o1, %clock64; sub.u64 %o1, %o1, %o0;
        setp.lt.u64 %p, %o1, %i0; @%p bra again;"""
    assert run_instruction(text, [64, 64], [64], [[10**8]])[1][0] >= 10**8


@pytest.mark.parametrize(
    "text",
    ["vadd4.u32.u32.u32 %o0.b0, %i0, %i0, %i0;", "mov.u32 %o0, %smid;", "cvt.rs.f16x2.f32 %o0, %i0, %i0, %i0;"],
)
def test_what_is_not_modelled_is_refused_with_its_line(text):
    with pytest.raises(Unsupported, match=r"form\.ptx:11: .* is not modelled"):
        run_instruction(text, [32], [32], [[0]])
