"""A kernel's attributes, and how many of its blocks a multiprocessor holds."""

import ctypes

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda import headers
from kernvet.virtual_gpu.cuda.api import devices
from kernvet.virtual_gpu.cuda.api.modules import KERNELS, Kernel
from kernvet.virtual_gpu.cuda.calls import Int, exports, require, text_address, write, write_if_asked

_WARP = 32
# In the driver's order, which the runtime's numbers follow.
_FIELDS = """maxThreadsPerBlock sharedSizeBytes constSizeBytes localSizeBytes numRegs ptxVersion binaryVersion
    cacheModeCA maxDynamicSharedSizeBytes preferredShmemCarveout clusterDimMustBeSet requiredClusterWidth
    requiredClusterHeight requiredClusterDepth nonPortableClusterSizeAllowed clusterSchedulingPolicyPreference"""
_MOST_DYNAMIC, _CARVEOUT, _CLUSTER, _LARGE_CLUSTERS = 8, 9, range(11, 14), 14
# A multiprocessor has four register files, which are handed out to warps in units.
_FILES, _REGISTER_UNIT = 4, 256
_SHARED_UNIT = 128


def most_dynamic_shared(kernel: Kernel) -> int:
    return kernel.attributes.get(_MOST_DYNAMIC, max(0, devices.SHARED_WITHOUT_OPT_IN - kernel.static_shared))


def most_in_cluster(kernel: Kernel) -> int:
    """More than eight blocks must be asked for."""
    if device.current().model.capability < 90:
        return 1
    return 16 if kernel.attributes.get(_LARGE_CLUSTERS) else 8


def required_cluster(kernel: Kernel) -> tuple[int, ...]:
    return kernel.directive("reqnctapercluster") or tuple(kernel.attributes.get(each, 0) for each in _CLUSTER)


def most_threads(kernel: Kernel) -> int:
    return min(kernel.bound, _warps_by_registers(kernel) * _WARP)


