import numpy as np
import pytest

from kernvet import InputError
from kernvet.spec.assume import Apply, Constant, Name, assumptions
from kernvet.spec.sizes import cases
from support.declarations import declared

ARGS = ("y: out f32[4]", "x: in f32[4]", "label: in s32[4]", "byte: in u8[3]", "a: f32", "k: s32 = 7")


def assumed(text):
    kernel = declared(*ARGS, sizes={"cols": 10}, assume=[text])
    return assumptions(kernel, cases(kernel)[0])


def test_holds_cell_by_cell():
    (assumption,) = assumed("0 <= label < cols or label == -100")
    assert assumption.names == ("label",)
    assert assumption.holds({"label": np.int32([0, 10, -100, -1])}).tolist() == [True, False, True, False]


def test_sizes_and_fixed_scalars_are_folded():
    assert assumed("x < cols + k")[0].tree == Apply("<", (Name("x"), Constant(17)))
    assert assumed("cols > 99 or x > 0")[0].tree == Apply(">", (Name("x"), Constant(0)))
    assert assumed("cols < 99 or x > 0") == []


def test_scalars_broadcast_and_nan_satisfies_no_comparison():
    inputs = {"x": np.float32([1, -3, np.nan, 2]), "a": np.float32(2)}
    assert assumed("abs(x) <= a")[0].holds(inputs).tolist() == [True, False, False, True]


def test_narrow_integers_do_not_wrap():
    assert assumed("byte + 100 > 300")[0].holds({"byte": np.uint8([200, 201, 0])}).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y > 0", "not an input"),
        ("lable > 0", "Did you mean `label`"),
        ("x + 1", "not a condition"),
        ("x < byte", "do not broadcast"),
        ("x & 1 == 0", "integers only"),
        ("next_pow2(label) == label", "applies to sizes"),
        ("x == f32", "with a type"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=message):
        assumed(text)
