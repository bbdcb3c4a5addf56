import json
import zipfile
from pathlib import Path

import pytest

import kernvet
from kernvet.cli import signatures
from kernvet.cli.main import main
from support.processes import PYTHONPATH

pytest_plugins = ["pytester"]

TESTDATA = Path(__file__).parents[3] / "testdata"
STEPS = TESTDATA / "sequence" / "steps.cu"
IN_PLACE = ["y: out f32[n] aliases x", "x: in f32[n]"]


def test_a_draft_is_refused_until_it_is_filled_in(capsys):
    assert main(["init", str(STEPS), "--entry=scale", "--python"]) == 0
    draft = capsys.readouterr().out
    with pytest.raises(kernvet.InputError, match="still says TODO"):
        exec(draft, {})
    exec(draft.replace('grid=["TODO"]', "grid=1").replace("TODO", "8"), names := {})
    assert kernvet.equiv(names["test_scale"], lambda x, factor: factor * x).verdict == "proved"


def draft_of(capsys, source, *flags):
    """The attributes that `init` drafts."""
    assert main(["init", str(source), "--python", *flags]) == 0
    exec(capsys.readouterr().out.replace("kernvet.cuda_kernel", "dict"), names := {})
    return next(value for name, value in names.items() if name.startswith("test_"))


def test_a_cuda_signature(tmp_path, capsys):
    (source := tmp_path / "k.cu").write_text("""
        #include <cuda_fp16.h>
        __global__ void other(int* unused) {}
        using Index = std::size_t;
        template <typename T, int N = 4>
        static __global__ void __launch_bounds__(256, 2) k(T* __restrict__ y /* f(a, b) */, float4 const* x,
            unsigned int* counts, const WEIGHT w[], Index n, T eps, uchar2* q) {
          extern __shared__ float tile[];
          T* row = y + n;
          *row = x[0].x + tile[N]; atomicAdd(&counts[1], 1);
        }""")
    draft = draft_of(capsys, source, "--entry=k", "-DWEIGHT=__half")
    assert (draft["entry"], draft["shared_bytes"], draft["defines"]) == ("k<T, N>", "TODO", ["WEIGHT=__half"])
    assert draft["sizes"] == {"T": ["f32"], "N": [4], "n": ["TODO"]}
    assert draft["args"] == [
        *("y: out T[TODO]", "x: in f32[TODO, 4]", "counts: inout u32[TODO]", "w: in f16[TODO]"),
        *("n: u64 = n", "eps: T", "q: TODO u8[TODO, 2]"),
    ]


def test_a_draft_lays_a_struct_out_as_the_compiler_does(tmp_path, capsys):
    (source := tmp_path / "k.cu").write_text("""
        struct Base { float* y; };
        struct Empty {};
        struct Params : Base { float gains[2]; bool flag; Empty none; float4 bias; float last; };
        template <int N> __global__ void k(Empty, Params p) { *p.y = N * p.gains[1] + p.bias.w + p.last; }
        void host() { k<3><<<1, 1>>>({}, {}); }""")
    draft = draft_of(capsys, source)
    assert (draft["entry"], draft["sizes"]) == ("k<N>", {"N": [3]})
    args = [each.replace("[TODO]", "[1]") for each in draft["args"]]
    kernel = kernvet.cuda_kernel(**draft | {"args": args, "grid": 1, "block": 1})
    names = ("gains.gains_0", "gains.gains_1", "flag", "bias.x", "bias.y", "bias.z", "bias.w", "last")
    inputs = {f"p.{name}": value for name, value in zip(names, (1, 2, True, 3, 4, 5, 60, 700), strict=True)}
    assert kernvet.run(kernel, inputs)["p.y"] == 766


def test_fields_of_one_name_in_two_structs_are_two_sizes(tmp_path, capsys):
    (source := tmp_path / "k.cu").write_text("struct View { int ld; };\n__global__ void k(View a, View b) {}")
    assert draft_of(capsys, source)["args"] == ["a: {ld: s32 = ld}", "b: {ld: s32 = b_ld}"]


def test_a_triton_signature_leaves_out_what_the_decorators_set():
    signature = signatures.of_triton(TESTDATA / "triton" / "kernels.py", "even_for_one_config")
    assert (signature.args, signature.constants) == (["y: out TODO[TODO]", "x: in TODO[TODO]", "n: s32 = n"], [])


