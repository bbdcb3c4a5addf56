import numpy as np
import pytest

from kernvet import InputError
from kernvet.spec.infer import infer_sizes
from support.declarations import declared


def test_shapes_and_types_give_sizes_that_need_not_be_declared():
    kernel = declared("x: in T[r, c]", sizes={"T": ["f32"], "r": [1], "c": [1]})
    assert infer_sizes(kernel, {"x": np.zeros((3, 5), np.float16)}, {}) == {"T": "f16", "r": 3, "c": 5}


def test_expressions_are_solved_through_let_and_fixed_scalars():
    kernel = declared("a: in f32[r * width]", "b: in f32[rows + 1]", "rows: s32 = r", let={"width": "2 * c"})
    assert infer_sizes(kernel, {"a": np.zeros(30), "b": np.zeros(4)}, {}) == {"r": 3, "c": 5}


def test_a_fixed_scalar_may_give_its_size():
    kernel = declared("y: out f32[k]", "n: s32 = k", sizes={"k": [1, 2]})
    assert infer_sizes(kernel, {"n": 9}, {}) == {"k": 9}


def test_declared_sizes_that_go_together_fill_the_gaps():
    kernel = declared("x: in f32[n]", sizes=[{"n": 8, "tile": 4}, {"n": "9..99", "tile": 16}])
    assert infer_sizes(kernel, {"x": np.zeros(50)}, {}) == {"n": 50, "tile": 16}


def test_an_ambiguous_size_must_be_given():
    kernel = declared("bits: in u32[cdiv(n, 32)]", sizes={"n": [33, 64]})
    with pytest.raises(InputError, match='Pass sizes={"n"'):
        infer_sizes(kernel, {"bits": np.zeros(2)}, {})
    assert infer_sizes(kernel, {"bits": np.zeros(2)}, {"n": 40}) == {"n": 40}
