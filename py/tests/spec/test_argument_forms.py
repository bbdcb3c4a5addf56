import math

import pytest

from kernvet import InputError
from kernvet.spec.case import Buffer, Null, Role, Scalar, Struct
from kernvet.spec.dtypes import BF16, F16, F32, F64, PRED, S32, S64, U8, U32
from support.declarations import only_case

SIZES = {"r": 2, "c": 3, "T": "bf16"}


@pytest.mark.parametrize(
    ("text", "parameter"),
    [
        ("x: in f32[r, c]", Buffer("x", Role.IN, F32, (2, 3))),
        ("in: inout u8[]", Buffer("in", Role.INOUT, U8, ())),
        ("t:scratch T [r*c,]", Buffer("t", Role.SCRATCH, BF16, (6,))),
        ("y: out f32[c] = -inf", Buffer("y", Role.OUT, F32, (3,), fill=-math.inf)),
        ("y: out s32[c] = 0 partial", Buffer("y", Role.OUT, S32, (3,), fill=0, partial=True)),
        ("x: in f32[r, c] strides(c + 1, 1) offset(1)", Buffer("x", Role.IN, F32, (2, 3), (4, 1), 1)),
        ("x: in f32[c] offset(2) strides(-1)", Buffer("x", Role.IN, F32, (3,), (-1,), 2)),
        ("x: in f32[r, c] strides(3, 2)", Buffer("x", Role.IN, F32, (2, 3), (3, 2))),
        ("x: in (f64 if T == bf16 else f32)[0]", Buffer("x", Role.IN, F64, (0,))),
        ("params.0.w: in f32[c]", Buffer("params.0.w", Role.IN, F32, (3,))),
        ("n: s32 = c", Scalar("n", S32, 3)),
        ("c: u32 = c", Scalar("c", U32, 3)),
        ("scale: f32 = 1 / r", Scalar("scale", F32, 0.5)),
        ("causal: bool = true", Scalar("causal", PRED, 1)),
        ("lambda: T", Scalar("lambda", BF16)),
        ("mask: null", Null("mask")),
        (
            "p: {cols: s64 = c, q: {x: in f32[r, c]},}",
            Struct("p", (Scalar("p.cols", S64, 3), Struct("p.q", (Buffer("p.q.x", Role.IN, F32, (2, 3)),)))),
        ),
    ],
)
def test_forms(text, parameter):
    assert only_case(text, sizes=SIZES).parameters == (parameter,)


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [("F32", F32), ("float32", F32), ("float", F32), ("fp16", F16), ("__half", F16), ("bfloat16", BF16), ("i32", S32)],
)
def test_type_spellings(spelling, dtype):
    assert only_case(f"x: in {spelling}[1]").buffers[0].dtype == dtype


def test_aliases_may_come_before_their_input_and_name_a_sibling_field():
    assert only_case("y: out f32[4] aliases x", "x: in f32[4]").buffers[0].aliases == "x"
    assert only_case("p: {x: in f32[4], y: out f32[4] aliases x}").buffers[1].aliases == "p.x"


def test_shapes_and_launches_may_use_fixed_scalars():
    case = only_case("x: in f32[n]", "n: s32 = 200", grid=["cdiv(n, 64)", 2], block=64, shared_bytes="4 * n")
    assert (case.buffers[0].shape, case.grid, case.block, case.shared_bytes) == ((200,), (4, 2, 1), (64, 1, 1), 800)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x in f32[c]", "expected `:`"),
        ("x: f32[c]", 'Write "x: in f32[...]"'),
        ("x: float*", "needs a role"),
        ("x: in float*", "needs a shape"),
        ("x: inn f32[c]", "Did you mean `in`?"),
        ("x: in f32", "a scalar no role"),
        ("x: in flaot32[c]", "Did you mean `float32`?"),
        ("x: in c[c]", "a type is needed"),
        ("x: in f32[r][c]", "one pair of brackets"),
        ("x: in f32[n]", "unknown name `n`"),
        ("x: in f32[c / 2]", "`cdiv(a, b)`"),
        ("x: in f32[r - c]", "at least 0, not -1"),
        ("x: in f32[2**60]", "1 TiB"),
        ("x: in f32[c] = 0", "cannot be filled"),
        ("x: in f32[c] partial", "only an output"),
        ("y: out f32[c] partail", "Did you mean `partial`?"),
        ("y: out f32[c] = 0 = 1", "twice"),
        ("y: out f32[c] aliases z", "not an input buffer"),
        ("y: out f64[c] aliases other", "larger than `other`"),
        ("x: in f32[r, c] strides(1)", "one stride"),
        ("x: in f32[r, c] strides(2, 1)", "share an address"),
        ("x: in f32[c] strides(-1)", "offset(2)"),
        ("n: u8 = 256", "0 to 255"),
        ("n: s32 = 0.5", "whole number"),
        ("a: f16 = 1e9", "does not fit"),
        ("c: s32", 'Write "c: s32 = c"'),
        ("a: f32, b: f32", "a string of its own"),
        ("other: f32", "two arguments are named"),
        ("p: {a: f32", "expected `}`"),
    ],
)
def test_errors_name_the_argument_and_say_what_to_write(text, advice):
    with pytest.raises(InputError) as caught:
        only_case("other: in f32[c]", text, sizes=SIZES)
    assert text in caught.value.place
    assert advice in str(caught.value)
