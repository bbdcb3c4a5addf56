"""The parts of `torch._C` that the CUDA build has, put there before `torch.cuda` looks for them."""

import ctypes
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from kernvet.frontends.gpu_models import CUDA_RELEASE, TorchProperties
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.pytorch import native, requests
from kernvet.virtual_gpu.pytorch.graphs import Graph

_DEVICE_TYPE = 1
_FORWARD = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)(requests.answer)
_NOTHING = """_cuda_emptyCache _host_emptyCache _cuda_ipc_collect _cuda_sleep _cuda_resetAccumulatedMemoryStats
    _cuda_clearCublasWorkspaces _cuda_setMemoryFraction _cuda_set_sync_debug_mode _cuda_cudaCachingAllocator_enable
    _accelerator_emptyCache _accelerator_emptyHostCache _accelerator_resetAccumulatedStats _cuda_releasePool
    _cuda_set_conv_benchmark_empty_cache _cuda_set_cudnn_benchmark_limit"""
_UNMODELLED = """_cuda_getCurrentBlasHandle _cuda_getCurrentSolverHandle _cuda_jiterator_compile_and_launch_kernel
    _cuda_cudaCachingAllocator_raw_alloc _cuda_changeCurrentAllocator _cuda_beginAllocateCurrentThreadToPool
    _cuda_beginAllocateCurrentStreamToPool _cuda_memorySnapshot _cuda_record_memory_history _cuda_getCheckpointState"""


def install() -> None:
    core, library = sys.modules["torch._C"], native.library()
    ctypes.c_void_p.in_dll(library, "kernvet_forward").value = ctypes.cast(_FORWARD, ctypes.c_void_p).value
    library.kernvet_install()
    requests.requests()
    version: Any = __import__("torch.version", fromlist=["cuda"])
    version.cuda = version.cuda or CUDA_RELEASE
    vars(core).update({name: _answering(None) for name in _NOTHING.split()})
    vars(core).update({name: _refusing(name) for name in _UNMODELLED.split()})
    vars(core).update(_devices() | _streams(core) | _memory() | _libraries())


def _answering(answer: object) -> Callable[..., Any]:
    return lambda *arguments, **keywords: answer


def _refusing(name: str) -> Callable[..., None]:
    def refuse(*arguments: object, **keywords: object) -> None:
        device.current().refuse(Unsupported("this part of `torch.cuda` is not modelled"), name.removeprefix("_cuda_"))
        device.current().interrupt()

    return refuse


class DeviceProperties(TorchProperties):
    def __init__(self) -> None:
        super().__init__(device.current().model)


def _choose(index: int) -> int:
    if index > 0:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return min(index, 0)


def _devices() -> dict[str, object]:
    core, first_process = sys.modules["torch._C"], [0]

    def init() -> None:
        first_process[0] = os.getpid()
        cuda: Any = sys.modules["torch.cuda"]
        cuda.default_generators = (core.Generator("cuda"),)

    return {
        "_has_cuda": True,
        "_has_cudnn": False,
        "_cuda_init": init,
        "_cuda_isInBadFork": lambda: first_process[0] not in (0, os.getpid()),
        "_cuda_getDeviceCount": _answering(1),
        "_cuda_getDevice": _answering(0),
        "_cuda_setDevice": _choose,
        "_cuda_exchangeDevice": _choose,
        # Dynamo tells the two apart by identity.
        "_cuda_maybeExchangeDevice": lambda index: _choose(index),
        "_cuda_hasPrimaryContext": _answering(True),
        "_cuda_canDeviceAccessPeer": _answering(False),
        "_cuda_getArchFlags": _answering(f"sm_{device.current().model.capability}"),
        "_cuda_getCompiledVersion": _answering(int(float(CUDA_RELEASE) * 1000)),
        "_cuda_get_sync_debug_mode": _answering(0),
        "_CudaDeviceProperties": DeviceProperties,
    }


