"""Replays a trace in a domain of bounds or terms."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from kernvet import hlo, ptx
from kernvet.frontends.ptx import routines
from kernvet.frontends.pytorch.request import GRADIENT
from kernvet.frontends.pytorch.trace import (
    KEEPS_STATE,
    Branch,
    Constant,
    HostRead,
    IndexRange,
    KernelLaunch,
    Operator,
    Step,
    Tensor,
    Trace,
)
from kernvet.hlo import tensors
from kernvet.ptx.memory.region import Owner, Region, WasWritten
from kernvet.ptx.parse.syntax import Variable
from kernvet.ptx.simt.live import Live, LiveOutcome, Mapped
from kernvet.spec.case import Case
from kernvet.spec.dtypes import PRED, S64, U8, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Domain, Place, Value
from kernvet.values.ops import Op
from kernvet.values.outcome import Hazard, Outcome

_parse_ptx = lru_cache(maxsize=64)(ptx.parse)
_WIDEST_UNDEFINED = 4


class OtherPath(Exception):
    """The host saw other values when the trace was made."""


@lru_cache(maxsize=1024)
def module_of(operator_text: str, place: Place) -> hlo.Module:
    module = hlo.parse(operator_text, place.file)
    for instruction in module.instructions:
        instruction.place = instruction.place._replace(file=place.file, line=place.line, instruction="")
    return module


def for_reasoning(launch: KernelLaunch) -> ptx.Module:
    return routines.with_markers(_parse_ptx(launch.ptx, launch.path), launch.entry)


def _cells_of(tensor: Tensor) -> Array:
    steps = (np.arange(length) * step for length, step in zip(tensor.shape, tensor.strides, strict=True))
    return np.asarray(tensor.offset + sum(np.ix_(*steps), np.zeros((), np.int64)))


class Replay:
    """An allocation that nothing has written has no region. In any other, each unwritten cell is `undefined`."""

    def __init__(self, trace: Trace, domain: Domain, deadline: Deadline) -> None:
        self._trace, self._domain, self._deadline = trace, domain, deadline
        self._regions: dict[int, Region] = {}
        self._changed: set[int] = set()
        # For each branch of the host's so far: which way it went, and its condition where that is open.
        self.branches: list[tuple[Branch, Abstract | None]] = []
        self._outcome = Outcome(assumptions=list(trace.assumptions))
        for address, store in trace.stores.items():
            if store.initial is not None:
                self._regions[address] = Region(
                    domain, "", "global", store.size, Owner.LAUNCH, data=store.initial.copy()
                )

    def run(self, case: Case, inputs: Mapping[str, Value], guards_inputs: bool) -> Outcome:
        trace, outcome = self._trace, self._outcome
        for name, value in trace.scalars.items():
            self._require_same(inputs[name], value, f"the host has the value of `{name}`", name)
        for name, tensor in trace.inputs.items():
            self._put(tensor, inputs[name])
        self._changed.clear()
        guarded = list(self._guarded(case)) if guards_inputs and self._domain.is_symbolic else []
        for step in trace.steps:
            self._take(step)
            if outcome.faults:
                return outcome
        outcome.outputs = {buffer.name: self._get(trace.outputs[buffer.name]) for buffer in case.outputs}
        for name, store, cells, before in guarded:
            if store in self._changed:
                after = self._regions[store].contents.get(cells, before.dtype.itemsize)
                fault = Finding(kind=Kind.INPUT_MODIFIED, message=f"the function changes {name}", buffer=name)
                self._suspect(self._domain.differs(after, before), fault)
        return outcome

    def _take(self, step: Step) -> None:
        match step:
            case Constant(tensor, values):
                self._put(tensor, values)
            case HostRead(tensor, values, place):
                self._require_same(
                    self._get(tensor), values, "the host reads a value that depends on the inputs", str(place)
                )
            case Operator(text, takes, gives, place):
                module = module_of(text, place)
                shapes = [parameter.array for parameter in module.entry.parameters]
                given = [
                    self._get(each) if each else np.zeros(shape.dims, shape.dtype)
                    for each, shape in zip(takes, shapes, strict=True)
                ]
                results = tensors.leaves(hlo.evaluate(module, self._domain, given, self._deadline))
                for tensor, result in zip(gives, results, strict=True):
                    assert not isinstance(result, tensors.Complex)
                    self._put(tensor, result)
            case IndexRange(indices, low, high, place) if self._domain.is_symbolic:
                apply, index = self._domain.apply, self._domain.convert(self._get(indices), S64)
                outside = apply(Op.OR, apply(Op.LT, index, np.array(low)), apply(Op.LE, np.array(high), index))
                site = Site(role="read", file=place.file, line=place.line)
                self._suspect(
                    outside, Finding(kind=Kind.CRASH, message=f"an index of {place.text} is out of range", sites=[site])
                )
            case Branch():
                self._branch(step)
            case KernelLaunch():
                self._launch(step)

    def _branch(self, step: Branch) -> None:
        domain, values = self._domain, list(map(self._get, step.tensors))
        cells = domain.apply(Op.EQ, *values) if len(values) == 2 else values[0]
        condition = domain.settle(domain.reduce(Op.AND, cells.reshape((1, cells.size))))
        is_open = isinstance(condition, Abstract) and domain.is_symbolic
        if not is_open:
            self._require_same(
                condition, np.array([step.is_taken]), "rounding decides a branch of the host's", str(step.place)
            )
        self.branches.append((step, condition if isinstance(condition, Abstract) else None))

    def _require_same(self, value: Value, seen: Array, problem: str, place: str) -> None:
        bits, certain = self._domain.known(value)
        if not certain.all():
            raise Undecided(problem, place, "Fix it with `inputs` or in `args`.")
        if np.asarray(bits).tobytes() != seen.tobytes():
            raise OtherPath

    def _guarded(self, case: Case) -> Iterator[tuple[str, int, Array, Value]]:
        """The cells that must keep their values: all that lie in or around an `in`, and around an `inout`."""
        for buffer in case.buffers:
            tensor = self._trace.inputs.get(buffer.name)
            if tensor and tensor.store in self._regions and not buffer.name.endswith(GRADIENT):
                region, item = self._regions[tensor.store], tensor.dtype.itemsize
                cells = np.setdiff1d(np.arange(region.size // item), _cells_of(tensor) if buffer.is_output else ())
                if len(cells):
                    yield buffer.name, tensor.store, cells, region.contents.get(cells, item)

    def _suspect(self, condition: Value, fault: Finding) -> None:
        if isinstance(condition := self._domain.settle(condition), Abstract):
            self._outcome.hazards.append(Hazard(condition, fault))
        elif condition.any():
            self._outcome.faults.append(fault)

    def _get(self, tensor: Tensor) -> Value:
        if (region := self._regions.get(tensor.store)) is None or 0 in tensor.shape:
            return (
                np.zeros(tensor.shape, tensor.dtype)
                if 0 in tensor.shape
                else self._domain.undefined(tensor.shape, tensor.dtype)
            )
        value = region.contents.get(_cells_of(tensor).ravel(), tensor.dtype.itemsize).reshape(tensor.shape)
        return self._domain.apply(Op.NE, value, np.zeros((), U8)) if tensor.dtype == PRED else value.view(tensor.dtype)

    def _put(self, tensor: Tensor, value: Value) -> None:
        if not (cells := _cells_of(tensor).ravel()).size:
            return
        size, item = self._trace.stores[tensor.store].size, tensor.dtype.itemsize
        if tensor.store not in self._regions:
            region = self._regions[tensor.store] = Region(self._domain, "", "global", size, Owner.LAUNCH)
            (is_left := np.ones(size // item, PRED))[cells] = False
            self._leave_undefined(region, np.flatnonzero(is_left), item)
        stored = self._domain.convert(value, U8) if value.dtype == PRED else value
        self._regions[tensor.store].contents.put(cells, stored.reshape(len(cells)))
        self._changed.add(tensor.store)

    def _leave_undefined(self, region: Region, cells: Array, item: int) -> None:
        if len(cells):
            region.contents.put(cells, self._domain.undefined(cells.shape, np.dtype(f"u{item}")))

    def _launch(self, step: KernelLaunch) -> None:
        module, memory = for_reasoning(step), _Memory(self._trace, step, self._regions)
        case = Case("", (), {}, step.grid, step.block, step.shared_bytes)
        while True:
            live = Live(step.parameters, memory, is_cooperative=step.is_cooperative)
            try:
                outcome = ptx.launch(module, step.entry, case, live, self._domain, self._deadline)
                break
            except WasWritten as signal:
                memory.written.add(signal.args[0])
        assert isinstance(outcome, LiveOutcome)
        self._outcome.faults += outcome.faults
        self._outcome.hazards += outcome.hazards
        self._outcome.assumptions += outcome.assumptions
        for address, region, _ in outcome.uses:
            if region.table.last_write:
                if self._trace.stores[address].initial is not None:
                    raise Undecided(KEEPS_STATE, str(module.functions[step.entry].place))
                if address not in self._regions:
                    item = min(region.granule, region.table.unit or _WIDEST_UNDEFINED)
                    cells = np.arange(region.size // item)
                    self._leave_undefined(region, cells[~region.last_writes(cells, item).all(-1)], item)
                self._regions[address] = region
                self._changed.add(address)


class _Memory:
    def __init__(self, trace: Trace, step: KernelLaunch, regions: Mapping[int, Region]) -> None:
        self._stores, self._step, self._regions = trace.stores, step, regions
        self.written = set(step.written)

    def _near(self, address: int) -> Iterator[int]:
        return (base for base, store in self._stores.items() if store.slot[0] <= address < store.slot[1])

    def pointed_to(self, address: int, parameter: int) -> Mapped | None:
        base = next(self._near(address), None)
        return None if base is None else self._mapped(base)

    def variable(self, variable: Variable) -> Mapped:
        if variable.name not in self._step.variables:
            raise Undecided(f"the run that was traced never used `{variable.source_name}`", str(variable.place))
        return self._mapped(self._step.variables[variable.name])

    def _mapped(self, base: int) -> Mapped:
        store, region = self._stores[base], self._regions.get(base)
        name, is_tracked = self._step.names.get(base, "memory"), base in self.written or region is None
        data = region.table.array("data")[: store.size] if region else np.zeros(store.size, U8)
        return Mapped(
            base,
            data,
            store.slot,
            name,
            is_tracked,
            region is not None,
            None,
            contents=region.contents if region else None,
            is_replayed=True,
        )

    def survives(self, finding: Finding) -> bool:
        return False
