"""What is wrong with a CUDA file or its declaration is said with a place and a remedy."""

import re

import pytest

import kernvet
from kernvet import workers

GOOD = "__global__ void copy(float *y, const float *x) { *y = *x; }\n"
ARGS = ["y: out f32[1]", "x: in f32[1]"]


def error_for(folder, source, entry="copy", args=ARGS, **attributes):
    (folder / "k.cu").write_text(source)
    with pytest.raises(kernvet.InputError) as caught:
        kernvet.fuzz(
            kernvet.cuda_kernel(src=folder / "k.cu", entry=entry, args=args, grid=[1], block=[1], **attributes)
        )
    return str(caught.value)


def using(value):
    return GOOD.replace("= *x", f"= {value}")


SOURCES = {
    "syntax": ("int host() { return 0; }\n" + using("*x +"), r"k.cu:2: expected an expression"),
    "unclosed brace": (GOOD.replace("}", ""), r"k.cu:1: expected a \"}\""),
    "stray brace": ("}\n" + GOOD, r"k.cu:1: expected a declaration"),
    "broken constant": ("const int n = 3 +;\n" + using("n"), r"k.cu:1: expected an expression"),
    "host function": ("\nfloat f() { return 1; }\n" + using("f()"), r"k.cu:2: .*needs this host code\n.*__device__"),
    "host method": ("struct S {\nfloat f() { return 1; } };\n" + using("S().f()"), r"k.cu:2: .*needs this host code"),
    "host variable": ("float gain = 2;\n" + using("gain"), r"k.cu:1: .*needs this host code"),
    "undefined name": (using("gain"), r'k.cu:1: identifier "gain" is undefined'),
    "static assertion": ('const int n = 3;\nstatic_assert(n % 2 == 0, "odd");\n' + GOOD, r"k.cu:2: static .*odd"),
    "broken specialization": (
        "template <class T> struct S { enum { n = 1 }; };\ntemplate <> struct S<float> { oops n; };\n"
        + using("S<float>::n"),
        r'k.cu:2: identifier "oops"',
    ),
    "missing header": ('\n#include "config.h"\n' + GOOD, r"k.cu:2: .*config.h.*\n.*`hdrs`"),
    "#error": ("#error set a tile size\n" + GOOD, r"k.cu:1: .*set a tile size"),
    "empty": ("", r"there is no kernel `copy`, nor any other"),
    "not text": ("\0\1\2 {{{ (", r"k.cu"),
    "not taken": (f"#ifdef FAST\n{GOOD}#endif\n", r"under an #if that is not taken\n.*`defines`"),
    "not a kernel": (GOOD.replace("__global__", "__device__"), r"there is no kernel `copy`"),
    "overloaded": (GOOD + GOOD.replace("float", "int"), r"names 2 kernels\n(.*\n)*.*_Z4copyPiPKi"),
    "template": ("template <class T>\n" + GOOD.replace("float", "T"), r"Give every template argument"),
}


@pytest.mark.parametrize(("source", "message"), SOURCES.values(), ids=SOURCES)
def test_faulty_sources(tmp_path, source, message):
    assert re.search(message, error := error_for(tmp_path, source)), error


DECLARATIONS = {
    "entry": ({"entry": "cpy"}, r"no kernel `cpy`\n.*one of: copy"),
    "too few arguments": ({"args": ARGS[:1]}, r"2 parameters"),
    "scalar for a pointer": ({"args": [ARGS[0], "x: f32"]}, r"`x`"),
    "too many arguments": ({"args": [*ARGS, "n: s32 = 1"]}, r"2 parameters"),
    "option": ({"copts": ["--no-such-option"]}, r"no-such-option.*\n.*`copts`"),
    "arch": ({"arch": "sm_13"}, r"`arch`"),
}


@pytest.mark.parametrize(("attributes", "message"), DECLARATIONS.values(), ids=DECLARATIONS)
def test_faulty_declarations(tmp_path, attributes, message):
    assert re.search(message, error := error_for(tmp_path, GOOD, **attributes)), error


def test_a_compiler_crash_is_an_error_and_the_next_file_compiles(tmp_path, monkeypatch):
    worker = workers.shared("nvrtc")
    call = worker.call
    with monkeypatch.context() as patch:
        patch.setattr(worker, "call", lambda *_, seconds: call("os:abort", seconds=seconds))
        assert "NVRTC crashed on this file" in error_for(tmp_path, "// crashes\n" + GOOD)
    kernel = kernvet.cuda_kernel(src=tmp_path / "k.cu", entry="copy", args=ARGS, grid=[1], block=[1])
    assert kernvet.fuzz(kernel).verdict == "passed"
