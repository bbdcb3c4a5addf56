"""The Python packages that hold the headers of well-known libraries."""

import re
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kernvet.frontends.cuda_toolkit import installed


class _Library(NamedTuple):
    headers: str
    package: str
    # Under site-packages. Most of NVIDIA's packages share the toolkit's own folder.
    folders: tuple[str, ...] = ()


_LIBRARIES = (
    _Library(r"cublas\w*\.h|nvblas\.h", "nvidia-cublas"),
    _Library(r"cufft\w*\.h", "nvidia-cufft"),
    _Library(r"curand\w*\.h", "nvidia-curand"),
    _Library(r"cusolver\w*\.h", "nvidia-cusolver"),
    _Library(r"cusparse(_v2)?\.h", "nvidia-cusparse"),
    _Library(r"cufile\.h", "nvidia-cufile"),
    _Library(r"cupti\w*\.h", "nvidia-cuda-cupti"),
    _Library(r"cuda_profiler_api\.h|cudaProfiler\.h", "nvidia-cuda-profiler-api"),
    _Library(r"nvrtc\.h", "nvidia-cuda-nvrtc"),
    _Library(r"nvml\.h", "nvidia-nvml-dev"),
    _Library(r"nvtx3/.*", "nvidia-nvtx"),
    _Library(r"npp\w*\.h", "nvidia-npp"),
    _Library(r"nvjpeg\.h", "nvidia-nvjpeg"),
    _Library(r"(cub|thrust|cuda|nv)/.*", "nvidia-cuda-cccl"),
    _Library(r"cusparseLt\.h", "nvidia-cusparselt-cu13", ("nvidia/cusparselt/include",)),
    _Library(r"cudnn(?!_frontend)\w*\.h", "nvidia-cudnn-cu13", ("nvidia/cudnn/include",)),
    _Library(r"nccl\w*\.h", "nvidia-nccl-cu13", ("nvidia/nccl/include",)),
    _Library(r"nvshmem\w*\.h", "nvidia-nvshmem-cu13", ("nvidia/nvshmem/include",)),
    _Library(r"cutensor\w*\.h", "cutensor-cu13", ("cutensor/include",)),
    _Library(
        r"(cutlass|cute)/.*",
        "nvidia-cutlass",
        ("cutlass_library/source/include", "cutlass_library/source/tools/util/include"),
    ),
    _Library(r"(torch|ATen|c10)/.*", "torch", ("torch/include", "torch/include/torch/csrc/api/include")),
    _Library(r"pybind11/.*", "pybind11", ("pybind11/include",)),
    _Library(r"nanobind/.*", "nanobind", ("nanobind/include",)),
    _Library(r"xla/ffi/.*", "jaxlib", ("jaxlib/include",)),
)
_SYSTEM_PACKAGES = {
    r"Python\.h": "python3-dev",
    r"boost/.*": "libboost-dev",
    r"g(test|mock)/.*": "libgmock-dev",
    r"mpi\.h": "libopenmpi-dev",
    r"omp\.h": "libomp-dev",
    r"Eigen/.*": "libeigen3-dev",
    r"fmt/.*": "libfmt-dev",
}
_NEEDS_PYTHON = r"Python\.h|(torch|pybind11|nanobind)/.*"
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)


def folders_for(texts: Iterable[str]) -> list[Path]:
    """Only of the libraries that the texts include: PyTorch's folder would also supply a stray `fp16.h`."""
    included = {name for text in texts for name in _INCLUDE.findall(text)}

    def is_included(headers: str) -> bool:
        return any(map(re.compile(headers).fullmatch, included))

    names = [name for library in _LIBRARIES if is_included(library.headers) for name in library.folders]
    folders = [folder for name in ("nvidia/cu13/include", *names) for folder in installed(name)]
    return [*folders, Path(sysconfig.get_path("include"))] if is_included(_NEEDS_PYTHON) else folders


def remedy_for_missing(header: str) -> str:
    under_bazel = "Under Bazel, add the library to `deps`."
    for library in _LIBRARIES:
        if re.fullmatch(library.headers, header):
            return f"Run `pip install {library.package}`, or add its folder to `includes`. {under_bazel}"
    for headers, package in _SYSTEM_PACKAGES.items():
        if re.fullmatch(headers, header):
            return f"Install the package that Debian calls {package}, or add its folder to `includes`. {under_bazel}"
    return "List it in `hdrs`, or its folder in `includes`."
