"""From declared `args` to a kernel's parameters and buffers, and from buffers back to outputs."""

from collections.abc import Iterator, Mapping

import numpy as np

from kernvet.ptx.memory import tensor_map
from kernvet.ptx.memory.folds import Fold
from kernvet.ptx.memory.region import Owner, Region
from kernvet.ptx.memory.unwritten import with_old_contents
from kernvet.ptx.parse.syntax import Variable
from kernvet.ptx.signature import TENSOR_MAP_BYTES, layout, named_variables
from kernvet.ptx.simt.machine import Machine
from kernvet.ptx.sync.order import THREAD_MASK
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Null, Role, Scalar, Struct
from kernvet.spec.cell_maps import cell_map
from kernvet.spec.dtypes import PRED, U8, U64, Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import Unsupported
from kernvet.values import sparse
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op
from kernvet.values.outcome import Outcome
from kernvet.values.terms import Terms


def _cells_of(buffer: Buffer) -> Array:
    """Where each cell lies in the allocation, in elements."""
    if buffer.strides is None:
        return np.arange(buffer.offset, buffer.offset + buffer.size).reshape(buffer.shape)
    steps = (np.arange(length) * step for length, step in zip(buffer.shape, buffer.steps, strict=True))
    return np.asarray(buffer.offset + sum(np.ix_(*steps), np.zeros((), np.int64)))


