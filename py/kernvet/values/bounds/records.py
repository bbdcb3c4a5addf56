"""How the bounds domain stores one element."""

from typing import NamedTuple

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.dtypes import Array, DType
from kernvet.values.domain import Abstract, Value

# A chain of adds stays open until something else reads it, so that its radius can cover every order of
# summation. `radius` is then only what the addends brought, `mass` the sum of their magnitudes, `terms` how many
# are not zero, and `grain` the exponent of the lowest bit set in any of them.
RECORD = np.dtype(
    [
        ("mid", "f8"),
        ("radius", "f8"),
        ("mass", "f8"),
        ("flags", "i8"),
        ("terms", "f4"),
        ("grain", "i2"),
        ("form", "u1"),
    ],
    align=True,
)
# Interpreters see opaque cells, which numpy moves several times faster than records.
CELL = np.dtype(f"V{RECORD.itemsize}")
_PAYLOAD = np.dtype({"names": ["payload"], "formats": ["u8"], "itemsize": RECORD.itemsize})

# The forms of a record.
BITS = 0  # the payload, in place of `mid`, is the value's bits
UNKNOWN = 1  # anything, NaN included
PAIR = 2  # the payload is a position in the table of `Packing`, which holds the low half and then the high one
LOW_HALF = 3  # of the value at that position
HIGH_HALF = 4
# A number within `radius` of `mid` has the form of its type.
FORM_OF: dict[DType, int] = {dtype: 8 + code for code, dtype in enumerate(dtypes.BY_NAME.values())}
TYPE_OF: dict[int, DType] = {form: dtype for dtype, form in FORM_OF.items()}

# Flags: what happened on the way to a value. The higher bits are those of `taints`.
FLAGS = np.dtype("i8")
OVERFLOW = 1  # finite numbers gave, or in another order may give, an infinity or NaN
UNDERFLOW = 2
LOOSE_ZERO = 4  # the sign of a zero depends on the order of evaluation


class Enclosure(NamedTuple):
    """Every allowed result lies within `radius` of `mid`. With an infinite radius even NaN is allowed."""

    mid: Array
    radius: Array
    flags: Array

    @property
    def low(self) -> Array:
        return np.asarray(self.mid - self.radius)

    @property
    def high(self) -> Array:
        return np.asarray(self.mid + self.radius)


def payload(cells: Array) -> Array:
    return cells.view(_PAYLOAD)["payload"]


def forms(cells: Array) -> Array:
    return cells.view(RECORD)["form"]


def make_cells(form: int, payloads: Array) -> Array:
    cells = np.zeros(payloads.shape, CELL)
    payload(cells)[...] = payloads
    if form != BITS:
        forms(cells)[...] = form
    return cells


def cells_of(value: Value) -> Array:
    if isinstance(value, Abstract):
        return value.cells
    return make_cells(BITS, value.view(dtypes.unsigned_of(value.dtype)))


UNKNOWN_CELL = make_cells(UNKNOWN, np.zeros((), np.uint64))


def unknown(shape: tuple[int, ...], dtype: DType) -> Abstract:
    return Abstract(np.broadcast_to(UNKNOWN_CELL, shape), dtype)


def where(condition: Array, if_true: Value, if_false: Value) -> Abstract:
    return Abstract(np.where(condition, cells_of(if_true), cells_of(if_false)), if_true.dtype)
