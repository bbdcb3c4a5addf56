"""Each test that depends on what has been imported runs in a Python of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

import kernvet
from kernvet.support.files import write_atomically
from support.processes import python_environment


def run_python(code):
    environment = python_environment()
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_the_package_or_asking_for_help_loads_no_compiler():
    loaded = "print(*{'numpy', 'jax', 'numba', 'z3', 'cuda'} & set(sys.modules))"
    assert run_python(f"import sys, kernvet; {loaded}") == []
    assert run_python(f"import sys, kernvet.cli.commands; kernvet.fuzz, kernvet.run; {loaded}") == ["numpy"]


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(kernvet, name).__doc__ for name in kernvet.__all__ if name != "KernvetError")
    assert [name for name in dir(kernvet) if not name.startswith("__")] == sorted(kernvet.__all__)
    assert not hasattr(kernvet, "cuda_kernal")


@pytest.mark.parametrize("before", ["", "early = kernvet.fuzz, kernvet.layout"])
def test_fuzz_and_layout_stay_functions_when_their_subpackages_are_imported(before):
    printed = run_python(f"""
import inspect, pickle, kernvet
{before}
from kernvet.fuzz.trial import Trial
import kernvet.layout.propeller as propeller
from kernvet import fuzz, layout
kernel = kernvet.jax_kernel(abs, args=[], skip={{"fuzz": "why", "layout": "why"}})
print(kernvet.fuzz(kernel).verdict, layout(kernel).verdict, propeller.__name__)
assert fuzz is kernvet.fuzz is pickle.loads(pickle.dumps(fuzz)) and "seed" in inspect.signature(fuzz).parameters
assert kernvet.fuzz.trial.Trial is Trial
""")
    assert printed == ["skipped", "skipped", "kernvet.layout.propeller"]


def test_a_type_checker_sees_the_function_too(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api", reason="mypy is not installed")
    # The real top-level file among small stand-ins, since checking the whole package would take a minute.
    files = {
        "kernvet/__init__.py": (Path(kernvet.__file__).parent / "__init__.py").read_text("utf-8"),
        "kernvet/api/__init__.py": "",
        "kernvet/api/checks.py": "def fuzz(kernel: int) -> str: return ''\nequiv = layout = fuzz",
        "kernvet/fuzz/__init__.py": "",
        "kernvet/fuzz/trial.py": "class Trial: ...",
        "user.py": "import kernvet\nfrom kernvet.fuzz.trial import Trial\nfrom kernvet import fuzz\n"
        "a: str = kernvet.fuzz(1)\nb: str = fuzz(1)\nkernvet.fuzz('wrong')",
    }
    for name, text in files.items():
        write_atomically(tmp_path / name, text)
    monkeypatch.chdir(tmp_path)
    printed, _, _ = mypy.run(["user.py", "--ignore-missing-imports", "--no-site-packages", "--no-error-summary"])
    assert [line.split(": error")[0] for line in printed.splitlines()] == ["user.py:6"]
