"""Loops that do not end, and what is not modelled."""

import numpy as np
import pytest

from kernvet import hlo
from kernvet.hlo.ops import control
from kernvet.spec.dtypes import S32
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.exact import EXACT
from kernvet.values.terms import Terms
from support.hlo_tools import entry


def loop(step):
    """Runs while the state is below 10."""
    before = f"""
        below {{ i = s32[] parameter(0)  c = pred[] compare(i, s32[] constant(10)), direction=LT }}
        next {{ i = s32[] parameter(0)  j = s32[] {step} }}
    """
    return entry("x = s32[] parameter(0)", "w = s32[] while(x), condition=below, body=next", before=before)


def test_a_loop_runs_until_its_condition_fails():
    assert hlo.evaluate(loop("add(i, s32[] constant(4))"), Terms(), [np.array(1, S32)]) == 13


def test_a_loop_that_cycles_is_endless():
    with pytest.raises(control.EndlessLoop, match="test.hlo:6: the loop `w` never ends"):
        hlo.evaluate(loop("negate(i)"), EXACT, [np.array(3, S32)])


def test_a_long_loop_ends_at_the_limit_or_the_deadline(monkeypatch):
    module, start = loop("add(i, s32[] constant(1))"), [np.array(-1000, S32)]
    with pytest.raises(Undecided, match="ran out of time"):
        hlo.evaluate(module, EXACT, start, Deadline.after(-1))
    monkeypatch.setattr(control, "MOST_ITERATIONS", 100)
    with pytest.raises(Undecided, match="still running after 100 iterations"):
        hlo.evaluate(module, EXACT, start)


def test_a_loop_on_an_unknown_is_undecided():
    terms = Terms()
    with pytest.raises(Undecided, match="how many times"):
        hlo.evaluate(loop("negate(i)"), terms, [terms.input("x", (), S32)])


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("y = f32[2,2] collective-permute(x)", "the opcode `collective-permute`"),
        ('y = f32[2,2] custom-call(x), custom_call_target="mine"', "the custom call `mine`"),
        ("y = f6e2m3fn[2,2] convert(x)", "the type f6e2m3fn"),
        ("y = f32[<=2,2] copy(x)", "a dynamic dimension"),
        ("y = f16[8]{0:T(128)} bitcast(x)", "this bitcast of a tiled layout"),
        ("y = f32[4]{0:T(1000000000)} bitcast(x)", "this bitcast of a tiled layout"),
        ("y = f32[4]{0:T" + "(2)" * 80 + "} bitcast(x)", "this bitcast of a tiled layout"),
        ("e = f32[0,2]{1,0:T(2,128)} slice(x), slice={[0:0], [0:2]} y = f32[4] bitcast(e)", "this bitcast of a tiled"),
    ],
)
def test_what_is_not_modelled_is_named_with_its_line(line, what):
    with pytest.raises(Unsupported, match=f"test.hlo:3: {what}"):
        hlo.evaluate(entry("x = f32[2,2] parameter(0)", line), EXACT, [np.eye(2, dtype=np.float32)])
