"""The values of constants."""

import re

import ml_dtypes
import numpy as np

from kernvet.hlo.module import Instruction
from kernvet.hlo.scanner import COMMENT
from kernvet.hlo.shapes import COMPLEX_PARTS, ArrayShape, arrays_in
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, PRED, S8, Array, DType
from kernvet.values.exact import EXACT

# The members of a tuple may repeat their shapes, and a NaN may give its payload.
_NOT_A_VALUE = re.compile(r"\b[a-z]\w*+\[[\d,\s]*\](\{[\d,]*(:[^{}]*)?\})?|(?<=nan)\(0x[0-9a-fA-F]+\)")
_WORD = re.compile(r"[^\s,(){}]+")
_TRUTH = {"true": "1", "false": "0"}


def read_literals(constant: Instruction) -> tuple[Array, ...]:
    text = _NOT_A_VALUE.sub("", COMMENT.sub("", constant.argument))
    if "..." in text:
        raise constant.invalid(
            "its values were left out as {...}, and XLA would run it on made-up ones",
            "Dump the module again with XLA_FLAGS=--xla_dump_large_constants=true, "
            "or print it with HloPrintOptions.print_large_constants.",
        )
    words = _WORD.findall(text)
    arrays = list(arrays_in(constant.shape))
    counts = [array.size * (2 if array.is_complex else 1) for array in arrays]
    if len(words) != sum(counts):
        raise constant.invalid(f"its shape takes {sum(counts)} numbers, but it has {len(words)}")
    ends = np.cumsum(counts, dtype=int)
    try:
        return tuple(
            _array(words[end - count : end], array) for array, count, end in zip(arrays, counts, ends, strict=True)
        )
    except ValueError as error:
        raise constant.invalid(f"bad value: {error}") from None


def _array(words: list[str], shape: ArrayShape) -> Array:
    if shape.is_complex:
        flat = _floats(words, dtypes.BY_NAME[COMPLEX_PARTS[shape.element]]).view(shape.dtype)
    elif dtypes.is_float(shape.dtype):
        flat = _floats(words, shape.dtype)
    else:
        flat = _integers(words, shape.dtype)
    flat.flags.writeable = False
    return flat.reshape(shape.dims)


def _floats(words: list[str], dtype: DType) -> Array:
    return EXACT.convert(np.array([float(word) for word in words], F64), dtype)


def _integers(words: list[str], dtype: DType) -> Array:
    numbers = [int(_TRUTH.get(word, word)) for word in words]
    low, high = (0, 1) if dtype == PRED else (int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max))
    if dtype == dtypes.U64:
        # XLA reads these through a signed word.
        numbers = [number % 2**64 if -(2**63) <= number < 0 else number for number in numbers]
    for number in numbers:
        if not low <= number <= high:
            raise ValueError(f"{number} does not fit in {dtypes.name_of(dtype)}")
    return np.array(numbers, S8 if dtypes.width(dtype) in (2, 4) else dtype).astype(dtype)
