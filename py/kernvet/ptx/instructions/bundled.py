"""Runs a bundle as one instruction, on its members' operands laid end to end. Anything unusual, they do alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernvet.ptx.bundles import Bundle
from kernvet.ptx.cfg.flow import Flow
from kernvet.ptx.instructions import decode
from kernvet.ptx.instructions.decoder import Step, predicate
from kernvet.ptx.parse.syntax import Address, Group, Immediate, Negated, Operand, Register, encode
from kernvet.ptx.simt.lanes import Lanes, MustRunAlone
from kernvet.spec.dtypes import S32, S64, U64, Array
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.terms import Terms

_ADDRESS = Register(0, "the addresses of a bundle", U64)
_MOST_FAILURES_IN_A_ROW = 8

# One operand's register in each member.
_Column = tuple[int, ...]


def decode_bundle(members: Bundle, flow: Flow, domain: Domain) -> Step:
    if len(members) == 1:
        return decode(members[0], flow, domain)
    return (_Loads if members[0].opcode == "ld" else _Arithmetic)(members, flow, domain)


def _gather(lanes: Lanes, column: _Column) -> Value:
    """[member, lane], with one lane if each member's value is the same in all."""
    values = [lanes[number] for number in column]
    first, dtype = values[0], values[0].dtype
    # Side by side, a known value would have to be lifted, and would stay abstract.
    if len(set(map(type, values))) > 1:
        raise MustRunAlone
    if isinstance(first, Abstract):
        arrays = [value.cells for value in values]  # type: ignore[union-attr]
    else:
        arrays = [value if value.dtype is dtype else value.view(dtype) for value in values]
    if len(set(map(len, arrays))) > 1:
        raise MustRunAlone
    joined = np.concatenate(arrays).reshape(len(column), -1)
    return Abstract(joined, dtype) if isinstance(first, Abstract) else joined


def _flat(value: Value, shape: tuple[int, int]) -> Value:
    if value.shape == shape or value.size == 1:
        return value.reshape(-1)
    source = value.cells if isinstance(value, Abstract) else value
    cells = np.empty(shape, source.dtype)
    cells[...] = source
    return Abstract(cells.reshape(-1), value.dtype) if isinstance(value, Abstract) else cells.reshape(-1)


