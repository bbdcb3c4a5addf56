"""The one device: its properties, limits and context."""

import ctypes
import re
import threading
from functools import cache

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda import headers
from kernvet.virtual_gpu.cuda.api import errors
from kernvet.virtual_gpu.cuda.calls import CALL, Int, Unsigned, exports, require, write, write_if_asked

MOST_THREADS = 1024
MOST_BLOCK = (1024, 1024, 64)
MOST_GRID = (2**31 - 1, 65_535, 65_535)
SHARED_WITHOUT_OPT_IN = 48 << 10
PRIORITIES = (0, -5)
CONTEXT = 0xC0_0000

_UUID = b"kernvet virtual!"
_PRESENT = """canMapHostMemory concurrentKernels unifiedAddressing streamPrioritiesSupported globalL1CacheSupported
    localL1CacheSupported managedMemory concurrentManagedAccess computePreemptionSupported cooperativeLaunch
    canUseHostPointerForRegisteredMem hostRegisterSupported memoryPoolsSupported"""
# Attributes whose names are not those of the property, in lower case.
_PROPERTY_OF = {
    "maxsharedmemoryperblock": "sharedMemPerBlock",
    "totalconstantmemory": "totalConstMem",
    "maxpitch": "memPitch",
    "maxregistersperblock": "regsPerBlock",
    "globalmemorybuswidth": "memoryBusWidth",
    "computecapabilitymajor": "major",
    "computecapabilityminor": "minor",
    "maxsharedmemorypermultiprocessor": "sharedMemPerMultiprocessor",
    "maxregisterspermultiprocessor": "regsPerMultiprocessor",
    "maxsharedmemoryperblockoptin": "sharedMemPerBlockOptin",
    "maxpersistingl2cachesize": "persistingL2CacheMaxSize",
    "maxaccesspolicywindowsize": "accessPolicyMaxWindowSize",
    "reservedsharedmemoryperblock": "reservedSharedMemPerBlock",
}
_OTHER_ATTRIBUTES = {
    "ClockRate": 1_410_000,
    "MemoryClockRate": 1_593_000,
    "GpuOverlap": 1,
    "SingleToDoublePrecisionPerfRatio": 2,
    **{f"MaxBlockDim{axis}": most for axis, most in zip("XYZ", MOST_BLOCK, strict=True)},
    **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", MOST_GRID, strict=True)},
}
# By `cudaLimit`: the stack, printf's buffer, the heap, two for launches from kernels, and two for the L2 cache.
_limits = dict(enumerate((1024, 1 << 20, 8 << 20, 2, 2048, 64, 0)))
_preferences: dict[str, int] = {}
# By thread. The runtime and the driver share one context, so this only answers `cuCtxGetCurrent`.
_context_stacks: dict[int, list[int]] = {}


@cache
def properties() -> ctypes.Structure:
    model = device.current().model
    return headers.struct("cudaDeviceProp")(
        **dict.fromkeys(_PRESENT.split(), 1),
        name=model.name.encode(),
        uuid=_UUID,
        major=model.capability // 10,
        minor=model.capability % 10,
        multiProcessorCount=model.processors,
        warpSize=32,
        totalGlobalMem=model.memory_bytes,
        totalConstMem=64 << 10,
        memPitch=2**31 - 1,
        memoryBusWidth=5120,
        sharedMemPerBlock=SHARED_WITHOUT_OPT_IN,
        sharedMemPerBlockOptin=model.shared_per_block,
        sharedMemPerMultiprocessor=model.shared_per_processor,
        reservedSharedMemPerBlock=model.shared_per_processor - model.shared_per_block,
        regsPerBlock=model.registers,
        regsPerMultiprocessor=model.registers,
        maxThreadsPerBlock=MOST_THREADS,
        maxThreadsDim=MOST_BLOCK,
        maxGridSize=MOST_GRID,
        maxThreadsPerMultiProcessor=model.threads_per_processor,
        maxBlocksPerMultiProcessor=model.blocks_per_processor,
        l2CacheSize=model.l2_bytes,
        persistingL2CacheMaxSize=model.l2_bytes * 3 // 4 * (model.capability >= 80),
        accessPolicyMaxWindowSize=(128 << 20) * (model.capability >= 80),
        asyncEngineCount=2,
        clusterLaunch=model.capability >= 90,
        textureAlignment=512,
        texturePitchAlignment=32,
        surfaceAlignment=512,
        maxTexture1D=1 << 17,
        maxTexture2D=(1 << 17, 1 << 16),
        maxTexture2DLinear=(1 << 17, 65_000, (1 << 21) - 32),
        maxTexture3D=(1 << 14,) * 3,
    )


