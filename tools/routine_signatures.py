"""Adds the constants of libdevice's routines, as compilers emit them, to the table that proofs use.

Run it when a new toolkit changes a routine. Give it any number of NVRTC libraries (libnvrtc.so.N), and of copies of
libdevice.10.bc, such as Triton's, which it compiles with clang.
"""

import argparse
import ctypes
import json
import os
import subprocess
from pathlib import Path

import kernvet
from kernvet import ptx
from kernvet.frontends.ptx.routines.samples import BINARY
from kernvet.frontends.ptx.routines.signatures import TABLE, numbers_in
from kernvet.values.ops import Op

_NAMES = "exp exp2 expm1 log log2 log1p tanh sinh cosh erf erfc asin acos atan atan2 asinh acosh atanh"
# In double precision these call other functions.
_SINGLE_ONLY = "sin cos tan pow"
_ROUTINES = [(f"{name}f", name.upper(), "f32") for name in f"{_NAMES} {_SINGLE_ONLY}".split()]
_ROUTINES += [(name, name.upper(), "f64") for name in _NAMES.split()]


def _source(qualifier: str, prefix: str) -> str:
    lines = []
    for name, op, dtype in _ROUTINES:
        real, slots = "float" if dtype == "f32" else "double", range(2 if Op[op] in BINARY else 1)
        if prefix:
            lines.append(f"{real} {prefix}{name}({', '.join(real for _ in slots)});")
        arguments = ", ".join(f"x[{slot}]" for slot in slots)
        lines.append(f"{qualifier} void k_{name}({real}* x) {{ x[0] = {prefix}{name}({arguments}); }}")
    return "\n".join(lines)


def _with_nvrtc(library: Path) -> str:
    nvrtc, program, size = ctypes.CDLL(str(library)), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), _source('extern "C" __global__', "").encode(), None, 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=compute_80")):
        raise SystemExit(f"{library} could not compile the routines")
    nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetPTX(program, text := ctypes.create_string_buffer(size.value))
    return text.value.decode()


def _with_clang(clang: str, libdevice: Path) -> str:
    command = [clang, "--target=nvptx64-nvidia-cuda", "-march=sm_80", "-O3", "-S", "-o-", "-xc", "-"]
    command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(libdevice)]
    return subprocess.run(command, input=_source("", "__nv_"), text=True, stdout=subprocess.PIPE, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--clang", default=f"{llvm}/bin/clang" if (llvm := os.environ.get("KERNVET_LLVM")) else "clang")
    options = parser.parse_args()
    # Under Bazel the package that was imported is a copy.
    checkout = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY") or Path(__file__).parents[1])
    table = checkout / "py" / TABLE.relative_to(Path(kernvet.__file__).parents[1])
    rows = json.loads(table.read_text()) if table.exists() else []
    for file in options.files:
        module = ptx.parse(_with_clang(options.clang, file) if file.suffix == ".bc" else _with_nvrtc(file), file.name)
        for name, op, dtype in _ROUTINES:
            bits = " ".join(f"{number:x}" for number in sorted(numbers_in(module.instructions(f"k_{name}"))))
            if bits and (row := {"name": name, "op": op, "type": dtype, "bits": bits}) not in rows:
                rows.append(row)
    rows.sort(key=lambda row: (row["type"], row["name"]))
    table.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main()
