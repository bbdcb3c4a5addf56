"""What extensions ask of PyTorch's CUDA libraries: through its stable ABI, or through native/torch_cuda.cc."""

import ctypes
import sys
from functools import cache

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda.api import blas, devices, errors, memory, queues, streams
from kernvet.virtual_gpu.cuda.calls import Handles, Int, Text, Unsigned, exports, require, text_address, words, write
from kernvet.virtual_gpu.pytorch import native

# The stream to go back to, if it is a guard of streams.
_GUARDS = Handles[int | None]()
_GENERATOR = ctypes.c_void_p()


def _check_index(index: int) -> None:
    """-1 is the current device."""
    require(index <= 0, "InvalidDevice")


@exports("aoti_torch_get_current_cuda_stream")
def _current_stream(index: Int, out: int) -> None:
    _check_index(index)
    write(out, "Q", device.current().streams.current.handle)


@exports("torch_set_current_cuda_stream")
def _set_stream(handle: int) -> None:
    cuda = sys.modules["torch"].cuda
    cuda.set_stream(cuda.ExternalStream(handle) if handle else cuda.default_stream())


@exports("torch_get_cuda_stream_from_pool")
def _pooled_stream(is_urgent: int, index: Int, out: int) -> None:
    _check_index(index)
    streams.create_with_flags(out, 1)


@exports("aoti_torch_create_cuda_guard")
def _guard_device(index: Int, out: int) -> None:
    _check_index(index)
    write(out, "Q", _GUARDS.add(None))


@exports("aoti_torch_cuda_guard_set_index")
def _move_guard(guard: int, index: Int) -> None:
    _check_index(index)


@exports("aoti_torch_create_cuda_stream_guard")
def _guard_stream(handle: int, index: Int, out: int) -> None:
    _check_index(index)
    write(out, "Q", _GUARDS.add(device.current().streams.current.handle))
    _set_stream(handle)


@exports("aoti_torch_delete_cuda_guard", "aoti_torch_delete_cuda_stream_guard")
def _drop_guard(guard: int) -> None:
    if (earlier := _GUARDS.remove(guard)) is not None:
        _set_stream(earlier)


@exports("aoti_torch_cuda_caching_allocator_raw_alloc")
def _allocate(size: int, out: int) -> None:
    write(out, "Q", memory.allocate(size))


@exports("aoti_torch_cuda_caching_allocator_raw_delete")
def _free(address: int) -> None:
    memory.free_in_order(address, device.current().streams.current.handle)


@cache
def _blas_handle() -> int:
    return blas.CONTEXTS.add(blas.Context())


@exports("torch_get_current_cuda_blas_handle")
def _current_blas(out: int) -> None:
    blas.CONTEXTS[_blas_handle()].stream_handle = device.current().streams.current.handle
    write(out, "Q", _blas_handle())


@exports("torch_c10_cuda_check_msg")
def _check(code: Int, file: Text, function: Text, line: Unsigned, assertions: int, out: int) -> None:
    message = 0
    if code:
        errors.take_last()
        place = f" at {file.decode(errors='replace')}:{line}" if file else ""
        message = text_address(f"CUDA error: {errors.description_of(errors.noticed(code))}{place}")
    write(out, "Q", message)


@exports("torch_c10_cuda_free_error_msg")
def _keep_message() -> None:
    """Each text is kept once, for good."""


@exports("kernvet_torch_synchronize")
def _synchronize(stream: int) -> None:
    if stream:
        queues.wait_for(queues.stream_of(words(stream, 1)[0]))
    else:
        devices.synchronize()


@exports("kernvet_torch_properties")
def _properties() -> int:
    return ctypes.addressof(devices.properties())


@exports("kernvet_torch_backend")
def _backend_function(name: Text) -> int:
    return ctypes.cast(native.library()[name.decode()], ctypes.c_void_p).value or 0


@exports("kernvet_torch_generator")
def _default_generator() -> int:
    """An `at::Generator` is one pointer."""
    cuda = sys.modules["torch"].cuda
    cuda.init()
    _GENERATOR.value = cuda.default_generators[0]._cdata
    return ctypes.addressof(_GENERATOR)


@exports("kernvet_torch_refuse")
def _refuse(what: Text) -> None:
    raise Unsupported(f"{what.decode()} is not modelled in C++")
