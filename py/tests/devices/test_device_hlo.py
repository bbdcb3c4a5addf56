"""Reading what the devices' compilers print, and XLA's path to a device with the CPU playing its part."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kernvet
from kernvet import hlo
from kernvet.compilers.programs import batch
from kernvet.executors import targets
from kernvet.executors.devices import dialects
from kernvet.hlo import tiles
from kernvet.hlo.shapes import ArrayShape
from kernvet.support.errors import NoDevice
from kernvet.values.exact import EXACT
from support.mock_gpu import mock_gpu  # noqa: F401

TESTDATA = Path(__file__).parents[3] / "testdata"


def evaluate(target, text, *arrays):
    with targets.in_force(target):
        return hlo.evaluate(hlo.parse(dialects.as_plain_hlo(text, "m"), "m"), EXACT, arrays)


def test_tiles_are_laid_out_as_in_xlas_documentation():
    order = tiles.memory_order(ArrayShape("f32", (3, 5), (1, 0), "T(2,2)"))
    assert order[:12].tolist() == [0, 1, 5, 6, 2, 3, 7, 8, 4, -1, 9, -1]
    assert order.tolist().index(2 * 5 + 3) == 17
    assert tiles.memory_order(ArrayShape("bf16", (4, 8), (1, 0), "T(2,4)(2,1)S(1)"))[:4].tolist() == [0, 8, 1, 9]


def test_a_tpus_copies_tiles_and_mixed_types_are_read():
    text = """HloModule m
ENTRY %main (x: f32[2,8]) -> bf16[2,2,4] {
  %x = f32[2,8]{1,0:T(2,4)} parameter(0)
  %start = (f32[2,8]{1,0:T(2,4)S(1)}, f32[2,8]{1,0:T(2,4)}, u32[]{:S(2)}) copy-start(%x)
  %done = f32[2,8]{1,0:T(2,4)S(1)} copy-done(%start)
  %cut = f32[2,2,4]{2,1,0:T(2,4)} bitcast(%done)
  ROOT %sum = bf16[2,2,4]{2,1,0:T(2,4)(2,1)} add(%cut, %cut)
}"""
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    assert evaluate(targets.TPU, text, x).tolist() == (2 * x.reshape(2, 2, 4).swapaxes(0, 1)).tolist()


def test_a_call_of_cublas_means_its_product_and_epilogue():
    axes = {"lhs_contracting_dimensions": ["1"], "rhs_contracting_dimensions": ["0"]}
    gemm = {"alpha_real": 2, "beta": 3, "epilogue": "BIAS_RELU", "dot_dimension_numbers": axes}
    config = json.dumps({"gemm_backend_config": gemm})
    text = f"""HloModule m
ENTRY %main (a: f32[2,2], v: f32[2]) -> f32[2,2] {{
  %a = f32[2,2] parameter(0)
  %v = f32[2] parameter(1)
  %c = (f32[2,2], s8[4]) custom-call(%a, %a, %a, %v), custom_call_target="__cublas$lt$matmul", backend_config={config}
  ROOT %r = f32[2,2] get-tuple-element(%c), index=0
}}"""
    a, v = np.array([[1, -2], [3, 4]], np.float32), np.array([10, 20], np.float32)
    assert evaluate(targets.GPU, text, a, v).tolist() == np.maximum(2 * a @ a + 3 * a + v, 0).tolist()


def test_a_recorded_call_of_cudnn_means_its_convolution():
    folder = TESTDATA / "h200" / "xla" / "conv_reduce"
    text, memory = (folder / "optimized.hlo").read_text(), np.load(folder / "memory.npz")
    shapes = [parameter.array.dims for parameter in hlo.parse(text, "m").entry.parameters]
    result = evaluate(targets.GPU, text, *(memory[f"in{i}"].view("f4").reshape(dims) for i, dims in enumerate(shapes)))
    recorded = memory["out0"].view("f4")
    np.testing.assert_allclose(result.ravel(), recorded, atol=1e-2 * np.abs(recorded).max())


@pytest.mark.usefixtures("mock_gpu")
def test_a_module_is_fuzzed_in_the_devices_worker_under_its_variants(monkeypatch):
    monkeypatch.setitem(targets.BY_NAME, "gpu", replace(targets.GPU, environment={"JAX_PLATFORMS": "cpu"}))
    report = kernvet.fuzz(kernvet.hlo_module(src=TESTDATA / "hlo/ops/dot.hlo"), executor="gpu")
    assert report.verdict == "passed"
    assert "xla_gpu_enable_triton_gemm" in report.to_json()


@pytest.mark.usefixtures("mock_gpu")
def test_generated_programs_run_in_the_devices_worker_and_are_traced_there(monkeypatch, tmp_path):
    monkeypatch.setitem(targets.BY_NAME, "gpu", replace(targets.GPU, environment={"JAX_PLATFORMS": "cpu"}))
    generate, planted = batch.generate, [hlo.parse((TESTDATA / "hlo_bugs/inplace_shifted_dus.hlo").read_text(), "m")]
    monkeypatch.setattr(batch, "generate", lambda *given: planted.pop() if planted else generate(*given))
    report = kernvet.xla_fuzz_test(programs=4, executor="gpu", out=tmp_path)
    fuzzing, (finding,) = report.cases[0].fuzzing, report.findings
    assert report.device and fuzzing.generation.programs == 4 and fuzzing.generation.programs_run >= 3
    assert fuzzing.isolations[0].cause == "codegen dynamic-update-slice"
    assert json.loads(Path(finding.reproducer, "small.json").read_text())["platform"] == "gpu"


@pytest.mark.usefixtures("mock_gpu")
def test_xla_does_not_fall_back_when_it_cannot_use_the_gpu():
    with pytest.raises(NoDevice, match="XLA:GPU cannot start"):
        kernvet.fuzz(kernvet.hlo_module(src=TESTDATA / "hlo/ops/dot.hlo"), executor="gpu")
