"""Arguments at one choice of sizes."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np

from kernvet.spec import dtypes, tensor_maps
from kernvet.spec.arguments import Argument, ArgumentKind, walk
from kernvet.spec.case import Buffer, Null, Parameter, Scalar, Struct, TensorMap, leaves
from kernvet.spec.dtypes import DType
from kernvet.spec.evaluate import Scope, SizeValue, element_type, integer, number, placed
from kernvet.spec.expressions import Expression
from kernvet.support.errors import InputError

MAX_BUFFER_BYTES = 1 << 40
MAX_RANK = 32
_MAX_CELLS_LISTED = 1 << 22


def with_fixed_scalars(arguments: tuple[Argument, ...], sizes: Scope, case: str) -> dict[str, SizeValue]:
    """The names that shapes and launches may use: sizes, and fixed scalars that no size shares a name with."""
    scope = dict(sizes)
    for argument in walk(arguments):
        if argument.form is ArgumentKind.SCALAR and argument.value is not None:
            with placed("args", argument.text, case):
                scope.setdefault(argument.name, scalar_value(argument.value, element_type(argument.type, scope), scope))
    return scope


def parameters_at(arguments: tuple[Argument, ...], scope: Scope, case: str) -> tuple[Parameter, ...]:
    parameters = tuple(_parameter(argument, scope, case) for argument in arguments)
    buffers = {leaf.name: leaf for leaf in leaves(parameters) if isinstance(leaf, Buffer)}
    for argument in walk(arguments):
        if argument.aliases is not None and _bytes(buffers[argument.name]) > _bytes(buffers[argument.aliases]):
            with placed("args", argument.text, case):
                raise InputError(f"`{argument.name}` is larger than `{argument.aliases}`, which it aliases")
    return parameters


def _parameter(argument: Argument, scope: Scope, case: str) -> Parameter:
    if argument.form is ArgumentKind.NULL:
        return Null(argument.name)
    if argument.form is ArgumentKind.STRUCT:
        return Struct(argument.name, tuple(_parameter(field, scope, case) for field in argument.fields))
    with placed("args", argument.text, case):
        dtype = element_type(argument.type, scope)
        value = None if argument.value is None else scalar_value(argument.value, dtype, scope)
        if argument.form is ArgumentKind.BUFFER:
            return _buffer(argument, dtype, value, scope)
        if value is None and argument.name in scope:
            raise InputError(
                f"`{argument.name}` is a size, but this scalar is free to take any value",
                remedy=f'Write "{argument.name}: {dtypes.name_of(dtype)} = {argument.name}", or rename the scalar.',
            )
        return Scalar(argument.name, dtype, value)


def scalar_value(tree: Expression, dtype: DType, scope: Scope) -> int | float:
    name = dtypes.name_of(dtype)
    if dtype == dtypes.PRED or dtypes.is_integer(dtype):
        whole = integer(tree, scope, f"a value of type {name}")
        least, most = (
            (0, 1) if dtype == dtypes.PRED else (int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max))
        )
        if not least <= whole <= most:
            raise InputError(f"{whole} does not fit in {name}", remedy=f"{name} holds {least} to {most}.")
        return whole
    value = number(tree, scope)
    with np.errstate(all="ignore"):
        if (
            abs(value) > 1e308
            and isinstance(value, int)
            or math.isfinite(value) > np.isfinite(dtype.type(float(value)))
        ):
            raise InputError(f"the value does not fit in {name}", remedy="For an infinity, write `inf`.")
    return float(value)


def _buffer(argument: Argument, dtype: DType, fill: int | float | None, scope: Scope) -> Buffer:
    strides = argument.strides
    buffer = Buffer(
        argument.name,
        argument.role,
        dtype,
        shape=tuple(integer(length, scope, "a dimension", least=0) for length in argument.shape),
        strides=None if strides is None else tuple(integer(step, scope, "a stride") for step in strides),
        offset=integer(argument.offset, scope, "the offset", least=0),
        fill=fill,
        partial=argument.partial,
        aliases=argument.aliases,
    )
    if len(buffer.shape) > MAX_RANK:
        raise InputError(f"more dimensions than the limit of {MAX_RANK}")
    if max(_bytes(buffer), buffer.size, *buffer.shape) > MAX_BUFFER_BYTES:
        raise InputError("the buffer is larger than the limit of 1 TiB", remedy="Use smaller sizes.")
    if buffer.strides is not None and buffer.size:
        _check_view(buffer)
    if argument.box is not None:
        box = tuple(integer(side, scope, "a side of the box") for side in argument.box)
        buffer = replace(buffer, tensor_map=TensorMap(box, integer(argument.swizzle, scope, "the swizzle")))
        tensor_maps.check(buffer)
    return buffer


def _bytes(buffer: Buffer) -> int:
    return buffer.extent * buffer.dtype.itemsize


def _check_view(buffer: Buffer) -> None:
    axes = [(step, length) for step, length in zip(buffer.steps, buffer.shape, strict=True) if length > 1]
    below = -sum(min(0, step * (length - 1)) for step, length in axes)
    if below > buffer.offset:
        raise InputError("negative strides reach before the buffer's start", remedy=f"Add `offset({below})`.")
    if _overlaps(sorted((abs(step), length) for step, length in axes), buffer.size):
        raise InputError(
            f"with shape {list(buffer.shape)} and strides {list(buffer.steps)}, some cells share an address",
            remedy="Use larger strides. For a broadcast, declare just the cells that exist.",
        )


def _overlaps(axes: list[tuple[int, int]], cells: int) -> bool:
    reach, nested = 0, True
    for step, length in axes:
        nested = nested and step > reach
        reach += step * (length - 1)
    if nested or cells > _MAX_CELLS_LISTED:
        return not nested
    # This runs for every size, so it lists only where each row along the longest axis starts.
    *others, (row_step, row_length) = sorted(axes, key=lambda axis: axis[1])
    if row_step == 0:
        return True
    starts = np.zeros(1, np.int64)
    for step, length in others:
        starts = np.add.outer(starts, step * np.arange(length)).ravel()
    places, phases = np.divmod(starts, row_step)
    order = np.lexsort((places, phases))
    return bool(((np.diff(phases[order]) == 0) & (np.diff(places[order]) < row_length)).any())
