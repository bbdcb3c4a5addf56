"""The constants that each of libdevice's routines is written with. tools/routine_signatures.py collects them."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernvet.ptx.parse.syntax import Immediate, Instruction, parts_of
from kernvet.spec import dtypes
from kernvet.spec.dtypes import DType
from kernvet.values.ops import Op

TABLE = Path(__file__).with_suffix(".json")
# Floats with no more mantissa bits than these may occur in any routine, and are all among the samples.
SHORT_BITS = 6
_SMALL = 2048
_SHARE_NEEDED = 2 / 3


class RoutineSignature(NamedTuple):
    name: str
    op: Op
    dtype: DType
    numbers: frozenset[int]

    def is_among(self, numbers: frozenset[int]) -> bool:
        """A compiler may fold a few away."""
        return len(self.numbers & numbers) >= _SHARE_NEEDED * len(self.numbers)


def _bits(immediate: Immediate) -> tuple[int, int]:
    """Without the sign, and how many there are."""
    value = immediate.value
    if isinstance(value, int):
        width = 32 if -(1 << 31) <= value < 1 << 32 else 64
        return value % (1 << width - 1), width
    array = np.array(value)
    width = dtypes.width(array.dtype)
    return int(array.view(dtypes.unsigned_of(array.dtype))) % (1 << width - 1), width


def _is_plain(bits: int, width: int) -> bool:
    """A small count, a mask, or a short float or its neighbour."""
    unit = 1 << (23 if width == 32 else 52) - SHORT_BITS
    is_mask = (bits + (bits & -bits)) & bits == 0
    return min(bits, (1 << width - 1) - bits) <= _SMALL or is_mask or (bits + 1) % unit <= 2


def numbers_in(instructions: Iterable[Instruction]) -> frozenset[int]:
    """The bits of the constants that are not plain."""
    parts = (part for instruction in instructions for operand in instruction.operands for part in parts_of(operand))
    found = (_bits(part) for part in parts if isinstance(part, Immediate))
    return frozenset(bits for bits, width in found if not _is_plain(bits, width))


@cache
def _signatures() -> list[RoutineSignature]:
    return [
        RoutineSignature(
            row["name"], Op[row["op"]], dtypes.BY_NAME[row["type"]], frozenset(int(n, 16) for n in row["bits"].split())
        )
        for row in json.loads(TABLE.read_text())
    ]


def signatures_among(numbers: frozenset[int]) -> list[RoutineSignature]:
    """The longest first, since one routine may hold the core of another."""
    found = [signature for signature in _signatures() if signature.is_among(numbers)]
    return sorted(found, key=lambda signature: -len(signature.numbers))
