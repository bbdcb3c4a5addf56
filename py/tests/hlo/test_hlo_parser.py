"""Reading HLO text, and refusing what is wrong with it."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

from kernvet import hlo
from kernvet.hlo import printer, tensors
from kernvet.hlo.shapes import arrays_in
from kernvet.support.errors import InputError, KernvetError
from kernvet.values.exact import EXACT
from support.hlo_tools import TESTDATA, entry

X = "x = f32[2,3] parameter(0)"
DUMP = r"""HloModule jit_f, is_scheduled=true, entry_computation_layout={(f32[2]{0})->f32[2]{0}}

FileNames
1 "caf\303\251.py"

FunctionNames
1 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=7 end_line=7 column=2 end_column=35}

StackFrames
1 {file_location_id=1 parent_frame_id=1}

ENTRY %main.2 (x.1: f32[2]) -> f32[2] {
  %x.1 = f32[2]{0:T(128)} parameter(0), sharding={devices=[2]<=[2]}, metadata={op_name="a, }b"}
  %old = f32[2]{0} abs(f32[2]{0} %x.1), metadata={source_file="old.py" source_line=3}
  ROOT %n = f32[2]{0} negate(/*index=0*/%old), metadata={stack_frame_id=1}, backend_config={"a":["}"]}
}
"""


def test_reads_a_dump_with_its_source_lines():
    module = hlo.parse(DUMP, "dump.txt")
    assert module.is_scheduled
    assert [step.source for step in module.entry.instructions] == [None, ("old.py", 3), ("café.py", 7)]
    assert module.entry.root.place == ("dump.txt", 18, "%n = f32[2]{0} negate(%old)", "n")


def test_shapes_roots_and_the_header_may_be_left_out():
    module = hlo.parse("main { a = s32[2] constant({1, 2}) b = add(a, s32[2] constant({10, 20})) }", "short.hlo")
    assert hlo.evaluate(module, EXACT, []).tolist() == [11, 22]


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("f32[2,2] constant({ { /*i0=0*/ 1e-1, -inf }, { nan(0x1), 3 } })", [[np.float32(0.1), -np.inf], [np.nan, 3]]),
        ("pred[3] constant({true, 0, 1})", [1, 0, 1]),
        ("u64[] constant(18446744073709551615)", 2**64 - 1),
        ("s4[2] constant({-8, 7})", [-8, 7]),
        ("bf16[] constant(1.01)", 1.0078125),
        ("f32[0] constant({})", []),
    ],
)
def test_reads_constants(constant, expected):
    (literal,) = entry(f"c = {constant}").entry.root.literals
    np.testing.assert_array_equal(literal.tolist(), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = f32[2,3] add(x, z)", "`z` is not defined"),
        ("y = f32[2,3] add(x x)", "expected `,` or"),
        ("y = float[2,3] negate(x)", "not an element type"),
        ("y = f32[2,-3] negate(x)", "not the size of a dimension"),
        ("y = f32[2,3]{0,0} negate(x)", "each dimension once"),
        ("x = f32[2,3] negate(x)", "defined twice"),
        ("y = f32[2,3] parameter(2)", "numbered 0 to 1"),
        ("y = f32[3,2] negate(x)", r"declared f32\[3,2\], but its operands give f32\[2,3\]"),
        ("y = f32[2,3] add(x)", "takes 2 operands, not 1"),
        ("y = f32[2,3] and(x, x)", "does not take f32"),
        ("y = f32[7] reshape(x)", "from 6 elements"),
        ("y = f32[2,4] broadcast(x), dimensions={0,1}", "must be those of the operand"),
        ("y = f32[2,4] slice(x), slice={[0:2], [0:4]}", "does not fit a dimension of 3"),
        ("y = f32[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}", "contracting dimensions differ"),
        ("y = pred[2,3] compare(x, x)", "needs the attribute `direction`"),
        ("y = f32[2,3] call(x), to_apply=absent", "`absent` is not defined"),
        ("y = f32[] get-tuple-element(x), index=0", "needs a tuple"),
        ("y = f32[99] constant({...})", "(?s)left out.*--xla_dump_large_constants=true"),
        ("y = f32[3] constant({1, 2})", "takes 3 numbers"),
        ("y = s8[] constant(200)", "does not fit in s8"),
        ("y = f32[3] constant({1, 2, 3)", "never closed"),
    ],
)
def test_errors_name_the_line(line, message):
    with pytest.raises(InputError, match=message) as error:
        entry(X, line)
    assert error.value.place == "test.hlo:3"


@pytest.mark.parametrize("text", ["", "HloModule m", "ENTRY main {", "\x00\x01", "ENTRY m { x = " + "(" * 5000])
def test_what_is_not_a_module_is_bad_input(text):
    with pytest.raises(InputError, match=r"^bad\.hlo:1: "):
        hlo.parse(text, "bad.hlo")


def test_a_damaged_module_is_refused_or_gives_its_declared_shapes():
    rng, refused = random.Random(0), 0
    for path in sorted(TESTDATA.glob("hlo/ops/*.hlo")):
        text = path.read_text()
        for _ in range(int(os.environ.get("KERNVET_MUTATIONS", 40))):
            at = rng.choice([index for index, letter in enumerate(text) if letter in "0123456789,{}()-xy"])
            damaged = text[:at] + rng.choice(["", "0", "1", "2", "3", "-1", ",", "x"]) + text[at + 1 :]
            try:
                module = hlo.parse(damaged, path.name)
                if any(parameter.unmodelled_shape for parameter in module.entry.parameters):
                    continue
                arguments = [
                    tensors.build(parameter.shape, lambda array: tensors.from_array(np.ones(array.dims, array.dtype)))
                    for parameter in module.entry.parameters
                ]
                results = tensors.leaves(hlo.evaluate(module, EXACT, arguments))
            except KernvetError:
                refused += 1
                continue
            declared = [(array.dims, array.dtype) for array in arrays_in(module.entry.root.shape)]
            assert [(result.shape, result.dtype) for result in results] == declared, damaged
    assert refused > 400


def test_the_portable_form_has_no_fusions_or_bitcasts_and_the_same_result():
    module = hlo.parse((TESTDATA / "h200/xla/top_k/optimized.hlo").read_text(), "optimized.hlo")
    portable = hlo.parse(printer.portable_text(module), "portable.hlo")
    assert not {"fusion", "bitcast"} & {instruction.opcode for instruction in portable.instructions}
    arguments = [np.random.default_rng(0).normal(size=(4, 300)).astype(np.float32)]
    np.testing.assert_array_equal(hlo.evaluate(portable, EXACT, arguments), hlo.evaluate(module, EXACT, arguments))


def test_reads_public_modules():
    paths = sorted(Path(os.environ.get("KERNVET_PUBLIC_DATA", "/nonexistent"), "hlo").glob("*.hlo"))
    if not paths:
        pytest.skip("KERNVET_PUBLIC_DATA has no folder named hlo")
    for path in paths:
        text = path.read_text()
        if "constant({...})" not in text:
            assert hlo.parse(text, path.name).entry.instructions


def test_reads_the_short_form_of_tuple_elements():
    module = hlo.parse("ENTRY m { t = (s32[], (f32[2], s32[])) parameter(0)  s = s32[] add(%t#0, t#1#1) }", "m.hlo")
    assert hlo.evaluate(module, EXACT, [(np.int32(3), (np.zeros(2, np.float32), np.int32(4)))]) == 7