@exports("cudaSetDevice", "cudaInitDevice")
def check(ordinal: Int) -> None:
    require(ordinal == 0, "InvalidDevice")


@exports("cudaGetDeviceCount", "cuDeviceGetCount")
def _count(out: int) -> None:
    write(out, "i", 1)


@exports("cudaGetDevice", "cuCtxGetDevice", "cudaChooseDevice")
def _current(out: int) -> None:
    write(out, "i", 0)


@exports("cuDeviceGet")
def _get(out: int, ordinal: Int) -> None:
    check(ordinal)
    write(out, "i", 0)


@exports("cudaGetDeviceProperties")
def _properties(out: int, ordinal: Int) -> None:
    check(ordinal)
    write(out, f"{ctypes.sizeof(properties())}s", bytes(properties()))


@exports("cudaDeviceGetAttribute", "cuDeviceGetAttribute")
def _attribute(out: int, attribute: Int, ordinal: Int) -> None:
    check(ordinal)
    require(0 < attribute <= max(headers.constants("driver_types.h", "cudaDevAttr").values()))
    write(out, "i", _value_of(headers.name_of(attribute, "driver_types.h", "cudaDevAttr")))


@cache
def _value_of(attribute: str) -> int:
    """A feature that is not listed here is one that this device lacks."""
    fields = {field[0].lower(): field[0] for field in properties()._fields_} | _PROPERTY_OF
    stem, side = re.findall(r"(.*?)(Width|Height|Depth|Pitch|)$", attribute)[0]
    if field := fields.get(attribute.lower()) or fields.get(stem.lower()):
        value = getattr(properties(), field)
        return value if isinstance(value, int) else int(value[{"Width": 0, "Height": 1}.get(side, 2)])
    return _OTHER_ATTRIBUTES.get(attribute, 0)


@exports("cuDeviceGetName")
def _name(out: int, length: Int, ordinal: Int) -> None:
    check(ordinal)
    _write_text(out, length, properties().name)


@exports("cudaDeviceGetPCIBusId", "cuDeviceGetPCIBusId")
def _bus(out: int, length: Int, ordinal: Int) -> None:
    check(ordinal)
    _write_text(out, length, b"0000:00:00.0")


def _write_text(out: int, length: int, text: bytes) -> None:
    require(length > 0)
    write(out, f"{min(len(text), length - 1)}sx", text)


@exports("cuDeviceGetUuid")
def _uuid(out: int, ordinal: Int) -> None:
    check(ordinal)
    write(out, "16s", _UUID)


@exports("cuDeviceTotalMem")
def _total_memory(out: int, ordinal: Int) -> None:
    check(ordinal)
    write(out, "Q", properties().totalGlobalMem)


@exports("cuDeviceComputeCapability")
def _capability(major: int, minor: int, ordinal: Int) -> None:
    check(ordinal)
    write(major, "i", properties().major)
    write(minor, "i", properties().minor)


@exports("cudaDeviceCanAccessPeer", "cuDeviceCanAccessPeer")
def _can_access_peer(out: int, ordinal: Int, peer: Int) -> None:
    check(ordinal | peer)
    write(out, "i", 0)


@exports("cudaRuntimeGetVersion", "cudaDriverGetVersion", "cuDriverGetVersion")
def _version(out: int) -> None:
    write(out, "i", headers.version())


@exports("cudaDeviceGetStreamPriorityRange", "cuCtxGetStreamPriorityRange")
def _priorities(least: int, greatest: int) -> None:
    write_if_asked(least, "i", PRIORITIES[0])
    write_if_asked(greatest, "i", PRIORITIES[1])


