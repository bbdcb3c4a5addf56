import codecs
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernvet
from kernvet import frontends
from kernvet.cli.main import main
from kernvet.frontends import artifacts
from kernvet.support import workers

SOURCE = Path(__file__).parents[3] / "testdata" / "triton" / "kernels.py"
SCALE = ["y: out f32[n]", "x: in f32[n]", "n: s32 = n", "factor: f32"]
COPY = "import triton\nimport triton.language as tl\n{}\n@triton.jit\ndef copy(y, x):\n    tl.store(y, {})\n"


def declare(entry="scale", args=SCALE, grid="cdiv(n, BLOCK)", src=SOURCE, **more):
    return kernvet.triton_kernel(src, entry, args, grid=grid, **more)


def copy_in(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return declare("copy", ["y: out f32[1]", "x: in f32[1]"], 1, path)


def run_copy(kernel):
    return kernvet.run(kernel, {"x": [1.0]})["y"].item()


def compiled(kernel):
    return frontends.load(kernel, frontends.cases(kernel)[0]).parts[0]


def test_a_free_scalar_and_a_default_constant():
    report = kernvet.equiv(declare(sizes={"n": [1, 130]}), lambda x, factor: x * factor)
    assert report.verdict == "proved"


def test_arguments_are_specialised_as_a_launch_would():
    def parameters(n):
        return [each.name for each in compiled(declare(sizes={"n": n})).case.parameters[:-2]]

    assert parameters(1) == ["y", "x", "factor"]
    assert parameters(5) == ["y", "x", "n", "factor"]

    def loads_vectors(n, offset=0):
        args = [SCALE[0], f"x: in f32[n] offset({offset})", *SCALE[2:]]
        program = compiled(declare(args=args, sizes={"n": n}, num_warps=1))
        return any("ld.global.v4" in each.place.text for each in program.module.functions[program.entry].body)

    assert [loads_vectors(128), loads_vectors(127), loads_vectors(128, offset=1)] == [True, False, False]


def test_an_integer_is_as_narrow_as_a_launch_would_make_it():
    kernel = declare("row_offset", ["y: out s64[3]", "stride: s64 = 2**30"], 3)
    assert kernvet.run(kernel, {})["y"].tolist() == [0, 2**30, -(2**31)]


def test_a_finding_is_placed_in_the_users_helper(tmp_path):
    report = kernvet.fuzz(declare("unmasked_in_helper", ["y: out f32[1]", "x: in f32[20]"], 1), out=tmp_path)
    (finding,) = report.findings
    assert finding.kind == "out_of_bounds_read"
    assert finding.sites[0].text.endswith("# out of bounds")
    assert main(["replay", finding.reproducer]) == 1


@pytest.mark.parametrize(
    ("kind", "bias", "reference"),
    [
        ("softplus", "null", lambda x: -jnp.log(1 + jnp.exp(x))),
        ("'tanh'", "in f32[32]", lambda x, bias: -jnp.tanh(x + bias)),
    ],
)
def test_constants_of_every_kind_and_libdevice_in_proofs(kind, bias, reference):
    constants = {"KIND": kind, "NEGATE": True, "THROUGH": "f32"}
    kernel = declare("activate", ["y: out f32[32]", "x: in f32[32]", f"bias: {bias}"], 1, constants=constants)
    assert kernvet.equiv(kernel, reference).verdict == "proved"
    assert kernvet.equiv(kernel, lambda x: jax.nn.sigmoid(x)).verdict == "failed"


def test_each_config_that_survives_pruning_is_a_case(tmp_path):
    kernel = declare("even_for_one_config", SCALE[:3], "PROGRAMS", sizes={"n": [32, 96]})
    report = kernvet.fuzz(kernel, out=tmp_path)
    assert {case.name: case.verdict for case in report.cases} == {
        "n=32 BLOCK=32 num_warps=1 num_stages=3": "passed",
        "n=96 BLOCK=32 num_warps=1 num_stages=3": "passed",
        "n=96 BLOCK=64 num_warps=2 num_stages=3": "failed",
    }
    assert main(["replay", report.findings[0].reproducer]) == 1
    x = np.arange(96, dtype=np.float32)
    assert kernvet.run(kernel, {"x": x})["y"].tolist() == x.tolist()
    with pytest.raises(kernvet.KernelFault):
        kernvet.run(kernel, {"x": x}, sizes={"BLOCK": 64})


def test_declared_configs_and_a_triton_reference_with_its_own_constant():
    reference = declare(constants={"BLOCK": 128}, grid=1)
    kernel = declare(sizes={"n": 100}, configs=[{"BLOCK": 32, "num_warps": 1}, {"BLOCK": "next_pow2(n)"}])
    report = kernvet.equiv(kernel, reference)
    assert [case.name for case in report.cases] == ["n=100 BLOCK=32 num_warps=1", "n=100 BLOCK=128"]
    assert report.verdict == "proved"


def test_descriptors_get_their_scratch_on_hopper():
    kernel = declare(
        "tile_by_descriptor", ["y: out f32[12, 16]", "x: in f32[12, 16]", "rows: s32 = 12"], 2, arch="sm_90"
    )
    assert kernvet.fuzz(kernel, lambda x: 2 * x).verdict == "passed"


def test_a_struct_is_a_tuple():
    layout = "layout: {first: s32 = 2, second: s32 = 1, scale: f32}"
    kernel = declare("strided_sum", ["y: out f32[4]", "pair: {a: in f32[8], b: in f32[4]}", layout], 1)
    report = kernvet.equiv(kernel, lambda pair, layout: pair["a"][::2] + layout["scale"] * pair["b"])
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_struct_with_a_block_is_a_descriptor(arch):
    block = "block_0: s32 = 8, block_1: s32 = 16"
    args = [f"y: {{base: out f32[12, 16], {block}}}", f"x: {{base: in f32[12, 16], {block}}}"]
    report = kernvet.equiv(declare("tile_by_host_descriptor", args, 2, arch=arch), lambda x: 2 * x["base"])
    assert report.verdict == "proved", str(report)


def test_a_function_given_directly():
    kernel = kernvet.triton_kernel(runpy.run_path(str(SOURCE))["scale"], args=SCALE, grid=1)
    assert kernvet.run(kernel, {"x": [1.0, 2.0], "factor": 3})["y"].tolist() == [3, 6]


def test_the_command_line(capsys):
    flags = [*(f"--arg={arg}" for arg in SCALE), "--grid=1", "--size=n=100", "--constant=BLOCK=64"]
    assert main(["fuzz", str(SOURCE), "--entry=scale", *flags]) == 1
    assert "unwritten_output: y[64]" in capsys.readouterr().out


def test_artifacts_move_between_folders_and_spare_the_compiler(tmp_path, monkeypatch):
    (tmp_path / "é b").mkdir()
    text = COPY.format("", "tl.load(x + 1)")
    try:
        artifacts.use(tmp_path / "artifacts", writable=True)
        compiled(copy_in(tmp_path / "é b" / "k.py", text))
        assert not any(tmp_path.name in file.read_text() for file in (tmp_path / "artifacts").iterdir())
        artifacts.use(tmp_path / "artifacts")
        monkeypatch.setattr(workers, "shared", None)
        (finding,) = kernvet.fuzz(copy_in(tmp_path / "k.py", text)).findings
        assert (finding.sites[0].file, finding.sites[0].line) == (str(tmp_path / "k.py"), 6)
    finally:
        artifacts.use(None)


def test_host_code_that_needs_a_gpu_or_a_missing_library_is_no_obstacle(tmp_path):
    host = (
        "import torch\nimport not_installed_anywhere\nDEVICE = triton.runtime.driver.active.get_active_torch_device()\n"
        "class Op(torch.autograd.Function): pass\nx = not_installed_anywhere.rand(device=DEVICE)\n"
        "ARCH = tl.constexpr(triton.runtime.driver.active.get_current_target().arch)"
    )
    assert run_copy(copy_in(tmp_path / "k.py", COPY.format(host, "ARCH") + "while True: pass\n")) == 80


def test_an_edit_to_an_imported_file_is_seen(tmp_path):
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops" / "__init__.py").touch()
    kernel = copy_in(tmp_path / "ops" / "k.py", COPY.format("from .settings import STEP", "tl.load(x) + STEP"))
    for step in (1, 2):
        (tmp_path / "ops" / "settings.py").write_text(f"import triton.language as tl\nSTEP = tl.constexpr({step})\n")
        assert run_copy(kernel) == 1 + step


def test_other_encodings_and_line_ends(tmp_path):
    text = COPY.format("# größe", "tl.load(x)").replace("\n", "\r\n")
    for data in (codecs.BOM_UTF8 + text.encode(), text.encode("latin-1")):
        assert run_copy(copy_in(tmp_path / "k.py", data)) == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"entry": "scal"}, "Did you mean `scale`"),
        ({"entry": "launcher"}, "is not a Triton kernel"),
        ({"args": SCALE[:3]}, "1 argument too few"),
        ({"args": [*SCALE, "z: f32"]}, "1 argument too many"),
        ({"constants": {"BLOK": 32}}, "Did you mean `BLOCK`"),
        ({"constants": {"BLOCK": 100}}, r"kernels.py:8: .*power of 2"),
        ({"entry": "activate", "args": SCALE[:2] + ["bias: null"]}, "`KIND` has no value"),
        ({"num_warps": 3}, "power of 2"),
        ({"arch": "gfx942"}, "no target"),
        ({"grid": "cdiv(n, TILE)"}, "unknown name `TILE`"),
        ({"entry": "even_for_one_config", "args": [*SCALE[:2], "count: s32"]}, "needs the value of `n`"),
        ({"entry": "even_for_one_config", "args": SCALE[:3], "let": {"BLOCK": 32}}, "use `configs`"),
    ],
)
def test_mistakes_in_the_declaration(keywords, message):
    with pytest.raises(kernvet.InputError, match=message):
        kernvet.fuzz(declare(sizes={"n": 40}, **keywords))


@pytest.mark.parametrize(
    ("head", "value", "message"),
    [
        ("def (", "0", "k.py:3: syntax error"),
        ("from missing import STEP", "STEP", "k.py:3: .*No module named 'missing'"),
        ("", "nothing", "k.py:6: .*nothing is not defined"),
        ("@triton.jit\ndef f(x):\n    return tl.sum(x, 7)", "f(tl.arange(0, 2))", "k.py:5: "),
        ("import os\nSTEP = os.abort()", "STEP", "crashed"),
    ],
)
def test_mistakes_in_the_file(tmp_path, head, value, message):
    with pytest.raises(kernvet.InputError, match=message):
        run_copy(copy_in(tmp_path / "k.py", COPY.format(head, value)))


def test_lanes_that_store_one_sum_rounded_differently_do_not_race():
    kernel = declare("dot", ["y: out f32[1]", "a: in f32[128]", "b: in f32[128]"], 1)
    assert kernvet.fuzz(kernel, lambda a, b: (a @ b)[None]).verdict == "passed"
