"""Kernels launched one after another over the same memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kernvet.frontends.program import Composite, Launcher, Program
from kernvet.frontends.scalar_classes import Classes, passed_on
from kernvet.frontends.sequence import dependent_launch
from kernvet.frontends.sequence.steps import Launch, Slot, launches, slot_of
from kernvet.spec.case import Buffer, Case, Role, Scalar
from kernvet.spec.cell_maps import cell_map
from kernvet.spec.dtypes import PRED, Array
from kernvet.spec.folding import MAX_DENSE_CELLS
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import KernvetError, Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.exact import Exact
from kernvet.values.outcome import Hazard, Outcome

# In every float format: NaN, a huge number and a hugely negative one.
_GARBAGE_BYTES = (0xFF, 0x7B, 0xFB)
_NEVER = -1


@dataclass
class _Store:
    """One allocation, as its cells in a row."""

    value: Value
    is_initialized: bool
    # For each cell, the last launch to write it.
    writers: Array

    @property
    def defined(self) -> Array:
        return np.asarray((self.writers != _NEVER) | self.is_initialized)


@dataclass(frozen=True)
class _Exposure:
    """Cells that a launch was given before anything had written them."""

    position: int
    slot: Slot
    cells: Array
    inputs: Mapping[str, Value]


@dataclass
class _Run:
    outcome: Outcome = field(default_factory=Outcome)
    exposures: list[_Exposure] = field(default_factory=list)

    @property
    def result(self) -> list[object]:
        outcome = self.outcome
        return [[fault.kind for fault in outcome.faults], *(np.asarray(v).tobytes() for v in outcome.outputs.values())]


# Cells of allocations to start as garbage, and the byte to fill them with.
_Garbage = tuple[Sequence[tuple[str, Array]], int]


class SequenceProgram(Composite):
    def __init__(self, kernel: Kernel, case: Case, steps: Sequence[Launch]) -> None:
        self.kernel = kernel
        self.case = case
        self._launches = steps
        self._outputs = {buffer.name: slot_of(buffer, buffer, case) for buffer in case.outputs}

    @property
    def parts(self) -> tuple[Program, ...]:
        return tuple(each.program for each in self._launches)

    def specialized_scalars(self) -> frozenset[str]:
        return frozenset(
            step.scalars[name][0] for step in self._launches for name in step.program.specialized_scalars()
        )

    def specialized(self, classes: Classes) -> Program:
        steps = [replace(s, program=s.program.specialized(passed_on(classes, s.scalars))) for s in self._launches]
        return SequenceProgram(self.kernel, self.case, steps) if self.specialized_scalars() else self

    def run(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> Outcome:
        first = self._once(domain, inputs, launch)
        # In the other domains such cells are simply undefined.
        if first.exposures and isinstance(domain, Exact):
            first.outcome.faults[:0] = self._confirm(first, domain, inputs, launch)
        return first.outcome

    def _once(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher, garbage: _Garbage = ((), 0)) -> _Run:
        stores = {each.name: _fresh(domain, each, inputs, garbage) for each in self.case.buffers if not each.aliases}
        run, outcomes = _Run(), []
        for position, step in enumerate(self._launches):
            given = {name: _scalar(domain, inputs[source], scalar) for name, (source, scalar) in step.scalars.items()}
            for slot in step.slots:
                store = stores[slot.store]
                if slot.buffer.is_input:
                    given[slot.buffer.name] = store.value[slot.cells].reshape(slot.buffer.shape)
                    if len(unwritten := slot.cells[~store.defined[slot.cells]]):
                        run.exposures.append(_Exposure(position, slot, unwritten, given))
            outcome = launch(step.program, given)
            if position and dependent_launch.starts_early(step.program) and domain.judges_order:
                pending = [
                    s.buffer.name for s in step.slots if (stores[s.store].writers[s.cells] == position - 1).any()
                ]
                early = dependent_launch.early_accesses(step.program, pending, domain, given, launch)
                outcome.faults += early.faults
                outcome.hazards += early.hazards
            outcomes.append(outcome)
            run.outcome.faults += [step.placed(fault) for fault in outcome.faults]
            run.outcome.hazards += [Hazard(each.condition, step.placed(each.fault)) for each in outcome.hazards]
            run.outcome.assumptions += outcome.assumptions
            if outcome.faults:
                return run
            for slot in step.slots:
                if slot.buffer.is_output:
                    _store(domain, stores[slot.store], slot, outcome, position)
        self._collect(run.outcome, stores, outcomes)
        return run

    def _collect(self, outcome: Outcome, stores: Mapping[str, _Store], outcomes: Sequence[Outcome]) -> None:
        def writer(name: str, flat_index: int) -> Site | None:
            slot = self._outputs[name]
            cell = slot.cells[flat_index]
            position = int(stores[slot.store].writers[cell])
            # With no writer, the last launch that could have been it says where to look.
            for step, done in reversed(list(zip(self._launches, outcomes, strict=True))):
                for theirs in step.slots if position in (_NEVER, step.position) else ():
                    if theirs.store == slot.store and theirs.buffer.is_output and cell in theirs.cells:
                        return done.writer(theirs.buffer.name, int(np.argmax(theirs.cells == cell)))
            return None

        outcome.writer = writer
        for name, slot in self._outputs.items():
            buffer, store = slot.buffer, stores[slot.store]
            outcome.outputs[name] = store.value[slot.cells].reshape(buffer.shape)
            written = outcome.written[name] = (store.writers[slot.cells] != _NEVER).reshape(buffer.shape)
            if buffer.role == Role.OUT and buffer.fill is None and not buffer.partial and not written.all():
                first = int(np.argmin(written))
                count = f"{written.size - np.count_nonzero(written):,} of {written.size:,} cells"
                finding = _at_cell(Kind.UNWRITTEN_OUTPUT, buffer, first, f"is written by no step ({count} are not)")
                finding.cells.CopyFrom(cell_map(~written))
                finding.sites.extend(filter(None, [writer(name, first)]))
                outcome.faults.append(finding)

    def _confirm(self, first: _Run, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> list[Finding]:
        """Reading such cells is harmless unless garbage in them changes the result."""

        def matters(cells: Sequence[tuple[str, Array]], byte: int) -> bool:
            return self._once(domain, inputs, launch, (cells, byte)).result != first.result

        everything = [(each.slot.store, each.cells) for each in first.exposures]
        byte = next((byte for byte in _GARBAGE_BYTES if matters(everything, byte)), None)
        # On a device, results may change from run to run by themselves.
        if byte is None or matters((), 0):
            return []
        confirmed = next(
            (each for each, alone in zip(first.exposures, everything, strict=True) if matters([alone], byte)),
            first.exposures[0],
        )
        store, cells = confirmed.slot.store, confirmed.cells
        while len(cells) > 1:
            half = len(cells) // 2
            cells = cells[:half] if matters([(store, cells[:half])], byte) else cells[half:]
        exposed = [each for each in first.exposures if each.slot.store == store and cells[0] in each.cells]
        reads = ((each, _read_site(self._launches[each.position], each, cells[0], launch)) for each in exposed)
        reader, site = next(((each, site) for each, site in reads if site is not None), (exposed[-1], None))
        buffer = next(buffer for buffer in self.case.buffers if buffer.name == store)
        finding = _at_cell(Kind.UNINITIALIZED_READ, buffer, int(cells[0]), "is read before any step has written it")
        finding.sites.extend([site] if site else [])
        finding.details.append(f"in {self._launches[reader.position].title}")
        finding.details.append(f"If the caller clears {store} first, declare it with a fill such as `= 0`.")
        return [finding]


def load(kernel: Kernel, case: Case) -> SequenceProgram:
    for buffer in case.buffers:
        if buffer.size > MAX_DENSE_CELLS:
            remedy = "Use smaller sizes, or declare with `strides` just the cells that the steps use."
            raise Undecided(f"`{buffer.name}` has {buffer.size:,} cells, too many for a sequence", remedy=remedy)
    return SequenceProgram(kernel, case, launches(kernel, case))


def _fresh(domain: Domain, buffer: Buffer, inputs: Mapping[str, Value], garbage: _Garbage) -> _Store:
    value: Value
    if buffer.is_input:
        value = inputs[buffer.name].reshape(buffer.size)
    elif buffer.fill is not None:
        value = np.full(buffer.size, buffer.fill, buffer.dtype)
    elif isinstance(domain, Exact):
        value, (poisoned, byte) = np.zeros(buffer.size, buffer.dtype), garbage
        cell = True if buffer.dtype == PRED else np.full(buffer.dtype.itemsize, byte, np.uint8).view(buffer.dtype)
        for name, cells in poisoned:
            if name == buffer.name:
                value[cells] = cell
    else:
        value = domain.undefined((buffer.size,), buffer.dtype)
    return _Store(value, buffer.is_input or buffer.fill is not None, np.full(buffer.size, _NEVER))


def _scalar(domain: Domain, value: Value, scalar: Scalar) -> Value:
    return value if value.dtype == scalar.dtype else domain.convert(value, scalar.dtype)


def _store(domain: Domain, store: _Store, slot: Slot, outcome: Outcome, position: int) -> None:
    def put(where: Array, held: Array, new: Array) -> Array:
        result = np.array(held)
        result[where] = new
        return result

    buffer = slot.buffer
    written = np.broadcast_to(outcome.written.get(buffer.name, True), buffer.shape).reshape(-1)
    value = outcome.outputs[buffer.name].reshape(buffer.size)[written]
    store.value = domain.rearrange(partial(put, slot.cells[written]), store.value, value)
    store.writers[slot.cells[written]] = position


def _at_cell(kind: Kind, buffer: Buffer, flat_index: int, predicate: str) -> Finding:
    index = [int(coordinate) for coordinate in np.unravel_index(flat_index, buffer.shape)] if buffer.shape else []
    return Finding(kind=kind, message=f"{buffer.name}{index} {predicate}", buffer=buffer.name, index=index)


def _read_site(step: Launch, exposure: _Exposure, cell: int, launch: Launcher) -> Site | None:
    """With the buffer cut short before the cell, the launch names the read as one out of bounds."""
    buffer, length = exposure.slot.buffer, int(np.argmax(exposure.slot.cells == cell))
    if buffer.strides is not None:
        return None
    shorter = exposure.inputs[buffer.name].reshape(buffer.size)[:length]
    try:
        faults = launch(step.taking(replace(buffer, shape=(length,))), {**exposure.inputs, buffer.name: shorter}).faults
    except KernvetError:
        return None
    accesses = (Kind.OUT_OF_BOUNDS_READ, Kind.OUT_OF_BOUNDS_WRITE)  # An atomic is both.
    return next((site for f in faults if f.kind in accesses and f.buffer == buffer.name for site in f.sites), None)
