"""From an example to `args`."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from kernvet.frontends.pytorch.request import LAYOUTS, UPSTREAM, Source
from kernvet.spec.dtypes import Array
from kernvet.support.errors import InputError
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.journal import Reader
from kernvet.virtual_gpu.pytorch.tensors import GPU, view_of
from kernvet.virtual_gpu.tracing import arrays, functions


def describe(
    journal: Reader, source: Source, reference: Source | None, example: Sequence[Any], has_gradients: bool
) -> tuple[list[str], list[str], dict[str, Array]]:
    """The `args` that the example stands for, the other layouts to try, and the values of its tensors."""
    names, model = _names(source, len(example)), reference or source
    given = [each.detach().to(GPU, copy=True) if torch.is_tensor(each) else each for each in example]
    before = {name: arrays.values_of(each) for name, each in zip(names, given, strict=True) if torch.is_tensor(each)}
    allocations = [view_of(each).allocation if torch.is_tensor(each) else None for each in given]
    for held in filter(None, allocations):
        held.accesses.clear()
    with device.current().reporter.muted(), torch.no_grad(), torch.device(GPU if reference else "cpu"):
        returned = functions.flattened(functions.guarded(model, lambda: functions.loaded(model)(*given)))
    args, layouts, changed = [], [], []
    for name, original, value, allocation in zip(names, example, given, allocations, strict=True):
        if not torch.is_tensor(value):
            args.append(_scalar(name, value))
            continue
        is_changed = allocation is not None and any(each.is_write for each in allocation.accesses)
        strides = "" if original.is_contiguous() else f" strides({', '.join(map(str, original.stride()))})"
        args.append(f"{name}: {'inout' if is_changed else 'in'} {arrays.type_of(value)}{strides}")
        # A broadcast would break the structure of integers, and cannot be written to.
        kinds = LAYOUTS if value.is_floating_point() and not is_changed else LAYOUTS[:-1]
        layouts += [f"{name}_{each}" for each in kinds if value.dim() > (each == "transposed") and value.numel() > 1]
        changed += [value] * is_changed
    outputs = [each for each in returned if not any(each is other for other in changed)]
    if not all(map(torch.is_tensor, outputs)) or not (outputs or changed):
        raise InputError("it must return tensors, or change one in place", model.name)
    args += [f"out{at if len(outputs) > 1 else ''}: out {arrays.type_of(each)}" for at, each in enumerate(outputs)]
    if has_gradients and any(each.numel() > 1 for each in outputs):
        layouts += [f"{UPSTREAM}_transposed", f"{UPSTREAM}_broadcast"]
    return args, layouts, before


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
