"""The domain that decodes an instruction to micro-ops. A value is a row, and an operation is written down, not done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kernvet.ptx.loop import tape
from kernvet.ptx.loop.elementwise import Operation, handler_of
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F32, F64, PRED, Array, DType
from kernvet.support.errors import Unsupported
from kernvet.values import magic_sums
from kernvet.values.compiled import Code, Native
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.ops import NEAREST, TESTS, Mode, Op, Rounding
from kernvet.values.terms import TF32, Form, head_of

_TAPE_FORMS: dict[Op | Form, int] = {
    Form.SELECT: tape.CHOOSE,
    Form.LOW_HALF: tape.LOW_HALF,
    Form.HIGH_HALF: tape.HIGH_HALF,
}


class NotLowered(Unsupported):
    """The instruction has no micro-ops, and Python runs it."""

    def __init__(self) -> None:
        super().__init__("the compiled loop cannot run this")


@dataclass(eq=False)
class Draft:
    """A micro-op whose values have no rows yet. They are known by number."""

    handler: Code | Native | Operation
    fields: dict[str, int]
    # For `a`, `b` and `c`.
    operands: list[int]
    results: list[int]
    # With these, its results and they are listed in `rows`. Otherwise its result is `d`.
    listed: list[int] | None = None
    # Whether a result may have the row of an operand.
    is_in_place: bool = True
    # In a proof, what calls the handler.
    outer_handler: Native | None = None


@dataclass
class Trace(Domain):
    is_real: bool = False
    is_symbolic: bool = False
    drafts: list[Draft] = field(default_factory=list)
    # For each value, its bytes a lane and where it comes from: None for a result, an array for a constant.
    values: list[tuple[int, object]] = field(default_factory=list)

    def value(self, dtype: DType, origin: object = None) -> Abstract:
        self.values.append((max(4, dtype.itemsize), origin))
        return Abstract(np.array([len(self.values) - 1]), dtype)

    def number(self, value: Value) -> int:
        return int(self.cells(value)[0])

    def in_a_row(self, value: Value) -> Value:
        """For a handler that takes no constant."""
        return self.moved(value) if isinstance(self.values[self.number(value)][1], np.ndarray) else value

    def moved(self, value: Value) -> Value:
        word = dtypes.U64 if value.dtype.itemsize == 8 else dtypes.U32
        source = Abstract(self.cells(value), word)
        return self._compute(Operation(Form.CONVERT, word, (word,)), source).view(value.dtype)

    def emit(
        self,
        handlers: tuple[Code | Native, Native | None],
        operands: Sequence[Value] = (),
        results: Sequence[DType] = (),
        listed: Sequence[Value] | None = None,
        is_in_place: bool = True,
        **fields: int,
    ) -> list[Abstract]:
        """The second handler is for proofs, and calls the first. Where the two are the same, it serves for both."""
        handler, outer = handlers
        if self.is_symbolic and outer is None:
            raise NotLowered
        rows = None if listed is None else [self.number(self.in_a_row(value)) for value in listed]
        made, outer = (
            [self.value(dtype) for dtype in results],
            outer if self.is_symbolic and outer is not handler else None,
        )
        numbers = [list(map(self.number, values)) for values in (operands, made)]
        self.drafts.append(Draft(handler, fields, numbers[0], numbers[1], rows, is_in_place and not outer, outer))
        return made

    def _compute(self, operation: Operation, *operands: Value) -> Abstract:
        if handler_of(operation) is None:
            raise NotLowered
        made = self.value(operation.result)
        fields, outer = (_for_tape(operation), tape.record) if self.is_symbolic else ({}, None)
        numbers = [self.number(operand) for operand in operands]
        self.drafts.append(Draft(operation, fields, numbers, [self.number(made)], outer_handler=outer))
        return made

    def with_canonical_nans(self, value: Value) -> Value:
        """The operation that made it sees to that, if nothing else has used its result."""
        last = self.drafts[-1] if self.drafts else None
        if not (last and last.results == [self.number(value)] and getattr(last.handler, "result", None) == value.dtype):
            value = self._compute(Operation(Form.CONVERT, value.dtype, (value.dtype,)), value)
        operation = self.drafts[-1].handler
        assert isinstance(operation, Operation)
        self.drafts[-1].handler = operation._replace(has_canonical_nans=True)
        return value

    def apply(self, op: Op, *operands: Value, mode: Mode = NEAREST) -> Value:
        dtype, mode = operands[0].dtype, Mode(mode.rounding, mode.flush)
        return self._compute(Operation(op, PRED if op in TESTS else dtype, (dtype,) * len(operands), mode), *operands)

    def convert(self, value: Value, dtype: DType, mode: Mode = NEAREST) -> Value:
        if dtype == value.dtype and not mode.flush:
            return value
        is_directed = mode.rounding != Rounding.NEAREST_EVEN and dtypes.is_float(dtype)
        if self.is_symbolic and (is_directed or dtype == value.dtype):
            raise NotLowered
        return self._compute(Operation(Form.CONVERT, dtype, (value.dtype,), Mode(mode.rounding, mode.flush)), value)

    def narrow(self, value: Value, exponent_bits: int, mantissa_bits: int, mode: Mode = NEAREST) -> Value:
        if self.is_symbolic or (exponent_bits, mantissa_bits) != TF32 or value.dtype != F32:
            raise NotLowered
        return self._compute(Operation(Form.NARROW, F32, (F32,), Mode(mode.rounding)), value)

    def choose(self, condition: Abstract, if_true: Value, if_false: Value) -> Value:
        dtype = if_true.dtype
        return self._compute(Operation(Form.SELECT, dtype, (PRED, dtype, dtype)), condition, if_true, if_false)

    def join(self, low: Value, high: Value) -> Value:
        half = dtypes.unsigned_of(low.dtype)
        return self._compute(Operation(Form.JOIN, np.dtype(f"u{2 * half.itemsize}"), (half, half)), low, high)

    def split(self, value: Value) -> tuple[Value, Value]:
        whole, half = dtypes.unsigned_of(value.dtype), np.dtype(f"u{value.dtype.itemsize // 2}")
        low, high = (self._compute(Operation(form, half, (whole,)), value) for form in (Form.LOW_HALF, Form.HIGH_HALF))
        return low, high

    def undefined(self, shape: tuple[int, ...], dtype: DType) -> Value:
        raise NotLowered

    def lift(self, array: Array) -> Abstract:
        if array.size != 1:
            raise NotLowered
        return self.value(array.dtype, array.reshape(1).view(f"u{array.dtype.itemsize}"))

    def known(self, value: Value) -> tuple[Array, Array]:
        is_abstract = isinstance(value, Abstract)
        return np.zeros(value.shape, value.dtype) if isinstance(value, Abstract) else value, np.array([not is_abstract])


def _for_tape(operation: Operation) -> dict[str, int]:
    """See `tape.record`."""
    op, result, sources, mode, _ = operation
    reads, how, folds, magic = sources[-1], _TAPE_FORMS.get(op, tape.APPLY), 0, (0, 0)
    if op == Form.CONVERT and reads == result:
        how = tape.MOVE
    elif op in (Op.AND, Op.OR) and reads == PRED:
        how = tape.CONJUNCTION if op == Op.AND else tape.DISJUNCTION
    elif isinstance(op, Op) and result in (F32, F64):
        folds = tape.FOLDS_ALWAYS if op >= Op.SQRT else tape.FOLDS_SOMETIMES if op in (Op.MUL, Op.DIV) else 0
    if op in (Op.ADD, Op.SUB, Op.FMA):
        magic = magic_sums.range_of_bits(reads)
    fields = {"head": head_of(op, result, reads), "access": how, "space": folds, "count": len(sources)}
    fields["target"] = isinstance(op, Op) and dtypes.is_float(reads)
    return fields | {"size": reads.itemsize, "site": result.itemsize, "immediate": magic[0], "extra": magic[1]}
