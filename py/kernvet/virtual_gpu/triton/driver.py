"""What Triton asks of a GPU's driver."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import CompiledKernel

from kernvet.frontends.triton import absent_gpu
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.triton.binaries import Binary
from kernvet.virtual_gpu.triton.launcher import Launcher

# What every benchmark measures. A real time would make the program's choices differ from run to run.
MILLISECONDS = 1.0
_MOST_THREADS = 1024


def install() -> None:
    backends = triton.backends.backends
    backends["nvidia"] = dataclasses.replace(backends["nvidia"], driver=Driver)
    triton.runtime.driver._default = Driver()
    triton.runtime.driver.reset_active()
    triton.testing.do_bench, triton.testing.do_bench_cudagraph = do_bench, _do_bench_cudagraph
    # ptxas runs only for whoever reads these.
    CompiledKernel.n_regs = property(lambda kernel: kernel.function.usage.registers, _ignore)
    CompiledKernel.n_spills = property(lambda kernel: kernel.function.usage.local_bytes // 4, _ignore)


def _ignore(*_: object) -> None:
    pass


class _Utils:
    unload_module = set_printf_fifo_size = staticmethod(_ignore)

    def load_binary(self, name: str, image: bytes, shared: int, ordinal: int) -> tuple[object, ...]:
        binary = Binary(name, image.decode())
        return binary, binary, None, None, _MOST_THREADS

    def get_device_properties(self, ordinal: int) -> dict[str, int]:
        return absent_gpu.properties_of(device.current().model)


class Driver(CudaDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.utils, self.launcher_cls = _Utils(), Launcher

    @staticmethod
    def is_active() -> bool:
        return True

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, ordinal: int) -> None:
        if ordinal != 0:
            raise RuntimeError("Triton Error [CUDA]: invalid device ordinal")

    def get_current_stream(self, ordinal: int | None = None) -> int:
        return device.current().streams.current_handle()

    def get_device_capability(self, ordinal: int | None = None) -> tuple[int, int]:
        return divmod(device.current().model.capability, 10)

    def get_current_target(self) -> Any:
        return absent_gpu.target(device.current().model.capability)


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> float | list[float]:
    """Calls it once, which checks as much as a thousand calls would."""
    for tensor in grad_to_none or ():
        tensor.grad = None
    fn()
    device.current().streams.synchronize()
    if quantiles is not None and len(quantiles) > 1:
        return [MILLISECONDS] * len(quantiles)
    return [MILLISECONDS] if quantiles is None and return_mode == "all" else MILLISECONDS


def _do_bench_cudagraph(fn: Callable[[], object], *more: Any, **keywords: Any) -> float | list[float]:
    return do_bench(fn, 0, *more, **keywords)
