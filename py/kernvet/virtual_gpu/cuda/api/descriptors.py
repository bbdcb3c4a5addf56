"""Texture objects, surface objects and tensor maps, in the layouts that the PTX executor reads."""

import numpy as np

from kernvet.ptx.instructions.textures import DESCRIPTOR
from kernvet.ptx.memory import tensor_map
from kernvet.spec.dtypes import U8
from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda.api import devices, memory
from kernvet.virtual_gpu.cuda.api.arrays import ARRAYS, Format
from kernvet.virtual_gpu.cuda.calls import Int, Unsigned, exports, read, require, words, write

_ARRAY, _LINEAR, _PITCHED = 0, 2, 3
# By `CUtensorMapDataType`: the bytes of an element, and its number in PTX.
_ELEMENTS = [(1, 0), (2, 1), (4, 2), (4, 3), (8, 4), (8, 5), (2, 6), (4, 7), (8, 9), (2, 10)]


def _image(resource: int) -> dict[str, object]:
    """From a `cudaResourceDesc`."""
    kind, address, width, height, pitch = read(resource, "iQ24x3Q")
    if kind == _ARRAY:
        array = ARRAYS[address]
        address, element, pitch, sizes = (
            array.address,
            array.format,
            array.pitch,
            [max(1, each) for each in array.extent],
        )
    elif kind in (_LINEAR, _PITCHED):
        element = Format.at(resource + 16)
        sizes, pitch = ([width // element.size, 1, 1], 0) if kind == _LINEAR else ([width, height, 1], pitch)
        limits = devices.properties()
        require(min(sizes) and address % limits.textureAlignment == 0 and pitch % limits.texturePitchAlignment == 0)
    else:
        raise Unsupported("mipmapped arrays are not modelled")
    layout = {"address": address, "sizes": sizes, "strides": [element.size, pitch, pitch * sizes[1]]}
    return {**layout, "kind": ord(element.kind), "bytes": element.bytes, "channels": element.channels}


def _create(out: int, fields: dict[str, object]) -> None:
    descriptor = np.zeros(1, DESCRIPTOR)
    for name, value in fields.items():
        descriptor[name] = value
    allocation = device.current().memory.find(memory.allocate(DESCRIPTOR.itemsize))
    assert allocation is not None
    allocation.data[:], allocation.validity = descriptor.view(U8), None
    write(out, "Q", allocation.address)


@exports("cudaCreateTextureObject")
def _create_texture(out: int, resource: int, texture: int, view: int) -> None:
    *modes, interpolates, normalizes, is_srgb = read(texture, "6i")
    *border, has_unit_coordinates = read(texture + 24, "4fi")
    if view or is_srgb:
        raise Unsupported("resource views and sRGB are not modelled")
    image = _image(resource)
    is_float, is_linear = image["kind"] == ord("f"), read(resource, "i")[0] == _LINEAR
    require(is_float or normalizes or not interpolates or is_linear, "InvalidFilterSetting")
    require(is_float or not normalizes or image["bytes"] != 4, "InvalidNormSetting")
    sampling = {"modes": modes, "interpolates": interpolates and not is_linear, "normalizes": normalizes}
    _create(out, {**image, **sampling, "border": border, "has_unit_coordinates": has_unit_coordinates})


@exports("cudaCreateSurfaceObject")
def _create_surface(out: int, resource: int) -> None:
    require(read(resource, "i")[0] == _ARRAY)
    _create(out, _image(resource))


@exports("cudaDestroyTextureObject", "cudaDestroySurfaceObject")
def _destroy(handle: int) -> None:
    memory.free(handle)


@exports("cuTensorMapEncodeTiled")
def _encode_tensor_map(
    out: int,
    dtype: Unsigned,
    rank: Unsigned,
    address: int,
    sizes_at: int,
    strides_at: int,
    box_at: int,
    steps_at: int,
    interleave: Int,
    swizzle: Int,
    promotion: Int,
    fill: Int,
) -> None:
    require(device.current().model.capability >= 90, "NotSupported")
    require(out % 64 == 0 and address % 16 == 0 and 1 <= rank <= 5)
    sizes, strides = words(sizes_at, rank), words(strides_at, rank - 1)
    box, steps = read(box_at, f"{rank}I"), read(steps_at, f"{rank}I")
    require(all(0 < each < 1 << 32 for each in sizes) and all(each % 16 == 0 and each < 1 << 40 for each in strides))
    require(all(0 < each <= 256 for each in box) and all(0 < each <= 8 for each in steps))
    size, number = _ELEMENTS[dtype] if dtype < len(_ELEMENTS) else (0, tensor_map.CONVERTING)
    if not interleave:
        require(box[0] * size % 16 == 0 and (not 0 < swizzle < 4 or box[0] * size <= 16 << swizzle))
    made = tensor_map.encoded(
        global_address=address,
        global_dim=sizes,
        global_stride=strides,
        box_dim=box,
        element_stride=steps,
        rank=rank - 1,
        elemtype=number,
        interleave_layout=interleave,
        swizzle_mode=swizzle,
        fill_mode=fill,
    )
    write(out, f"{len(made)}s", made)
