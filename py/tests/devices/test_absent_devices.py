"""`equiv` with the real XLA:GPU and XLA:TPU, and no device. Each part skips without its compiler."""

import importlib.util
import socket
from pathlib import Path

import pytest

import kernvet
from kernvet.api import driver
from kernvet.executors import targets
from kernvet.executors.devices import absent
from kernvet.frontends.jax import worker as jax_worker
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError, NoDevice

TESTDATA = Path(__file__).parents[3] / "testdata"
PACKAGES = {"gpu": "jax_cuda13_plugin", "tpu": "libtpu"}


def needs(executor):
    package = PACKAGES[executor]
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


each_compiler = pytest.mark.parametrize("executor", [pytest.param(name, marks=needs(name)) for name in PACKAGES])


def validate(path, executor, **options):
    return kernvet.equiv(kernvet.hlo_module(src=TESTDATA / path), executor=executor, **options)


@each_compiler
@pytest.mark.parametrize("name", ["gather", "reduce", "convolution"])
def test_a_module_that_is_compiled_rightly_is_proved(executor, name):
    report = validate(f"hlo/ops/{name}.hlo", executor)
    assert report.verdict == "proved", report.to_json()
    assert ("the emitted PTX as well" in report.to_json()) == (executor == "gpu")


@each_compiler
def test_a_miscompile_fails_and_replays(executor, tmp_path):
    report = validate("hlo_bugs/ds_of_ds.hlo", executor, out=tmp_path)
    if jax_worker.jaxlib_version() != "0.10.2":
        assert report.verdict == "proved"
        return
    (finding,) = report.findings
    assert finding.kind == "wrong_value"
    assert driver.replay(Path(finding.reproducer), Settings()).verdict == "failed"


@needs("gpu")
@pytest.mark.skipif(jax_worker.jaxlib_version() != "0.12.1", reason="seen in jaxlib 0.12.1")
def test_a_miscompile_of_the_gpu_alone_replays_with_its_compiler(tmp_path):
    assert validate("devices/mixed_sign_dot.hlo", "x86").verdict == "proved"
    (finding,) = validate("devices/mixed_sign_dot.hlo", "gpu", out=tmp_path).findings
    assert driver.replay(Path(finding.reproducer), Settings()).verdict == "failed"


@needs("gpu")
@pytest.mark.parametrize(
    ("old", "new", "kind"), [("add.rn.f32", "sub.rn.f32", "wrong_value"), ("bar.sync", "//", "race")]
)
def test_a_fault_in_the_emitted_ptx_fails(monkeypatch, old, new, kind):
    def corrupt(optimized, emitted, with_kernels=absent.with_kernels):
        assert old in "".join(emitted["ptx"])
        return with_kernels(optimized, emitted | {"ptx": [text.replace(old, new) for text in emitted["ptx"]]})

    monkeypatch.setattr(absent, "with_kernels", corrupt)
    report = validate("h200/xla/transpose_add/module.hlo", "gpu")
    assert (report.verdict, report.findings[0].kind) == ("failed", kind)


@needs("gpu")
def test_ptx_with_library_functions_is_said_to_be_only_tested():
    report = validate("h200/xla/gelu/module.hlo", "gpu")
    assert report.verdict == "proved"
    assert "tested but not proved" in report.to_json()


@each_compiler
def test_a_dense_layer_in_jax_is_proved(executor, tmp_path):
    (source := tmp_path / "layer.py").write_text("def layer(x, w, b):\n    return (x @ w + b).clip(0)\n")
    args = ["y: out f32[4, 8]", "x: in f32[4, 16]", "w: in f32[16, 8]", "b: in f32[8]"]
    report = kernvet.equiv(kernvet.jax_kernel(src=source, entry="layer", args=args), executor=executor)
    assert report.verdict == "proved", report.to_json()


def test_the_worker_for_libtpu_has_no_network():
    try:
        interfaces = targets.TPU_COMPILER.call("socket:if_nameindex", seconds=300)
    except NoDevice as refusal:
        pytest.skip(refusal.message)
    assert len(interfaces) < len(socket.if_nameindex()) or [name for _, name in interfaces] == ["lo"]


@pytest.mark.parametrize("executor", PACKAGES)
def test_a_missing_compiler_is_named(executor):
    if importlib.util.find_spec(PACKAGES[executor]):
        pytest.skip("it is installed")
    with pytest.raises(NoDevice, match=r"pip install 'jax\[|network namespace"):
        validate("hlo_bugs/ds_of_ds.hlo", executor)


def test_a_cuda_kernel_has_no_xla_to_validate():
    kernel = kernvet.cuda_kernel(src=__file__, entry="k", args=[], grid=1, block=1)
    with pytest.raises(InputError, match="only JAX and HLO"):
        kernvet.equiv(kernel, executor="gpu")