def test_doctor_names_a_missing_tool_and_its_remedy(capsys, monkeypatch):
    assert main(["doctor", "ptx"]) == 0
    assert "ok  ptx" in capsys.readouterr().out
    for variable in ("PATH", "KERNVET_LLVM"):
        monkeypatch.setenv(variable, "")
    assert main(["doctor", "layout", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert "ld.lld" in finding["message"] and "micromamba" in finding["remedy"]


def test_the_index_of_a_run_puts_failures_first(tmp_path):
    for entry, args in (("clear", ["y: out f32[n]"]), ("reverse", IN_PLACE)):
        kernvet.fuzz(kernvet.cuda_kernel(STEPS, entry, args, grid=1, block="n", sizes={"n": 40}), out=tmp_path / entry)
    assert "race on" in (tmp_path / "reverse" / "report.html").read_text()
    with zipfile.ZipFile(tmp_path / "clear" / "outputs.zip", "w") as archive:
        archive.write(tmp_path / "clear" / "report.json", "report.json")
    (tmp_path / "clear" / "report.json").unlink()
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "pages")]) == 0
    index = (tmp_path / "pages" / "index.html").read_text()
    assert index.index('"./2-reverse.fuzz.html"') < index.index('"./1-clear.fuzz.html"')
    assert (tmp_path / "pages" / "1-clear.fuzz.html").is_file()
    assert main(["report", str(tmp_path / "pages")]) == 2


def test_declarations_collect_as_tests(pytester, monkeypatch):
    pytester.makepyfile(f"""
        import functools, kernvet
        reverse = functools.partial(kernvet.cuda_kernel, {str(STEPS)!r}, "reverse", {IN_PLACE}, grid=1, block="n")
        not_a_test = reverse(sizes={{"n": 2}})
        test_racy = reverse(sizes={{"n": [1, 40]}})
        test_known = reverse(sizes={{"n": [1, 40]}}, known_findings={{"fuzz: race": "why"}}, skip={{"equiv": "slow"}})
        test_stale = reverse(sizes={{"n": 1}}, known_findings={{"fuzz: race": "why"}})
        test_wrong = reverse(sizes={{"n": 2000}})
    """)

    def run(*flags):
        plugin = ("-p", "no:kernvet", "-p", "kernvet.cli.pytest_plugin", f"--kernvet-out={pytester.path}")
        return pytester.runpytest_subprocess(*plugin, *flags)

    monkeypatch.setenv("PYTHONPATH", PYTHONPATH)
    result = run()
    result.assert_outcomes(passed=4, failed=5, skipped=2, xfailed=1)
    result.stdout.fnmatch_lines(["*test_racy.fuzz?n:40?*", "race on *", "replay: kernvet replay *", "STALE *"])
    assert "Traceback" not in result.stdout.str() and "error: " in result.stdout.str()
    run("-k", "racy and fuzz and n:40", "--collect-only", "-q").stdout.fnmatch_lines(["*::fuzz?n:40?", "1/12 tests *"])


def test_pytest_leaves_the_installed_packages_asserts_alone(pytester, monkeypatch):
    record = pytester.mkdir("kernvet-0.dist-info")
    (record / "METADATA").write_text("Name: kernvet\nVersion: 0\n")
    (record / "entry_points.txt").write_text("[pytest11]\nkernvet = kernvet.cli.pytest_plugin\n")
    (record / "RECORD").write_text("kernvet/__init__.py,,\n")
    (pytester.path / "kernvet").symlink_to(Path(kernvet.__file__).parent)
    pytester.makepyfile("""
        def test_it():
            from kernvet.cli import pytest_plugin
            from kernvet.support import import_hooks
            assert "@pytest_ar" in vars(pytest_plugin) and "@pytest_ar" not in vars(import_hooks)
    """)
    monkeypatch.setenv("PYTHONPATH", PYTHONPATH)
    # As in a worker of xdist, kernvet is imported first.
    code = "import kernvet, pytest; pytest.main(['--ignore=kernvet', '-Werror'])"
    pytester.runpython_c(code).assert_outcomes(passed=1)
