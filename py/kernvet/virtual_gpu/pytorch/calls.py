"""One call of one of PyTorch's operators."""

from typing import Any

import torch

from kernvet.support.errors import Unsupported
from kernvet.virtual_gpu import computations, worlds
from kernvet.virtual_gpu.allocations import View
from kernvet.virtual_gpu.callers import python_caller
from kernvet.virtual_gpu.device import Device
from kernvet.virtual_gpu.operations import Computation
from kernvet.virtual_gpu.pytorch import footprints, generators
from kernvet.virtual_gpu.pytorch.estimates import require_budget
from kernvet.virtual_gpu.pytorch.schemas import ON_EITHER, STATISTICS, Operator
from kernvet.virtual_gpu.pytorch.tensors import CPU, GPU, frozen, mapped, on_host, view_of, within, without_modes
from kernvet.virtual_gpu.worlds import ACTUAL, World


class Call:
    def __init__(self, gpu: Device, operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._gpu, self.operator, self._count = gpu, operator, len(arguments)
        self.given = dict(zip(operator.formals, arguments, strict=False)) | keywords
        for name in operator.tensors:
            if isinstance(number := self.given.get(name), int | float | complex):
                dtype = torch.result_type(within(arguments)[0], number)
                self.given[name] = torch.tensor(number, dtype=dtype, device=CPU)
        self.caller = python_caller()
        # Batch norm's schemas do not own up to its running statistics.
        is_training = "backward" not in operator.packet and self.given.get("training", "no_" not in operator.packet)
        self.updated = operator.updated | STATISTICS if is_training else operator.updated - STATISTICS
        indices = within(self.given.get("indices")) if operator.packet in ("index", "_index_put_impl_") else ()
        # The host has to count a mask's cells, unless they all get one value.
        indices = () if "values" in self.given and self.given["values"].numel() == 1 else indices
        self.synchronizes = operator.synchronizes or any(each.dtype in (torch.bool, torch.uint8) for each in indices)
        self._reads: list[View] = []
        self._updates: list[View] = []
        self.writes_host = self._reads_host = False
        for name, value in self.given.items():
            for tensor in within(value):
                if not tensor.is_cuda:
                    self._admit(name, tensor)
                if name not in operator.outs and (tensor.is_cuda or gpu.memory.find(tensor.data_ptr())):
                    view = view_of(tensor)
                    self._reads += [view] * (name not in operator.unread)
                    self._updates += [view] * (name in self.updated)

    def _admit(self, name: str, tensor: torch.Tensor) -> None:
        operator = self.operator
        is_written = name in self.updated or name in operator.outs
        if name in ON_EITHER.get(operator.packet, ()):
            self.writes_host |= is_written
            self._reads_host |= not is_written
        elif (tensor.dim() or is_written) and not (operator.packet == "cat" and tensor.shape == (0,)):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found at least two devices, cuda:0 and "
                f"{tensor.device}! (when checking argument `{name}` of {operator.name})"
            )

    def run(self) -> Any:
        gpu, operator, stream = self._gpu, self.operator, self._gpu.streams.current
        if operator.kernel is None:
            raise Unsupported("this operator has no kernel for the CPU, which stands in for the GPU's")
        blocks = self.synchronizes or ((self.writes_host or self._reads_host) and not self.given.get("non_blocking"))
        if stream.capture is not None:
            if blocks:
                raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
            return self._capture()
        require_budget(operator, self._reads or self._updates, gpu.deadline)
        origin = computations.first_origin(self._reads)
        if origin and self.writes_host:
            gpu.reporter.report_undefined(origin, "reaches the host", self.caller)
            origin = None
        others = self._in_other_worlds() if origin else []
        actual = self._compute_for_real()
        if origin and (not others or any(_outline(each) != _outline(actual) for _, each in others)):
            gpu.reporter.report_undefined(origin, f"decides the result of {operator.name}", self.caller)
            origin, others = None, []
        result, targets = self._allocate(*actual)
        writes = self._updates + list(map(view_of, targets))
        if gpu.computations.begin(operator.name, self._reads, writes, stream, self.caller):
            for world, computed in (*others, (ACTUAL, actual)):
                world.will_write(writes)
                _store(world, targets, computed)
            computations.settle(writes, [world for world, _ in others], origin)
        if gpu.observer:
            result = gpu.observer.called(self, targets[len(actual[2]) :], result)
        if blocks:
            gpu.streams.synchronize(stream)
        return result

    def split(self, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Into positional arguments and keywords."""
        items = list(given.items())
        return [value for _, value in items[: self._count]], dict(items[self._count :])

    def _compute_for_real(self) -> "_Computed":
        """Narrows the first view of an indexed operator to what it picks, if there is a stream to tell apart."""
        packet = self.operator.packet if self._gpu.streams.are_many else ""
        before = ACTUAL.cells(self._updates[0]).copy() if packet in footprints.SCATTERING else None
        computed = self._compute(ACTUAL)
        if before is not None:
            changed = (before != ACTUAL.cells(self._updates[0])).any(-1)
            self._reads[0] = self._updates[0] = self._updates[0]._replace(only=changed)
        elif packet in footprints.GATHERING:
            source, *others = self.split(self.given)[0]
            self._reads[0] = self._reads[0]._replace(only=footprints.gathered(self.operator.op, source, others))
        return computed

    def _in_other_worlds(self) -> list[tuple[World, "_Computed"]]:
        """None of them, if garbage makes the operator fail."""
        others = [World(number) for number in worlds.OTHERS]
        for world in others:
            world.will_write(self._updates)
        try:
            return [(world, self._compute(world)) for world in others]
        except (RuntimeError, IndexError, ValueError):
            return []

    def _compute(self, world: World, device: torch.device = CPU) -> "_Computed":
        """The result, and by `id` the caller's tensor for each that stood in for one. An `out` gets a new tensor."""
        operator, storages, originals, outs = self.operator, dict[int, Any](), {}, []

        def standing_in(is_out: bool, tensor: torch.Tensor) -> torch.Tensor:
            if is_out or device is not CPU:
                other = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
            else:
                other = on_host(tensor, world, storages) if tensor.is_cuda else tensor
            originals[id(other)] = tensor, other
            outs.extend([other] * is_out)
            return other

        given = {
            name: device
            if isinstance(value, torch.device)
            else mapped(lambda each: standing_in(name in operator.outs, each), value)  # noqa: B023
            for name, value in self.given.items()
        }
        kernel = operator.kernel if device is CPU else operator.op
        assert kernel is not None
        arguments, keywords = self.split(given)
        if operator.is_random and device is CPU:
            return generators.drawn(operator.op.name(), kernel, arguments, keywords, world is ACTUAL), originals, outs
        return kernel(*arguments, **keywords), originals, outs

    def _allocate(
        self, result: Any, originals: "_Originals", outs: list[torch.Tensor]
    ) -> tuple[Any, list[torch.Tensor]]:
        """The result on the device, and the tensors there that are still to be filled."""
        targets = []
        for out in outs:
            target = originals[id(out)][0]
            targets.append(target if target.shape == out.shape else target.resize_(out.shape))

        def placed(tensor: torch.Tensor) -> torch.Tensor:
            if id(tensor) in originals:
                return originals[id(tensor)][0]
            if tensor.layout != torch.strided or tensor.is_quantized:
                raise Unsupported("sparse and quantized tensors are not modelled")
            targets.append(torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=GPU))
            return targets[-1]

        return mapped(placed, result), targets

    def _capture(self) -> Any:
        result, targets = self._allocate(*self._compute(World(0), torch.device("meta")))
        writes = self._updates + list(map(view_of, targets))
        # A graph knows addresses, and neither keeps its tensors alive nor follows what becomes of them.
        self.given = {name: mapped(frozen, value) for name, value in self.given.items()}
        targets = list(map(frozen, targets))

        def run(world: World) -> None:
            with torch.no_grad(), without_modes():
                _store(world, targets, self._compute(world))

        self._gpu.submit(Computation(self.operator.name, self._reads, writes, run, self.caller))
        return result


_Originals = dict[int, tuple[torch.Tensor, torch.Tensor]]
_Computed = tuple[Any, _Originals, list[torch.Tensor]]


def _store(world: World, targets: list[torch.Tensor], computed: _Computed) -> None:
    result, originals, outs = computed
    sources = outs + [each for each in within(result) if id(each) not in originals]
    for target, source in zip(targets, sources, strict=True):
        # A result may be expanded, and `copy_` writes no element twice.
        once = tuple(slice(None if step else 1) for step in target.stride())
        on_host(target, world, {})[once].copy_(source[once])


def _outline(computed: _Computed) -> str:
    """All that the host learns of a result: its numbers, and the shapes of its tensors."""
    return repr(mapped(lambda tensor: tensor.shape, (computed[0], computed[2])))
