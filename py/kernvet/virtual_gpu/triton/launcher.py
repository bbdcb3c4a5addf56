"""Launches a compiled kernel, in place of Triton's C launcher."""

import math
from operator import index
from typing import Any, Protocol

from triton.runtime import _allocation

from kernvet.ptx import resources
from kernvet.ptx.simt.cluster_launch import in_clusters
from kernvet.ptx.simt.grid import WARP
from kernvet.support.errors import KernvetError
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.operations import Launch
from kernvet.virtual_gpu.streams import Stream
from kernvet.virtual_gpu.triton import parameters
from kernvet.virtual_gpu.triton.binaries import Binary

_MOST_IN_X, _MOST_IN_Y_AND_Z = 2**31 - 1, 65_535


class Watcher(Protocol):
    def submit(self, launch: Launch, stream: Stream) -> None: ...

    def refuse(self, error: KernvetError, name: str) -> None: ...


# By the `id` of a kernel that is being autotuned, who takes its launches in the device's place.
watchers: dict[int, Watcher] = {}


def _error(message: str) -> RuntimeError:
    return RuntimeError(f"Triton Error [CUDA]: {message}")


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata, self._kernel = metadata, id(getattr(source, "fn", source))
        self._parameters = parameters.of_signature(source.signature, metadata)
        self._names = (*(each.name for each in self._parameters), "global_scratch", "profile_scratch")
        self._sizes = [each.element_bytes for each in self._parameters]
        self._count, self._block = len(source.signature), (WARP * metadata.num_warps, 1, 1)

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        binary: Binary,
        packed_metadata: object,
        launch_metadata: object,
        on_enter: Any,
        on_exit: Any,
        *arguments: Any,
    ) -> None:
        metadata = self._metadata
        grid = index(x) * metadata.num_ctas, index(y), index(z)
        if len(arguments) != self._count:
            raise TypeError(f"{binary.name} takes exactly {self._count} arguments ({len(arguments)} given)")
        scratch = (
            _scratch(_allocation._allocator, grid, metadata.global_scratch_size, metadata.global_scratch_align, stream),
            _scratch(
                _allocation._profile_allocator,
                grid,
                metadata.profile_scratch_size,
                metadata.profile_scratch_align,
                stream,
            ),
        )
        if on_enter is not None:
            on_enter(launch_metadata)
        packed = [pack(arguments[position]) for _, position, pack, _ in self._parameters]
        packed += map(parameters.pointer, scratch)
        if math.prod(grid) > 0:
            self._launch(binary, grid, packed, stream)
        if on_exit is not None:
            on_exit(launch_metadata)

    def _launch(self, binary: Binary, grid: tuple[int, int, int], packed: list[bytes], handle: int) -> None:
        gpu, metadata = device.current(), self._metadata
        if not (0 < grid[0] <= _MOST_IN_X and 0 < grid[1] <= _MOST_IN_Y_AND_Z and 0 < grid[2] <= _MOST_IN_Y_AND_Z):
            raise _error("invalid argument")
        if (stream := gpu.streams.find(handle)) is None:
            raise _error("invalid resource handle")
        target = watchers.get(self._kernel, gpu)
        try:
            module = in_clusters(
                binary.module, binary.name, (metadata.num_ctas, 1, 1) if metadata.num_ctas > 1 else None
            )
        except KernvetError as error:
            target.refuse(error, binary.name)
        else:
            is_cooperative = bool(metadata.launch_cooperative_grid)
            if is_cooperative and math.prod(grid) > resources.resident_blocks(module, self._block[0], metadata.shared):
                raise _error("too many blocks in cooperative launch")
            what = module, binary.name, grid, self._block, metadata.shared, packed, self._names
            launch = Launch(*what, is_cooperative=is_cooperative, element_bytes=self._sizes)
            target.submit(launch, stream)
        gpu.interrupt()


def _scratch(allocator: Any, grid: tuple[int, int, int], size: int, alignment: int, stream: int) -> Any:
    return allocator.get()(math.prod(grid) * size, alignment, stream) if size else None