@exports("cudaDeviceSetLimit", "cuCtxSetLimit")
def _set_limit(limit: Int, value: int) -> None:
    require(limit in _limits, "UnsupportedLimit")
    _limits[limit] = value


@exports("cudaDeviceGetLimit", "cuCtxGetLimit")
def _get_limit(out: int, limit: Int) -> None:
    require(limit in _limits, "UnsupportedLimit")
    write(out, "Q", _limits[limit])


@exports("cudaSetDeviceFlags", "cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig", "cuCtxSetCacheConfig")
def _set_preference(value: Unsigned) -> None:
    _preferences[CALL.name.replace("Set", "Get")] = value


@exports("cudaGetDeviceFlags", "cudaDeviceGetCacheConfig", "cudaDeviceGetSharedMemConfig", "cuCtxGetCacheConfig")
def _get_preference(out: int) -> None:
    write(out, "I", _preferences.get(CALL.name, 0))


@exports("cuInit", "cudaProfilerStart", "cudaProfilerStop", "cuProfilerStart", "cuProfilerStop")
@exports("cudaCtxResetPersistingL2Cache", "cuCtxResetPersistingL2Cache", "cuDevicePrimaryCtxSetFlags")
@exports("cuDevicePrimaryCtxRelease")
def _change_no_result() -> None:
    pass


@exports("cudaDeviceSynchronize", "cuCtxSynchronize")
def synchronize() -> None:
    with device.current().lock:
        device.current().streams.synchronize()
    errors.check_for_fault()


def _contexts() -> list[int]:
    return _context_stacks.setdefault(threading.get_ident(), [])


@exports("cuDevicePrimaryCtxRetain")
def _retain(out: int, ordinal: Int) -> None:
    check(ordinal)
    write(out, "Q", CONTEXT)


@exports("cuDevicePrimaryCtxGetState")
def _context_state(ordinal: Int, flags: int, is_active: int) -> None:
    check(ordinal)
    write(flags, "I", 0)
    write(is_active, "i", 1)


@exports("cuCtxCreate")
def _create_context(out: int) -> None:
    write(out, "Q", CONTEXT)
    _push_context(CONTEXT)


@exports("cuCtxPushCurrent")
def _push_context(context: int) -> None:
    require(context == CONTEXT, "DeviceUninitialized")
    _contexts().append(context)


@exports("cuCtxPopCurrent")
def _pop_context(out: int) -> None:
    require(_contexts(), "DeviceUninitialized")
    write_if_asked(out, "Q", _contexts().pop())


@exports("cuCtxSetCurrent", "cuCtxDestroy")
def _set_context(context: int) -> None:
    require(context in (0, CONTEXT), "DeviceUninitialized")
    _contexts()[-1:] = [context] if context and CALL.name == "cuCtxSetCurrent" else []


@exports("cuCtxGetCurrent")
def _current_context(out: int) -> None:
    write(out, "Q", CONTEXT)


@exports("cuGetProcAddress")
def _driver_function(name: int, out: int, version: Int, flags: int, status: int) -> None:
    """The newest version of it. It is a trampoline, so one that is not modelled says so only if it is called."""
    stem, library = ctypes.string_at(name).decode(), ctypes.CDLL("libcuda.so.1")
    endings = [f"{each}{own}" for own in ("_ptsz", "_ptds") * (flags == 2) for each in ("_v3", "_v2", "")]
    function = next(filter(None, (getattr(library, stem + each, None) for each in (*endings, "_v2", ""))), None)
    write(out, "Q", ctypes.cast(function, ctypes.c_void_p).value if function else 0)
    write_if_asked(status, "i", function is None)


@exports("cudaGetDriverEntryPoint")
def _entry_point(name: int, out: int, flags: int, status: int) -> None:
    _driver_function(name, out, 0, flags, status)


exports("cudaGetDriverEntryPointByVersion")(_driver_function)


@exports("cuGetExportTable")
def _private_interface() -> None:
    message = "the program uses NVIDIA's own runtime, or a library that holds it"
    raise Unsupported(message, remedy="Build it again inside `kernvet exec`, with the `nvcc` that is on PATH there.")
