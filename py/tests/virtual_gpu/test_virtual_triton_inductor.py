"""`torch.compile` on the virtual GPU."""

import os

import numpy as np
import pytest

from support.virtual_triton import run

pytest.importorskip("torch")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inductor")
    return run(folder, "compiling.py", TORCHINDUCTOR_CACHE_DIR=folder / "inductor")


def test_inductors_kernels_give_values_and_gradients(compiled):
    np.testing.assert_allclose(compiled.seen["compiled"], compiled.seen["eager"], rtol=1e-3, atol=1e-5)
    assert sum(case["name"].startswith("triton_") for case in compiled.report["cases"]) >= 3


def test_a_config_that_loses_is_checked_inside_a_compiled_function(compiled):
    (finding,) = compiled.report["findings"]
    assert (finding["kind"], finding["case"]) == ("out_of_bounds_read", "unmasked")
    assert finding["sites"][0]["text"].endswith("# the stray read")
    assert "unmasked_0.run(" in finding["sites"][1]["text"]
    assert compiled.seen["doubled"] == [3] * 96


def test_dynamo_compiles_none_of_the_device_after_a_graph_break(compiled):
    assert compiled.seen["broken"] == 8
    assert compiled.seen["frames"] <= 3


def test_its_caches_are_apart_from_a_real_gpus(compiled):
    assert os.listdir(compiled.folder / "inductor") == ["kernvet"]
    assert not list(compiled.folder.rglob("*.best_config"))


def test_a_tensor_on_the_cpu_is_refused(compiled):
    assert "(cpu tensor?)" in compiled.seen["cpu tensor"]
