"""What `assume` says about each input. A fact that cannot be modelled is dropped, which only makes proofs harder."""

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kernvet.prove.analysis.ranges import Range
from kernvet.prove.analysis.tables import MOST_VALUES
from kernvet.prove.ir.expressions import PARTIAL, REAL, TRUTH, Expr
from kernvet.prove.ir.reading import Reader
from kernvet.spec import dtypes
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Buffer, Case
from kernvet.spec.dtypes import PRED, U64, Array, DType
from kernvet.spec.expressions import Apply, Constant, Expression, Name, names_in
from kernvet.values.ops import Op

_WORD = 64
_MIRRORED = {">": "<", ">=": "<="}
_OPS = {
    **{"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "neg": Op.NEG, "abs": Op.ABS, "min": Op.MIN, "max": Op.MAX},
    **{"<": Op.LT, "<=": Op.LE, "==": Op.EQ, "!=": Op.NE, "isnan": Op.IS_NAN, "isfinite": Op.IS_FINITE},
}
_REAL_OPS = {"/": Op.DIV, "sqrt": Op.SQRT, "exp": Op.EXP, "log": Op.LOG, "floor": Op.FLOOR, "ceil": Op.CEIL}
_BIT_OPS = {"&": Op.AND, "|": Op.OR, "^": Op.XOR, "~": Op.NOT, "<<": Op.SHIFT_LEFT, ">>": Op.SHIFT_RIGHT}
_LOGIC = {"and": Op.AND, "or": Op.OR, "not": Op.NOT}


class _NotModelled(Exception):
    pass


def _conjuncts(tree: Expression) -> Iterator[Expression]:
    if isinstance(tree, Apply) and tree.op == "and":
        for operand in tree.operands:
            yield from _conjuncts(operand)
    elif isinstance(tree, Apply) and tree.op in _MIRRORED:
        yield Apply(_MIRRORED[tree.op], tree.operands[::-1])
    else:
        yield tree


def _bound(tree: Expression, name: Name) -> Range:
    """From a comparison of an input, or of its size, with a number."""
    match tree:
        case Apply("!=", operands) if name in operands and Constant(0) in operands:
            return Range(nonzero=True)
        case Apply("<" | "<=" as op, (Constant(int() | float() as low), other)) if other == name:
            strict = op == "<"
            return Range(math.nextafter(low, math.inf) if strict and low else float(low), math.inf, strict and low >= 0)
        case Apply("<" | "<=" as op, (other, Constant(int() | float() as high))):
            if other == name:
                mirror = _bound(Apply(op, (Constant(-high), name)), name)
                return Range(-math.inf, -mirror.low, mirror.nonzero)
            if other == Apply("abs", (name,)):
                return Range(-float(high), float(high))
    return Range()


def _intervals(tree: Expression, name: Name, whole: tuple[int, int]) -> list[tuple[int, int]]:
    """Closed intervals that hold every integer of which the fact is true."""
    match tree:
        case Apply("or", operands):
            return [interval for operand in operands for interval in _intervals(operand, name, whole)]
        case Apply("and", operands):
            intervals = [whole]
            for operand in operands:
                intervals = [
                    inner for interval in intervals[:MOST_VALUES] for inner in _intervals(operand, name, interval)
                ]
                intervals = [(low, high) for low, high in intervals if low <= high]
                if len(intervals) > MOST_VALUES:
                    return [whole]
            return intervals
        case Apply(">" | ">=" as op, operands):
            return _intervals(Apply(_MIRRORED[op], operands[::-1]), name, whole)
        case Apply("!=", (other, Constant(int(hole)))) if other == name:
            return [(whole[0], min(whole[1], hole - 1)), (max(whole[0], hole + 1), whole[1])]
        case Apply("<" | "<=" | "==" as op, (Constant(int(low)), other)) if other == name:
            return [(max(whole[0], low + (op == "<")), min(whole[1], low) if op == "==" else whole[1])]
        case Apply("<" | "<=" | "==" as op, (other, Constant(int(high)))) if other == name:
            return [(max(whole[0], high) if op == "==" else whole[0], min(whole[1], high - (op == "<")))]
        case Apply("<" | "<=" as op, (other, Constant(int(most)))) if other == Apply("abs", (name,)):
            return [(max(whole[0], (op == "<") - most), min(whole[1], most - (op == "<")))]
    return [whole]


class Facts:
    def __init__(self, reader: Reader, case: Case, assumed: Sequence[Assumption], fixed: Mapping[str, Array]) -> None:
        # Weak, since the reader holds these facts.
        self._reader: Reader = weakref.proxy(reader)
        self._fixed = fixed
        self._types = {each.name: each.dtype for each in case.inputs}
        self._shapes = {each.name: each.shape if isinstance(each, Buffer) else () for each in case.inputs}
        self._facts = [(tree, set(names_in(tree))) for each in assumed for tree in _conjuncts(each.tree)]
        reader.facts = self._declare
        for name, dtype in self._types.items():
            trees = [tree for tree, names in self._facts if names == {name}]
            if dtypes.is_integer(dtype) and dtype != U64 and dtypes.width(dtype) >= 8:
                self._confine(name, dtype, trees)

    def _confine(self, name: str, dtype: DType, trees: list[Expression]) -> None:
        """To a list of values, or if there are too many, to an interval."""
        whole = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        if not (intervals := _intervals(Apply("and", tuple(trees)), Name(name), whole)):
            return
        if not any(low <= 0 <= high for low, high in intervals):
            self._reader.words.intervals.nonzero.add(name)
        if sum(high + 1 - low for low, high in intervals) <= MOST_VALUES:
            values = [value for low, high in intervals for value in range(low, high + 1)]
            self._reader.possible_values[name] = np.unique(np.array(values, dtype))
        elif (hull := (min(low for low, _ in intervals), max(high for _, high in intervals))) != whole:
            self._reader.words.intervals.assumed[name] = hull

    @property
    def related(self) -> set[str]:
        """The buffers whose cells are tied, index by index, to those of another, and so cannot be renamed."""
        groups = ({name for name in names if math.prod(self._shapes[name]) > 1} for _, names in self._facts)
        return {name for group in groups if len(group) > 1 for name in group}

    @property
    def are_intervals(self) -> bool:
        """Whether the facts only compare inputs with numbers."""
        return all(len(names) <= 1 and _is_interval(tree) for tree, names in self._facts)

    def about(self, variable: Expr) -> list[Expr]:
        # The tables come from these facts, and would make them say nothing.
        self._reader.graph.uses_tables = False
        try:
            return [*self._within_interval(variable), *self._stated(*variable.data)]
        finally:
            self._reader.graph.uses_tables = True

    def _within_interval(self, variable: Expr) -> Iterator[Expr]:
        """What follows from it alone is folded out of the stated facts."""
        graph, width = self._reader.graph, variable.width
        if self._reader.words.intervals.is_assumed_nonzero(variable):
            yield graph.negation(graph.make(Op.EQ, TRUTH, (variable, graph.word(0, width))))
        if variable.data[0] in self._reader.possible_values or variable.data[0] in self._reader.words.intervals.assumed:
            low, high = (graph.word(end, width) for end in self._reader.words.intervals.of(variable))
            for pair in ((variable, low), (high, variable)):
                yield graph.negation(graph.make(Op.LT, TRUTH, pair, True))

    def _stated(self, name: str, flat_index: int) -> Iterator[Expr]:
        for tree, names in self._facts:
            shape = np.broadcast_shapes(*(self._shapes[each] for each in names))
            if name in names and math.prod(shape) == math.prod(self._shapes[name]):
                try:
                    fact = self._truth(self._read(tree, tuple(map(int, np.unravel_index(flat_index, shape or (1,))))))
                except _NotModelled:
                    continue
                if not fact.traits & PARTIAL:
                    yield fact

    def _declare(self, variable: Expr) -> None:
        name = variable.data[0]
        for tree, names in self._facts:
            if names == {name} and variable.width == REAL:
                self._reader.graph.ranges.declare(variable, _bound(tree, Name(name)))

    def _read(self, tree: Expression, index: tuple[int, ...]) -> Expr:
        if isinstance(tree, Constant):
            return self._number(tree.value)
        if isinstance(tree, Name):
            return self._input(tree.name, index)
        operands = [self._read(operand, index) for operand in tree.operands]
        if tree.op in _MIRRORED:
            return self._apply(_MIRRORED[tree.op], operands[::-1])
        return self._apply(tree.op, operands)

    def _number(self, number: object) -> Expr:
        graph = self._reader.graph
        if isinstance(number, bool):
            return graph.truth(number)
        if isinstance(number, int) and abs(number) < 1 << _WORD - 1:
            return graph.word(number, _WORD)
        if isinstance(number, float) and math.isfinite(number):
            return graph.real(number)
        raise _NotModelled

    def _input(self, name: str, index: tuple[int, ...]) -> Expr:
        shape, dtype = self._shapes[name], self._types[name]
        flat_index = 0
        for position, length in zip(index[len(index) - len(shape) :], shape, strict=True):
            flat_index = flat_index * length + position % length
        if name in self._fixed:
            return self._number(np.asarray(self._fixed[name]).item(flat_index))
        if dtype == U64:
            raise _NotModelled
        variable = self._reader.input(name, flat_index, dtype)
        if dtypes.is_float(dtype) or dtype == PRED:
            return variable
        return self._reader.words.resize(variable, dtypes.is_signed(dtype), _WORD)

    def _apply(self, op: str, operands: list[Expr]) -> Expr:
        reals, words = self._reader.reals, self._reader.words
        if op in _LOGIC:
            return words.apply(_LOGIC[op], False, *map(self._truth, operands))
        if op == "if":
            return self._reader.graph.select(self._truth(operands[0]), *self._alike(operands[1:]))
        if op in _REAL_OPS:
            return reals.apply(_REAL_OPS[op], *(self._real(operand) for operand in operands))
        operands = self._alike(operands)
        width = operands[0].width
        if width == REAL and op in _OPS:
            return reals.apply(_OPS[op], *operands)
        if (width == _WORD and op in _OPS | _BIT_OPS) or (width == TRUTH and op in ("&", "|", "^", "~", "==", "!=")):
            return words.apply((_OPS | _BIT_OPS)[op], True, *operands)
        if width == _WORD and op == "%" and operands[1].is_constant and 0 < operands[1].data < 1 << _WORD - 2:
            raised = words.apply(Op.ADD, True, words.apply(Op.REM, True, *operands), operands[1])
            return words.apply(Op.REM, True, raised, operands[1])
        raise _NotModelled

    def _alike(self, operands: list[Expr]) -> list[Expr]:
        widths = {operand.width for operand in operands}
        if REAL in widths:
            return [self._real(operand) for operand in operands]
        return [self._reader.words.resize(operand, False, max(widths)) for operand in operands]

    def _real(self, value: Expr) -> Expr:
        return value if value.width == REAL else self._reader.conversions.to_real(value, True, 53)

    def _truth(self, value: Expr) -> Expr:
        if value.width == REAL:
            return self._reader.reals.apply(Op.NE, value, self._reader.graph.zero)
        return self._reader.words.resize(value, False, TRUTH)


def _is_interval(tree: Expression) -> bool:
    if isinstance(tree, Apply) and tree.op in ("and", "or"):
        return all(map(_is_interval, tree.operands))
    return isinstance(tree, Apply) and {type(each) for each in tree.operands} == {Name, Constant}