def _streams(core: Any) -> dict[str, object]:
    streams = device.current().streams

    class StreamBase(core.Stream):  # type: ignore[misc]
        priority = 0
        cuda_stream = property(lambda self: self.stream_id)

        def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **identity: int) -> Any:
            handle = identity.get("stream_id", stream_ptr)
            handle = requests.requests().new_stream() if handle is None else handle
            stream = super().__new__(cls, stream_id=handle, device_index=0, device_type=_DEVICE_TYPE)
            stream.priority = priority
            return stream

        @staticmethod
        def priority_range() -> tuple[int, int]:
            return 0, -3

    class EventBase(core.Event):  # type: ignore[misc]
        cuda_event = property(lambda self: self.event_id)

        def __new__(cls, enable_timing: bool = False, **others: bool) -> Any:
            return super().__new__(cls, "cuda", enable_timing=enable_timing)

        def elapsed_time(self, end: Any) -> float:
            if not (self.event_id and end.event_id):
                raise ValueError("Both events must be recorded before calculating elapsed time.")
            return requests.requests().nanoseconds(self.event_id, end.event_id) / 1e6

    def synchronize() -> None:
        if any(each.capture is not None for each in streams):
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        streams.synchronize()

    def set_stream(stream_id: int, device_index: int, device_type: int) -> None:
        core._accelerator_setStream(StreamBase(stream_id=stream_id))

    return {
        "_CudaStreamBase": StreamBase,
        "_CudaEventBase": EventBase,
        "_CUDAGraph": Graph,
        "_graph_pool_handle": _answering((0, 1)),
        "_cuda_setStream": set_stream,
        "_cuda_getCurrentRawStream": lambda index: streams.current_handle(),
        "_cuda_getCurrentStream": lambda index: (streams.current_handle(), 0, _DEVICE_TYPE),
        "_cuda_getDefaultStream": _answering((0, 0, _DEVICE_TYPE)),
        "_cuda_getStreamFromExternal": lambda handle, index: (handle, 0, _DEVICE_TYPE),
        "_cuda_isCurrentStreamCapturing": lambda: streams.current.capture is not None,
        "_cuda_synchronize": synchronize,
    }


def _memory() -> dict[str, object]:
    gpu = device.current()

    def statistics(index: int) -> dict[str, object]:
        requests.requests().collect_freed()
        nothing = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
        pools = dict.fromkeys(("all", "large_pool", "small_pool"), nothing)
        sizes = pools | {"all": nothing | {"current": gpu.memory.bytes_in_use, "peak": gpu.memory.peak_bytes}}
        return {
            **dict.fromkeys(("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes"), sizes),
            **dict.fromkeys(("inactive_split_bytes", "allocation", "active", "segment", "inactive_split"), pools),
            **dict.fromkeys(("oversize_allocations", "oversize_segments"), nothing),
            **dict.fromkeys(("num_ooms", "num_alloc_retries"), 0),
        }

    def reset_peak(index: int) -> None:
        requests.requests().collect_freed()
        gpu.memory.peak_bytes = gpu.memory.bytes_in_use

    def free_and_total(index: int) -> tuple[int, int]:
        return gpu.model.memory_bytes - gpu.memory.bytes_in_use, gpu.model.memory_bytes

    cudart = types.SimpleNamespace(
        cudaMemGetInfo=free_and_total,
        cudaError=types.SimpleNamespace(success=0),
        cudaProfilerStart=_answering(0),
        cudaProfilerStop=_answering(0),
    )
    return {
        "_cudart": cudart,
        "_cuda_memoryStats": statistics,
        "_accelerator_getDeviceStats": statistics,
        "_cuda_resetPeakMemoryStats": reset_peak,
        "_accelerator_resetPeakStats": reset_peak,
        "_accelerator_getMemoryInfo": free_and_total,
        "_accelerator_isAllocatorInitialized": _answering(True),
        "_cuda_getAllocatorBackend": _answering("native"),
        "_cuda_getMemoryFraction": _answering(1.0),
        "_cuda_cudaCachingAllocator_is_enabled": _answering(False),
    }


def _libraries() -> dict[str, object]:
    ranges = "rangePushA rangePop rangeStartA rangeEnd markA deviceRangeStart deviceRangeEnd"
    return {
        "_nvtx": types.SimpleNamespace(**dict.fromkeys(ranges.split(), _answering(0))),
        "_cuda_tunableop_is_enabled": _answering(False),
        "_cuda_get_conv_benchmark_empty_cache": _answering(False),
        "_cuda_get_cudnn_benchmark_limit": _answering(10),
    }
