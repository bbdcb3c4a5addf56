"""The README and the docs stay true: their links lead somewhere, their commands parse, and their quick examples run."""

import ast
import re
import shlex
from pathlib import Path

import pytest

import kernvet
from kernvet.cli import commands
from kernvet.cli.flags import FLAGS
from kernvet.cli.main import main
from kernvet.spec import sizes

ROOT = Path(__file__).parents[3]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md"))
}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# What the docs leave to the reader.
USERS_FILES = {
    "softmax.cu": """__global__ void softmax(float* y, const float* x, int n) {
      x += blockIdx.x * n, y += blockIdx.x * n;
      float most = x[0], sum = 0;
      for (int i = 1; i < n; ++i) most = fmaxf(most, x[i]);
      for (int i = 0; i < n; ++i) sum += expf(x[i] - most);
      for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = expf(x[i] - most) / sum;
    }""",
    "step.hlo": "HloModule step\nENTRY e {\n x = f32[4] parameter(0)\n ROOT y = f32[4] add(x, x)\n}",
    "model.py": "def step(x):\n    return x.sum(1)\n",
}


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(PAGES[page]) if language in languages]


def commands_in(page):
    lines = (line for text in blocks(page, "sh", "") for line in text.replace("\\\n", " ").split("\n"))
    found = (re.match(r"(?:\$ )?kernvet (.*?)(?: > \S+)?$", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name, text in USERS_FILES.items():
        (tmp_path / name).write_text(text)
    for name in ("kernels", "testdata"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_syntax(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*\.md|)(?:#([^)]+))?\)", BLOCK.sub("", PAGES[page])):
        other = str((ROOT / page).parent / target).replace("docs/../", "") if target else str(ROOT / page)
        headings = re.findall(r"^#+ (.*)", PAGES[str(Path(other).relative_to(ROOT))], re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for text in blocks(page, "python"):
        ast.parse(text)
    for words in commands_in(page):
        commands.parse(words)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/hlo.md"])
def test_the_first_python_example_runs(checkout, page, monkeypatch):
    reports = []
    for check in ("fuzz", "equiv"):
        real = getattr(kernvet, check)
        monkeypatch.setattr(kernvet, check, lambda *a, real=real, **k: reports.append(real(*a, **k)) or reports[-1])
    exec(blocks(page, "python")[0], {})
    assert reports and all(reports)


def test_the_readmes_commands_run(checkout, capsys):
    init, fuzz = (words for words in commands_in("README.md") if words[0] not in ("doctor", "exec"))
    assert main(init) == 0 and "test_softmax = kernvet.cuda_kernel(" in capsys.readouterr().out
    assert main([*fuzz, "--out=out"]) == 1 and "wrong_value" in capsys.readouterr().out


def test_the_declarations_of_the_reference_page_are_valid(checkout):
    kernels = {}

    def macro(constructor):
        def declare(name, reference, steps=None, **attributes):
            step = kernvet.cuda_kernel("softmax.cu", "softmax", [], grid=1, block=1)
            if steps:
                attributes["steps"] = [step if isinstance(each, str) else each | {"kernel": step} for each in steps]
            kernels[name] = constructor(**attributes)

        return declare

    for text in blocks("docs/declarations.md", "starlark"):
        exec(text, {name: macro(getattr(kernvet, name)) for name in ("cuda_kernel", "kernel_sequence")})
    assert {name: len(sizes.cases(kernel)) for name, kernel in kernels.items()} == {"softmax": 16, "sum": 2}


def test_every_public_name_and_flag_is_in_the_reference():
    page = PAGES["docs/python.md"]
    assert [name for name in kernvet.__all__ if not re.search(rf"`{name}\b", page)] == []
    assert [flag.name for flag in FLAGS if f"`--{flag.name}`" not in page and f"`{flag.short}`" not in page] == []
