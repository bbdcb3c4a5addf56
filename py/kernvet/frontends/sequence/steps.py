"""Lays each step of a sequence over the sequence's buffers and scalars."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kernvet.frontends import loading
from kernvet.frontends.pairing import sizes_for
from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.spec import dtypes
from kernvet.spec.arguments import parse_arguments, walk
from kernvet.spec.case import ONLY_CASE, Buffer, Case, Null, Role, Scalar, leaves, with_leaves
from kernvet.spec.dtypes import Array
from kernvet.spec.evaluate import evaluate, placed
from kernvet.spec.expressions import names_in, parse
from kernvet.spec.kernel import Kernel, Language, Step
from kernvet.spec.parameters import scalar_value, with_fixed_scalars
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.sizes import case_at
from kernvet.support.errors import InputError, Unsupported
from kernvet.support.text import suggest

Leaf = Buffer | Scalar | Null

# These return their outputs whole, and see no memory.


@dataclass(frozen=True)
class Slot:
    """A buffer, the allocation of the sequence that it lies in, and which of that one's cells are its own."""

    buffer: Buffer
    store: str
    cells: Array


@dataclass(frozen=True)
class Launch:
    position: int
    title: str
    program: Program
    slots: tuple[Slot, ...]
    # For each free scalar of the step: the sequence's name for it.
    scalars: Mapping[str, tuple[str, Scalar]]
    # The step's name for a buffer -> the sequence's.
    names: Mapping[str, str]

    def placed(self, fault: Finding) -> Finding:
        finding = Finding()
        finding.CopyFrom(fault)
        finding.buffer = self.names.get(fault.buffer, fault.buffer)
        renamed = f", whose {fault.buffer} is {finding.buffer}" if finding.buffer != fault.buffer else ""
        finding.details.append(f"in {self.title}{renamed}")
        return finding

    def taking(self, buffer: Buffer) -> Program:
        """The same launch, with another buffer in place of the one of that name."""
        if runs_on_xla(self.program.kernel):
            raise Unsupported("its shapes are part of the program", self.title)
        case = with_leaves(self.program.case, lambda leaf: buffer if leaf.name == buffer.name else leaf)
        return loading.load(self.program.kernel, case, fold=False)


def launches(kernel: Kernel, case: Case) -> list[Launch]:
    return [_Binder(kernel, case, step, position).launch() for position, step in enumerate(kernel.steps)]


def slot_of(buffer: Buffer, ours: Buffer, case: Case) -> Slot:
    """Strides and offsets count from the start of the allocation, in a step as in the sequence."""
    store = next(each for each in case.buffers if each.name == (ours.aliases or ours.name))
    if buffer.dtype != store.dtype:
        types = (dtypes.name_of(each.dtype) for each in (buffer, store))
        message = f"`{buffer.name}` is {next(types)}, but the sequence's `{store.name}` is {next(types)}"
        raise InputError(message, remedy="Give both the same type.")
    wanted, held = _addresses(buffer), _addresses(store)
    order = np.argsort(held)
    found = np.searchsorted(held, wanted, sorter=order)
    if (found == len(held)).any() or (held[order[found]] != wanted).any():
        message = (
            f"`{buffer.name}`{list(buffer.shape)} has cells outside the sequence's `{store.name}`{list(store.shape)}"
        )
        raise InputError(message, remedy='Check both shapes. To give the step other sizes, write "bind": {"n": "..."}.')
    return Slot(buffer, store.name, order[found])


def _addresses(buffer: Buffer) -> Array:
    addresses = np.array([buffer.offset])
    for length, step in zip(buffer.shape, buffer.steps, strict=True):
        addresses = np.add.outer(addresses, step * np.arange(length)).ravel()
    return addresses


