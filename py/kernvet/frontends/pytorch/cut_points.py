"""Splits the equality of two traces into the equality of short segments, by value numbering.

Each state of an allocation gets a number, and the same operator on the same numbers gives the same one in both traces.
Where an operator has only some operands in common with one of the reference's, the others must be proved equal. From
there on they share a number too.
"""

import hashlib
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kernvet.frontends.pytorch.trace import Constant, KernelLaunch, Operator, Step, Tensor, Trace
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.support.errors import Undecided

RESULT = "result"


class Cut(NamedTuple):
    """Two traces with the same inputs, whose `RESULT` must be equal."""

    ours: Trace
    theirs: Trace


class _Numbered(NamedTuple):
    """A step, with the numbers of the allocations that it reads and writes, by address."""

    step: Step
    reads: dict[int, int]
    writes: dict[int, int]


@dataclass
class _Numbers:
    by_key: dict[Hashable, int] = field(default_factory=dict)
    # The values that both traces have and that may be any: a segment starts from these.
    shared: dict[int, Tensor] = field(default_factory=dict)

    def of(self, *key: Hashable) -> int:
        return self.by_key.setdefault(key, len(self.by_key))


def _layout(tensor: Tensor) -> Tensor:
    return tensor._replace(store=0)


def _digest(values: Array) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


class _Side:
    def __init__(self, trace: Trace, numbers: _Numbers) -> None:
        self.trace, self._numbers = trace, numbers
        self.steps: list[_Numbered] = []
        self.now = {
            address: numbers.of("unwritten") if store.initial is None else numbers.of("kept", _digest(store.initial))
            for address, store in trace.stores.items()
        }
        self._at_start = dict(self.now)
        for name, tensor in trace.inputs.items():
            if not self.fills(tensor):
                raise Undecided(f"`{name}` does not fill its allocation")
            self.now[tensor.store] = numbers.of("input", name, _layout(tensor))
            numbers.shared[self.now[tensor.store]] = tensor

    def fills(self, tensor: Tensor) -> bool:
        axes = sorted((step, length) for step, length in zip(tensor.strides, tensor.shape, strict=True) if length > 1)
        is_dense = all(step == math.prod(length for _, length in axes[:at]) for at, (step, _) in enumerate(axes))
        store = self.trace.stores.get(tensor.store)
        return is_dense and store is not None and math.prod(tensor.shape) * tensor.dtype.itemsize == store.size

    def take(self, step: Step) -> None:
        match step:
            case Operator(text, takes, gives):
                reads = {each.store: self._number(each) for each in takes if each}
                self._write(
                    step, reads, gives, (text, *(each and (reads[each.store], _layout(each)) for each in takes))
                )
            case Constant(tensor, values):
                self._write(step, {}, (tensor,), _digest(values))
            case KernelLaunch():
                reads = {address: self.now[address] for address in step.names}
                writes = {address: self._numbers.of(object()) for address in step.written}
                self.steps.append(_Numbered(step, reads, writes))
                self.now |= writes
            case _:
                raise Undecided("the host depends on data")

    def _number(self, tensor: Tensor) -> int:
        if tensor.store not in self.now:
            raise Undecided("a tensor is empty")
        return self.now[tensor.store]

    def _write(self, step: Step, reads: dict[int, int], gives: tuple[Tensor, ...], key: Hashable) -> None:
        writes = {}
        for at, tensor in enumerate(each for each in gives if math.prod(each.shape)):
            rest = None if self.fills(tensor) else self._number(tensor)
            if rest is not None:
                reads.setdefault(tensor.store, rest)
            self.now[tensor.store] = writes[tensor.store] = self._numbers.of(key, at, _layout(tensor), rest)
        self.steps.append(_Numbered(step, reads, writes))

    def segment(self, result: Tensor, number: int) -> Trace:
        """The steps that lead from shared values to this one."""
        shared, needed, steps = self._numbers.shared, {(result.store, number)}, list[_Numbered]()
        for each in reversed(self.steps):
            if any(write in needed and write[1] not in shared for write in each.writes.items()):
                needed = needed - set(each.writes.items()) | set(each.reads.items())
                steps.insert(0, each)
        state = dict(needed)
        starts = {value: address for address, value in needed if value in shared}
        if any(value != self._at_start[address] and starts.get(value) != address for address, value in needed):
            raise Undecided("a value is in two allocations")
        for each in steps:
            if not each.reads.items() <= state.items():
                raise Undecided("an allocation is needed in two states")
            state |= each.writes
        if state[result.store] != number:
            raise Undecided("an allocation is needed in two states")
        stores = {address: self.trace.stores[address] for address in state}
        inputs = {f"shared{value}": shared[value]._replace(store=address) for value, address in starts.items()}
        return Trace(stores, [each.step for each in steps], inputs, {RESULT: result})


