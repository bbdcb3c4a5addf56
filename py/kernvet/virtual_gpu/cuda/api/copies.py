"""Copies and fills, of memory and of variables."""

import ctypes
from collections.abc import Callable, Sequence

from kernvet.virtual_gpu import device, operations
from kernvet.virtual_gpu.allocations import Space, View
from kernvet.virtual_gpu.cuda import callers
from kernvet.virtual_gpu.cuda.api import memory, modules, queues
from kernvet.virtual_gpu.cuda.api.arrays import ARRAYS, Extent
from kernvet.virtual_gpu.cuda.calls import CALL, Int, Unsigned, exports, read, require, write
from kernvet.virtual_gpu.operations import Computation

# `cudaMemcpyKind`. Its low bit says that the target is on the device, and the next that the source is.
TO_DEVICE, TO_HOST, ON_DEVICE, INFERRED = 1, 2, 3, 4
_KINDS = {"HtoD": TO_DEVICE, "DtoH": TO_HOST, "DtoD": ON_DEVICE, "": INFERRED}


class _Pitched(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("address", "pitch", "width", "height")]


def view(address: int, shape: Sequence[int], pitches: Sequence[int] = (), is_on_device: object = False) -> View:
    """Of bytes. `pitches` has the strides of all axes but the last."""
    require(len(shape) < 2 or shape[-1] <= pitches[-1] or shape[-2] <= 1, "InvalidPitchValue")
    made = device.current().memory.view(address, tuple(shape), (*pitches, 1))
    require(not made.size or (address and (made.allocation or not is_on_device)))
    return made


def copy_of(target: View, source: View) -> Computation:
    return operations.copy(CALL.name, target, source, callers.here())


def plain_copy(target: int, source: int, size: int, kind: int) -> Computation:
    require(0 <= kind <= INFERRED, "InvalidMemcpyDirection")
    return copy_of(view(target, [size], (), kind & TO_DEVICE), view(source, [size], (), kind & TO_HOST))


def submit(work: Computation, handle: int) -> None:
    """A call that is not asynchronous has no stream. What is passed for it is then whatever its register held."""
    is_async = CALL.name.endswith("Async")
    stream, views = queues.stream_of(handle if is_async else 0), [*work.reads, *work.writes]
    if all(each.size for each in views):
        queues.enqueue("Memcpy" if work.reads else "Memset", work, stream)
    # Work within the device never holds up the host, and a copy to pageable memory always does.
    touches_host = any(each.allocation is None or each.allocation.space is not Space.DEVICE for each in views)
    waits = work.writes[0].allocation is None if is_async else touches_host
    if waits and stream not in queues.CAPTURES and stream.capture is None:
        queues.wait_for(stream)


@exports("cudaMemcpy", "cudaMemcpyAsync")
def _copy(target: int, source: int, size: int, kind: Int, stream: int) -> None:
    submit(plain_copy(target, source, size, kind), stream)


@exports(*(f"cuMemcpy{direction}{ending}" for direction in _KINDS for ending in ("", "Async")))
def _copy_by_driver(target: int, source: int, size: int, stream: int) -> None:
    _copy(target, source, size, _KINDS[CALL.name.removeprefix("cuMemcpy").removesuffix("Async")], stream)


@exports("cudaMemcpyPeer", "cudaMemcpyPeerAsync")
def _copy_between(target: int, to: Int, source: int, of: Int, size: int, stream: int) -> None:
    require(to == of == 0, "InvalidDevice")
    _copy(target, source, size, ON_DEVICE, stream)


@exports("cudaMemcpy2D", "cudaMemcpy2DAsync")
def copy_rows(
    target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, kind: Int, stream: int
) -> None:
    to = view(target, [height, width], [target_pitch], kind & TO_DEVICE)
    submit(copy_of(to, view(source, [height, width], [source_pitch], kind & TO_HOST)), stream)


def box_copy(parameters: int) -> Computation:
    """From a `cudaMemcpy3DParms`."""
    *fields, width, height, depth, kind = read(parameters, "19Qi")
    # Where an array takes part, the width counts its elements.
    element = next((ARRAYS[handle].format.size for handle in (fields[0], fields[8]) if handle), 1)
    views, width = [], width * element
    for (handle, x, y, z, address, pitch, _, rows), side in ((fields[8:], TO_DEVICE), (fields[:8], TO_HOST)):
        start = address + x + (y + z * rows) * pitch
        if handle:
            array = ARRAYS[handle]
            start, pitch, rows = array.start_of(x * element, y, z, width, height, depth), array.pitch, array.rows
        views.append(view(start, [depth, height, width], [pitch * rows, pitch], kind & side))
    return copy_of(*views)


