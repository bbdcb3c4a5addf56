"""The calls into the CUDA driver. A kernel's fault poisons its whole context, so only a worker makes them."""

import ctypes
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kernvet.spec.dtypes import U8, U64, Array
from kernvet.support.errors import KernvetError, NoDevice

_INSTALL = "Use a machine with an NVIDIA GPU and its driver, and run `pip install 'kernvet[gpu]'`."
_PTX_VERSION = re.compile(r"^\s*\.version\s+\d+\.(\d)\b", re.MULTILINE)
_LOG_BYTES = 4096
# Clearing this much keeps any GPU busy while Python queues two events and a launch.
_BALLAST_BYTES = 1 << 29


class DriverError(KernvetError):
    """The message is the name of the driver's error, and the place that of the call, and the remedy any log."""


class Device(NamedTuple):
    description: str
    uuid: str
    arch: str


class Parameter(NamedTuple):
    data: bytes
    # Where in `data` there are offsets into the arena, which are to become pointers.
    pointers: tuple[int, ...]


@dataclass(frozen=True)
class Launch:
    ptx: str
    entry: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    parameters: tuple[Parameter, ...]
    # The module's variables that stand for parts of the arena: name, offset and bytes.
    variables: tuple[tuple[str, int, int], ...]
    is_cooperative: bool = False


@cache
def _driver() -> Any:
    from cuda.bindings import driver

    return driver


def _call(name: str, *args: object) -> Any:
    status, *results = getattr(_driver(), name)(*args)
    if status != 0:
        raise DriverError(getattr(status, "name", str(status)), name)
    return results[0] if results else None


@cache
def device() -> Device:
    """The first of CUDA_VISIBLE_DEVICES."""
    try:
        _call("cuInit", 0)
        handle = _call("cuDeviceGet", 0)
        _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", handle))
    except ImportError:
        raise NoDevice("the gpu executor needs the package cuda-bindings", remedy=_INSTALL) from None
    except (RuntimeError, OSError):
        raise NoDevice("there is no GPU: the CUDA driver, libcuda.so.1, cannot be loaded", remedy=_INSTALL) from None
    except DriverError as error:
        remedy = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        raise NoDevice(f"there is no GPU to use: {error.place} gave {error.message}", remedy=remedy) from None
    kinds = _driver().CUdevice_attribute
    major, minor = (
        _call("cuDeviceGetAttribute", getattr(kinds, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"), handle)
        for part in ("MAJOR", "MINOR")
    )
    name, version = _call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(), _call("cuDriverGetVersion")
    description = f"{name} (sm_{major}{minor}), driver for CUDA {version // 1000}.{version % 1000 // 10}"
    return Device(description, bytes(_call("cuDeviceGetUuid", handle).bytes).hex(), f"sm_{major}{minor}")


def _load(ptx: str) -> Any:
    log, kinds = bytearray(_LOG_BYTES), _driver().CUjit_option
    options = [kinds.CU_JIT_ERROR_LOG_BUFFER, kinds.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        return _call("cuModuleLoadDataEx", ptx.encode(errors="replace") + b"\0", len(options), options, [log, len(log)])
    except DriverError as error:
        raise DriverError(error.message, error.place, log.partition(b"\0")[0].decode(errors="replace")) from None


def _load_as_older_if_need_be(ptx: str) -> Any:
    """A compiler marks its PTX with its own version, whatever the code uses, and an older driver refuses that."""
    version = _PTX_VERSION.search(ptx)
    for minor in range(int(version[1]), 0, -1) if version else ():
        assert version is not None
        try:
            return _load(ptx)
        except DriverError as error:
            if error.message != "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
                raise
        ptx = f"{ptx[: version.start(1)]}{minor - 1}{ptx[version.end(1) :]}"
    return _load(ptx)


class _Loaded:
    """A fresh copy of a module, so that its variables start as declared."""

    def __init__(self, launch: Launch, base: int) -> None:
        self._launch = launch
        self.module = _load_as_older_if_need_be(launch.ptx)
        self._function = _call("cuModuleGetFunction", self.module, launch.entry.encode())
        most_shared = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _call("cuFuncSetAttribute", self._function, most_shared, launch.shared_bytes)
        self._values = [bytearray(parameter.data) for parameter in launch.parameters]
        for value, parameter in zip(self._values, launch.parameters, strict=True):
            for offset in parameter.pointers:
                np.frombuffer(value, U64, 1, offset)[0] += np.uint64(base)
        self._table = np.array([ctypes.addressof(ctypes.c_char.from_buffer(value)) for value in self._values], U64)
        self.variables = [
            (int(_call("cuModuleGetGlobal", self.module, name.encode())), base + offset, size)
            for name, offset, size in launch.variables
        ]

    def start(self) -> None:
        launch = self._launch
        arguments = (self._function, *launch.grid, *launch.block, launch.shared_bytes, 0, self._table.ctypes.data)
        if launch.is_cooperative:
            _call("cuLaunchCooperativeKernel", *arguments)
        else:
            _call("cuLaunchKernel", *arguments, 0)

    def fill(self, base: int, image: Array) -> None:
        _call("cuMemcpyHtoD", base, image.ctypes.data, len(image))
        for address, source, size in self.variables:
            _call("cuMemcpyDtoD", address, source, size)


@lru_cache(maxsize=16)
def prepare(launch: Launch) -> None:
    """Has the driver compile the PTX, which it keeps, so that this time is not taken for a hang."""
    device()
    _call("cuModuleUnload", _Loaded(launch, 0).module)


def run(launch: Launch, image: Array) -> Array:
    """The arena's bytes after one launch. After an error the worker is ended, which frees everything."""
    device()
    base, after = int(_call("cuMemAlloc", len(image))), np.empty(len(image), U8)
    loaded = _Loaded(launch, base)
    loaded.fill(base, image)
    loaded.start()
    _call("cuCtxSynchronize")
    for address, target, size in loaded.variables:
        _call("cuMemcpyDtoD", target, address, size)
    _call("cuMemcpyDtoH", after.ctypes.data, base, len(after))
    _call("cuModuleUnload", loaded.module)
    _call("cuMemFree", base)
    return after


def time_in_turn(launches: list[Launch], image: Array, rounds: int) -> list[list[float]]:
    """Seconds by round and launch, between events. The order alternates, and a first round only warms up."""
    device()
    base, ballast = (int(_call("cuMemAlloc", size)) for size in (len(image), _BALLAST_BYTES))
    kernels, (start, end) = [_Loaded(launch, base) for launch in launches], (_call("cuEventCreate", 0) for _ in "se")
    seconds = [[0.0] * len(kernels) for _ in range(rounds + 1)]
    for number, row in enumerate(seconds):
        for position in range(len(kernels))[:: -1 if number % 2 else 1]:
            kernels[position].fill(base, image)
            _call("cuMemsetD8Async", ballast, 0, _BALLAST_BYTES, 0)
            _call("cuEventRecord", start, 0)
            kernels[position].start()
            _call("cuEventRecord", end, 0)
            _call("cuEventSynchronize", end)
            row[position] = _call("cuEventElapsedTime", start, end) / 1000
    for event in (start, end):
        _call("cuEventDestroy", event)
    for kernel in kernels:
        _call("cuModuleUnload", kernel.module)
    _call("cuMemFree", base)
    _call("cuMemFree", ballast)
    return seconds[1:]