class _Arithmetic:
    """The template is the first member, with a register of its own for each column."""

    def __init__(self, members: Bundle, flow: Flow, domain: Domain) -> None:
        self._members = members
        self._flow = flow
        self._domain = domain
        self._sources: dict[_Column, Register] = {}
        self._numbers: dict[int, Array] = {}
        self._results: dict[_Column, Register] = {}
        self._failures = 0
        self._places = domain.number_places([each.place for each in members]) if isinstance(domain, Terms) else None
        result, *sources = zip(*(member.operands for member in members), strict=True)
        operands = [self._stand_in(result, self._results), *(self._stand_in(each, self._sources) for each in sources)]
        try:
            self._template = decode(replace(members[0], operands=tuple(operands), guard=None), flow, domain)
        except (InputError, Unsupported):
            self._failures = _MOST_FAILURES_IN_A_ROW

    def __call__(self, lanes: Lanes) -> None:
        if self._failures < _MOST_FAILURES_IN_A_ROW:
            try:
                self._run_together(lanes)
            except MustRunAlone:
                self._failures += 1
            else:
                self._failures = 0
                return
        for member, step in zip(self._members, self._steps, strict=True):
            self._domain.place = member.place
            step(lanes)

    @cached_property
    def _steps(self) -> list[Step]:
        return [decode(member, self._flow, self._domain) for member in self._members]

    def _stand_in(self, operands: Sequence[Operand], registers: dict[_Column, Register]) -> Operand:
        first, number = operands[0], 1 + len(self._sources) + len(self._numbers) + len(self._results)
        if isinstance(first, Group):
            columns = zip(*(each.items for each in operands if isinstance(each, Group)), strict=True)
            return Group(tuple(self._stand_in(column, registers) for column in columns))
        if isinstance(first, Address):
            return Address(_ADDRESS, 0)
        if isinstance(first, Negated):
            inner = self._stand_in([each.register for each in operands if isinstance(each, Negated)], registers)
            assert isinstance(inner, Register)
            return Negated(inner)
        if isinstance(first, Register):
            column = tuple(each.number for each in operands if isinstance(each, Register))
            return registers.setdefault(column, replace(first, number=number))
        if not isinstance(first, Immediate) or not isinstance(first.value, int) or len(set(operands)) == 1:
            return first
        self._numbers[number] = np.stack([encode(each, U64) for each in operands if isinstance(each, Immediate)])
        return Register(number, "the numbers of a bundle", U64)

    def _run_together(self, lanes: Lanes) -> None:
        operands: dict[int, Value] = dict(self._numbers)
        for column, register in self._sources.items():
            is_shared = column.count(column[0]) == len(column)
            operands[register.number] = lanes[column[0]].reshape((1, -1)) if is_shared else _gather(lanes, column)
        self._run_template(lanes, operands, max((value.shape[1] for value in operands.values()), default=1))

    def _run_template(self, lanes: Lanes, operands: dict[int, Value], width: int) -> None:
        domain, count = self._domain, len(self._members)
        together = lanes.side_by_side(self._members, width)
        try:
            for number, value in operands.items():
                together[number] = _flat(value, (count, width))
            if isinstance(domain, Terms):
                domain.bundle_places = self._places
            self._template(together)
            for column, register in self._results.items():
                value = together[register.number]
                parts = [value] * count if value.size == 1 else domain.rows(value.reshape((count, -1)))
                lanes.update(zip(column, parts, strict=True))
        finally:
            together.clear()
            if isinstance(domain, Terms):
                domain.bundle_places = None


class _Loads(_Arithmetic):
    """Loads that turn out to read several regions are split, for good, into a bundle for each."""

    def __init__(self, members: Bundle, flow: Flow, domain: Domain) -> None:
        super().__init__(members, flow, domain)
        addresses = [operand for member in members if isinstance(operand := member.operands[1], Address)]
        self._bases = tuple(each.base.number for each in addresses if isinstance(each.base, Register))
        self._has_one_base = len(set(self._bases)) == 1
        self._offsets = np.array([[each.offset] for each in addresses], S64)
        self._guards = list(dict.fromkeys(member.guard for member in members if member.guard))
        self._parts: list[tuple[Bundle, Step]] = []

    def _run_together(self, lanes: Lanes) -> None:
        if not self._parts:
            addresses, find = self._addresses(lanes), lanes.machine.addresses.find
            firsts = addresses[:, 0].tolist()
            if (region := find(min(firsts))) is None:
                raise MustRunAlone
            if region is find(max(firsts)):
                is_uniform = addresses.shape[1] == 1 and region.is_read_only and lanes.machine.path is None
                self._run_template(lanes, {_ADDRESS.number: addresses}, 1 if is_uniform else lanes.count)
                return
            self._split(list(map(find, firsts)))
        for members, step in self._parts:
            self._domain.place = members[0].place
            step(lanes)

    def _addresses(self, lanes: Lanes) -> Array:
        for guard in self._guards:
            if isinstance(holds := predicate(lanes, guard), Abstract) or not holds.all():
                raise MustRunAlone
        try:
            bases = lanes[self._bases[0]] if self._has_one_base else _gather(lanes, self._bases)
        except MustRunAlone:
            if len(set(self._bases)) < len(self._bases):
                self._split(self._bases)
            raise
        if isinstance(bases, Abstract):
            raise MustRunAlone
        return np.asarray(bases.view(S32 if bases.dtype.itemsize == S32.itemsize else S64) + self._offsets)

    def _split(self, labels: Sequence[object]) -> None:
        for label in dict.fromkeys(labels):
            members = [member for member, own in zip(self._members, labels, strict=True) if own == label]
            self._parts.append((members, decode_bundle(members, self._flow, self._domain)))
