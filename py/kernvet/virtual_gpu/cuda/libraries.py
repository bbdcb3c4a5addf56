"""Builds the stand-ins for NVIDIA's and PyTorch's libraries: a trampoline to Python for each of their functions."""

import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

from kernvet.support import budget, workers
from kernvet.support.errors import InputError

NATIVE = Path(__file__).parent / "native"
# Names an archive of what `build` has made already.
VARIABLE = "KERNVET_CUDA_LIBRARIES"


class _Library(NamedTuple):
    soname: str
    headers: tuple[str, ...]
    # The names that it defines, which are the first group.
    declaration: str


_RUNTIME = ("cuda_runtime_api.h", "cuda_profiler_api.h", "crt/host_runtime.h", "crt/device_functions.h")
_LIBRARIES = (
    _Library("libcudart.so.13", _RUNTIME, r"CUDARTAPI\s+((?:__)?cuda(?!CreateChannelDesc)\w+)\s*\("),
    _Library("libcuda.so.1", ("cuda.h", "cudaProfiler.h"), r"\b(cu[A-Z]\w+)"),
    _Library("libcublas.so.13", ("cublas_api.h",), r"\b(cublas(?!Lt)[A-Z]\w+)\s*\("),
    _Library("libcublasLt.so.13", ("cublasLt.h",), r"\b(cublasLt\w+)\s*\("),
    _Library("libnvrtc.so.13", ("nvrtc.h",), r"\b(nvrtc\w+)\s*\("),
    # None of these is modelled. Their stand-ins let a program link, and name the call that it makes.
    _Library("libcurand.so.10", ("curand.h",), r"CURANDAPI\s+(curand\w+)\s*\("),
    _Library("libcufft.so.12", ("cufft.h", "cufftXt.h"), r"CUFFTAPI\s+(cufft\w+)\s*\("),
    _Library("libcusparse.so.12", ("cusparse.h",), r"CUSPARSEAPI\s+(cusparse\w+)\s*\("),
    _Library("libcusolver.so.12", ("cusolverDn.h", "cusolverSp.h"), r"CUSOLVERAPI\s+(cusolver\w+)\s*\("),
)
# It has a name of its own, and the runtime and cuBLAS too, so that it can be loaded ahead of PyTorch's CUDA build.
FOR_TORCH = "libkernvet_torch_cuda.so"
SONAMES = tuple(library.soname for library in _LIBRARIES)
_TORCH = """aoti_torch_get_current_cuda_stream aoti_torch_create_cuda_guard aoti_torch_delete_cuda_guard
    aoti_torch_cuda_guard_set_index aoti_torch_create_cuda_stream_guard aoti_torch_delete_cuda_stream_guard
    aoti_torch_cuda_caching_allocator_raw_alloc aoti_torch_cuda_caching_allocator_raw_delete
    torch_get_current_cuda_blas_handle torch_set_current_cuda_stream torch_get_cuda_stream_from_pool
    torch_cuda_stream_synchronize torch_c10_cuda_check_msg torch_c10_cuda_free_error_msg
    kernvet_torch_synchronize kernvet_torch_refuse kernvet_torch_properties kernvet_torch_blas_status
    kernvet_torch_backend kernvet_torch_generator"""


def compiler() -> str | None:
    return shutil.which(os.environ.get("NVCC_CCBIN") or "g++") or shutil.which("g++") or shutil.which("clang++")


def build(include: Path, folder: Path) -> None:
    """Into `folder`, for the functions that the headers in `include` declare."""
    if ready := os.environ.get(VARIABLE):
        with tarfile.open(ready) as archive:
            archive.extraction_filter = lambda entry, _: entry  # It is our own.
            archive.extractall(folder)
        return
    with workers.scratch.folder() as scratch:
        forward, channels = scratch / "forward.o", scratch / "channels.o"
        _compile("-c", "-xc", NATIVE / "channels.c", "-o", channels)
        _compile("-c", "-xc", "-O1", "-fexceptions", NATIVE / "forward.c", "-o", forward)
        interposed = [channels]
        for library in _LIBRARIES:
            stem = library.soname.partition(".")[0]
            objects = [_trampolines(_names(include, library), scratch, stem), forward]
            interposed += objects[:1] * (stem in ("libcudart", "libcublas", "libcublasLt"))
            objects += [channels] * (stem == "libcudart")
            # NVIDIA's libraries, but for the driver, give their symbols a version, which programs then ask for.
            version = "" if stem == "libcuda" else library.soname
            (scratch / "versions").write_text(f"{version} {{ global: *; }};")
            _link(folder / library.soname, *objects, "-Xlinker", f"--version-script={scratch / 'versions'}")
            (folder / f"{stem}.so").symlink_to(library.soname)
            if stem != "libcuda":
                _run("ar", "rcs", folder / f"{stem}_static.a", *objects)
        # Builds name these out of habit. A program that does call NVML fails to link, with the function's name.
        for name in ("libnvidia-ml.a", "libculibos.a"):
            (folder / name).write_text("!<arch>\n")
        trampolines = _trampolines(_TORCH.split(), scratch, "torch")
        _link(folder / FOR_TORCH, "-std=c++17", NATIVE / "torch_cuda.cc", trampolines, forward, *interposed)
        for name in ("libc10_cuda.so", "libtorch_cuda.so"):
            (folder / name).symlink_to(FOR_TORCH)


def _names(include: Path, library: _Library) -> list[str]:
    paths = [include / header for header in library.headers]
    text = "".join(path.read_text(errors="replace") for path in paths if path.is_file())
    names = set(re.findall(library.declaration, re.sub(r"(?s)/\*.*?\*/", "", text)))
    # For programs whose default stream is their thread's own.
    return sorted(names | {f"{name}_{end.lower()}" for end, name in re.findall(r"_API_(PT..)\((cu\w+)\)", text)})


def _trampolines(names: list[str], scratch: Path, stem: str) -> Path:
    (scratch / "names").write_text("".join(f"trampoline {name}\n" for name in names))
    _compile("-c", f"-I{scratch}", '-DNAMES="names"', NATIVE / "trampolines.S", "-o", scratch / f"{stem}.o")
    return scratch / f"{stem}.o"


def _link(library: Path, *inputs: str | Path) -> None:
    _compile("-shared", f"-Wl,-soname,{library.name}", "-Wl,--as-needed", *inputs, "-ldl", "-pthread", "-o", library)


def _compile(*arguments: str | Path) -> None:
    _run(compiler() or "g++", "-fPIC", *arguments)


def _run(*argv: str | Path) -> None:
    done = workers.run_tool(argv, budget.SLOW_TOOL_SECONDS)
    if done.returncode:
        message = f"the virtual GPU's CUDA libraries cannot be built:\n{done.stderr.strip()}"
        raise InputError(message, os.fspath(argv[0]), "Check that it can build a shared library.")
