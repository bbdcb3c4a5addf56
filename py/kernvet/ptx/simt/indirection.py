"""In a proof, an access at an address that depends on data runs once for each place that it could touch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernvet.ptx.cfg.flow import registers_read, registers_written
from kernvet.ptx.memory.region import Region
from kernvet.ptx.parse.syntax import Address, Instruction, Register
from kernvet.ptx.simt.columns import spread
from kernvet.ptx.simt.forks import both_ways
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec import dtypes
from kernvet.spec.dtypes import PRED, S64, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard
from kernvet.values.terms import TYPES, Form, Terms

_AFFINE = (Op.ADD, Op.SUB, Op.MUL, Op.SHIFT_LEFT)
_MAX_PLACES = 4096
_MAX_SELECTS = 16


@dataclass(frozen=True)
class _Link:
    """One step from an index towards the address. `known` is its other operand, in the lanes `index`."""

    op: int
    reads: DType
    result: DType
    index: Array
    known: Array | None = None
    known_is_first: bool = False

    def follow(self, lanes: Lanes, value: Array) -> Array:
        if self.known is None:
            return EXACT.convert(value.view(self.reads), self.result)
        operands = value.view(self.reads), self.known[np.searchsorted(self.index, lanes.index)]
        return EXACT.apply(Op(self.op), *operands[:: -1 if self.known_is_first else 1])


def with_any_address(step: Callable[[Lanes], None], instruction: Instruction, terms: Terms) -> Callable[[Lanes], None]:
    for operand in instruction.operands:
        if isinstance(operand, Address) and isinstance(operand.base, Register):
            step = _Indirection(step, instruction, terms, operand.base, operand.offset)
    return step


@dataclass(frozen=True)
class _Indirection:
    """Which places are tried is a guess from the shape of the address. A hazard demands that there are no others."""

    step: Callable[[Lanes], None]
    instruction: Instruction
    terms: Terms
    register: Register
    offset: int

    def __call__(self, lanes: Lanes) -> None:
        address = self.terms.settle(lanes[self.register.number])
        if isinstance(address, Abstract):
            # The results' rows may hold anything so far.
            for number in registers_written(self.instruction) - registers_read(self.instruction):
                if self.instruction.guard is None:
                    lanes[number] = np.zeros(1, lanes.frame.flow.function.registers[number].dtype)
            self._descend(lanes, spread(self.terms, address, lanes.count), (), 0)
        else:
            self.step(lanes)

    def _descend(self, lanes: Lanes, term: Value, links: tuple[_Link, ...], selects: int) -> bool:
        terms, term = self.terms, self.terms.settle(term)
        if not isinstance(term, Abstract):
            return self._run(lanes, term, links)
        nodes = terms.nodes[term.cells]
        _, kinds = np.unique(nodes[["op", "type", "reads"]], return_inverse=True)
        if kinds.any():
            for kind in range(kinds.max() + 1):
                some = lanes.subset(selection := np.flatnonzero(kinds == kind))
                self._descend(some, term[selection], links, selects)
                some.publish()
            return True
        op, reads, result = int(nodes["op"][0]), TYPES[nodes["reads"][0]], TYPES[nodes["type"][0]]
        a, b, c = (np.array(nodes[field]) for field in "abc")
        if op == Form.SELECT and self._at_listed_values(lanes, term, links):
            return True
        if op == Form.SELECT and selects < _MAX_SELECTS:

            def arm(cells: Array) -> Callable[[Lanes], bool]:
                def run(own: Lanes) -> bool:
                    chosen = Abstract(cells[np.searchsorted(lanes.index, own.index)], term.dtype)
                    return self._descend(own, chosen, links, selects + 1)

                return run

            return both_ways(lanes, Abstract(a, PRED), arm(b), arm(c))
        if op == Form.CONVERT and dtypes.is_integer(reads) and dtypes.is_integer(result):
            return self._descend(lanes, Abstract(a, reads), (_Link(op, reads, result, lanes.index), *links), selects)
        if op in _AFFINE and dtypes.is_integer(reads):
            for free, other, is_first in ((a, b, False), (b, a, True)):
                known = terms.settle(Abstract(other, reads))
                if not isinstance(known, Abstract) and not (is_first and op == Op.SHIFT_LEFT):
                    link = _Link(op, reads, result, lanes.index, known, is_first)
                    return self._descend(lanes, Abstract(free, reads), (link, *links), selects)
        term = term.view(result if dtypes.is_integer(result) else term.dtype)
        return self._at_listed_values(lanes, term, links) or self._enumerate(lanes, term, links)

    def _address(self, lanes: Lanes, value: Array, links: tuple[_Link, ...]) -> Array:
        for link in links:
            value = link.follow(lanes, value)
        return value

    def _run(self, lanes: Lanes, value: Array, links: tuple[_Link, ...]) -> bool:
        own, number = lanes.subset(None), self.register.number
        own[number] = address = self._address(lanes, value, links)
        self.step(own)
        if own[number] is address:
            del own[number]
        own.publish()
        return True

    def _at_listed_values(self, lanes: Lanes, term: Abstract, links: tuple[_Link, ...]) -> bool:
        """If the prover can list the values that each lane's term may take. No hazard is then needed."""
        terms, guard = self.terms, lanes.guard
        guards = terms.cells(np.ones(lanes.count, PRED) if guard is None else guard)
        listed = terms.oracle.values_of(term, guards) if terms.oracle else None
        if listed is None or len(distinct := np.unique(np.concatenate(listed))) > _MAX_PLACES:
            return False
        values, owners = np.concatenate(listed), np.repeat(np.arange(lanes.count), list(map(len, listed)))
        for value in distinct.tolist():
            self._at_value(lanes, owners[values == value], term, value, links)
        return True

    def _enumerate(self, lanes: Lanes, term: Abstract, links: tuple[_Link, ...]) -> bool:
        region, lowest, highest = self._range(lanes, term, links)
        self._require_within(lanes, term, region, lowest, highest)
        for value in range(int(lowest.min()), int(highest.max()) + 1):
            if len(selection := np.flatnonzero((lowest <= value) & (value <= highest))):
                self._at_value(lanes, selection, term, value, links)
        return True

    def _at_value(self, lanes: Lanes, selection: Array, term: Abstract, value: int, links: tuple[_Link, ...]) -> None:
        some, index = lanes.subset(selection), np.array([value]).astype(term.dtype)
        is_here = self.terms.apply(Op.EQ, term[selection], index)
        assert isinstance(is_here, Abstract)
        both_ways(some, is_here, lambda own: self._run(own, index, links), lambda own: True)
        some.publish()

    def _range(self, lanes: Lanes, term: Abstract, links: tuple[_Link, ...]) -> tuple[Region, Array, Array]:
        """The region that the address points into, and by lane the values of the term that keep it there."""
        at_zero, at_one = (
            np.broadcast_to(self._address(lanes, np.array([value], term.dtype), links).astype(S64), lanes.count)
            for value in (0, 1)
        )
        region, stride = lanes.machine.addresses.find(int(at_zero[0]) + self.offset), at_one - at_zero
        remedy = "Fix the values that it comes from with `inputs`, or use smaller sizes."
        if region is None or not stride.all():
            raise Undecided("an address depends on data", str(self.instruction.place), remedy)
        ends = [(end - self.offset - at_zero) / stride for end in (region.base, region.base + region.size - 1)]
        limits = np.iinfo(term.dtype)
        lowest = np.maximum(np.ceil(np.minimum(*ends)), limits.min).astype(S64)
        highest = np.minimum(np.floor(np.maximum(*ends)), float(limits.max)).astype(S64)
        if highest.max() - lowest.min() >= _MAX_PLACES or (lowest > highest).any():
            message = f"an address that depends on data could be almost anywhere in {region.title}"
            raise Undecided(message, str(self.instruction.place), remedy)
        return region, lowest, highest

    def _require_within(self, lanes: Lanes, term: Abstract, region: Region, lowest: Array, highest: Array) -> None:
        terms, machine = self.terms, lanes.machine
        below = terms.apply(Op.LT, term, lowest.astype(term.dtype))
        outside = terms.apply(Op.OR, below, terms.apply(Op.LT, highest.astype(term.dtype), term))
        if (guard := lanes.guard) is not None:
            outside = terms.apply(Op.AND, guard, outside)
        assert isinstance(outside, Abstract)
        is_read = self.instruction.opcode not in ("st", "atom", "red")
        finding = Finding(
            kind=Kind.OUT_OF_BOUNDS_READ if is_read else Kind.OUT_OF_BOUNDS_WRITE,
            message=f"an index that comes from data may lie outside {region.title}",
            sites=[machine.site("read" if is_read else "write", self.instruction, int(lanes.threads[0]))],
        )
        machine.hazards.append(Hazard(outside, finding))