class _Binder:
    def __init__(self, sequence: Kernel, case: Case, step: Step, position: int) -> None:
        self._case, self._bind, self._position = case, step.bind, position
        self._kernel = loading.configured(step.kernel)
        self._title = f"step {position + 1} ({step.kernel.name})"
        self._place = f"{sequence.name}: {self._title}"
        self._ours = {leaf.name: leaf for leaf in leaves(case.parameters)}
        self._scope = with_fixed_scalars(parse_arguments(sequence.args or ()), case.sizes, case.name)
        self._arguments = {each.name: each for each in walk(parse_arguments(step.kernel.args or ()))}
        self._size_names: set[str] = set()

    def launch(self) -> Launch:
        with placed(self._place, case="" if self._case.name == ONLY_CASE else self._case.name):
            case = self._declared()
            names = [*(leaf.name for leaf in leaves(case.parameters)), *self._size_names]
            for name in self._bind:
                if name not in names:
                    raise InputError(f"`bind` names `{name}`, which this step lacks", remedy=suggest(name, names))
            case = with_leaves(case, self._adopt)
            partners = {buffer.name: ours for buffer in case.buffers if (ours := self._buffer_for(buffer))}
            slots = [slot_of(each, partners[each.name], self._case) for each in case.buffers if each.name in partners]
            if not runs_on_xla(self._kernel):
                slots = _with_aliases([_sharing(slot) for slot in slots], self._place)
            final = {slot.buffer.name: slot.buffer for slot in slots}
            case = with_leaves(case, lambda leaf: final.get(leaf.name, leaf))
        scalars = {s.name: (self._bind.get(s.name, s.name), s) for s in case.scalars if s.value is None}
        renamed = {name: ours.name for name, ours in partners.items()}
        return Launch(
            self._position, self._title, loading.load(self._kernel, case, fold=False), tuple(slots), scalars, renamed
        )

    def _declared(self) -> Case:
        """The step's own arguments and launch, at the sequence's sizes."""
        kernel = self._kernel
        if kernel.language is Language.HLO and not kernel.srcs:
            return loading.load(kernel, Case(ONLY_CASE, ())).case
        if kernel.args is None:
            raise InputError("a step needs `args`, or one `src`", remedy="Declare it as a kernel that can run alone.")
        texts = [*kernel.grid, *kernel.block, *kernel.cluster, *kernel.let.values(), *kernel.constants.values()]
        trees = [parse(text) for text in texts if not text.isidentifier()]
        for each in self._arguments.values():
            trees += [each.type, *each.shape, *(each.strides or ()), each.offset, each.value or each.offset]
        used = {name for tree in trees for name in names_in(tree)} | {text for text in texts if text.isidentifier()}
        declared = {name for grid in (*kernel.sizes, *kernel.configs) for name in grid}
        # A fixed scalar's name may stand for it in shapes, or be the size that sets it.
        set_by_size = {name for name, each in self._arguments.items() if each.value and name in names_in(each.value)}
        self._size_names = declared | set_by_size | (used - self._arguments.keys())
        bound = {
            name: evaluate(parse(text), self._scope) for name, text in self._bind.items() if name in self._size_names
        }
        kernel = self._kernel = replace(
            kernel, let={name: text for name, text in kernel.let.items() if name not in bound}
        )
        return case_at(kernel, sizes_for(kernel, {**self._case.sizes, **bound}))

    def _adopt(self, theirs: Leaf) -> Leaf:
        """The step's parameter, with the sequence's scalar or null pointer in it."""
        text = self._bind.get(theirs.name, theirs.name)
        ours = self._ours.get(text)
        if not isinstance(theirs, Scalar):
            return Null(theirs.name) if isinstance(ours, Null) else theirs
        written = self._arguments[theirs.name].value
        follows_sizes = written is not None and not self._size_names.isdisjoint(names_in(written))
        if follows_sizes and (theirs.name not in self._bind or theirs.name in self._size_names):
            return theirs
        if isinstance(ours, Scalar):
            return replace(theirs, value=ours.value and scalar_value(parse(repr(ours.value)), theirs.dtype, {}))
        if theirs.name in self._bind or (theirs.value is None and theirs.name in self._scope):
            return replace(theirs, value=scalar_value(parse(text), theirs.dtype, self._scope))
        if theirs.value is None:
            remedy = f'Add it to the sequence\'s `args`, or write "bind": {{"{theirs.name}": "A NAME OR A VALUE"}}.'
            raise InputError(f"the scalar `{theirs.name}` has no value", remedy=remedy)
        return theirs

    def _buffer_for(self, theirs: Buffer) -> Buffer | None:
        """None for scratch that the step keeps to itself."""
        name = self._bind.get(theirs.name, theirs.name)
        ours = self._ours.get(name)
        if ours is None and theirs.role == Role.SCRATCH and theirs.name not in self._bind:
            return None
        if not isinstance(ours, Buffer):
            buffers = ", ".join(buffer.name for buffer in self._case.buffers)
            remedy = f'Add it to `args`, as `scratch` if need be, or "bind" `{theirs.name}` to one of {buffers}.'
            raise InputError(f"the sequence has no buffer `{name}`", remedy=remedy)
        if ours.role == Role.IN and theirs.role != Role.IN:
            remedy = f"Declare the sequence's `{name}` as `inout`."
            raise InputError(f"this step writes `{theirs.name}`, but the sequence's `{name}` is `in`", remedy=remedy)
        return ours


def _sharing(slot: Slot) -> Slot:
    """Nothing is filled or cleared between launches: a step finds in memory what the earlier ones left."""
    buffer = replace(slot.buffer, aliases=None)
    if buffer.role == Role.SCRATCH or buffer.fill is not None or buffer.partial:
        buffer = replace(buffer, role=Role.INOUT, fill=None, partial=False)
    return replace(slot, buffer=buffer)


def _with_aliases(slots: list[Slot], place: str) -> list[Slot]:
    """Two pointers to the same cells make the launch an in-place call, with its races."""
    result: dict[str, Slot] = {}
    for slot in sorted(slots, key=lambda slot: (not slot.buffer.is_input, -len(slot.cells))):
        for other in result.values():
            is_written = slot.buffer.is_output or other.buffer.is_output
            if other.store != slot.store or other.buffer.aliases or not is_written:
                continue
            inside = np.isin(slot.cells, other.cells)
            if inside.all() and other.buffer.is_input:
                slot = replace(slot, buffer=replace(slot.buffer, aliases=other.buffer.name))
            elif inside.any():
                message = (
                    f"`{slot.buffer.name}` and `{other.buffer.name}` overlap, and neither is an input that holds both"
                )
                raise Unsupported(message, place)
        result[slot.buffer.name] = slot
    return list(result.values())
