"""Each public function answers one question of `frontends.pytorch.worker`."""

import importlib.util
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from kernvet.frontends.pytorch.conversions import numpy_type
from kernvet.frontends.pytorch.request import CONFIG, GRADIENT, LAYOUT, LAYOUTS, Answer, Request, Source
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Role
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError, Undecided, Unsupported
from kernvet.support.text import shown
from kernvet.virtual_gpu import device, hazards, worlds
from kernvet.virtual_gpu.journal import Entries, Event, Reader
from kernvet.virtual_gpu.pytorch.tensors import GPU, view_of
from kernvet.virtual_gpu.reporter import Interrupted
from kernvet.virtual_gpu.tracing import arrays, functions
from kernvet.virtual_gpu.tracing.recorder import Recorder


def run(
    journal: Reader, request: Request, inputs: Mapping[str, Array], is_traced: bool, path: tuple[bool, ...]
) -> Answer:
    """`path` has the answers that the host gets at its first branches on data, whatever the data."""
    gpu, answer, case = device.current(), Answer(), request.case
    functions.loaded(request.source)
    torch.cuda.init()
    torch.manual_seed(0)
    recorder = gpu.observer = Recorder(gpu.memory, path) if is_traced else None
    given = _arguments(request, inputs)
    try:
        if recorder:
            recorder.trace.inputs = {
                name: recorder.tensor(given[name]) for name in inputs if torch.is_tensor(given[name])
            }
            recorder.trace.scalars = {
                name: value for name, value in inputs.items() if name not in recorder.trace.inputs
            }
        with _one_config(int(case.sizes.get(CONFIG, 1)) - 1, answer):
            found = functions.results(request, given)
        gpu.reporter.end()
        answer.findings += _mismatches(request, found)
        if not answer.findings:
            _collect(request, found, answer)
            answer.findings += [] if request.is_reference else _changed_inputs(request, inputs, given)
    except Interrupted:
        pass
    finally:
        gpu.observer = None
    entries = _entries(journal)
    answer.findings[:0], answer.launches = entries.findings, entries.counts[Event.RAN]
    for finding in entries.findings:
        finding.details.extend([f"in {finding.case}"] if finding.case else [])
        finding.case = ""
    if answer.findings:
        answer.outputs = {}
    elif recorder:
        answer.trace = recorder.trace
        answer.trace.outputs = {name: recorder.tensor(each) for name, each in found.items()}
        if answer.configs > request.configs and not request.is_reference:
            recorder.give_up(Undecided("an autotuner has configs that only some inputs reach", request.source.name))
    return answer


def _entries(journal: Reader) -> Entries:
    entries = journal.read()
    if entries.refusals and not entries.findings:
        event, name, reason = entries.refusals[0]
        raise (Undecided if event is Event.SKIPPED else Unsupported)(reason, name)
    return entries


def _arguments(request: Request, inputs: Mapping[str, Array]) -> dict[str, Any]:
    given: dict[str, Any] = {each.name: inputs[each.name].item() for each in request.case.scalars if each.value is None}
    name, _, layout = str(request.case.sizes.get(LAYOUT, "")).rpartition("_")
    for buffer in request.case.buffers:
        if buffer.is_input or buffer.fill is not None:
            values = inputs[buffer.name] if buffer.is_input else np.full(buffer.shape, buffer.fill, buffer.dtype)
            own = arrays.laid_out(buffer, layout) if buffer.name == name and layout in LAYOUTS else buffer
            given[buffer.name] = arrays.on_device(own, values)
    return given


@contextmanager
def _one_config(number: int, answer: Answer) -> Iterator[None]:
    """Every call is a first one to the autotuners, which have only that config to try."""
    if importlib.util.find_spec("triton") is None:
        yield
        return
    from kernvet.virtual_gpu.triton import autotuner

    def choose(configs: list[Any]) -> list[Any]:
        answer.configs = max(answer.configs, len(configs))
        return [configs[number % len(configs)]]

    with autotuner.choosing(choose):
        yield


def _mismatches(request: Request, found: Mapping[str, Any]) -> list[Finding]:
    file, line = functions.place_of(request.source)
    for buffer in request.case.outputs:
        tensor = found.get(buffer.name)
        if not isinstance(tensor, torch.Tensor):
            actual = "no tensor"
        elif not tensor.is_cuda:
            actual = "on the CPU"
        elif not _fits(buffer, tensor, request):
            actual = _type_of(tensor)
        else:
            continue
        problem = f"{buffer.name} is {actual}, and {dtypes.name_of(buffer.dtype)}{list(buffer.shape)} is expected"
        if request.is_reference:
            raise InputError(f"the reference's {problem}", f"{shown(file)}:{line}", "Mend it, or `args`.")
        sites = [Site(role="returned by", file=shown(file), line=line)]
        return [Finding(kind=Kind.WRONG_VALUE, message=problem, buffer=buffer.name, sites=sites)]
    return []


