"""Differences as findings that people read."""

from collections.abc import Mapping

import numpy as np

from kernvet.fuzz.expectation import Expected
from kernvet.fuzz.oracle import Difference
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.cell_maps import cell_map
from kernvet.spec.dtypes import F32, F64, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.values.outcome import Outcome

_VALUES_SHOWN = 6
_INPUTS_SHOWN = 6


def number(value: Array) -> str:
    """The shortest text that reads back as this value."""
    if dtypes.is_float(value.dtype):
        return str(value.astype(F64 if value.dtype == F64 else F32)[()])
    return str(value[()])


def cell_name(buffer: str, index: tuple[int, ...]) -> str:
    return buffer + "".join(f"[{position}]" for position in index)


def at_cell(buffer: Buffer, difference: Difference, real: Outcome, predicate: str, flat: int | None = None) -> Finding:
    """About one cell, the first unless `flat` says which."""
    cells = difference.cells
    flat = int(cells.argmax()) if flat is None else flat
    flat //= cells.size // buffer.size  # A complex cell has two parts.
    index = tuple(int(position) for position in np.unravel_index(flat, buffer.shape))
    wrong = np.asarray(cells.reshape(buffer.size, -1).any(-1))
    count = int(wrong.sum())
    return Finding(
        kind=difference.kind,
        message=f"{cell_name(buffer.name, index)} {predicate}",
        sites=real.sites_of(buffer.name, flat),
        buffer=buffer.name,
        index=index,
        cells=cell_map(wrong.reshape(buffer.shape)),
        details=[f"{count:,} of {buffer.size:,} cells {'differs' if count == 1 else 'differ'}. {difference.cause}"],
    )


def wrong_cell(buffer: Buffer, difference: Difference, real: Outcome, got: Array, expected: Expected) -> Finding:
    """About the first cell that is nearly as far off as any."""
    mid, radius, _ = expected.enclosure
    with np.errstate(all="ignore"):
        error = np.where(difference.cells, np.nan_to_num(np.abs(got.astype(F64) - mid), nan=np.inf), -1.0)
    flat = int((error >= error.max() / 2).argmax())
    if expected.certain.flat[flat] or not np.isfinite(mid.flat[flat]):
        wanted = number(np.asarray((expected.bits if expected.certain.flat[flat] else mid).flat[flat]))
    else:
        wanted = f"{mid.flat[flat]:.{17 if got.dtype == F64 else 9}g} ± {radius.flat[flat]:.2g}"
    return at_cell(buffer, difference, real, f"is {number(np.asarray(got.flat[flat]))}, expected {wanted}", flat)


def describe_inputs(inputs: Mapping[str, Array]) -> list[str]:
    return [f"input {name} = {_values(array)}" for name, array in list(inputs.items())[:_INPUTS_SHOWN] if array.size]


def _values(array: Array) -> str:
    flat = array.ravel()
    if array.ndim == 0:
        return number(array)
    if flat.size > 1 and (flat == flat[0]).all():
        return f"{number(np.asarray(flat[0]))} everywhere"
    set_cells = np.flatnonzero(flat != 0)
    if len(set_cells) <= _VALUES_SHOWN < flat.size:
        places = (tuple(map(int, np.unravel_index(cell, array.shape))) for cell in set_cells)
        return "0, but " + ", ".join(f"{number(np.asarray(array[at]))} at {cell_name('', at)}" for at in places)
    shown = ", ".join(number(np.asarray(value)) for value in flat[:_VALUES_SHOWN])
    return f"[{shown}{', ...' if flat.size > _VALUES_SHOWN else ''}]"
