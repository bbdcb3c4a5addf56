"""From an example to `args`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from kernvet.frontends.pytorch.request import LAYOUTS, UPSTREAM, Description, Source
from kernvet.spec.case import is_seed
from kernvet.spec.dtypes import S32
from kernvet.support.errors import InputError
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.journal import Reader
from kernvet.virtual_gpu.pytorch.tensors import GPU, view_of
from kernvet.virtual_gpu.tracing import arrays, functions, references, resizing, seeding


def describe(
    journal: Reader, source: Source, reference: Source | None, example: Sequence[Any], has_gradients: bool
) -> Description:
    names, model = _names(source, len(example)), reference or source

    def call(named: Mapping[str, Any]) -> Any:
        return functions.guarded(model, lambda: functions.loaded(model)(*named.values()))

    def outputs_for(arguments: Sequence[Any]) -> list[Any]:
        named = dict(zip(names, arguments, strict=True))
        with device.current().reporter.muted(), torch.no_grad(), torch.device(GPU if reference else "cpu"):
            returned = functions.flattened(references.result_of(call, named) if reference else call(named))
        return [each for each in returned if not any(each is other and _is_changed(other) for other in arguments)]

    given = _on_device(example)
    before = {name: arrays.values_of(each) for name, each in zip(names, given, strict=True) if torch.is_tensor(each)}
    functions.loaded(model)
    unused = seeding.state()
    outputs = outputs_for(given)
    has_seeds = reference is None or seeding.state() != unused
    changes = list(map(_is_changed, given))
    if not all(map(torch.is_tensor, outputs)) or not (outputs or any(changes)):
        raise InputError("it must return tensors, or change one in place", model.name)
    # Only a reference can say which sizes make sense, and a problem's are its own.
    axes = []
    if reference and not source.problem:
        axes = resizing.axes(example, outputs, lambda other: outputs_for(_on_device(other)))
    named = {f"dim{at}": axis for at, axis in enumerate(axes)}
    args, layouts = [], []
    for name, original, value, is_changed in zip(names, example, given, changes, strict=True):
        if not torch.is_tensor(value):
            is_free = has_seeds and type(value) is int and is_seed(name, S32)
            args.append(f"{name}: s32" if is_free else _scalar(name, value))
            continue
        shape = [next((size for size, axis in named.items() if axis.length == each), each) for each in value.shape]
        # A broadcast is one of the layouts.
        is_dense = original.is_contiguous() or 0 in original.stride()
        strides = "" if is_dense else f" strides({', '.join(map(str, original.stride()))})"
        args.append(f"{name}: {'inout' if is_changed else 'in'} {arrays.type_of(value, shape)}{strides}")
        # A broadcast would break the structure of integers, and cannot be written to.
        kinds = LAYOUTS if value.is_floating_point() and not is_changed else LAYOUTS[:-1]
        layouts += [f"{name}_{each}" for each in kinds if value.dim() > (each == "transposed") and value.numel() > 1]
    for at, output in enumerate(outputs):
        followed = {dimension: size for size, axis in named.items() for own, dimension in axis.outputs if own == at}
        shape = [followed.get(dimension, each) for dimension, each in enumerate(output.shape)]
        args.append(f"out{at if len(outputs) > 1 else ''}: out {arrays.type_of(output, shape)}")
    if has_gradients and any(each.numel() > 1 for each in outputs):
        layouts += [f"{UPSTREAM}_transposed", f"{UPSTREAM}_broadcast"]
    return Description(args, layouts, {size: [axis.length, *axis.others] for size, axis in named.items()}, before)


def _on_device(example: Sequence[Any]) -> list[Any]:
    given = [each.detach().to(GPU, copy=True) if torch.is_tensor(each) else each for each in example]
    for allocation in filter(None, (view_of(each).allocation for each in given if torch.is_tensor(each))):
        allocation.accesses.clear()
    return given


def _is_changed(value: Any) -> bool:
    allocation = view_of(value).allocation if torch.is_tensor(value) else None
    return allocation is not None and any(each.is_write for each in allocation.accesses)


def _names(source: Source, count: int) -> list[str]:
    try:
        parameters = inspect.signature(functions.body_of(source)).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) and not names[at].startswith("out") else f"in{at}" for at in range(count)]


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
