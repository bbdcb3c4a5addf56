"""The 128 bytes of a tensor map. They are opaque, so the layout here is our own."""

from collections.abc import Sequence

import numpy as np

from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import BF16, F16, F32, F64, S32, S64, U8, U16, U32, U64, unsigned_of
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
ELEMENT_TYPES = {0: U8, 1: U16, 2: U32, 3: S32, 4: U64, 5: S64, 6: F16, 7: F32, 9: F64, 10: BF16}
# An `elemtype` that is none of those.
CONVERTING = 11
_NUMBERS = {dtype: number for number, dtype in ELEMENT_TYPES.items()}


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
        elemtype=_NUMBERS.get(buffer.dtype, _NUMBERS[unsigned_of(buffer.dtype)]),
        swizzle_mode=SWIZZLES.index(buffer.tensor_map.swizzle),
    )
