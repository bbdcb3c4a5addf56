"""Jumps and calls do not go through the decoder, so they check their own operands."""

import itertools

import pytest

from kernvet import ptx
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.dtypes import U32
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.exact import EXACT

LIBRARY = ("__nv_expf", "pow", "fmaf", "vprintf", "malloc", "free", "memcpy", "memset", "abort")
KERNEL = """.version 8.0
{declared}
.func (.reg .b32 %out) same(.reg .b32 %in) {{ mov.b32 %out, %in; }}
.entry k(.param .u64 out) {{
  .reg .b64 %a, %d; .reg .b32 %r; .reg .b16 %h; .reg .b8 %b; .reg .pred %p; .reg .f64 %nan; .reg .v2 .b32 %v;
  .param .b8 byte; .param .b64 long; .reg .b128 %q;
  ld.param.u64 %a, [out]; mov.b32 %r, 0; mov.b64 %d, 0; mov.b16 %h, 0; mov.f64 %nan, 0d7FF8000000000000;
  setp.ne.b32 %p, 0, 0; {body}
  add.u64 %d, %d, 1; add.u16 %h, %h, 1; @%p st.global.b16 [%a], %h; st.global.b32 [%a], %r;
}}
"""
OPERANDS = ("%a", "%d", "%r", "%h", "%b", "%p", "!%p", "%nan", "%v", "%q", "byte", "long", "1", "_", "[%a]", "%tid.x")
SWITCH = "T: .branchtargets A; brx.idx {}, T; A:"


def run(body, threads=1, cells=1):
    text = KERNEL.format(declared=" ".join(f".extern .func {name}();" for name in LIBRARY), body=body)
    case = Case("", (Buffer("y", Role.OUT, U32, (cells,)),), block=(threads, 1, 1))
    return ptx.launch(ptx.parse(text, "k.ptx"), "k", case, {}, EXACT, Deadline.after(600))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (SWITCH.format("%d"), "%d has the wrong type"),
        (SWITCH.format("%h"), "%h has the wrong type"),
        ("call %p;", "%p has the wrong type"),
        ("call (%d), __nv_expf, (%r);", "%d has the wrong type"),
        ("call (%r), malloc, (%d);", "%r has the wrong type"),
    ],
)
def test_a_wrong_operand_is_named_with_its_line(body, words):
    with pytest.raises(InputError, match=words) as raised:
        run(body)
    assert raised.value.place == "k.ptx:8"


@pytest.mark.parametrize("arguments", ["", "%r, %r"])
def test_a_function_with_other_parameters_is_not_the_librarys(arguments):
    with pytest.raises(Unsupported, match="__nv_expf has no definition"):
        run(f"call (%r), __nv_expf, ({arguments});")


def test_a_pointer_is_bits_whatever_wrote_it():
    assert "pointer to no function" in run("call %nan;").faults[0].message


@pytest.mark.parametrize("length", [5, 1 << 27, -4])
@pytest.mark.parametrize(("call", "role"), [("memset, (%a, %r, %d)", "write"), ("memcpy, (%a, %a, %d)", "read")])
def test_a_wild_length_faults_at_the_first_cell_outside(call, role, length):
    (fault,) = run(f"mov.b32 %r, 1; st.global.b32 [%a], %r; mov.b64 %d, {length}; call {call};").faults
    assert fault.message == f"{role} of y[1], outside y[1]"


def test_a_wild_length_from_before_the_buffer():
    (fault,) = run("sub.u64 %a, %a, 0x40000000; mov.b64 %d, -4; call memset, (%a, %r, %d);").faults
    assert fault.message == "write of y[-268435456], outside y[1]"


def test_a_length_may_fill_the_buffer():
    outcome = run("mov.b32 %r, 7; mov.b64 %d, 4; call memset, (%a, %r, %d); ld.global.b32 %r, [%a];")
    assert not outcome.faults and outcome.outputs["y"].tolist() == [0x07070707]


def test_a_valid_length_beyond_the_limit_is_refused_and_not_cut_short():
    with pytest.raises(Unsupported, match="writing 268,435,460 bytes in one call"):
        run("mov.b64 %d, 0x10000004; call memset, (%a, %r, %d);", cells=2**26 + 1)


def forms(operand):
    yield from (SWITCH.format(operand), f"call {operand};", f"@{operand} ret;", f"@{operand} call same, (%r);")
    for name, count in itertools.product(("same", *LIBRARY), range(4)):
        yield f"call {name}, ({', '.join([operand] * count)});"
        yield f"call ({operand}), {name}, ({', '.join(['%r' if name in ('same', '__nv_expf') else '%d'] * count)});"


@pytest.mark.parametrize("operand", OPERANDS)
def test_any_operand_runs_or_is_refused_with_its_place(operand):
    for body, threads in itertools.product(forms(operand), (1, 3)):
        try:
            run(body, threads)
        except (InputError, Unsupported) as error:
            assert error.place.startswith("k.ptx:"), body
