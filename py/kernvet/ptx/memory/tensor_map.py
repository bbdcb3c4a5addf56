"""The 128 bytes of a tensor map. They are opaque, so the layout here is our own."""

from collections.abc import Sequence

import numpy as np

from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import name_of
from kernvet.spec.tensor_maps import SWIZZLES

WORDS = 32
MAP = np.dtype(
    {
        "names": [
            *("global_address", "global_stride", "global_dim", "box_dim", "element_stride"),
            *("rank", "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"),
        ],
        "formats": ["i8", "4i8", "5u4", "5u4", "5u4", *["u4"] * 6],
        "itemsize": 4 * WORDS,
    }
)
# By `elemtype`. The types that a copy would flush, round or pad are left out.
ELEMENT_BYTES = {0: 1, 1: 2, 2: 4, 3: 4, 4: 8, 5: 8, 6: 2, 7: 4, 9: 8, 10: 2}
# An `elemtype` that is none of those.
CONVERTING = 11
_ELEMENT_TYPES = {"s32": 3, "s64": 5, "f16": 6, "f32": 7, "f64": 9, "bf16": 10}
_UNSIGNED = {1: 0, 2: 1, 4: 2, 8: 4}


def encoded(**fields: int | Sequence[int]) -> bytes:
    """A map that the host makes. Its fields are named, and count, as for `tensormap.replace`."""
    made = np.zeros(1, MAP)
    for name, value in fields.items():
        made[name].reshape(-1)[: np.size(value)] = value
    return made.tobytes()


def of_buffer(buffer: Buffer, address: int) -> bytes:
    assert buffer.tensor_map is not None
    return encoded(
        global_address=address,
        global_dim=buffer.shape[::-1],
        global_stride=[step * buffer.dtype.itemsize for step in buffer.steps[-2::-1]],
        box_dim=buffer.tensor_map.box[::-1],
        rank=len(buffer.shape) - 1,
        elemtype=_ELEMENT_TYPES.get(name_of(buffer.dtype), _UNSIGNED[buffer.dtype.itemsize]),
        swizzle_mode=SWIZZLES.index(buffer.tensor_map.swizzle),
    )
