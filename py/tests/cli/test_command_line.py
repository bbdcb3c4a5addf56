import json
import tempfile
from pathlib import Path

import pytest
from google.protobuf import json_format

import kernvet
from kernvet.api import driver
from kernvet.cli.entries import lone_entry
from kernvet.cli.main import main
from kernvet.spec.kernel import Language
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.serialize import to_spec
from support.declarations import failed, finding, script_checks

LAUNCH = ["--arg", "y: out f32[n]", "--grid", "cdiv(n, 32),2", "--block", "32", "--size", "n=1,2"]
DECLARED = {"args": ["y: out f32[n]"], "grid": ["cdiv(n, 32)", 2], "block": 32}


@pytest.fixture(autouse=True)
def files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    Path("k.cu").write_text("__global__ void fast(float *y) {}")
    Path("two.cu").write_text("__global__ void a() {} __global__ void b() {}")
    Path("ref.py").write_text("def _helper(): pass\ndef plain(): pass")
    Path("m.hlo").touch()
    Path("notes.doc").touch()


@pytest.fixture
def kernel_of(monkeypatch):
    def run(*arguments):
        seen = []

        def check_case(kernel, case, settings):
            seen.append(kernel)
            return CaseResult(verdict="proved")

        monkeypatch.setattr(driver, "checker_for", lambda check: check_case)
        assert main(["equiv", *arguments]) == 0
        return seen[0]

    return run


def test_flags_declare_what_keywords_do(kernel_of):
    more = ["--size", "T=f32,f16", "--size", "m=1..9", "--let", "B=min(n, 4)", "-DN=n", "--assume", "n > 0", "--strict"]
    assert kernel_of("k.cu", "ref.py", *LAUNCH, *more) == kernvet.cuda_kernel(
        src="k.cu",
        entry="fast",
        sizes={"n": [1, 2], "T": ["f32", "f16"], "m": "1..9"},
        let={"B": "min(n, 4)"},
        defines=["N=n"],
        assume=["n > 0"],
        strict=True,
        reference=kernvet.jax_kernel("ref.py", "plain"),
        **DECLARED,
    )


def test_a_reference_takes_from_the_kernel_what_its_flags_leave_out(kernel_of):
    kernel = kernel_of("two.cu", *LAUNCH, "--entry", "a", "--reference-entry", "b", "--reference-block", "1")
    assert kernel.reference == kernvet.cuda_kernel("two.cu", "b", **DECLARED | {"block": 1})


def test_a_spec_file_needs_no_flags_and_may_be_amended(kernel_of):
    kernel = kernvet.cuda_kernel("k.cu", "fast", sizes={"n": 5}, **DECLARED)
    Path("k.json").write_text(json_format.MessageToJson(to_spec(kernel, lambda path: path.name)))
    assert kernel_of("k.json") == kernel
    assert kernel_of("k.json", "--size", "n=9").sizes == ({"n": (9,)},)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (CaseResult(verdict="safe"), 0),
        (failed(finding()), 1),
        (kernvet.InputError("syntax error"), 2),
        (SystemExit(0), 2),
        (kernvet.Undecided("slow"), 3),
        (kernvet.Unsupported("tex"), 3),
        (ZeroDivisionError(), 4),
        (KeyboardInterrupt(), 130),
    ],
)
def test_exit_statuses(monkeypatch, capsys, answer, status):
    script_checks(monkeypatch, {2: answer})
    assert main(["fuzz", "k.cu", *LAUNCH]) == status
    assert len(capsys.readouterr().err.splitlines()) == (1 if status in (2, 4) else 0)
    assert list(Path("temporary").iterdir()) == []


def test_json_is_alone_on_standard_output_and_is_saved(monkeypatch, capsys):
    calls = script_checks(monkeypatch, {1: lambda settings: print("chatter") or failed(finding())})
    assert main(["fuzz", "k.cu", *LAUNCH, "--json", "--out", "résultats 1", "--seed", "5"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert (printed["verdict"], printed["findings"][0]["kind"], calls[0][1].seed) == ("failed", "race", 5)
    assert json.loads(Path("résultats 1/report.json").read_text()) == printed


@pytest.mark.parametrize(
    "answer",
    [
        lambda settings: failed(finding(reproducer=str(settings.out / "race"))),
        lambda settings: CaseResult(verdict="passed", layout={"files": [str(settings.out / "cc.txt")]}),
    ],
)
def test_files_that_a_report_names_outlive_a_run_with_no_out(monkeypatch, answer):
    script_checks(monkeypatch, {1: answer})
    main(["fuzz", "k.cu", *LAUNCH])
    assert len(list(Path("temporary").glob("*/report.json"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: kernvet"),
        (["fizz"], "invalid choice"),
        (["fuzz", "m.hlo", "--sed", "1"], "unrecognized"),
        (["fuzz", "m.hlo", "--seconds", "nan"], "seconds"),
        (["fuzz", "m.hlo", "--executor", "npu"], "no executor `npu`"),
        (["fuzz", "m.hlo", "--grid", "1"], "--grid does not apply"),
        (["fuzz", "m.hlo", "--out", "k.cu"], "cannot make the folder"),
        (["fuzz", "mm.hlo"], "Did you mean `m.hlo`"),
        (["fuzz", "notes.doc"], "does not show its language"),
        (["fuzz", "k.cu"], "missing --arg, --grid, --block"),
        (["fuzz", "ref.py"], "missing --arg"),
        (["fuzz", "two.cu", *LAUNCH], "--entry: a, b"),
        (["fuzz", "k.cu", *LAUNCH, "--size", "m"], "--size: expected NAME=VALUE"),
        (["equiv", "k.cu", "two.cu", *LAUNCH], "--reference-entry: a, b"),
        (["equiv", "m.hlo", "m.hlo", "--reference", "m.hlo"], "given twice"),
    ],
)
def test_bad_input(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("language", "source", "entry"),
    [
        (Language.CUDA, '// __global__ void old() {}\nextern "C" __global__ void __launch_bounds__(64) k(int) {}', "k"),
        (Language.CUDA, "namespace a { __device__ int f() { return '}'; } __global__ void k() { f(); } }", "a::k"),
        (Language.PTX, ".version 8.0 // .entry old\n.func f() {}\n.visible .entry _Z1kPf(.param .u64 p) {}", "_Z1kPf"),
        (Language.CC, "#define F(x) {\nint t[] = {1}; int g(int); static int f() {} void k() { if (f()) {} }", "k"),
        (Language.CC, 'extern "C" { __attribute__((aligned(64))) void k() {} } int main() {}', "k"),
    ],
)
def test_a_lone_entry_is_found(language, source, entry):
    Path("source").write_text(source)
    assert lone_entry(Path("source"), language, "--entry", {}) == entry
