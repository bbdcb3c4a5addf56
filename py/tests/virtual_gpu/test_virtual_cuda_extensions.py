"""A PyTorch extension, built by `load_inline` and tested under `pytest --kernvet-gpu`."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.virtual import python

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not shutil.which("ninja"), reason="PyTorch builds with ninja, which is not installed")

PROJECT = Path(__file__).parents[3] / "testdata" / "virtual_cuda" / "extension"


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """By test, what it failed with, or nothing."""
    folder = tmp_path_factory.mktemp("extension")
    for path in PROJECT.glob("*.*"):
        shutil.copyfile(path, folder / path.name)
    plugin = "--disable-plugin-autoload", "-p", "kernvet.cli.pytest_plugin"
    done = python(folder, "-m", "pytest", *plugin, "--kernvet-gpu=sm_80", "--junitxml=results.xml", "cases.py")
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    found = {case.get("name").removeprefix("test_"): "".join(case.itertext()) for case in cases}
    assert "overrun" in found, done.stdout + done.stderr
    return found


@pytest.mark.parametrize("name", ["current_stream", "checked_launch", "allocator_and_cublas", "generator", "graph"])
def test_correct_uses_pass(failures, name):
    assert failures[name] == ""


@pytest.mark.parametrize(
    ("name", "kind"),
    [("wrong_stream", "race"), ("overrun", "out_of_bounds_write"), ("unchecked_launch", "failed_launch")],
)
def test_a_finding_fails_its_test_and_shows_both_launching_lines(failures, name, kind):
    assert f"\n{kind}" in failures[name]
    assert "fill<<<blocks, threads, 0, stream>>>" in failures[name] and "return LIBRARY.fill(" in failures[name]


INLINE = """
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = '''
__global__ void put(float* x) { *x += NUMBER; }
torch::Tensor made(torch::Tensor x) {
  auto y = torch::zeros_like(x);
  put<<<1, 1>>>(y.data_ptr<float>());
  return y.clamp_min(0) + x;
}'''
for number in "12":
    source = SOURCE.replace("NUMBER", number)
    module = load_inline("same", "torch::Tensor made(torch::Tensor x);", source, functions="made")
    print(module.made(torch.ones(1, device="cuda")).item())
"""


def test_sources_of_one_name_keep_their_own_lean_builds_and_outlive_a_stale_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    (tmp_path / "inline.py").write_text(INLINE)
    times = []
    for _ in range(2):
        done = python(tmp_path, "-m", "kernvet", "exec", "--", sys.executable, "inline.py")
        assert done.stdout.split()[:2] == ["2.0", "3.0"], done.stderr
        times.append({path: path.stat().st_mtime_ns for path in tmp_path.glob("same_*/lean/*.so")})
        for path in times[-1]:
            path.with_name("lock").touch()
    assert len(times[0]) == 2 and times[0] == times[1]