@exports("cudaMemcpy3D", "cudaMemcpy3DAsync")
def _copy_box(parameters: int, stream: int) -> None:
    submit(box_copy(parameters), stream)


@exports("cudaMemcpy2DToArray", "cudaMemcpy2DToArrayAsync")
def _rows_to_array(
    handle: int, x: int, y: int, source: int, pitch: int, width: int, height: int, kind: Int, stream: int
) -> None:
    array = ARRAYS[handle]
    copy_rows(array.start_of(x, y, 0, width, height, 1), array.pitch, source, pitch, width, height, kind, stream)


@exports("cudaMemcpy2DFromArray", "cudaMemcpy2DFromArrayAsync")
def _rows_from_array(
    target: int, pitch: int, handle: int, x: int, y: int, width: int, height: int, kind: Int, stream: int
) -> None:
    array = ARRAYS[handle]
    copy_rows(target, pitch, array.start_of(x, y, 0, width, height, 1), array.pitch, width, height, kind, stream)


@exports("cudaMemcpyToArray", "cudaMemcpyToArrayAsync")
def _to_array(handle: int, x: int, y: int, source: int, size: int, kind: Int, stream: int) -> None:
    _copy(ARRAYS[handle].start_of(x, y, 0, 0, 1, 1), source, size, kind, stream)


@exports("cudaMemcpyFromArray", "cudaMemcpyFromArrayAsync")
def _from_array(target: int, handle: int, x: int, y: int, size: int, kind: Int, stream: int) -> None:
    _copy(target, ARRAYS[handle].start_of(x, y, 0, 0, 1, 1), size, kind, stream)


@exports("cudaMalloc3D")
def _allocate_box(out: int, extent: Extent) -> None:
    pitch = memory.pitch_of(extent.width)
    write(out, "4Q", memory.allocate(pitch * extent.height * extent.depth), pitch, extent.width, extent.height)


def _in_variable(symbol: int, offset: int, size: int) -> int:
    variable = modules.variable_of(symbol)
    require(offset + size <= variable.size)
    return variable.address + offset


@exports("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync")
def _copy_to_symbol(symbol: int, source: int, size: int, offset: int, kind: Int, stream: int) -> None:
    require(kind in (TO_DEVICE, ON_DEVICE, INFERRED), "InvalidMemcpyDirection")
    _copy(_in_variable(symbol, offset, size), source, size, kind, stream)


@exports("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync")
def _copy_from_symbol(target: int, symbol: int, size: int, offset: int, kind: Int, stream: int) -> None:
    require(kind in (TO_HOST, ON_DEVICE, INFERRED), "InvalidMemcpyDirection")
    _copy(target, _in_variable(symbol, offset, size), size, kind, stream)


def fill_of(address: int, value: int, item: int, shape: Sequence[int], pitches: Sequence[int] = ()) -> Computation:
    """`shape` counts elements of `item` bytes."""
    require(item in (1, 2, 4) and address % item == 0)
    target = view(address, [*shape[:-1], shape[-1] * item], pitches, True)
    target = target._replace(shape=tuple(shape), strides=(*pitches, item), item=item)
    return operations.fill(CALL.name, target, (value % 256**item).to_bytes(item, "little"), callers.here())


def _fills(item: int) -> tuple[Callable[..., None], Callable[..., None]]:
    def line(address: int, value: Unsigned, count: int, stream: int) -> None:
        submit(fill_of(address, value, item, [count]), stream)

    def rows(address: int, pitch: int, value: Unsigned, width: int, height: int, stream: int) -> None:
        submit(fill_of(address, value, item, [height, width], [pitch]), stream)

    return line, rows


for _item, _names in (
    (1, ("cudaMemset", "cudaMemset2D")),
    *((size, (f"cuMemsetD{8 * size}", f"cuMemsetD2D{8 * size}")) for size in (1, 2, 4)),
):
    for _name, _function in zip(_names, _fills(_item), strict=True):
        exports(_name, f"{_name}Async")(_function)


@exports("cudaMemset3D", "cudaMemset3DAsync")
def _fill_box(box: _Pitched, value: Unsigned, extent: Extent, stream: int) -> None:
    shape = [extent.depth, extent.height, extent.width]
    submit(fill_of(box.address, value, 1, shape, [box.pitch * box.height, box.pitch]), stream)
