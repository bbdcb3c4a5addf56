"""What is wrong with a CUDA file or its declaration is said with a place and a remedy."""

import re

import pytest

import kernvet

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
    "host function": ("\nfloat f() { return 1; }\n" + using("f()"), r"k.cu:3: calling a __host__ function"),
    "host variable": ("float gain = 2;\n" + using("gain"), r"k.cu:2: .*undefined in device code"),
    "fault in host code": (GOOD + "int main() { return oops; }", r'k.cu:2: identifier "oops"'),
    "missing library": ("#include <cutensor.h>\n" + GOOD, r"k.cu:1: .*cutensor.h.*\n.*pip install cutensor-cu13"),
    "too much static shared memory": (
        GOOD.replace("*y = *x;", "volatile __shared__ float s[16384]; s[0] = *x; *y = s[threadIdx.x];"),
        r"k.cu:1: ptxas refuses .*'copy' uses too much shared data",
    ),
    "instruction of a later GPU": (
        "\n" + GOOD.replace("*y = *x;", '*y = *x;\nasm volatile("griddepcontrol.wait;");'),
        r"k.cu:3: ptxas refuses .*sm_90",
    ),
    "function with no body": (
        "__device__ float f();\n" + using("f()"),
        r"ptxas refuses .*Unresolved extern function 'f'",
    ),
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
    "not taken": (f"#ifdef FAST\n{GOOD}#endif\n", r"no kernel `copy`, nor any other\n.*`defines`"),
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
    "the machine's target": ({"copts": ["-arch=native"]}, r"`-arch=native` names no one GPU\n.*`arch`"),
    "another target": ({"arch": "sm_80", "copts": ["-arch=sm_90"]}, r"`arch` is sm_80, but `copts` compiles for sm_90"),
    "options in a file": ({"copts": ["--options-file", "flags"]}, r"List the file's options"),
    "ptxas' option": ({"copts": ["-Xptxas", "--no-such-option"]}, r"ptxas refuses .*no-such-option"),
    "host compiler": ({"copts": ["-ccbin", "no-such-compiler"]}, r"no-such-compiler.*\n.*Install g\+\+"),
}


@pytest.mark.parametrize(("attributes", "message"), DECLARATIONS.values(), ids=DECLARATIONS)
def test_faulty_declarations(tmp_path, attributes, message):
    assert re.search(message, error := error_for(tmp_path, GOOD, **attributes)), error


def test_a_header_in_utf_16(tmp_path):
    (tmp_path / "gain.h").write_text("#define GAIN 2", encoding="utf-16")
    assert re.search(r"gain.h: .*UTF-16.*\n.*UTF-8", error_for(tmp_path, '#include "gain.h"\n' + GOOD))


def test_ptxas_must_accept_ready_made_ptx(tmp_path):
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_70\n.address_size 64\n.entry k() {\n.reg .b32 r;\nredux.sync.add.s32 r, 1, -1;\n}"
    )
    with pytest.raises(kernvet.InputError, match=r"k.ptx:6: ptxas refuses .*sm_80"):
        kernvet.fuzz(kernvet.ptx_kernel(tmp_path / "k.ptx", "k", [], grid=1, block=32))


def test_ready_made_ptx_goes_by_the_names_in_its_source(tmp_path):
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_80\n.address_size 64\n.extern .func _ZN3ops6helperIfEEvv();\n"
        ".entry _ZN3ops5scaleIfLi4EEEvv() {\ncall _ZN3ops6helperIfEEvv;\n}"
    )
    for entry in ("scale", "ops::scale<float, 4>", "_ZN3ops5scaleIfLi4EEEvv"):
        text = str(kernvet.fuzz(kernvet.ptx_kernel(tmp_path / "k.ptx", entry, [], grid=1, block=1)))
        assert "ops::helper<float>" in text and "_Z" not in text


def test_a_valid_instruction_that_is_not_modelled_is_no_error(tmp_path):
    name = "red.async.relaxed.cluster.add.shared::cluster.mbarrier::complete_tx::bytes.u32"
    (tmp_path / "k.cu").write_text(f'__global__ void k(int at) {{ asm("{name} [%0], 1, [%0];" :: "r"(at)); }}')
    kernel = kernvet.cuda_kernel(tmp_path / "k.cu", "k", ["at: s32 = 0"], grid=1, block=1, arch="sm_90")
    assert kernvet.fuzz(kernel).verdict == "unsupported"
