"""Element types: numpy dtypes, spelt as in HLO."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]

PRED: DType = np.dtype(np.bool_)
S8, S16, S32, S64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16: DType = np.dtype(ml_dtypes.bfloat16)

_FLOATS: dict[str, DType] = {
    "f16": F16,
    "bf16": BF16,
    "f32": F32,
    "f64": F64,
    "f8e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "f8e4m3": np.dtype(ml_dtypes.float8_e4m3),
    "f8e3m4": np.dtype(ml_dtypes.float8_e3m4),
    "f8e4m3fnuz": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8e4m3b11fnuz": np.dtype(ml_dtypes.float8_e4m3b11fnuz),
    "f8e5m2fnuz": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8e8m0fnu": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f4e2m1fn": np.dtype(ml_dtypes.float4_e2m1fn),
}
_S2, _S4, _U2, _U4 = map(np.dtype, (ml_dtypes.int2, ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.uint4))
_SIGNED: dict[str, DType] = {"s2": _S2, "s4": _S4, "s8": S8, "s16": S16, "s32": S32, "s64": S64}
_UNSIGNED: dict[str, DType] = {"u2": _U2, "u4": _U4, "u8": U8, "u16": U16, "u32": U32, "u64": U64}
_COMPLEX: dict[str, DType] = {"c64": np.dtype(np.complex64), "c128": np.dtype(np.complex128)}

BY_NAME: dict[str, DType] = {"pred": PRED, **_SIGNED, **_UNSIGNED, **_FLOATS, **_COMPLEX}
_NAMES = {dtype: name for name, dtype in BY_NAME.items()}
_FLOAT_SET = frozenset(_FLOATS.values())
_SIGNED_SET = frozenset(_SIGNED.values())
_INTEGER_SET = _SIGNED_SET | frozenset(_UNSIGNED.values())


def name_of(dtype: DType) -> str:
    return _NAMES[dtype]


def is_float(dtype: DType) -> bool:
    return dtype in _FLOAT_SET


def is_integer(dtype: DType) -> bool:
    return dtype in _INTEGER_SET


def is_signed(dtype: DType) -> bool:
    return dtype in _SIGNED_SET


@cache
def width(dtype: DType) -> int:
    """Bits in a value, which for `pred` and packed types is fewer than it takes in memory."""
    if dtype == PRED:
        return 1
    if is_float(dtype):
        return int(ml_dtypes.finfo(dtype).bits)
    return int(ml_dtypes.iinfo(dtype).bits) if is_integer(dtype) else 8 * dtype.itemsize


@cache
def unsigned_of(dtype: DType) -> DType:
    """The unsigned type that takes as many bytes."""
    return np.dtype(f"u{dtype.itemsize}")


@cache
def signed_of(dtype: DType) -> DType:
    """The signed type that takes as many bytes."""
    return np.dtype(f"i{dtype.itemsize}")
