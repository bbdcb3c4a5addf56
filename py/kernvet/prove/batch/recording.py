"""A program's arithmetic, recorded once and then replayed in any domain, on whole layers of independent operations.

An interpreter pays for each instruction, which a kernel of few threads cannot share among them. A replay pays for each
layer. It rounds everything to nearest and takes no function for approximate, so its bounds are at most the program's.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernvet.frontends.program import Program
from kernvet.prove.batch.grouping import tape_for
from kernvet.prove.batch.tape_loops import LAST_LINK, LINK, MOST_KINDS, NODE_BITS, find_layers, renumber, replay_singles
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, U32, U64, Array, DType
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.dependence import Dependence
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import TESTS, Mode, Op, Rounding
from kernvet.values.outcome import Outcome
from kernvet.values.terms import DIRECTION_SHIFT, TYPES, Form, Terms, as_rows

# In `Bounds` each takes 40 bytes.
_MOST_NODES = 16_000_000
# Both sides of a decision would be run, and the one that is not taken would loosen the bounds.
_REFUSED = np.isin(np.arange(256), [*TESTS, Form.SELECT, Form.UNDEFINED, Form.TIED])
_SINGLES = (Op.ADD, Op.SUB, Op.MUL, Op.FMA)
_AT_ONCE = 1 << 14


class _Layer(NamedTuple):
    """Nodes of one kind, which need only earlier layers."""

    op: int
    dtype: DType
    reads: DType
    start: int
    end: int


class Recording:
    """Of a symbolic run. Raises Undecided if it decides anything by its inputs, or may fault."""

    def __init__(self, terms: Terms, outcome: Outcome, inputs: Collection[str]) -> None:
        roots = [terms.cells(value) for value in outcome.outputs.values()]
        if outcome.faults or outcome.hazards or not set(terms.input_names) <= set(inputs):
            raise Undecided("the program cannot be recorded")
        tape = tape_for(terms, roots, _MOST_NODES, as_links=True)
        if _REFUSED[tape.nodes["op"]].any():
            raise Undecided("the program makes decisions")
        self._names, self._written = terms.input_names, outcome.written
        self._nodes, self._layers, places = _in_layers(tape.nodes)
        self._layers = [layer for layer in self._layers if layer.op != LINK]
        self._factors = {layer: self._factors_of(layer) for layer in self._layers if layer.op == LAST_LINK}
        self._outputs = {
            name: (places[cells].reshape(value.shape), value.dtype)
            for (name, value), cells in zip(outcome.outputs.items(), tape.roots, strict=True)
        }

    def _factors_of(self, layer: _Layer) -> Array:
        """For each side, a row for each dot product."""
        links = [self._nodes[layer.start : layer.end]]
        while (earlier := links[-1]["c"]).max() >= 0:
            if earlier.min() < 0:
                raise Undecided("the program has dot products of several lengths")
            links.append(self._nodes[earlier])
        return np.array([np.stack([link[side] for link in reversed(links)], -1) for side in "ab"])

    def replay(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if isinstance(domain, Dependence):
            return self._all_inputs_used(domain, inputs)
        store = _Bits(len(self._nodes)) if domain is EXACT else _Cells(len(self._nodes), domain)
        for layer in self._layers_for_bits if domain is EXACT else self._layers:
            deadline.check("replaying the arithmetic")
            if layer.op < 0:
                replay_singles(as_rows(self._nodes), layer.start, layer.end, store.cells.view(F32))
                continue
            factors = self._factors.get(layer)
            step = _AT_ONCE if factors is None else max(1, _AT_ONCE // factors.shape[-1])
            for start in range(layer.start, layer.end, step):
                if factors is None:
                    value = self._value(layer, self._nodes[start : min(start + step, layer.end)], store, domain, inputs)
                else:
                    rows, columns = (store.take(side[start - layer.start :][:step], layer.reads) for side in factors)
                    value = domain.matmul(rows[:, None, :], columns[:, :, None]).reshape(-1)
                store.put(start, value)
        return Outcome({name: store.take(*each) for name, each in self._outputs.items()}, self._written)

    def _all_inputs_used(self, domain: Dependence, inputs: Mapping[str, Value]) -> Outcome:
        """With no decisions, the outputs depend on every cell that is still on the tape, whatever its value."""
        for layer in (each for each in self._layers if each.op == Form.INPUT):
            domain.known(self._input(self._nodes[layer.start : layer.end], inputs))
        return Outcome({name: domain.undefined(cells.shape, dtype) for name, (cells, dtype) in self._outputs.items()})

    def _input(self, nodes: Array, inputs: Mapping[str, Value]) -> Value:
        return inputs[self._names[nodes["a"][0]]].reshape(-1)[nodes["b"]]

    @cached_property
    def _layers_for_bits(self) -> list[_Layer]:
        """Each run of layers that the compiled loop can do is one, with a negative op."""
        layers: list[_Layer] = []
        for layer in self._layers:
            if layer.op not in _SINGLES or layer.dtype != F32:
                layers.append(layer)
            else:
                layers.append(layer._replace(op=-1, start=(layers.pop() if layers[-1].op < 0 else layer).start))
        return layers

    def _value(
        self, layer: _Layer, nodes: Array, store: "_Bits | _Cells", domain: Domain, inputs: Mapping[str, Value]
    ) -> Value:
        op, first = layer.op, nodes[0]
        if op == Form.CONSTANT:
            return _constants(nodes, layer.dtype)
        if op == Form.INPUT:
            return self._input(nodes, inputs)
        operands: list[Value] = []
        for field in (each for each in ("a" if op == Form.NARROW else "abc") if first[each] >= 0):
            # `Bounds` knows a constant by its being a plain array, and a common factor by its being one number.
            cells = nodes[field]
            if self._nodes[first[field]]["op"] != Form.CONSTANT:
                operands.append(store.take(cells, layer.reads))
            else:
                is_common = field != "c" and op in (Op.MUL, Op.FMA)
                operands.append(_constants(self._nodes[cells[:1] if is_common else cells], layer.reads))
        if op == Form.CONVERT:
            return domain.convert(operands[0], layer.dtype)
        if op == Form.NARROW:
            direction, mantissa_bits = divmod(int(first["c"]), 1 << DIRECTION_SHIFT)
            return domain.narrow(
                operands[0], int(first["b"]), mantissa_bits, Mode(Rounding(direction or Rounding.NEAREST_EVEN))
            )
        if op == Form.JOIN:
            return domain.join(*operands)
        if op in (Form.LOW_HALF, Form.HIGH_HALF):
            return domain.split(operands[0])[op == Form.HIGH_HALF]
        return domain.apply(Op(op), *operands)


class Replayed(Program):
    """The program itself, where it has no recording or the inputs that were `fixed` have other values."""

    def __init__(self, inner: Program, terms: Terms, outcome: Outcome, fixed: Mapping[str, Array]) -> None:
        self.kernel, self.case = inner.kernel, inner.case
        self._inner, self._terms, self._outcome, self._fixed = inner, terms, outcome, fixed

    @cached_property
    def recording(self) -> Recording | None:
        with contextlib.suppress(Undecided):
            return Recording(self._terms, self._outcome, [each.name for each in self.case.inputs])
        return None

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        if all(inputs[name] is array for name, array in self._fixed.items()) and self.recording:
            return self.recording.replay(domain, inputs, deadline)
        return self._inner.interpret(domain, inputs, deadline)

    def constants(self) -> tuple[float, ...]:
        return self._inner.constants()

    def complex_pairs(self) -> frozenset[str]:
        return self._inner.complex_pairs()


class _Bits:
    def __init__(self, count: int) -> None:
        self.cells = np.empty(count, U64)

    def put(self, start: int, value: Value) -> None:
        self.cells[start : start + value.size] = value.view(dtypes.unsigned_of(value.dtype))

    def take(self, nodes: Array, dtype: DType) -> Value:
        return self.cells.take(nodes).astype(dtypes.unsigned_of(dtype)).view(dtype)


class _Cells:
    def __init__(self, count: int, domain: Domain) -> None:
        self.cells, self._domain = np.empty(count, domain.lift(np.zeros(1, U32)).cells.dtype), domain

    def put(self, start: int, value: Value) -> None:
        self.cells[start : start + value.size] = self._domain.cells(value)

    def take(self, nodes: Array, dtype: DType) -> Value:
        return Abstract(np.asarray(self.cells.take(nodes)), dtype)


def _constants(nodes: Array, dtype: DType) -> Array:
    bits = nodes["a"].astype(U32).astype(U64) | nodes["b"].astype(U32).astype(U64) << np.uint64(32)
    return np.asarray(bits.astype(dtypes.unsigned_of(dtype)).view(dtype))


def _in_layers(nodes: Array) -> tuple[Array, list[_Layer], Array]:
    """The nodes in their new order, and where each has gone."""
    keys, places, ordered = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int32), np.empty_like(nodes)
    if not find_layers(as_rows(nodes), keys, np.empty(MOST_KINDS, np.int64)):
        raise Undecided("the program has too many kinds of operation")
    keys.sort()
    renumber(as_rows(nodes), keys, places, as_rows(ordered))
    return ordered, list(_layers(ordered, keys >> NODE_BITS)), places


def _layers(nodes: Array, keys: Array) -> Iterator[_Layer]:
    starts = np.flatnonzero(np.diff(keys, prepend=-1)).tolist()
    for start, end, first in zip(starts, [*starts[1:], len(nodes)], nodes[starts].tolist(), strict=False):
        yield _Layer(first[0], TYPES[first[1]], TYPES[first[2]], start, end)
