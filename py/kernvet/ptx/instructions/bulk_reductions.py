"""`cp.reduce.async.bulk` into global memory: an asynchronous atomic for each element."""

import numpy as np

from kernvet.ptx.instructions.atomics import COMMUTATIVE
from kernvet.ptx.instructions.decoder import Decoder
from kernvet.ptx.instructions.segments import totals
from kernvet.ptx.memory import races
from kernvet.ptx.memory.access import load, resolve, write_merged
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.simt.columns import pick, spread
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.spec.dtypes import F32, Array, DType
from kernvet.support.errors import Undecided
from kernvet.values.ops import Mode

_UPDATE = order.BULK_COPIES | order.ATOMIC | order.READ_MODIFY_WRITE


class Reduction:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._name = decoder, decoder.require(*COMMUTATIVE)
        decoder.take("noftz")

    def __call__(self, lanes: Lanes, targets: Array, sources: Array, lengths: Array, dtype: DType) -> None:
        """Each lane has a run of so many bytes."""
        decoder, instruction, size = self._decoder, self._decoder.instruction, dtype.itemsize
        self._check_order(lanes)
        owners, offsets = np.nonzero(np.arange(0, lengths.max(), size) < lengths[:, None])
        if not len(owners):
            return
        cells, op = lanes.subset(owners), COMMUTATIVE[self._name]
        read = Access(instruction, "shared", size, kind=order.BULK_COPIES)
        operands = spread(
            decoder.domain, load(cells, read, sources[owners] + offsets * size)[0].view(dtype), cells.count
        )
        access, update = (
            Access(instruction, "global", size, kind=_UPDATE),
            decoder.function(op, dtype, Mode(flush=dtype == F32)),
        )
        for target in resolve(cells, access, targets[owners] + offsets * size, 0, "write"):
            elements, before = target.elements[0], target.region.contents.get(target.elements, size)
            if not target.region.table.is_read_only:
                before = races.check_read(target, access, before, remembers=False)
            leaders, total = totals(decoder, op, pick(operands, target.selection), elements)
            after = update(before[0].view(dtype)[leaders], total)[np.searchsorted(elements[leaders], elements)]
            write_merged(target, access, after.reshape((1, len(elements))))
        lanes.machine.table.changes += 1

    def _check_order(self, lanes: Lanes) -> None:
        """Reductions of one kind commute, so one order stands for all."""
        machine, instruction = lanes.machine, self._decoder.instruction
        if machine.path is not None:
            raise Undecided("a bulk reduction is made under a condition that depends on data", str(instruction.place))
        others = (each for each in machine.module.instructions(machine.entry) if "reduce" in each.modifiers)
        if "global" in machine.features.atomic_spaces or any(self._name not in each.modifiers for each in others):
            machine.note_unsure("a bulk reduction may meet atomics of another kind", instruction)
