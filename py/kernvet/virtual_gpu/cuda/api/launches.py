"""Launches, and the limits for which the driver refuses one."""

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kernvet.ptx.simt.cluster_launch import in_clusters
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda import callers, headers
from kernvet.virtual_gpu.cuda.api import devices, errors, kernels, queues
from kernvet.virtual_gpu.cuda.api.modules import KERNELS, Kernel
from kernvet.virtual_gpu.cuda.calls import CALL, Dim3, Failure, Unsigned, exports, read, require, words, write
from kernvet.virtual_gpu.launches import name_of
from kernvet.virtual_gpu.operations import Launch

_Sizes: TypeAlias = tuple[int, int, int]

# With no more threads than this, even the most registers that each may have will fit.
_SURELY_FITS = 256
_ATTRIBUTE_BYTES = 72
_BUFFER_POINTER = 1
# These change only how soon, or how fast, a kernel runs.
_HINTS = """Ignore AccessPolicyWindow SynchronizationPolicy ClusterSchedulingPolicyPreference Priority MemSyncDomainMap
    MemSyncDomain PreferredSharedMemoryCarveout ProgrammaticStreamSerialization NvlinkUtilCentricScheduling"""


class Shape(NamedTuple):
    grid: _Sizes
    block: _Sizes
    shared: int
    is_cooperative: bool = False
    cluster: tuple[int, ...] = ()


class _Pushed(threading.local):
    """Between `<<<` and `>>>`. A kernel's arguments may launch others."""

    def __init__(self) -> None:
        self.stack: list[tuple[_Sizes, _Sizes, int, int]] = []


_pushed = _Pushed()


def launch_of(handle: int, shape: Shape, arguments: int, extra: int = 0) -> Launch:
    kernel = KERNELS[handle]
    _check(kernel, shape)
    parameters, caller = _parameters(kernel, arguments, extra), callers.here(kernel.entry)
    cluster = _cluster_of(kernel, shape)
    return Launch(
        in_clusters(kernel.module, kernel.entry, cluster if math.prod(cluster) > 1 else None),
        kernel.entry,
        shape.grid,
        shape.block,
        shape.shared,
        parameters,
        caller=caller,
        is_cooperative=shape.is_cooperative,
    )


def _check(kernel: Kernel, shape: Shape) -> None:
    threads = math.prod(shape.block)
    for what, sizes, limits in (("grid", shape.grid, devices.MOST_GRID), ("block", shape.block, devices.MOST_BLOCK)):
        if not all(0 < size <= most for size, most in zip(sizes, limits, strict=True)):
            raise Failure(
                "InvalidConfiguration", f"the {what} is {list(sizes)}, and may be [1, 1, 1] to {list(limits)}"
            )
    require(
        threads <= devices.MOST_THREADS, "InvalidConfiguration", f"a block has {threads:,} threads, not up to 1,024"
    )
    require(
        threads <= kernel.bound, reason=f"a block has {threads} threads, and its launch bounds allow {kernel.bound}"
    )
    if (required := kernel.directive("reqntid")) and (*required, 1, 1)[:3] != shape.block:
        raise Failure("InvalidValue", f"the block is {list(shape.block)}, and the kernel requires {list(required)}")
    if shape.shared > (most := kernels.most_dynamic_shared(kernel)):
        asked = f"it asks for {shape.shared:,} bytes of dynamic shared memory"
        raise Failure("InvalidValue", f"{asked}, and cudaFuncAttributeMaxDynamicSharedMemorySize is {most:,}")
    if threads > _SURELY_FITS and threads > kernels.most_threads(kernel):
        raise Failure("LaunchOutOfResources", f"{threads} threads of {kernel.registers} registers do not fit a block")
    if shape.is_cooperative:
        room = kernels.resident_blocks(kernel, threads, shape.shared) * device.current().model.processors
        reason = f"it has {math.prod(shape.grid):,} blocks, and the GPU holds {room:,} at once"
        require(math.prod(shape.grid) <= room, "CooperativeLaunchTooLarge", reason)


