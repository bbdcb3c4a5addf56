"""Allocating and freeing, and what can be asked about an address."""

from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.allocations import Allocation, Space, View
from kernvet.virtual_gpu.callers import sites_of
from kernvet.virtual_gpu.cuda import callers, headers
from kernvet.virtual_gpu.cuda.api import devices, errors, queues
from kernvet.virtual_gpu.cuda.calls import CALL, Failure, Handles, Int, exports, read, require, write, write_if_asked
from kernvet.virtual_gpu.streams import Stream

_PITCH = 512
# `cudaMemoryType`. The driver calls managed memory the device's.
_TYPES = {Space.PINNED: 1, Space.DEVICE: 2, Space.MANAGED: 3}
_NO_DEVICE = -2

# Those that the program has made and not freed.
_own: dict[int, Allocation] = {}
# The attributes that each pool has been given. All allocate alike.
_POOLS = Handles[dict[int, int]]("InvalidValue")
_DEFAULT_POOL = _POOLS.add({})


def live_at(address: int) -> Allocation | None:
    found = device.current().memory.find(address)
    return found if found and found.holds(address) and not found.freed else None


def allocate(size: int, space: Space = Space.DEVICE) -> int:
    gpu = device.current()
    require(size <= gpu.model.memory_bytes - gpu.memory.bytes_in_use, "MemoryAllocation")
    if not size:
        return 0
    with gpu.lock:
        allocation = gpu.memory.allocate(size, CALL.name, space, callers.here())
    _own[allocation.address] = allocation
    return allocation.address


@exports("cudaMalloc", "cuMemAlloc")
def _allocate(out: int, size: int) -> None:
    write(out, "Q", allocate(size))


@exports("cudaMallocManaged", "cuMemAllocManaged")
def _allocate_managed(out: int, size: int) -> None:
    write(out, "Q", allocate(size, Space.MANAGED))


@exports("cudaMallocHost", "cudaHostAlloc", "cuMemAllocHost", "cuMemHostAlloc")
def _allocate_pinned(out: int, size: int) -> None:
    write(out, "Q", allocate(size, Space.PINNED))


def pitch_of(width: int) -> int:
    return width + -width % _PITCH


@exports("cudaMallocPitch", "cuMemAllocPitch")
def _allocate_rows(out: int, pitch: int, width: int, height: int) -> None:
    write(pitch, "Q", padded := pitch_of(width))
    write(out, "Q", allocate(padded * height))


@exports("cudaMallocAsync", "cuMemAllocAsync")
def _allocate_in_order(out: int, size: int, handle: int) -> None:
    stream = queues.stream_of(handle)
    write(out, "Q", address := allocate(size))
    if address and stream in queues.CAPTURES:
        queues.enqueue("MemAlloc", leave_as_it_is, stream)
    elif address:
        _order(_own[address], stream)


def leave_as_it_is(stream: Stream) -> None:
    """A graph's memory has one address for all its launches, so it is kept from one to the next."""


@exports("cudaMallocFromPoolAsync", "cuMemAllocFromPoolAsync")
def _allocate_from_pool(out: int, size: int, pool: int, handle: int) -> None:
    _POOLS[pool]
    _allocate_in_order(out, size, handle)


def _order(allocation: Allocation, stream: Stream) -> None:
    """It counts as a write, which other streams must be ordered against."""
    gpu, whole = device.current(), View(allocation, allocation.address, (allocation.size,), (1,))
    with gpu.lock:
        gpu.computations.begin(CALL.name, [], [whole], stream, callers.here())


def _to_free(address: int, *spaces: Space) -> Allocation:
    gpu = device.current()
    found = gpu.memory.find(address)
    if found and found.freed and found.address == address:
        sites = sites_of(callers.here(), "free") + sites_of(found.freed, "first free")
        message = f"{CALL.name} of memory from {found.label} that has been freed already"
        gpu.report(Finding(kind=Kind.USE_AFTER_FREE, message=message, case=CALL.name, sites=sites))
    require(address in _own and _own[address].space in spaces)
    return _own[address]


def _release(allocation: Allocation) -> None:
    with device.current().lock:
        device.current().memory.free(_own.pop(allocation.address), callers.here())


@exports("cudaFree", "cuMemFree")
def free(address: int) -> None:
    if address:
        _release(_to_free(address, Space.DEVICE, Space.MANAGED))
        devices.synchronize()


@exports("cudaFreeHost", "cuMemFreeHost")
def _free_pinned(address: int) -> None:
    if address:
        _release(_to_free(address, Space.PINNED))
        devices.synchronize()


@exports("cudaFreeAsync", "cuMemFreeAsync")
def free_in_order(address: int, handle: int) -> None:
    stream = queues.stream_of(handle)
    if address and stream in queues.CAPTURES:
        queues.enqueue("MemFree", leave_as_it_is, stream)
    elif address:
        _order(allocation := _to_free(address, Space.DEVICE), stream)
        _release(allocation)


