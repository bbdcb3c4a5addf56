"""NVRTC is NVIDIA's own, but for line information, and for cubins, in whose place it gives PTX."""

import ctypes
from functools import cache

from kernvet.frontends import cuda_toolkit
from kernvet.support.errors import InputError
from kernvet.virtual_gpu.cuda.calls import CALL, Int, exports, text_address, words


@cache
def _library() -> ctypes.CDLL:
    for path in cuda_toolkit.installed("nvidia/cu13/lib/libnvrtc.so.13"):
        return ctypes.CDLL(str(path))
    raise InputError("NVRTC is not installed", remedy="Run `pip install nvidia-cuda-nvrtc`.")


def forward(*arguments: int) -> int:
    function = _library()[CALL.name.replace("GetCUBIN", "GetPTX")]
    function.restype = ctypes.c_int64
    return int(function(*map(ctypes.c_uint64, arguments)))


@exports("nvrtcCompileProgram")
def _compile(program: int, count: Int, options: int) -> int:
    # Its cache is the driver's, which it reaches by a private interface.
    given = [*words(options, count), *map(text_address, ("--generate-line-info", "--no-cache"))]
    array = (ctypes.c_uint64 * len(given))(*given)
    return forward(program, len(given), ctypes.addressof(array))
