"""The compiled loop against Python's steps, which run the same instructions on numpy."""

import json
import zlib
from itertools import product

import numpy as np
import pytest

from kernvet.ptx.loop.elementwise import Operation, handler_of
from kernvet.ptx.loop.tables import Group, MicroOp
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, F64, PRED, S8, S16, S32, S64, U8, U16, U32, U64
from kernvet.values.exact import EXACT, Exact
from kernvet.values.ops import TESTS, Mode, Op, Rounding
from kernvet.values.terms import Form
from support import recordings

FORMS = json.loads((recordings.H200 / "instructions.json").read_text())
COUNT = 4096
FLOATS, INTEGERS = (F16, BF16, F32, F64), (S8, U8, S16, U16, S32, U32, S64, U64)
UNARY = {Op.NEG, Op.ABS, Op.NOT, Op.POPCOUNT, Op.LEADING_ZEROS, Op.IS_NAN, Op.IS_FINITE}
UNARY |= {op for op in Op if op >= Op.FLOOR} - {Op.POW, Op.ATAN2}
MODES = [Mode(), Mode(flush=True), *(Mode(each) for each in (Rounding.ZERO, Rounding.DOWN, Rounding.UP))]
ROUNDED = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SQRT, Op.FMA)


class InPython(Exact):
    """Real values, with every instruction left to its step."""

    is_compiled = False


def operands(dtype, rng):
    """Any bits, small numbers, ties, and the ends of each range."""
    bits = rng.integers(0, 256, COUNT * dtype.itemsize, np.uint8).view(dtype)
    if dtype == PRED:
        return rng.random(COUNT) < 0.5
    if dtypes.is_float(dtype):
        edges = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 65504, 65520, 2.0**-24, 2.0**-126, 2.0**-149, 2.0**31, 0.5]
        plain = rng.integers(-4000, 4000, COUNT) * 2.0 ** rng.integers(-12, 4, COUNT)
    else:
        edges, plain = [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).min], rng.integers(-70, 70, COUNT)
    choices = bits, rng.choice(np.array(edges, F64 if dtypes.is_float(dtype) else dtype), COUNT), plain
    word = dtypes.unsigned_of(dtype)
    return np.choose(rng.integers(0, 3, COUNT), [each.astype(dtype).view(word) for each in choices]).view(dtype)


def compiled(operation, values):
    op, group = MicroOp(a_mask=-1, b_mask=-1, c_mask=-1), Group(count=COUNT, high=COUNT)
    group.point("mask", np.full(COUNT, -1, np.int32))
    for name, value in zip("abc", values, strict=False):
        op.point(name, value.view(f"u{value.itemsize}").astype(U64 if value.itemsize == 8 else U32))
    size = operation.result.itemsize
    result = op.point("d", np.zeros(COUNT, U64 if size == 8 else U32))
    handler_of(operation).taking(3)(0, op.address, group.address)
    return result.astype(f"u{size}").view(operation.result)


@np.errstate(all="ignore")
def assert_agrees(operation, exact):
    rng = np.random.default_rng(zlib.crc32(repr(operation).encode()))
    values = [operands(dtype, rng) for dtype in operation.sources]
    got, expected = compiled(operation, values), exact(*values)
    word = f"u{got.itemsize}"
    differs = got.view(word) != expected.view(word)
    if dtypes.is_float(got.dtype):
        differs &= ~(np.isnan(got) & np.isnan(expected))
    if isinstance(operation.op, Op) and operation.op > Op.SQRT:
        # Two libraries may differ in the last places of a float64.
        differs &= np.abs(got.view(word).astype(S64) - expected.view(word).astype(S64)) > (4 if got.dtype == F64 else 1)
    assert not differs.any(), (operation, [each[differs][:3] for each in (*values, got, expected)])


@pytest.mark.parametrize("dtype", [*FLOATS, S16, S32, U32, S64, U64], ids=str)
def test_each_operation_gives_the_bits_that_numpy_does(dtype):
    tried = 0
    for op, mode in product(Op, MODES if dtypes.is_float(dtype) else MODES[:1]):
        arity = 3 if op == Op.FMA else 1 if op in UNARY else 2
        operation = Operation(op, PRED if op in TESTS else dtype, (dtype,) * arity, mode)
        is_usual = (
            mode == Mode() or (op in ROUNDED and dtype == F32) or (mode.flush and op in (Op.MAX_NUM, Op.LT, Op.EXP2))
        )
        if is_usual and handler_of(operation):
            assert_agrees(operation, lambda *values, op=op, mode=mode: EXACT.apply(op, *values, mode=mode))
            tried += 1
    assert tried > 20


@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS], ids=str)
def test_each_conversion_gives_the_bits_that_numpy_does(source):
    for result, mode in product((*FLOATS, S8, U16, S32, U32, S64, U64), MODES):
        operation = Operation(Form.CONVERT, result, (source,), mode)
        if result != source and (mode == Mode() or F32 in (source, result)) and handler_of(operation):
            assert_agrees(operation, lambda value, result=result, mode=mode: EXACT.convert(value, result, mode))


@pytest.mark.parametrize("rounding", [Rounding.NEAREST_EVEN, Rounding.NEAREST_AWAY, Rounding.ZERO])
def test_rounding_to_tf32(rounding):
    assert_agrees(Operation(Form.NARROW, F32, (F32,), Mode(rounding)), lambda a: EXACT.narrow(a, 8, 10, Mode(rounding)))


@pytest.mark.parametrize("name", sorted(path.name for path in (recordings.H200 / "kernels").iterdir()))
def test_a_recorded_kernel_gives_the_same_bits_either_way(name):
    launched, inputs, _ = recordings.recorded_kernel(name)
    ours, theirs = (recordings.launch(*launched, inputs, domain) for domain in (EXACT, InPython()))
    assert (ours.faults, theirs.faults) == ([], [])
    assert {k: v.tobytes() for k, v in ours.outputs.items()} == {k: v.tobytes() for k, v in theirs.outputs.items()}


def test_the_steps_match_the_hardware_too():
    recorded, module = (
        np.load(recordings.H200 / "instructions.npz"),
        recordings.module_at(recordings.H200 / "instructions.ptx"),
    )
    for name, form in FORMS.items():
        ours, theirs = (
            recordings.run_form(module, name, recorded[f"{name}.in"], form["outputs"], each)
            for each in (EXACT, InPython())
        )
        assert ours.tolist() == theirs.tolist(), name
