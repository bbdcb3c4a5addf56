"""A PyTorch extension, built by `load_inline` and tested under `pytest --kernvet-gpu`."""

import shutil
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