class Arguments:
    def __init__(self, machine: Machine, entry: str, inputs: Mapping[str, Value]) -> None:
        self._machine = machine
        self._function = machine.module.functions[entry]
        self._variables = named_variables(machine.module, entry, machine.case)
        self._inputs = inputs
        self._regions: dict[str, Region] = {}
        buffers = machine.case.buffers
        for buffer in buffers:
            if buffer.aliases is None:
                self._allocate(buffer, [other for other in buffers if other.aliases == buffer.name])
        self.parameters = dict(self._parameters())
        self.outcome = Outcome(hazards=machine.hazards, writer=self._writer)

    def _allocate(self, buffer: Buffer, aliases: list[Buffer]) -> None:
        machine, views, item = self._machine, [buffer, *aliases], buffer.dtype.itemsize
        if any(dtypes.width(view.dtype) in (2, 4) or view.dtype.kind == "c" for view in views):
            remedy = "Declare the buffer by the words that hold them, such as u8 or f32."
            raise Unsupported("sub-byte and complex elements have no layout in PTX", f"`{buffer.name}`", remedy)
        size = max(view.extent * view.dtype.itemsize for view in views)
        given = self._inputs[buffer.name] if buffer.is_input else None
        is_read_only = all(view.role == Role.IN for view in views)
        is_dense = all(view.strides is None and view.offset == 0 for view in views)
        shares = is_read_only and is_dense and not aliases and isinstance(given, np.ndarray)
        data = np.ascontiguousarray(given).reshape(-1).view(U8) if shares else None
        variable = self._variables.get(buffer.name)
        space = variable.space if variable else "global"
        region = Region(machine.domain, buffer.name, space, size, Owner.LAUNCH, data=data)
        region.buffer, region.table.is_read_only = buffer.whole or buffer, is_read_only
        if buffer.whole:
            region.fold = Fold(buffer, machine.domain)
            region.table.size, region.table.is_special = buffer.whole.size * item, True
        if variable:
            machine.variables.bind(variable, region)
        region.table.is_initialized = given is not None or buffer.fill is not None
        if not is_dense:
            region.restrict(valid := sparse.zeros((-(-size // item),), U8))
            for view in views:
                starts = _cells_of(view)[..., None] * view.dtype.itemsize
                valid[(starts + np.arange(0, view.dtype.itemsize, item)) // item] = 1
        if region.table.is_initialized and not shares and buffer.size:
            value = np.full(buffer.shape, buffer.fill, buffer.dtype) if given is None else given
            value, words = self._as_stored(value), region.contents.plain(item)
            if is_dense and words is not None and isinstance(value, np.ndarray):
                words[: buffer.size] = value.reshape(-1).view(words.dtype)
            else:
                region.contents.put(_cells_of(buffer), value)
        machine.addresses.place(region)
        self._regions |= dict.fromkeys((view.name for view in views), region)

    def _as_stored(self, value: Value) -> Value:
        return self._machine.domain.convert(value, U8) if value.dtype == PRED else value

    def _parameters(self) -> Iterator[tuple[Variable, Region]]:
        machine = self._machine
        for parameter, formal in zip(machine.case.parameters, self._function.parameters, strict=False):
            assert isinstance(formal, Variable) and formal.size is not None
            region = Region(machine.domain, parameter.name, "param", formal.size, Owner.LAUNCH)
            region.table.is_initialized, region.table.is_read_only = (
                True,
                self._function.is_entry or not isinstance(parameter, Struct),
            )
            for offset, leaf in layout(parameter)[0]:
                if isinstance(leaf, Buffer) and leaf.tensor_map:
                    words = self._tensor_map(leaf, is_by_value=formal.size >= TENSOR_MAP_BYTES)
                    region.contents.put(offset // words.itemsize + np.arange(len(words)), words)
                    continue
                value = self._as_stored(self._value_of(leaf))
                if leaf is parameter and value.dtype.itemsize < formal.size and dtypes.is_integer(value.dtype):
                    value = machine.domain.convert(value, np.dtype(f"{value.dtype.kind}{formal.size}"))
                region.contents.put(np.array([offset // value.dtype.itemsize]), value)
            yield formal, machine.addresses.place(region)

    def _tensor_map(self, buffer: Buffer, is_by_value: bool) -> Array:
        """Its words, or else a pointer to them in global memory."""
        words = np.frombuffer(tensor_map.of_buffer(buffer, int(np.asarray(self._value_of(buffer))[0])), U64)
        if is_by_value:
            return words
        name, data = f"the tensor map of {buffer.name}", words.view(U8).copy()
        region = Region(self._machine.domain, name, "global", len(data), Owner.LAUNCH, data=data)
        region.table.is_initialized = region.table.is_read_only = True
        return np.array([self._machine.addresses.place(region).base], U64)

    def _value_of(self, leaf: Buffer | Scalar | Null) -> Value:
        if isinstance(leaf, Buffer):
            return np.array([self._regions[leaf.name].base + leaf.offset * leaf.dtype.itemsize], U64)
        if isinstance(leaf, Null):
            return np.zeros(1, U64)
        if leaf.value is not None:
            return np.array([leaf.value], leaf.dtype)
        given = self._inputs[leaf.name]
        return given.reshape(1) if isinstance(given, Abstract) else np.asarray(given).reshape(1)

    def close(self) -> None:
        """The outcome refers to this object, which lets go of it so that there is no cycle."""
        del self.outcome

    def collect(self) -> None:
        machine, outcome = self._machine, self.outcome
        outcome.assumptions += [*machine.variables.assumptions(), *machine.assumptions]
        for buffer in machine.case.outputs:
            region, size = self._regions[buffer.name], buffer.dtype.itemsize
            words, end = region.contents.plain(size), buffer.offset + buffer.size
            is_plain = words is not None and buffer.strides is None and buffer.dtype != PRED and not buffer.aliases
            if words is not None and is_plain and region.is_written_up_to(end * size):
                outcome.outputs[buffer.name] = words[buffer.offset : end].view(buffer.dtype).reshape(buffer.shape)
                outcome.written[buffer.name] = np.ones(buffer.shape, PRED)
                continue
            cells = _cells_of(buffer)
            value = region.contents.get(cells, size)
            if buffer.partial and isinstance(machine.domain, Terms) and isinstance(value, Abstract):
                value = with_old_contents(machine.domain, value.view(buffer.dtype), cells, region.number)
                value = value.view(dtypes.unsigned_of(buffer.dtype))
            if machine.keeps_shadows:
                parts = region.last_writes(cells, size) != 0
                outcome.written[buffer.name] = np.asarray(parts.any(axis=-1))
                if not (complete := np.asarray(parts.all(axis=-1))).all():
                    if not region.table.is_initialized:
                        value = machine.domain.select(complete, value, machine.domain.undefined((), value.dtype))
                    if buffer.role == Role.OUT and buffer.fill is None and not buffer.partial:
                        outcome.faults.append(self._unwritten(buffer, complete, outcome))
            if buffer.dtype == PRED:
                value = machine.domain.apply(Op.NE, value, np.zeros((), U8))
            outcome.outputs[buffer.name] = value.view(buffer.dtype)

    def _writer(self, name: str, flat_index: int) -> Site:
        buffer = next((buffer for buffer in self._machine.case.outputs if buffer.name == name), None)
        if buffer is not None and self._machine.keeps_shadows:
            index = np.unravel_index(flat_index, buffer.shape) if buffer.shape else ()
            cell = buffer.offset + sum(int(i) * step for i, step in zip(index, buffer.steps, strict=True))
            if record := int(self._regions[name].last_writes(np.array([cell]), buffer.dtype.itemsize).max()):
                instruction = self._machine.ordering.instruction_of(record)
                return self._machine.site("write", instruction, record & THREAD_MASK)
        return Site(role="never written by", file=self._function.place.file, line=self._function.place.line)

    def _unwritten(self, buffer: Buffer, complete: Array, outcome: Outcome) -> Finding:
        first = int(np.argmin(complete))
        index = [int(i) for i in np.unravel_index(first, buffer.shape)] if buffer.shape else []
        missing = complete.size - np.count_nonzero(complete)
        message = f"{buffer.name}{index} is never written ({missing:,} of {complete.size:,} cells are not)"
        finding = Finding(kind=Kind.UNWRITTEN_OUTPUT, message=message, buffer=buffer.name, index=index)
        finding.cells.CopyFrom(cell_map(~complete))
        finding.sites.extend(outcome.sites_of(buffer.name, first))
        finding.details.append(f"If that is intended, declare {buffer.name} `partial`, or with a fill such as `= 0`.")
        return finding
