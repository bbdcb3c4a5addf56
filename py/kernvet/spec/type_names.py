"""The spellings of element types that users may write: HLO's, numpy's, Triton's and C's."""

from kernvet.spec import dtypes
from kernvet.spec.dtypes import DType
from kernvet.support.errors import InputError
from kernvet.support.text import did_you_mean

_INTEGER_WIDTHS = (8, 16, 32, 64)

_IN_C = {
    "pred": "bool",
    "s8": "signed char",
    "s16": "short",
    "s32": "int",
    "s64": "long long",
    "u8": "unsigned char",
    "u16": "unsigned short",
    "u32": "unsigned int",
    "u64": "unsigned long long",
    "f16": "_Float16",
    "bf16": "__bf16",
    "f32": "float",
    "f64": "double",
}
_IN_CUDA = _IN_C | {"f16": "__half", "bf16": "__nv_bfloat16", "f8e4m3fn": "__nv_fp8_e4m3", "f8e5m2": "__nv_fp8_e5m2"}

_C_NAMES = {
    **{spelling: name for table in (_IN_C, _IN_CUDA) for name, spelling in table.items()},
    **{f"int{bits}_t": f"s{bits}" for bits in _INTEGER_WIDTHS},
    **{f"uint{bits}_t": f"u{bits}" for bits in _INTEGER_WIDTHS},
    "half": "f16",
    "nv_bfloat16": "bf16",
    "char": "s8",
    "unsigned": "u32",
    "long": "s64",
    "unsigned long": "u64",
    "size_t": "u64",
}
_SPELLINGS = {
    **{name: name for name in dtypes.BY_NAME},
    **{dtype.name: name for name, dtype in dtypes.BY_NAME.items()},
    **{f"i{bits}": f"s{bits}" for bits in _INTEGER_WIDTHS},
    **{f"fp{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{spelling.lower(): name for spelling, name in _C_NAMES.items()},
}


def find_type(word: str) -> DType | None:
    name = _SPELLINGS.get(word.lower())
    return None if name is None else dtypes.BY_NAME[name]


def type_named(word: str) -> DType:
    dtype = find_type(word)
    if dtype is None:
        advice = "Write a type such as f32, bf16, s32, u8 or pred, or a name that `sizes` gives types to."
        raise InputError(f"unknown type `{word}`", remedy=did_you_mean(word, _SPELLINGS) or advice)
    return dtype


def in_source(word: str, cuda: bool) -> str:
    """How CUDA or C spells a type. Words that are C already, or are no type of ours, stay as they are."""
    if word in _C_NAMES or word.lower() not in _SPELLINGS:
        return word
    return (_IN_CUDA if cuda else _IN_C).get(_SPELLINGS[word.lower()], word)
