"""Every type, rounding and modifier of the scalar instructions, on edge operands, against `support.isa`."""

import random

import pytest

from support import isa
from support.recordings import run_instruction
from support.scalar_forms import PATTERNS, expand, operands_of, register_widths, special_rows

LANES = 160


def check(name, seed=0, lanes=LANES):
    model, rng = isa.model_of(name), random.Random(f"{name} {seed}")
    rows = [*zip(*(operands_of(kind, rng, lanes) for kind in model.sources), strict=True), *special_rows(model.sources)]
    widths = register_widths(name)
    text = f"{name} %o0, {', '.join(f'%i{i}' for i in range(len(widths)))};"
    (actual,) = run_instruction(text, [isa.width(model.result)], widths, list(zip(*rows, strict=True)))
    expected = [model(*row) for row in rows]
    wrong = model.differences(actual, expected)
    return [f"{name} {' '.join(map(hex, rows[i]))}: {actual[i]:#x}, not {expected[i]:#x}" for i in wrong[:2]]


@pytest.mark.parametrize("pattern", PATTERNS.split())
def test_forms_follow_the_isa_on_edge_operands(pattern):
    assert [line for name in expand(pattern) for line in check(name)] == []