def cuts(ours: Trace, theirs: Trace, case: Case) -> list[Cut]:
    """If each is equal for all values of its inputs, so are the traces. Raises Undecided if they cannot be split."""
    if ours.obstacle or theirs.obstacle or ours.scalars:
        raise Undecided("a trace does not tell all that happens")
    numbers = _Numbers()
    own, other = _Side(ours, numbers), _Side(theirs, numbers)
    for step in theirs.steps:
        other.take(step)
    unchanged = {each.name: own.now[ours.inputs[each.name].store] for each in case.inputs if each not in case.outputs}
    found = list(_sweep(own, other, numbers))
    for buffer in case.outputs:
        wanted = theirs.outputs[buffer.name]
        found += _equate(own, other, numbers, ours.outputs[buffer.name], wanted, other.now.get(wanted.store, -1))
    if any(own.now[ours.inputs[name].store] != number for name, number in unchanged.items()):
        raise Undecided("an input is written to")
    covered = {id(step) for cut in found for step in cut.ours.steps}
    if any(isinstance(step, KernelLaunch) and id(step) not in covered for step in ours.steps):
        raise Undecided("a launch lies in no segment, so nothing would check it")
    return found


def _sweep(own: _Side, other: _Side, numbers: _Numbers) -> Iterator[Cut]:
    theirs = {number for each in other.steps for number in each.writes.values()}
    unmatched = [each for each in other.steps if isinstance(each.step, Operator)]
    for step in own.trace.steps:
        if isinstance(step, Operator) and (partner := _partner(step, own, unmatched)):
            assert isinstance(partner.step, Operator)
            unmatched[:] = [each for each in unmatched if each is not partner]
            for tensor, wanted in zip(step.takes, partner.step.takes, strict=True):
                if tensor and wanted:
                    yield from _equate(own, other, numbers, tensor, wanted, partner.reads[wanted.store])
        own.take(step)
        # What follows from constants alone stays in its segment, which may rely on its values.
        if isinstance(step, Operator) and not numbers.shared.keys().isdisjoint(own.steps[-1].reads.values()):
            results = {own.now[each.store]: each for each in step.gives if own.fills(each)}
            numbers.shared |= {number: each for number, each in results.items() if number in theirs}


def _partner(step: Operator, own: _Side, unmatched: list[_Numbered]) -> _Numbered | None:
    """The reference's operator that has the most operands in common with it, such as a layer's weights."""

    def common(other: _Numbered) -> int:
        assert isinstance(other.step, Operator)
        if other.step.hlo != step.hlo:
            return 0
        pairs = [(a, b) for a, b in zip(step.takes, other.step.takes, strict=True) if a and b]
        same = [own.now.get(a.store) == other.reads[b.store] for a, b in pairs]
        fits = (
            _layout(a) == _layout(b) and (is_same or own.fills(a)) for (a, b), is_same in zip(pairs, same, strict=True)
        )
        return sum(same) * all(fits)

    best = max(unmatched, key=common, default=None)
    return best if best and common(best) else None


def _equate(own: _Side, other: _Side, numbers: _Numbers, tensor: Tensor, wanted: Tensor, number: int) -> list[Cut]:
    is_alike = _layout(tensor) == _layout(wanted)
    if is_alike and own.now.get(tensor.store) == number:
        return []
    if tensor.store not in own.now or (tensor.dtype, tensor.shape) != (wanted.dtype, wanted.shape):
        raise Undecided("the results are empty, or of different types")
    cut = Cut(own.segment(tensor, own.now[tensor.store]), other.segment(wanted, number))
    if is_alike and own.fills(tensor) and other.fills(wanted):
        own.now[tensor.store], numbers.shared[number] = number, wanted
    return [cut]
