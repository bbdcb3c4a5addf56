from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernvet import ptx
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.spec.dtypes import F32, S32, U32
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, KernvetError, Unsupported
from kernvet.values.exact import EXACT

TEMPLATE = """.version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .u64 out) {{
  .reg .b64 %a; .reg .b32 %r<4>; .reg .pred %p;
  ld.param.u64 %a, [out];
  {}
  st.global.b32 [%a], %r0;
}}
"""
OUT = Buffer("y", Role.OUT, U32, (1,))
REAL_KERNEL = Path(__file__).parents[3] / "testdata" / "h200" / "kernels" / "nvcc_histogram" / "kernel.ptx"


def run(text, parameters=(OUT,), inputs=None, **launch):
    module = ptx.parse(text, "k.ptx")
    entry = next(iter(module.functions), "k")
    return ptx.launch(module, entry, Case("", parameters, **launch), inputs or {}, EXACT, Deadline.after(2))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.b32 %r0, 017;", 15),
        ("mov.b32 %r0, 0b101U;", 5),
        ("mov.b32 %r0, -1;", 2**32 - 1),
        ("mov.b32 %r0, (1 << 4) + 2 * 3;", 22),
        ("mov.f32 %r0, 1.5e0;", 0x3FC00000),
        ("mov.f32 %r0, 0d3FF8000000000000;", 0x3FC00000),
        ("mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; }", 1),
        ("mov.b32 %r0, 1; { bra L; mov.b32 %r0, 5; L: } { bra L; mov.b32 %r0, 7; L: add.u32 %r0, %r0, 1; }", 2),
        ("mov.b32 %r0, /* ; é } */ 3; // ü", 3),
        ("mov.b32 %r0, 1; T: .branchtargets A, B; brx.idx %r0, T; A: mov.b32 %r0, 8; B: add.u32 %r0, %r0, 1;", 2),
    ],
)
def test_literals_scopes_and_labels(body, expected):
    text = "\ufeff" + TEMPLATE.format(body).replace("\n", "\r\n")
    assert run(text).outputs["y"].tolist() == [expected]


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("mov.b32 %r0, 1", InputError, "expected ';'"),
        ("mov.b32 %r9, 1;", InputError, "%r9 is not declared"),
        ("add.u32 %r0, 1;", InputError, "expected 3 operands"),
        ("add.u64 %r0, 1, 2;", InputError, "%r0 has the wrong type"),
        ("bra nowhere;", InputError, "no label nowhere"),
        ("frobnicate.b32 %r0;", Unsupported, "`frobnicate.b32`"),
        ("add.u32.wibble %r0, 1, 2;", Unsupported, "`.wibble`"),
        ("cos.approx.f16 %r0, %r0;", Unsupported, "`cos.approx.f16`"),
        ("sin.approx.f64 %a, %a;", Unsupported, "`sin.approx.f64`"),
        ("add.approx.ftz.f64 %a, %a, %a;", Unsupported, "`.approx`"),
        ("set.lt.f16x2.f32 %r0, %r0, %r0;", Unsupported, "`set.lt.f16x2.f32`"),
        ("set.lt.u64.f16x2 %a, %r0, %r0;", Unsupported, "`set.lt.u64.f16x2`"),
        ("cvt.rna.tf32.f64 %r0, %a;", Unsupported, "`cvt.rna.tf32.f64`"),
        ("mov.u32 %r0, %pm0;", Unsupported, "%pm0"),
    ],
)
def test_a_mistake_is_named_with_its_line(body, error, words):
    with pytest.raises(error, match=words) as raised:
        run(TEMPLATE.format(body))
    assert raised.value.place == "k.ptx:7"


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ({"parameters": ()}, "1 parameters, but `args` lists 0"),
        ({"parameters": (Scalar("n", F32, 1),)}, "parameter 1 is 8 bytes wide"),
        ({"block": (2048, 1, 1)}, "no GPU runs a block"),
        ({"grid": (0, 1, 1)}, "no GPU runs a grid"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(launch, words):
    with pytest.raises(InputError, match=words):
        run(TEMPLATE.format("mov.b32 %r0, 1;"), **launch)


def test_inlined_library_code_is_blamed_on_its_caller():
    body = ".loc 1 12 3\n.loc 2 397 9, function_name $f, inlined_at 1 12 3\ntrap;"
    text = TEMPLATE.format(body) + '.file 1 "my k\\303\\251.cu"\n.file 2 "sm_30_intrinsics.hpp"\n'
    (site,) = run(text).faults[0].sites
    assert (site.file, site.line) == ("my ké.cu", 12)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_damaged_ptx_runs_or_gives_a_clear_error(data):
    words = REAL_KERNEL.read_text().replace(",", " , ").replace(";", " ; ").split(" ")
    positions = st.sampled_from([position for position, word in enumerate(words) if word.strip()])
    for _ in range(data.draw(st.integers(1, 2))):
        words[data.draw(positions)] = data.draw(
            st.one_of(positions.map(words.__getitem__), st.sampled_from("{}[]()-_"))
        )
    parameters = (Buffer("x", Role.IN, S32, (64,)), Buffer("y", Role.OUT, S32, (64,), fill=0), Scalar("n", S32, 64))
    try:
        outcome = run(" ".join(words), parameters, {"x": np.arange(64, dtype=S32)}, block=(64, 1, 1))
    except KernvetError as error:
        assert error.place.startswith("k.ptx")
    else:
        assert outcome.faults or outcome.outputs["y"].shape == (64,)