def _warps_by_registers(kernel: Kernel) -> int:
    for_a_warp = -(-max(1, kernel.registers) * _WARP // _REGISTER_UNIT) * _REGISTER_UNIT
    return device.current().model.registers // _FILES // for_a_warp * _FILES


def resident_blocks(kernel: Kernel, threads: int, dynamic: int) -> int:
    """On one multiprocessor."""
    model, warps = device.current().model, -(-threads // _WARP)
    if threads > most_threads(kernel) or dynamic > most_dynamic_shared(kernel):
        return 0
    shared = kernel.static_shared + dynamic + model.shared_per_processor - model.shared_per_block
    return min(
        model.blocks_per_processor,
        min(model.threads_per_processor // _WARP, _warps_by_registers(kernel)) // warps,
        model.shared_per_processor // max(1, shared + -shared % _SHARED_UNIT),
    )


def _attributes(kernel: Kernel) -> list[int]:
    values = [most_threads(kernel), kernel.static_shared, kernel.bytes_in("const"), kernel.bytes_in("local")]
    values += [kernel.registers, kernel.module.capability, device.current().model.capability, 0]
    values += [most_dynamic_shared(kernel), kernel.attributes.get(_CARVEOUT, -1), 0]
    values += (*required_cluster(kernel), 1, 1)[:3]
    return values + [kernel.attributes.get(number, 0) for number in range(len(values), len(_FIELDS.split()))]


@exports("cudaFuncGetAttributes")
def _get_attributes(out: int, handle: int) -> None:
    fields = dict(zip(_FIELDS.split(), _attributes(KERNELS[handle]), strict=True))
    attributes = headers.struct("cudaFuncAttributes")(**fields)
    write(out, f"{ctypes.sizeof(attributes)}s", bytes(attributes))


@exports("cuFuncGetAttribute", "cuKernelGetAttribute")
def _get_attribute(out: int, attribute: Int, handle: int) -> None:
    write(out, "i", _attributes(KERNELS[handle])[_known(attribute)])


def _known(attribute: int) -> int:
    require(attribute >= 0)
    if attribute >= len(_FIELDS.split()):
        raise Unsupported(
            f"CU_FUNC_ATTRIBUTE_{headers.name_of(attribute, 'cuda.h', 'CU_FUNC_ATTRIBUTE_')} is not modelled"
        )
    return attribute


@exports("cudaFuncSetAttribute", "cuFuncSetAttribute", "cudaKernelSetAttributeForDevice")
def _set_attribute(handle: int, attribute: Int, value: Int) -> None:
    kernel = KERNELS[handle]
    require(_known(attribute) >= _MOST_DYNAMIC)
    require(attribute != _MOST_DYNAMIC or 0 <= value <= device.current().model.shared_per_block - kernel.static_shared)
    require(attribute != _CARVEOUT or -1 <= value <= 100)
    kernel.attributes[attribute] = value


@exports("cuKernelSetAttribute")
def _set_kernel_attribute(attribute: Int, value: Int, handle: int) -> None:
    _set_attribute(handle, attribute, value)


@exports("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig", "cuFuncSetCacheConfig", "cuFuncSetSharedMemConfig")
def _hint(handle: int) -> None:
    KERNELS[handle]


@exports("cudaFuncGetName", "cuFuncGetName", "cuKernelGetName")
def _name(out: int, handle: int) -> None:
    write(out, "Q", text_address(KERNELS[handle].entry))


def parameter_offsets(kernel: Kernel) -> list[int]:
    offsets, end = [], 0
    for parameter in kernel.parameters:
        offsets.append(end + -end % parameter.align)
        end = offsets[-1] + (parameter.size or 0)
    return offsets


@exports("cudaFuncGetParamInfo", "cuFuncGetParamInfo", "cuKernelGetParamInfo")
def _parameter(handle: int, position: int, offset: int, size: int) -> None:
    kernel = KERNELS[handle]
    require(position < len(kernel.parameters))
    write(offset, "Q", parameter_offsets(kernel)[position])
    write_if_asked(size, "Q", kernel.parameters[position].size)


@exports(
    *(f"{api}OccupancyMaxActiveBlocksPerMultiprocessor{end}" for api in ("cu", "cuda") for end in ("", "WithFlags"))
)
def _occupancy(out: int, handle: int, threads: Int, dynamic: int) -> None:
    require(threads > 0)
    write(out, "i", resident_blocks(KERNELS[handle], threads, dynamic))


@exports("cudaOccupancyAvailableDynamicSMemPerBlock", "cuOccupancyAvailableDynamicSMemPerBlock")
def _spare_shared(out: int, handle: int, blocks: Int, threads: Int) -> None:
    kernel, model = KERNELS[handle], device.current().model
    require(threads > 0 and 0 < blocks <= resident_blocks(kernel, threads, 0))
    share = model.shared_per_processor // blocks // _SHARED_UNIT * _SHARED_UNIT
    spare = share - kernel.static_shared - (model.shared_per_processor - model.shared_per_block)
    write(out, "Q", min(spare, most_dynamic_shared(kernel)))


@exports("cuOccupancyMaxPotentialBlockSize", "cuOccupancyMaxPotentialBlockSizeWithFlags")
def _best_block(grid: int, block: int, handle: int, shared_for: int, dynamic: int, limit: Int) -> None:
    kernel, sizer = KERNELS[handle], ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(shared_for)
    most = min(limit or devices.MOST_THREADS, most_threads(kernel))
    sizes = [most, *range((most - 1) // _WARP * _WARP, 0, -_WARP)]
    blocks = {size: resident_blocks(kernel, size, sizer(size) if shared_for else dynamic) for size in sizes}
    best = max(sizes, key=lambda size: size * blocks[size])
    write(grid, "i", blocks[best] * device.current().model.processors)
    write(block, "i", best)