def _cluster_of(kernel: Kernel, shape: Shape) -> tuple[int, ...]:
    required = tuple(max(1, each) for each in (*kernels.required_cluster(kernel), 1, 1)[:3])
    cluster = tuple(max(1, each) for each in shape.cluster) or required
    is_allowed = required in (cluster, (1, 1, 1)) and math.prod(cluster) <= kernels.most_in_cluster(kernel)
    if not is_allowed or any(blocks % each for blocks, each in zip(shape.grid, cluster, strict=True)):
        raise Failure("InvalidClusterSize", f"the grid is {list(shape.grid)}, and a cluster {list(cluster)}")
    return cluster


def _parameters(kernel: Kernel, arguments: int, extra: int) -> list[bytes]:
    addresses: Sequence[int]
    if arguments or not kernel.parameters:
        addresses = words(arguments, len(kernel.parameters))
    else:
        # The driver also takes them packed in one buffer, which a list of keys and values names.
        while (key := words(extra, 1)[0]) != _BUFFER_POINTER:
            require(key, reason="it has no arguments")
            extra += 16
        addresses = [words(extra, 2)[1] + offset for offset in kernels.parameter_offsets(kernel)]
    require(all(addresses), reason="the address of an argument is null")
    return [ctypes.string_at(at, each.size or 0) for at, each in zip(addresses, kernel.parameters, strict=True)]


def _launch(handle: int, shape: Shape, stream: int, arguments: int, extra: int = 0) -> None:
    try:
        queue = queues.stream_of(stream)
        queues.enqueue("Kernel", launch_of(handle, shape, arguments, extra), queue)
    except Failure as failure:
        # The driver keeps no last error, so there is no telling whether its caller looks at the result.
        if CALL.name.startswith(("cuda", "__cuda")):
            entry = KERNELS.items[handle].entry if handle in KERNELS.items else "a kernel"
            errors.launch_failed(name_of(entry), failure, callers.here(entry))
        raise


@exports("__cudaPushCallConfiguration")
def _push(grid: Dim3, block: Dim3, shared: int, stream: int) -> None:
    _pushed.stack.append((grid.sizes, block.sizes, shared, stream))


@exports("__cudaPopCallConfiguration")
def _pop(grid: int, block: int, shared: int, stream: int) -> None:
    require(_pushed.stack, "MissingConfiguration")
    pushed = _pushed.stack.pop()
    write(grid, "3I", *pushed[0])
    write(block, "3I", *pushed[1])
    write(shared, "Q", pushed[2])
    write(stream, "Q", pushed[3])


@exports("__cudaLaunchKernel", "cudaLaunchKernel", "cudaLaunchCooperativeKernel")
def _launch_by_runtime(handle: int, grid: Dim3, block: Dim3, arguments: int, shared: int, stream: int) -> None:
    _launch(handle, Shape(grid.sizes, block.sizes, shared, "Cooperative" in CALL.name), stream, arguments)


@exports("cuLaunchKernel", "cuLaunchCooperativeKernel")
def _launch_by_driver(
    handle: int,
    grid_x: Unsigned,
    grid_y: Unsigned,
    grid_z: Unsigned,
    x: Unsigned,
    y: Unsigned,
    z: Unsigned,
    shared: Unsigned,
    stream: int,
    arguments: int,
    extra: int,
) -> None:
    shape = Shape((grid_x, grid_y, grid_z), (x, y, z), shared, "Cooperative" in CALL.name)
    _launch(handle, shape, stream, arguments, 0 if shape.is_cooperative else extra)


@exports("cudaLaunchKernelExC", "cuLaunchKernelEx")
def _launch_with_attributes(configuration: int, handle: int, arguments: int, extra: int) -> None:
    is_driver = CALL.name == "cuLaunchKernelEx"
    *sizes, shared, stream, attributes, count = read(configuration, "7IQQI" if is_driver else "6IQQQI")
    shape = Shape((sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5]), shared)
    for position in range(count):
        number, *values = read(attributes + position * _ATTRIBUTE_BYTES, "i4x3I")
        name = headers.name_of(number, "driver_types.h", "cudaLaunchAttribute")
        if name == "Cooperative":
            shape = shape._replace(is_cooperative=bool(values[0]))
        elif name == "ClusterDimension":
            shape = shape._replace(cluster=tuple(values))
        elif name not in _HINTS.split():
            raise Unsupported(f"cudaLaunchAttribute{name} is not modelled")
    _launch(handle, shape, stream, arguments, extra if is_driver else 0)
