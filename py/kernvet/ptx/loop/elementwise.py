"""A handler for each operation on each type, which is built when a kernel first needs it."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernvet.ptx.loop import arithmetic
from kernvet.ptx.loop.arithmetic import Formula
from kernvet.ptx.loop.tables import VECTOR_LANES
from kernvet.ptx.loop.vectors import LONG, Handler, Vector
from kernvet.spec import dtypes
from kernvet.spec.dtypes import BF16, F16, F32, F64, PRED, S32, U16, U32, U64, DType
from kernvet.values.compiled import Code, assembled
from kernvet.values.ops import NEAREST, Mode, Op
from kernvet.values.terms import Form


class Operation(NamedTuple):
    """As on the tape. A `Form.CONVERT` to the same type is a move, and `Form.NARROW` is to tf32."""

    op: Op | Form
    result: DType
    sources: tuple[DType, ...]
    mode: Mode = NEAREST
    has_canonical_nans: bool = False


def _travels_as(dtype: DType) -> DType:
    return U16 if dtype in (F16, BF16) else dtype


def _formula(operation: Operation) -> Formula | None:
    op, result, (source, *_), mode, _ = operation
    if any(dtypes.is_float(each) and each not in (F16, BF16, F32, F64) for each in (result, *operation.sources)):
        return None
    if isinstance(op, Op):
        return arithmetic.operation(op, source, mode)
    if op == Form.CONVERT and (source != result or mode.flush):
        return arithmetic.conversion(source, result, mode)
    if op == Form.NARROW:
        return arithmetic.narrowing(10, mode.rounding)
    forms: dict[Form, Formula] = {
        Form.CONVERT: lambda a: a,
        Form.SELECT: Vector.where,
        Form.JOIN: lambda low, high: low.to(result) | high.to(result) << 8 * source.itemsize,
        Form.LOW_HALF: lambda a: a.to(result),
        Form.HIGH_HALF: lambda a: (a >> 8 * result.itemsize).to(result),
    }
    return forms[op]


def _build(operation: Operation) -> Any:
    formula, handler, source = _formula(operation), Handler(), operation.sources[0]
    assert formula is not None
    is_slow = operation.op in (Op.DIV, Op.REM) and source.kind != "f" and source.itemsize == 8
    is_slow |= isinstance(operation.op, Op) and arithmetic.needs_library(operation.op, source)
    builder, width = handler.builder, 1 if is_slow else VECTOR_LANES
    rows = [(handler.of_op(name), handler.of_op(f"{name}_mask")) for name in "abc"[: len(operation.sources)]]
    target, mask, end = handler.of_op("d"), handler.of_group("mask"), handler.of_group("high")
    with handler.loop(builder.and_(handler.of_group("low"), LONG(-width)), end, width) as lane:
        is_active = handler.load(handler.at(mask, lane, 4), S32, width) < 0
        with builder.if_then(is_active.any(), likely=True):
            operands = []
            for (row, lanes), dtype in zip(rows, operation.sources, strict=True):
                word = U64 if dtype.itemsize == 8 else U32
                held = handler.load(handler.at(row, builder.and_(lane, lanes), word.itemsize), word, width)
                operands.append(
                    held.to(PRED) if dtype == PRED else held.to(dtypes.unsigned_of(dtype)).view(_travels_as(dtype))
                )
            result = formula(*operands)
            if operation.has_canonical_nans:
                result = arithmetic.with_canonical_nans(result, operation.result)
            word = U64 if operation.result.itemsize == 8 else U32
            result = (result if result.dtype == PRED else result.view(np.dtype(f"u{result.dtype.itemsize}"))).to(word)
            address = handler.at(target, lane, word.itemsize)
            handler.store(address, is_active.where(result, handler.load(address, word, width)))
    return handler.finished()


@cache
def handler_of(operation: Operation) -> Code | None:
    """None if only Python can work it out."""
    return None if _formula(operation) is None else assembled(_build, operation)