def _fits(buffer: Buffer, tensor: torch.Tensor, request: Request) -> bool:
    """A reference's own type sets the precision that is required."""
    if request.is_reference:
        return tuple(tensor.shape) == buffer.shape and tensor.is_floating_point() == dtypes.is_float(buffer.dtype)
    return (tuple(tensor.shape), numpy_type(tensor.dtype)) == (buffer.shape, buffer.dtype)


def _collect(request: Request, found: Mapping[str, torch.Tensor], answer: Answer) -> None:
    """As the caller would, on the default stream."""
    gpu = device.current()
    for name, tensor in found.items():
        view = view_of(tensor)
        last = (
            next((each for each in reversed(view.allocation.accesses) if each.is_write), None)
            if view.allocation
            else None
        )
        if last and (sites := hazards.sites(last)):
            answer.writers[name] = sites[0]
        gpu.computations.begin(f"the caller's use of {name}", [view], [], gpu.streams.default, tuple)
        if origin := worlds.undefined_origin(view):
            gpu.reporter.report_undefined(origin, f"reaches {name}", tuple)
        answer.outputs[name] = arrays.values_of(tensor)


def _changed_inputs(request: Request, inputs: Mapping[str, Array], given: Mapping[str, Any]) -> list[Finding]:
    """An upstream gradient is the function's to reuse."""
    for buffer in request.case.buffers:
        if buffer.role == Role.IN and not buffer.name.endswith(GRADIENT) and 0 not in buffer.steps:
            bits = dtypes.unsigned_of(buffer.dtype)
            if (changed := arrays.values_of(given[buffer.name]).view(bits) != inputs[buffer.name].view(bits)).any():
                index, allocation = np.argwhere(changed)[0].tolist(), view_of(given[buffer.name]).allocation
                writes = [each for each in allocation.accesses if each.is_write] if allocation else []
                finding = Finding(
                    kind=Kind.INPUT_MODIFIED,
                    message=f"the function changes {buffer.name}{index}",
                    buffer=buffer.name,
                    index=index,
                )
                finding.sites.extend(hazards.sites(writes[0]) if writes else [])
                finding.details.append(f"If that is meant, declare {buffer.name} `inout`, or give the function a copy.")
                return [finding]
    return []


def describe(
    journal: Reader, source: Source, reference: Source | None, example: Sequence[Any]
) -> tuple[list[str], list[str], dict[str, Array]]:
    """The `args` that the example stands for, the other layouts to try, and the values of its tensors of integers."""
    names, model = _names(source, len(example)), reference or source
    given = [each.detach().to(GPU, copy=True) if torch.is_tensor(each) else each for each in example]
    before = {name: arrays.values_of(each) for name, each in zip(names, given, strict=True) if torch.is_tensor(each)}
    with device.current().reporter.muted(), torch.no_grad(), torch.device(GPU if reference else "cpu"):
        returned = functions.flattened(functions.guarded(model, lambda: functions.loaded(model)(*given)))
    args, layouts, changed = [], [], []
    for name, original, value in zip(names, example, given, strict=True):
        if not torch.is_tensor(value):
            args.append(_scalar(name, value))
            continue
        is_changed = arrays.values_of(value).tobytes() != before[name].tobytes()
        strides = (
            ""
            if original.is_contiguous() or 0 in original.stride()
            else f" strides({', '.join(map(str, original.stride()))})"
        )
        args.append(f"{name}: {'inout' if is_changed else 'in'} {_type_of(value)}{strides}")
        layouts += [f"{name}_{each}" for each in LAYOUTS if value.dim() > (each == "transposed") and value.numel() > 1]
        changed += [value] * is_changed
    outputs = [each for each in returned if not any(each is other for other in changed)]
    if not all(map(torch.is_tensor, outputs)) or not (outputs or changed):
        raise InputError("it must return tensors, or change one in place", model.name)
    args += [f"out{at if len(outputs) > 1 else ''}: out {_type_of(each)}" for at, each in enumerate(outputs)]
    return args, layouts, {name: values for name, values in before.items() if not dtypes.is_float(values.dtype)}


def _names(source: Source, count: int) -> list[str]:
    try:
        parameters = inspect.signature(functions.body_of(source)).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) and not names[at].startswith("out") else f"in{at}" for at in range(count)]


def _type_of(tensor: torch.Tensor) -> str:
    return f"{dtypes.name_of(numpy_type(tensor.dtype))}{list(tensor.shape)}"


def _scalar(name: str, value: object) -> str:
    if value is None:
        return f"{name}: null"
    if not isinstance(value, int | float):
        remedy = "Give tensors, numbers and None, and bind the rest with `functools.partial`."
        raise InputError(f"`{name}` is a {type(value).__name__}", "example", remedy)
    return (
        f"{name}: pred = {int(value)}"
        if isinstance(value, bool)
        else f"{name}: {'s64' if isinstance(value, int) else 'f64'} = {value!r}"
    )
