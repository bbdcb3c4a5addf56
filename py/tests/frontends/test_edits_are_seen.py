"""A second check sees an edit to anything that the first one read."""

import numpy as np
import pytest

import kernvet
from kernvet.frontends import artifacts

ARGS = ["y: out f32[1]", "x: in f32[1]"]
JAX = "{}\ndef k(x):\n    return x + STEP\n"
TRITON = (
    "import triton\nimport triton.language as tl\n{}\nADDED = tl.constexpr(STEP)\n"
    "@triton.jit\ndef k(y, x):\n    tl.store(y, tl.load(x) + ADDED)\n"
)
READ = "from pathlib import Path\nSTEP = int(Path(__file__).with_name('step.txt').read_text())\n"
# How the kernel comes by STEP, and the file to edit.
WAYS = {
    "beside": ("from helper import STEP", "src/helper.py"),
    "on the path": ("from helper import STEP", "lib/helper.py"),
    "in a bare folder": ("from bare import helper\nSTEP = helper.STEP", "lib/bare/helper.py"),
    "by name": ("import importlib\nSTEP = importlib.import_module('hel' + 'per').STEP", "src/helper.py"),
    "data": (READ, "src/step.txt"),
    "a helper's data": ("from reader import STEP", "lib/step.txt"),
    "variable": ("import os\nSTEP = int(os.environ['STEP'])", "src/unused"),
}


def added_by(kernel):
    return kernvet.run(kernel, {"x": np.zeros(1, np.float32)})["y"].item()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("src", "lib/bare"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "lib/reader.py").write_text(READ)
    monkeypatch.syspath_prepend(tmp_path / "lib")
    return tmp_path


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("template", [JAX, TRITON], ids=["jax", "triton"])
def test_python(folder, monkeypatch, template, way):
    (head, edited), source = WAYS[way], folder / "src/k.py"
    source.write_text(template.format(head))
    kernel = (
        kernvet.jax_kernel(source, "k", ARGS) if template is JAX else kernvet.triton_kernel(source, "k", ARGS, grid=1)
    )
    for step in (1, 2):
        (folder / edited).write_text(f"STEP = {step}\n" if edited.endswith(".py") else str(step))
        monkeypatch.setenv("STEP", str(step))
        assert added_by(kernel) == step


def test_a_folder_that_is_being_filled_is_not_trusted(folder):
    (folder / "src/k.py").write_text(JAX.format(READ))
    try:
        for step in (1, 2):
            artifacts.use(folder / "artifacts", writable=True)
            (folder / "src/step.txt").write_text(str(step))
            assert added_by(kernvet.jax_kernel(folder / "src/k.py", "k", ARGS)) == step
    finally:
        artifacts.use(None)


def test_the_helper_of_an_inputs_function(folder):
    (folder / "src/inputs.py").write_text("from helper import STEP\ndef make(rng):\n    return {'x': [STEP]}\n")
    kernel = kernvet.jax_kernel(lambda x: x, args=ARGS, inputs=f"{folder}/src/inputs.py:make")
    for step, verdict in ((1, "proved"), (2, "failed")):
        (folder / "lib/helper.py").write_text(f"STEP = {step}\n")
        assert kernvet.equiv(kernel, lambda x: x * x).verdict == verdict


@pytest.mark.parametrize(
    ("head", "copts"),
    [("", ["-include", "{}"]), ("", ["-imacros{}"]), ('#define NAME "../lib/a #1.h"\n#include NAME', [])],
)
def test_c(folder, head, copts):
    (folder / "src/k.c").write_text(f"{head}\nvoid k(float *y, const float *x) {{ *y = *x + STEP; }}\n")
    header = folder / "lib/a #1.h"
    kernel = kernvet.cc_kernel(folder / "src/k.c", "k", ARGS, copts=[each.format(header) for each in copts])
    for step in (1, 2):
        header.write_text(f"#define STEP {step}\n")
        assert added_by(kernel) == step
