"""Follows unwritten memory to see whether it reaches a result.

Programs copy and compute with unwritten bytes all the time, and then mask them out. So work that reads any is also done
in three other worlds, where unwritten memory held other garbage. A byte is undefined while the worlds disagree.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernvet.ptx.simt.taints import POISON_BYTES
from kernvet.spec.dtypes import PRED, U8, Array
from kernvet.values import sparse
from kernvet.virtual_gpu.allocations import Allocation, Footprint, Origin, Validity, View, host_bytes
from kernvet.virtual_gpu.memory import require_room

OTHERS = range(len(POISON_BYTES))


class World:
    """Memory as one world has it. Any but the actual one, whose number is None, works on copies."""

    def __init__(self, number: int | None = None) -> None:
        self.number = number
        self._written: set[Allocation | None] = set()
        self._copies: dict[Allocation, Array] = {}

    def will_write(self, views: Sequence[View]) -> None:
        if self.number is not None:
            self._written.update(view.allocation for view in views)

    def data(self, allocation: Allocation) -> Array:
        if self.number is None or (allocation.validity is None and allocation not in self._written):
            return allocation.data
        if allocation not in self._copies:
            self._copies[allocation] = contents(allocation, self.number)
        return self._copies[allocation]

    def cells(self, view: View) -> Array:
        """Bytes, with one more axis for those of an element."""
        return view.cells(self.data(view.allocation) if view.allocation else host_bytes(view.address, view.extent))


ACTUAL = World()


def contents(allocation: Allocation, world: int) -> Array:
    require_room(2 * len(OTHERS) * allocation.size)
    if (validity := allocation.validity) is None:
        return allocation.data.copy()
    other = validity.worlds[world] if validity.worlds else np.uint8(POISON_BYTES[world])
    if validity.defined is None:
        return np.full(allocation.size, other, U8)
    return np.where(validity.defined, allocation.data, other)


def undefined_origin(view: View) -> Origin | None:
    """Of the view's undefined bytes, if it has any."""
    validity = view.allocation.validity if view.allocation else None
    if validity is None or not view.size or (validity.defined is not None and view.cells(validity.defined).all()):
        return None
    return validity.origin


def is_defined(allocation: Allocation, footprint: Footprint) -> bool:
    if (validity := allocation.validity) is None or validity.defined is None:
        return validity is None
    part = validity.defined[footprint.low : footprint.high]
    return bool((part[footprint.mask()] if footprint.mask else part).all())


def define(view: View) -> None:
    """The view has been overwritten with defined values."""
    allocation = view.allocation
    if allocation is None or allocation.validity is None:
        return
    if view.extent == allocation.size and view.is_dense:
        allocation.validity = None
        return
    footprint = view.footprint
    define_bytes(allocation, footprint.low, footprint.high, footprint.mask() if footprint.mask else None)


def define_bytes(allocation: Allocation, low: int, high: int, mask: Array | None) -> None:
    if (validity := allocation.validity) is None or low == high:
        return
    if high - low == allocation.size and mask is None:
        allocation.validity = None
        return
    if validity.defined is None:
        validity.defined = _no_byte(allocation.size)
    part = validity.defined[low:high]
    before = np.count_nonzero(part)
    part |= True if mask is None else mask
    validity.missing -= int(np.count_nonzero(part) - before)
    if not validity.missing:
        allocation.validity = None


def undefine(allocation: Allocation, span: slice, mask: Array, origin: Origin) -> None:
    """Those bytes of the span count as never written, whatever they hold."""
    defined, validity = _no_byte(allocation.size), allocation.validity
    defined[:] = validity is None or (validity.defined is not None and validity.defined)
    defined[span] &= ~mask
    allocation.version += 1
    allocation.validity = Validity(origin, allocation.size - int(np.count_nonzero(defined)), defined)


def copied(validity: Validity | None) -> Validity | None:
    if validity is None or validity.defined is None:
        return validity and replace(validity)
    defined = _no_byte(len(validity.defined))
    defined[:] = validity.defined
    return replace(validity, defined=defined)


def compare(allocation: Allocation, others: Sequence[Array], origin: Origin) -> None:
    """`others` are its bytes in the other worlds, after the same work."""
    defined = _no_byte(allocation.size)
    defined[:] = True
    for other in others:
        defined &= other == allocation.data
    missing = allocation.size - int(np.count_nonzero(defined))
    allocation.validity = Validity(origin, missing, defined, list(others)) if missing else None


def _no_byte(size: int) -> Array:
    """The executor reads whole granules of it, of up to 16 bytes."""
    return sparse.zeros((size + 16,), PRED)[:size]
