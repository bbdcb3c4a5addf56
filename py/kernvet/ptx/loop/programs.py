"""A function as one list of micro-ops, in the order of its blocks' ranks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernvet.ptx.cfg.analyses import Analyses
from kernvet.ptx.cfg.flow import (
    Block,
    is_barrier,
    is_strong,
    is_warp_wide,
    live_after,
    registers_read,
    registers_written,
)
from kernvet.ptx.instructions import lower
from kernvet.ptx.instructions.decoder import Bound
from kernvet.ptx.loop import tables
from kernvet.ptx.loop.elementwise import Operation, handler_of
from kernvet.ptx.loop.rows import Rows
from kernvet.ptx.loop.tables import MicroOp
from kernvet.ptx.loop.traces import Draft, Trace
from kernvet.ptx.parse.syntax import CARRY, Immediate, Instruction, Negated, Operand, Register
from kernvet.ptx.simt.registers import numbers_in
from kernvet.spec.dtypes import PRED, U32, Array
from kernvet.values.domain import Abstract, Place, Value
from kernvet.values.pointers import address_of

MICRO_OP = np.dtype(MicroOp)
_ROW_FIELDS = ("d", "a", "b", "c")
_CLASSES = 62
_WARPS_OF_A_PRODUCT = 4


class Flavor(NamedTuple):
    """With neither, Python does all the arithmetic, and the loop only finds the next lanes to run."""

    is_real: bool
    is_symbolic: bool


@dataclass
class Origin:
    """Where a micro-op comes from, and what Python runs in its place. `live` is the registers that are needed after."""

    block: Block
    instructions: tuple[Instruction, ...] = ()
    live: int = -1
    bound: Bound | None = None


class Program:
    """Rows are given by number, as in `Rows`, and `site` and `place` by their positions in `sites` and `places`."""

    def __init__(self, analyses: Analyses, flavor: Flavor) -> None:
        self.analyses, self.flow, self.flavor = analyses, analyses.flow, flavor
        self.is_compiled = any(flavor)
        self.rows = Rows(self.flow if self.is_compiled else None)
        self.origins: list[Origin] = []
        self.starts: dict[Block, int] = {}
        self.sites: list[tuple[int, Instruction]] = []
        self.places: dict[Place, int] = {}
        self.bindings: dict[Bound, list[int]] = {}
        self._around: dict[Block, list[int]] = {}
        self._ops: list[dict[str, int]] = []
        self._listed: list[int] = []
        self._jumps: list[tuple[int, str, Block]] = []
        for block, following in zip(self.flow.blocks, [*self.flow.blocks[1:], None], strict=True):
            self._add_block(block, following)
        for place, field, block in self._jumps:
            self._ops[place][field] = self.starts[block]
        self.ops = np.zeros(len(self._ops), MICRO_OP)
        for field in MICRO_OP.names or ():
            self.ops[field] = [op.get(field, 0) for op in self._ops]
        for field in _ROW_FIELDS[1:]:
            self.ops[f"{field}_mask"] = -(self.ops[field] > 0).astype(np.int64)
        self.listed = np.array(self._listed, np.int64)
        del self._ops

    @cached_property
    def unset_classes(self) -> dict[int, int]:
        """A bit for each register that may be read before it is set. Those that all blocks treat alike share one."""
        flow, classes = self.flow, dict[tuple[object, ...], int]()
        formals = {
            part.number
            for each in flow.function.parameters
            for part in getattr(each, "items", (each,))
            if isinstance(part, Register)
        }
        numbers = [number for number in numbers_in(flow.entry.live) if number != CARRY.number and number not in formals]
        keys = [tuple((block.used >> n & 1, block.killed >> n & 1) for block in flow.blocks) for n in numbers]
        return {
            n: 1 << min(classes.setdefault(key, len(classes)), _CLASSES) for n, key in zip(numbers, keys, strict=True)
        }

    def _classes_in(self, registers: int) -> int:
        return sum({bit for number, bit in self.unset_classes.items() if registers >> number & 1})

    @cached_property
    def has_steps(self) -> bool:
        """Whether Python runs some instruction every time."""
        return bool((self.ops["kind"] == tables.STEP).any())

    def latches_around(self, latch: Block) -> list[int]:
        if latch not in self._around:
            loops = (block for block in self.flow.blocks if block.latch_of and latch in block.latch_of.blocks)
            self._around[latch] = [self.starts[block] for block in loops]
        return self._around[latch]

    def _add(self, kind: int, origin: Origin, **fields: int) -> dict[str, int]:
        self._ops.append({"kind": kind, "next": len(self._ops) + 1, **fields})
        self.origins.append(origin)
        return self._ops[-1]

    def _add_block(self, block: Block, following: Block | None) -> None:
        self.starts[block], origin = len(self._ops), Origin(block)
        if self.is_compiled and (read := self._classes_in(block.used)):
            self._add_touch(block, read)
        waiting = (
            self._add_wait(block) if block.body and (is_barrier(block.body[0]) or is_warp_wide(block.body[0])) else None
        )
        for run in self._runs(block, waiting is not None):
            self._add_run(block, run)
            if waiting is not None:
                waiting["next"], waiting = len(self._ops), None
        if self.is_compiled and (written := self._classes_in(block.killed) & ~(1 << _CLASSES)):
            self._add(tables.TOUCH, origin, extra=written)
        self._add_ending(block, following)
        if len(self._ops) == self.starts[block]:
            self._add(tables.NOTHING, origin)

    def _add_touch(self, block: Block, read: int) -> None:
        """A product reads its sums only if it keeps them."""
        step, origin = block.body[0] if block.body else None, Origin(block)
        if step and step.opcode == "wgmma" and step.operands[3:]:
            sums = self._classes_in(sum(1 << number for number in registers_written(step)))
            keeps, read = step.operands[3], read & ~sums
            if isinstance(keeps, Register) and keeps.dtype == PRED and self.flavor.is_real:
                self._add(tables.GUARD, origin, next=len(self._ops) + 2, **self._test(keeps))
            self._add(tables.TOUCH, origin, immediate=0 if keeps == Immediate(0) else sums)
        self._add(tables.TOUCH, origin, immediate=read)

    def _runs(self, block: Block, waits: bool) -> Iterable[list[Instruction]]:
        """Python takes as many instructions at a time as it can. Lanes may have to stop before a strong access."""
        run: list[Instruction] = []
        for position, instruction in enumerate(block.body):
            if run and (self.is_compiled or is_strong(instruction) or (waits and position == 1)):
                yield run
                run = []
            run.append(instruction)
        yield from [run] if run else []

    def _row_of(self, operand: Operand, dtype: np.dtype) -> int:
        """For an operand that the loop itself reads, or 0 if it must ask Python."""
        if isinstance(operand, Immediate) and isinstance(operand.value, int):
            return self.rows.constant(np.array([operand.value % 2**32], U32))
        fits = (
            isinstance(operand, Register)
            and operand.dtype.itemsize == dtype.itemsize
            and (operand.dtype == PRED) == (dtype == PRED)
        )
        return self.rows.of_registers.get(operand.number, 0) if fits and isinstance(operand, Register) else 0

    def _add_wait(self, block: Block) -> dict[str, int]:
        step = block.body[0]
        origin, operands = Origin(block, (step,)), step.operands
        if is_barrier(step):
            is_plain = "sync" in step.modifiers and "cluster" not in step.modifiers and operands == (Immediate(0),)
            return self._add(tables.BARRIER, origin, a=self._row_of(operands[0], U32) if is_plain else 0)
        members = self._row_of(Immediate(-1) if "aligned" in step.modifiers or not operands else operands[-1], U32)
        warps = _WARPS_OF_A_PRODUCT if step.opcode == "wgmma" else 1
        return self._add(tables.CONVERGE, origin, a=members, count=warps, immediate=step.opcode == "bar")

    def _test(self, guard: Register | Negated) -> dict[str, int]:
        register = guard.register if isinstance(guard, Negated) else guard
        return {"a": self._row_of(register, PRED), "immediate": isinstance(guard, Negated)}

    def _add_ending(self, block: Block, following: Block | None) -> None:
        place, origin = len(self._ops), Origin(block)
        if block.condition is not None:
            self._add(tables.BRANCH, origin, **self._test(block.condition))
            self._jumps += [(place, "target", block.successors[0]), (place, "next", block.successors[1])]
        elif block.last is not None or not block.successors:
            self._add(tables.STEP if block.last else tables.EXIT, origin)
        elif block.latch_of is not None:
            self._add(tables.LATCH, origin, size=1 + place - self.starts[block.successors[0]])
            self._jumps.append((place, "target", block.successors[0]))
        elif block.successors[0] is not following:
            self._add(tables.JUMP, origin)
            self._jumps.append((place, "target", block.successors[0]))

    def _add_run(self, block: Block, run: list[Instruction]) -> None:
        origin, first = (
            Origin(block, tuple(run), live_after(block) if run[-1] is block.body[-1] and not block.last else -1),
            run[0],
        )
        trace = Trace(*self.flavor)
        written = (
            lower(first, self.analyses, trace) if self.is_compiled and first not in self.analyses.early_uses else None
        )
        if written is None or any(number in written for number in self._copied(trace, written)):
            self._add(tables.STEP, origin)
            return
        rows, drafts = self._place_values(trace, written, first)
        for number, (_, source) in enumerate(trace.values):
            if isinstance(source, Bound):
                self.bindings.setdefault(source, []).append(len(self._ops))
                self._add(tables.BIND, Origin(block, (first,), bound=source), d=rows[number])
        start = len(self._ops)
        if first.guard is not None and drafts:
            self._add(tables.GUARD, origin, **self._test(first.guard))
        for draft in drafts:
            self._add_draft(draft, rows, origin)
        for op in self._ops[start:]:
            op["next"] = len(self._ops)

    @staticmethod
    def _copied(trace: Trace, written: dict[int, Value]) -> list[int]:
        """The registers that an instruction with several results copies as they are."""
        sources = (trace.values[trace.number(value)][1] for value in written.values())
        return [source for source in sources if isinstance(source, int)] if len(written) > 1 else []

    def _place_values(
        self, trace: Trace, written: dict[int, Value], step: Instruction
    ) -> tuple[list[int], list[Draft]]:
        """A result goes straight to its register, unless Python might yet need what that held."""
        results = {number: trace.number(value) for number, value in written.items() if self.flow.used >> number & 1}
        drafts, read, placed = _needed(trace.drafts, set(results.values())), registers_read(step), dict[int, int]()
        for number, value in results.items():
            is_last = bool(drafts) and value in drafts[-1].results and drafts[-1].is_in_place and len(results) == 1
            if trace.values[value][1] is not None or value in placed or (number in read and not is_last):
                value = trace.number(trace.moved(Abstract(np.array([value]), written[number].dtype)))
                drafts.append(trace.drafts[-1])
            placed[value] = self.rows.of_registers[number]
        temporaries, rows = self.rows.temporaries(), []
        made = {value for draft in drafts for value in draft.results}
        for value, (size, source) in enumerate(trace.values):
            if source is None:
                rows.append(placed.get(value) or (next(temporaries[size]) if value in made else 0))
            elif isinstance(source, np.ndarray):
                rows.append(self.rows.constant(source))
            else:
                rows.append(
                    self.rows.of_registers[source] if isinstance(source, int) else self.rows.bound(source, size)
                )
        return rows, drafts

    def _add_draft(self, draft: Draft, rows: list[int], origin: Origin) -> None:
        instruction, is_operation = origin.instructions[0], isinstance(draft.handler, Operation)
        handler = handler_of(draft.handler) if isinstance(draft.handler, Operation) else draft.handler
        assert handler is not None
        zero = self.rows.constant(np.zeros(1, U32))
        operands = dict(zip("abc", [*(rows[value] for value in draft.operands), zero, zero, zero], strict=False))
        op = self._add(tables.HANDLED, origin, is_guarded=instruction.guard is not None, **operands, **draft.fields)
        op["handler"], op["inner_handler"] = (draft.outer_handler or handler).address, handler.address
        op["place"] = self.places.setdefault(instruction.place, len(self.places))
        if draft.listed is None:
            op["d"] = rows[draft.results[0]] if draft.results else 0
        else:
            op["rows"] = 8 * len(self._listed)
            self._listed += [rows[value] for value in (*draft.results, *draft.listed)]
        if not is_operation:
            self.sites.append((len(self._ops) - 1, instruction))

    def linked(self, addresses: Array) -> tuple[Array, Array]:
        """A copy of the micro-ops and of their lists, for a register file whose rows have these addresses."""
        table = np.concatenate(([0], addresses, self.rows.constant_addresses()[::-1]))
        ops, listed = self.ops.copy(), table[self.listed]
        for field in _ROW_FIELDS:
            ops[field] = table[ops[field]]
        ops["rows"] += address_of(listed)
        return ops, listed


def _needed(drafts: list[Draft], results: set[int]) -> list[Draft]:
    """An access to memory is checked even if its result goes unused."""
    kept = []
    for draft in reversed(drafts):
        if not isinstance(draft.handler, Operation) or not results.isdisjoint(draft.results):
            kept.append(draft)
            results.update(draft.operands, draft.listed or ())
    return kept[::-1]
