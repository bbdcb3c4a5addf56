"""`kernvet doctor`: what works on this machine, found by trying each part on a tiny kernel."""

import argparse
import glob
import json
import platform
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import kernvet
from kernvet.cli.exits import Status
from kernvet.spec.kernel import Kernel
from kernvet.support import budget
from kernvet.support.errors import InputError, KernvetError
from kernvet.support.files import write_atomically
from kernvet.support.workers import tools

_ARGS = ["y: out f32[1]", "x: in f32[1]"]
_SOURCES = {
    "twice.py": "def twice(x):\n    return x + x\n",
    "twice.ptx": ".version 8.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry twice(.param .u64 y, .param .u64 x) {\n"
    ".reg .b64 %p;\n.reg .f32 %v;\nld.param.u64 %p, [x];\nld.global.f32 %v, [%p];\nadd.f32 %v, %v, %v;\n"
    "ld.param.u64 %p, [y];\nst.global.f32 [%p], %v;\nret;\n}\n",
    "twice.cu": "__global__ void twice(float* y, const float* x) { *y = 2 * *x; }\n",
    "twice.c": "void twice(float* y, const float* x) { *y = 2 * *x; }\n",
    "twice_triton.py": "import triton\nimport triton.language as tl\n\n@triton.jit\ndef twice(y, x):\n"
    "    tl.store(y, 2 * tl.load(x))\n",
}
# Every installation has these. The others are extras.
_REQUIRED = ("jax", "ptx", "proofs")


class _Trials:
    """Each gives the versions that it used, or raises the error that a user would meet."""

    def __init__(self, folder: Path) -> None:
        for name, source in _SOURCES.items():
            (folder / name).write_text(source)
        self._folder = folder
        self._ptx = kernvet.ptx_kernel(folder / "twice.ptx", "twice", _ARGS, grid=1, block=1)
        self._jax = kernvet.jax_kernel(folder / "twice.py", "twice", _ARGS)

    def jax(self) -> str:
        return _doubles(self._jax, "jax", "jaxlib")

    def ptx(self) -> str:
        return _doubles(self._ptx, "numpy", "numba")

    def proofs(self) -> str:
        report = kernvet.equiv(self._ptx, self._jax, seconds=budget.TOOL_SECONDS)
        if report.verdict != "proved":
            raise InputError(f"the simplest proof is {report.verdict}: {report.reason}")
        return _versions("z3-solver")

    def cuda(self) -> str:
        kernel = kernvet.cuda_kernel(self._folder / "twice.cu", "twice", _ARGS, grid=1, block=1)
        return _doubles(kernel, "nvidia-cuda-nvcc")

    def triton(self) -> str:
        return _doubles(kernvet.triton_kernel(self._folder / "twice_triton.py", "twice", _ARGS, grid=1), "triton")

    def c(self) -> str:
        _doubles(kernvet.cc_kernel(self._folder / "twice.c", "twice", _ARGS))
        return _version_of("clang")

    def layout(self) -> str:
        return ", ".join(map(_version_of, ("ld.lld", "valgrind")))

    def gpu(self) -> str:
        return _doubles(self._ptx, "cuda-bindings", executor="gpu")

    def tpu(self) -> str:
        # Asked first, since libtpu looks for a cloud's metadata server as it starts.
        if not glob.glob("/dev/accel[0-9]*") and not glob.glob("/dev/vfio/[0-9]*"):
            raise InputError("this machine has no TPU")
        return _doubles(self._jax, "libtpu", executor="tpu")


_PARTS: dict[str, Callable[[_Trials], str]] = {
    name: trial for name, trial in vars(_Trials).items() if not name.startswith("_")
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parts = ", ".join(_PARTS)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"try only these, and fail without them: {parts}")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to save doctor.json")


def run(options: argparse.Namespace) -> Status:
    for name in options.parts:
        if name not in _PARTS:
            raise InputError(f"there is no part `{name}`", remedy=f"Choose from {', '.join(_PARTS)}.")
    if not options.json:
        print(f"kernvet {kernvet.__version__}, Python {platform.python_version()} at {sys.executable}", flush=True)
    results = []
    with tempfile.TemporaryDirectory(prefix="kernvet-") as folder:
        trials = _Trials(Path(folder))
        for name in options.parts or _PARTS:
            results.append(result := _tried(name, trials))
            if not options.json:
                lines = "\n".join(filter(None, [result["message"], result["remedy"]])).splitlines()
                print(f"{'ok' if result['ok'] else 'no':4}{name:8}" + f"\n{'':12}".join(lines), flush=True)
    missing = [each for each in results if not each["ok"] and each["name"] in (options.parts or _REQUIRED)]
    whole = {"format_version": 1, "verdict": "failed" if missing else "passed", "findings": missing, "parts": results}
    if options.out:
        write_atomically(options.out / "doctor.json", json.dumps(whole, indent=2) + "\n")
    if options.json:
        print(json.dumps(whole, indent=2))
    return Status.FAILED if missing else Status.OK


def _tried(name: str, trials: _Trials) -> dict[str, Any]:
    try:
        return {"name": name, "ok": True, "message": _PARTS[name](trials), "remedy": ""}
    except KernvetError as error:
        return {"name": name, "ok": False, "message": error.message, "remedy": error.remedy}
    except ImportError as error:
        return {"name": name, "ok": False, "message": str(error), "remedy": "Install kernvet again."}


def _doubles(kernel: Kernel, *packages: str, executor: str = "x86") -> str:
    result = kernvet.run(kernel, {"x": [3.0]}, executor, seconds=budget.TOOL_SECONDS)["y"].item()
    if result != 6:
        raise InputError(f"twice 3 came out as {result}")
    return _versions(*packages)


def _versions(*packages: str) -> str:
    return ", ".join(f"{package} {metadata.version(package)}" for package in packages)


def _version_of(tool: str) -> str:
    done = tools.run_tool([tools.find(tool), "--version"], budget.TOOL_SECONDS)
    if done.returncode:
        raise InputError(f"{tool} does not start: {done.stderr.strip()}")
    return str(done.stdout.partition("\n")[0].partition(" (")[0])