@exports("cudaDeviceReset", "cuDevicePrimaryCtxReset")
def _reset() -> None:
    errors.forget_fault()
    devices.synchronize()
    for allocation in list(_own.values()):
        _release(allocation)


@exports("cudaHostRegister", "cuMemHostRegister")
def _register(address: int, size: int) -> None:
    require(address and size)
    require(not live_at(address) and not live_at(address + size - 1), "HostMemoryAlreadyRegistered")
    with device.current().lock:
        _own[address] = device.current().memory.adopt(address, size, CALL.name, callers.here())


@exports("cudaHostUnregister", "cuMemHostUnregister")
def _unregister(address: int) -> None:
    require(address in _own and "Register" in _own[address].label, "HostMemoryNotRegistered")
    _release(_own[address])


@exports("cudaHostGetDevicePointer", "cuMemHostGetDevicePointer")
def _device_pointer(out: int, address: int) -> None:
    found = live_at(address)
    require(found and found.space is not Space.DEVICE)
    write(out, "Q", address)


@exports("cudaMemGetInfo", "cuMemGetInfo")
def _room(free_bytes: int, total: int) -> None:
    gpu = device.current()
    write_if_asked(free_bytes, "Q", gpu.model.memory_bytes - gpu.memory.bytes_in_use)
    write_if_asked(total, "Q", gpu.model.memory_bytes)


@exports("cudaPointerGetAttributes")
def _attributes(out: int, address: int) -> None:
    if (found := live_at(address)) is None:
        write(out, "iiQQ", 0, _NO_DEVICE, 0, address)
    else:
        write(out, "iiQQ", _TYPES[found.space], 0, address, 0 if found.space is Space.DEVICE else address)


def _allocation_at(address: int) -> Allocation:
    if (found := live_at(address)) is None:
        raise Failure("InvalidValue")
    return found


@exports("cuPointerGetAttribute")
def _attribute(out: int, attribute: Int, address: int) -> None:
    found, name = _allocation_at(address), headers.name_of(attribute, "cuda.h", "CU_POINTER_ATTRIBUTE_")
    answers = {
        "CONTEXT": ("Q", devices.CONTEXT),
        "MEMORY_TYPE": ("I", min(_TYPES[found.space], _TYPES[Space.DEVICE])),
        "DEVICE_POINTER": ("Q", address),
        "HOST_POINTER": ("Q", address),
        "IS_MANAGED": ("I", found.space is Space.MANAGED),
        "DEVICE_ORDINAL": ("i", 0),
        "RANGE_START_ADDR": ("Q", found.address),
        "RANGE_SIZE": ("Q", found.size),
    }
    if name not in answers:
        raise Unsupported(f"CU_POINTER_ATTRIBUTE_{name} is not modelled")
    require(name != "HOST_POINTER" or found.space is not Space.DEVICE)
    write(out, *answers[name])


@exports("cuMemGetAddressRange")
def _range(base: int, size: int, address: int) -> None:
    found = _allocation_at(address)
    write_if_asked(base, "Q", found.address)
    write_if_asked(size, "Q", found.size)


@exports("cudaMemPrefetchAsync", "cudaMemAdvise", "cuMemPrefetchAsync", "cuMemAdvise")
def _hint(address: int, size: int) -> None:
    found = _allocation_at(address)
    require(found.space is Space.MANAGED and address + size <= found.address + found.size)


@exports("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool", "cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool")
def _default_pool(out: int, ordinal: Int) -> None:
    devices.check(ordinal)
    write(out, "Q", _DEFAULT_POOL)


@exports("cudaMemPoolCreate", "cuMemPoolCreate")
def _create_pool(out: int) -> None:
    write(out, "Q", _POOLS.add({}))


@exports("cudaMemPoolDestroy", "cuMemPoolDestroy")
def _destroy_pool(pool: int) -> None:
    require(pool != _DEFAULT_POOL)
    _POOLS.remove(pool)


@exports("cudaMemPoolTrimTo", "cuMemPoolTrimTo")
def _trim_pool(pool: int) -> None:
    _POOLS[pool]


@exports("cudaMemPoolSetAttribute", "cuMemPoolSetAttribute")
def _set_pool_attribute(pool: int, attribute: Int, value: int) -> None:
    _POOLS[pool][attribute] = read(value, _pool_layout(attribute))[0]


@exports("cudaMemPoolGetAttribute", "cuMemPoolGetAttribute")
def _pool_attribute(pool: int, attribute: Int, out: int) -> None:
    if attribute > 4:
        raise Unsupported("the statistics of a memory pool are not modelled")
    write(out, _pool_layout(attribute), _POOLS[pool].get(attribute, attribute < 4))


def _pool_layout(attribute: int) -> str:
    """The first three are switches, and the rest are sizes."""
    return "i" if attribute < 4 else "Q"
