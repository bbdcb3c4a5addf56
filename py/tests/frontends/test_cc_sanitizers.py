"""Undefined behaviour in C is a finding, even where the native build gives the right answer."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import kernvet

SOURCE = Path(__file__).parents[3] / "testdata" / "c" / "undefined.c"
TEXT = SOURCE.read_text()
COPY = ["y: out s32[5]", "x: in s32[5]", "n: s32 = 5"]
X = {"x": np.arange(10, 15, dtype=np.int32)}


def first_fault(entry, src=SOURCE):
    with pytest.raises(kernvet.KernelFault) as caught:
        kernvet.run(kernvet.cc_kernel(src, entry, COPY), X)
    return caught.value.findings[0]


def declare(tmp_path, text, args, **attributes):
    (tmp_path / "k.c").write_text(f"#include <stdint.h>\n#include <string.h>\n{text}\n")
    return kernvet.cc_kernel(tmp_path / "k.c", "k", args, **attributes)


@pytest.mark.parametrize("entry", re.findall(r"^KERNEL\((\w+)\)", TEXT, re.MULTILINE))
def test_each_is_found_on_its_line(entry):
    comment = re.compile(r"// (\w+): (.*)").search(TEXT, TEXT.index(f"KERNEL({entry})"))
    fault = first_fault(entry)
    assert (fault.kind, fault.sites[0].line) == (comment[1], TEXT.count("\n", 0, comment.start()) + 1), fault
    assert comment[2] in fault.message


@pytest.mark.parametrize("entry", re.findall(r"^OVERRUN\((\w+),", TEXT, re.MULTILINE))
def test_an_overrun_is_found_where_the_compiler_cannot_see_the_size(entry):
    assert first_fault(entry).kind == "out_of_bounds_read"


def test_exceptions_strings_and_vectors_leave_no_red_zones_behind():
    kernel = kernvet.cc_kernel(SOURCE.with_name("library.cc"), "copy_all", COPY)
    assert kernvet.run(kernel, X)["y"].tolist() == X["x"].tolist()


@pytest.mark.parametrize(("index", "kind"), [("n - 1", "uninitialized_read"), ("n", "out_of_bounds_read")])
def test_a_block_from_new_is_unset_and_has_an_end(tmp_path, index, kind):
    body = f"int *volatile sums = new int[n]; for (int i = 0; i < n; i++) y[i] = sums[{index}]; delete[] sums;"
    (tmp_path / "k.cc").write_text(f"void k(int *y, const int *x, int n) {{ {body} }}")
    assert first_fault("k", tmp_path / "k.cc").kind == kind


@pytest.mark.parametrize(
    ("statement", "word"),
    [
        ("if (x[0] * 3u == 864192) y[0] = (x[0] + 2147483647) - 2147483647", "addition"),
        ("if (x[0] * 3u == 864192) y[0] = x[0] | 0u << (x[1] & 63)", "shift"),
        ("if (x[0] * 3u == 864192) y[0] = x[0] + 0 * (int)(x[0] * 1e6f)", "float"),
        ("if (x[0] * 3u == 864192) memcpy((char *)y + 1, y, 2), y[0] = x[0]", "memcpy"),
    ],
)
def test_a_proof_finds_the_one_input_that_is_undefined(tmp_path, statement, word):
    kernel = declare(tmp_path, f"void k(int *y, int *x) {{ y[0] = x[0]; {statement}; }}", ["y: out s32[1]", COPY[1]])
    (finding,) = kernvet.equiv(kernel, lambda x: x[:1]).findings
    assert finding.kind == "undefined_value"
    assert word in finding.message


@pytest.mark.parametrize(("start", "kinds"), [("", ["nondeterminism"]), ("sum = 0;", [])])
def test_a_kernel_must_be_right_at_its_second_call(tmp_path, start, kinds):
    text = f"void k(unsigned *y, unsigned *x) {{ static unsigned sum; {start} *y = sum += *x; }}"
    report = kernvet.equiv(declare(tmp_path, text, ["y: out u32[1]", "x: in u32[1]"]), lambda x: x)
    assert [finding.kind for finding in report.findings] == kinds


SUM = "void k({} *y, const {} *x) {{ *y = 0; for (int i = 0; i < 64; i++) *y += x[i]; }}"


@pytest.mark.parametrize(
    ("wide", "narrow", "attributes", "verdict"),
    [
        (32, 32, {}, "failed"),
        (32, 32, {"copts": ["-fwrapv"]}, "proved"),
        (32, 32, {"copts": ["-fno-sanitize=signed-integer-overflow"]}, "proved"),
        (32, 32, {"assume": ["abs(x) < 2**20"]}, "proved"),
        (32, 8, {}, "proved"),
        (64, 32, {}, "proved"),
        (64, 32, {"copts": ["-O0"]}, "proved"),
    ],
)
def test_a_sum_must_not_overflow_unless_the_flags_define_it(tmp_path, wide, narrow, attributes, verdict):
    text, args = SUM.format(f"int{wide}_t", f"int{narrow}_t"), [f"y: out s{wide}[1]", f"x: in s{narrow}[64]"]
    report = kernvet.equiv(declare(tmp_path, text, args, **attributes), lambda x: jnp.sum(x, dtype=f"int{wide}")[None])
    assert report.verdict == verdict, str(report)


def test_a_reference_may_overflow(tmp_path):
    (tmp_path / "reference").mkdir()
    args = ["y: out s32[1]", "x: in s32[64]"]
    reference = declare(tmp_path / "reference", SUM.format("int", "int"), args)
    assert kernvet.equiv(declare(tmp_path, SUM.format("int", "int"), args, copts=["-fwrapv"]), reference).ok


@pytest.mark.parametrize(("copts", "value"), [([], 1), (["-O0"], 2)])
def test_every_build_sees_the_macros_of_the_users_flags(tmp_path, copts, value):
    text = "void k(int *y) {\n#ifdef __OPTIMIZE__\n*y = 1;\n#else\n*y = 2;\n#endif\n}"
    kernel = declare(tmp_path, text, ["y: out s32[1]"], copts=copts)
    assert kernvet.equiv(kernel, lambda: jnp.array([value])).verdict == "proved"
