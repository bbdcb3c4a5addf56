"""Writes down the work that the device does during one call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from kernvet.frontends.pytorch.lowering import lower
from kernvet.frontends.pytorch.trace import (
    KEEPS_STATE,
    Branch,
    Constant,
    HostRead,
    IndexRange,
    KernelLaunch,
    Opaque,
    Operator,
    Random,
    Store,
    Tensor,
    Trace,
    may_refuse,
)
from kernvet.support.errors import KernvetError, Undecided, Unsupported
from kernvet.support.text import shown
from kernvet.values.domain import Place
from kernvet.virtual_gpu.allocations import Allocation, Space
from kernvet.virtual_gpu.callers import Caller
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Computation, Launch
from kernvet.virtual_gpu.pytorch.calls import Call
from kernvet.virtual_gpu.pytorch.tensors import mapped, within
from kernvet.virtual_gpu.tracing import library_calls
from kernvet.virtual_gpu.tracing.arrays import described, values_of


def _as_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta") if tensor.is_cuda else tensor


def _is_a_branch(call: Call) -> bool:
    if call.operator.packet == "equal":
        first, second = call.given.values()
        return bool(
            first.is_cuda
            and second.is_cuda
            and (first.dtype, first.shape) == (second.dtype, second.shape)
            and first.numel()
        )
    return call.operator.packet == "_local_scalar_dense" and call.given["self"].dtype is torch.bool


def _index_ranges(call: Call) -> Iterator[tuple[torch.Tensor, int, int]]:
    packet, given = call.operator.packet, call.given
    if packet in ("index", "_index_put_impl_"):
        for length, indices in zip(given["self"].shape, given["indices"], strict=False):
            if indices is not None and indices.dtype not in (torch.bool, torch.uint8):
                yield indices, -length, length
    elif packet == "take":
        yield given["index"], -given["self"].numel(), given["self"].numel()
    elif isinstance(given.get("index"), torch.Tensor) and "dim" in given:
        length = given["self"].shape[given["dim"]] if given["self"].dim() else 1
        yield given["index"], -length * packet.startswith("index_fill"), length


class Recorder:
    """Allocations that are made from now on belong to the call. Older ones count as constants."""

    def __init__(self, memory: Memory, path: tuple[bool, ...], function: tuple[Path, int]) -> None:
        self._path, self._function = iter(path), function
        self.trace = Trace()
        # Of the device's generator, after the last operator that drew from it.
        self.offset = 0
        self._memory, self._first_serial = memory, memory.serial

    def _place(self, caller: Caller, text: str = "") -> Place:
        # What autograd calls has no line of the user's.
        file, line = next(iter(caller()), self._function)
        return Place(shown(file), line, text)

    @contextmanager
    def _trying(self, caller: Caller) -> Iterator[None]:
        try:
            yield
        except (Undecided, Unsupported) as error:
            self.give_up(type(error)(error.message, error.place or str(self._place(caller)), error.remedy))

    def give_up(self, error: KernvetError) -> None:
        self.trace.obstacle = self.trace.obstacle or error

    def tensor(self, tensor: torch.Tensor, is_written: bool = False) -> Tensor:
        found = described(tensor)
        if allocation := self._memory.find(found.store):
            self._note(allocation, is_written)
        return found

    def _note(self, allocation: Allocation, is_written: bool) -> None:
        is_older = allocation.serial < self._first_serial or bool(self._memory.symbol_of(allocation))
        if allocation.space is not Space.DEVICE:
            raise Unsupported("a kernel shares memory with the host, whose accesses are not traced")
        if is_older and (is_written or allocation.validity):
            raise Undecided(KEEPS_STATE)
        if allocation.address not in self.trace.stores:
            self.trace.stores[allocation.address] = Store(
                allocation.size, allocation.slot, allocation.data.copy() if is_older else None
            )
            note = "tensors that the function keeps have the values that they had in the first run"
            self.trace.assumptions += [note] * (is_older and note not in self.trace.assumptions)

    def launched(self, launch: Launch, names: dict[Allocation, str], written: Sequence[Allocation]) -> None:
        with self._trying(launch.caller):
            for allocation in names:
                self._note(allocation, allocation in written)
            module, symbols = launch.module, {self._memory.symbol_of(each): each.address for each in names}
            shape = launch.grid, launch.block, launch.shared_bytes, tuple(launch.parameters), launch.is_cooperative
            addresses = (
                {each.address: name for each, name in names.items()},
                frozenset(each.address for each in written),
            )
            self.trace.steps.append(KernelLaunch(module.text, module.path, launch.entry, *shape, *addresses, symbols))

    def computed(self, work: Computation) -> None:
        with self._trying(work.caller):
            self.trace.steps += library_calls.steps_of(work, self._place(work.caller, work.name))
            for view in filter(library_calls.is_on_device, [*work.reads, *work.writes]):
                assert view.allocation is not None
                self._note(view.allocation, any(view is each for each in work.writes))

    def called(self, call: Call, fresh: Sequence[torch.Tensor], result: Any) -> Any:
        if self.trace.obstacle is None:
            with self._trying(call.caller):
                if not _is_a_branch(call):
                    self._called(call, fresh)
                    return result
                result, tensors = next(self._path, result), tuple(map(self.tensor, within(list(call.given.values()))))
                self.trace.steps.append(Branch(tensors, result, self._place(call.caller)))
        return result

    def _called(self, call: Call, fresh: Sequence[torch.Tensor]) -> None:
        operator, steps, place = call.operator, self.trace.steps, self._place(call.caller, call.operator.name)
        given = [(name, each) for name, value in call.given.items() for each in within(value) if each.is_cuda]
        read = [each for name, each in given if name not in operator.unread]
        written = [*(each for name, each in given if name in call.updated or name in operator.outs), *fresh]
        gives = [self.tensor(each, is_written=True) for each in written]
        if operator.is_random:
            self.offset = torch.cuda.default_generators[0].get_offset()
            steps.append(
                Opaque(tuple(gives), Random(f"{operator.name} is random, so there is no one right result", str(place)))
            )
            return
        if not read or call.synchronizes or call.writes_host:
            steps += [HostRead(self.tensor(each), values_of(each), place) for each in read]
            steps += map(Constant, gives, map(values_of, written))
            return
        if not gives:
            # An assertion.
            self.trace.assumptions.append(may_refuse(self._place(call.caller)))
            return
        steps += [
            IndexRange(self.tensor(each), low, high, place) for each, low, high in _index_ranges(call) if each.is_cuda
        ]
        arguments, keywords = call.split({name: mapped(_as_meta, value) for name, value in call.given.items()})
        takes = tuple(None if name in operator.unread else self.tensor(each) for name, each in given)
        try:
            steps.append(Operator(lower(operator.op, arguments, keywords), takes, tuple(gives), place))
        except Unsupported as error:
            steps.append(Opaque(tuple(gives), Unsupported(error.message, error.place or str(place), error.remedy)))
