"""Sort and top-k, for any comparator."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.ops.elementwise import precedes, total_order_key
from kernvet.hlo.ops.reductions import one_or_tuple
from kernvet.hlo.tensors import Tensor, Tree, parts, real_only
from kernvet.spec import dtypes
from kernvet.spec.dtypes import F64, PRED, S32, Array
from kernvet.values.domain import Value
from kernvet.values.exact import EXACT
from kernvet.values.ops import Op
from kernvet.values.terms import Terms

# One [row, element] array for each operand.
Rows: TypeAlias = Sequence[Tensor]

_COMPARING = ("parameter", "compare", "and", "or", "not")
_LONGEST_INSERTED, _MOST_INSERTIONS = 256, 1 << 19


@dataclass(frozen=True)
class _Order:
    less: Callable[[Rows, Rows], Value]
    # The operands that `less` reads.
    keys: tuple[int, ...]
    stable: bool
    # Whether `less` does nothing but compare one key of each.
    only_compares: bool = True


def _columns(machine: Machine, rows: Rows, which: object) -> list[Tensor]:
    return [machine.index(row, (slice(None), which)) for row in rows]


def _out_of_order(machine: Machine, order: _Order, first: Rows, second: Rows) -> Value:
    """The last of the rows holds original positions, which settle ties."""
    apply = machine.domain.apply
    forward, backward = order.less(first, second), order.less(second, first)
    came_later = apply(Op.LT, real_only(second[-1]), real_only(first[-1]))
    return machine.domain.select(apply(Op.EQ, forward, backward), came_later, backward)


def _likely_permutations(machine: Machine, rows: Rows, keys: Sequence[int]) -> Iterator[Array]:
    """What the usual comparators give: by the first key or by all, in either direction."""
    columns = []
    for value in (part for key in keys for part in parts(rows[key])):
        bits, certain = machine.domain.known(value)
        if not certain.all():
            return
        columns.append(bits if bits.dtype.kind in "iub" else EXACT.convert(bits, F64))
    for used in dict.fromkeys((1, len(columns)) if columns else ()):
        chosen = columns[:used][::-1]
        yield np.lexsort(chosen)
        totals = [total_order_key(column) if column.dtype == F64 else column for column in chosen]
        yield np.lexsort([~column for column in totals])
        yield np.lexsort([-column if column.dtype == F64 else ~column for column in chosen])
        yield np.lexsort(totals)


def _merge_exchange(count: int) -> Iterator[tuple[Array, Array]]:
    """Batcher's sorting network: the pairs of positions to put in order, one round at a time."""
    top = bit = 1 << ((count - 1).bit_length() - 1)
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            low = np.arange(count - distance)
            low = low[(low & bit) == wanted]
            yield low, low + distance
            distance, span, wanted = span - bit, span // 2, bit
        bit //= 2


def _insertions(count: int) -> Iterator[tuple[Array, Array]]:
    """A longer network, but each position holds a rank among the first so many elements, which a proof can follow."""
    for total in range(1, 2 * count - 2):
        low = np.arange(max(0, total - count + 1), (total + 1) // 2)
        yield low, total - low


def _arrange(machine: Machine, order: _Order, rows: Rows) -> list[Tensor]:
    for permutation in _likely_permutations(machine, rows, order.keys):
        guess = [machine.index(row, (np.arange(len(permutation))[:, None], permutation)) for row in rows]
        neighbours = _columns(machine, guess, np.s_[:-1]), _columns(machine, guess, np.s_[1:])
        if not machine.possibly(_out_of_order(machine, order, *neighbours)).any():
            return guess
    count, length = rows[0].shape
    is_short = machine.domain.is_symbolic and length <= _LONGEST_INSERTED and count * length**2 <= _MOST_INSERTIONS
    for low, high in (_insertions if is_short else _merge_exchange)(length):
        machine.check_time()
        first, second = _columns(machine, rows, low), _columns(machine, rows, high)
        swap, both = _out_of_order(machine, order, first, second), (slice(None), np.concatenate([low, high]))
        pairs = [[machine.select(swap, b, a), machine.select(swap, a, b)] for a, b in zip(first, second, strict=True)]
        rows = [machine.updated(row, both, machine.concatenate(pair, 1)) for row, pair in zip(rows, pairs, strict=True)]
    return list(rows)


def _has_no_order(machine: Machine, order: _Order, rows: Rows) -> Array:
    """The rows where a NaN ties with a number, as under a plain `<`. What they sort to depends on the algorithm."""
    broken = np.zeros(rows[0].shape[0], PRED)
    for key in (part for index in order.keys for part in parts(rows[index]) if dtypes.is_float(part.dtype)):
        is_nan = machine.certainly(machine.domain.apply(Op.IS_NAN, key))
        if is_nan.any():
            nan = [machine.index(row, (np.arange(len(is_nan))[:, None], is_nan.argmax(1)[:, None])) for row in rows]
            ties = machine.possibly(machine.domain.apply(Op.EQ, order.less(nan, rows), order.less(rows, nan)))
            broken |= is_nan.any(1) & (ties & ~is_nan).any(1)
    return broken[:, None]


def _leave_ties_open(machine: Machine, order: _Order, rows: Rows) -> list[Tensor]:
    first, second = _columns(machine, rows, np.s_[:-1]), _columns(machine, rows, np.s_[1:])
    forward, backward = order.less(first, second), order.less(second, first)
    # A comparator such as `<=` puts each of two equal elements first, which even a stable sort cannot honour.
    if order.stable:
        ties = machine.certainly(machine.domain.apply(Op.AND, forward, backward))
    else:
        ties = machine.possibly(machine.domain.apply(Op.EQ, forward, backward))
    broken, results = _has_no_order(machine, order, rows), []
    runs = np.cumsum(np.pad(~ties, ((0, 0), (1, 0)), constant_values=True)).reshape(rows[0].shape)
    for row, before, after in zip(rows, first, second, strict=True):
        mixed = ties & machine.possibly(machine.differs(before, after)) if ties.any() else ties
        results.append(machine.leave_open(row, broken | np.isin(runs, runs[:, 1:][mixed])))
    return results


def _ties_only_equal_floats(machine: Machine, order: _Order, rows: Rows) -> bool:
    if not order.only_compares or len(order.keys) != 1 or not dtypes.is_float(rows[order.keys[0]].dtype):
        return False
    zeros, ones = ([np.full((1, 1), number, row.dtype) for row in rows] for number in (0, 1))
    return bool(machine.certainly(machine.domain.apply(Op.NE, order.less(zeros, ones), order.less(ones, zeros))).all())


def _mark_ties(machine: Machine, terms: Terms, order: _Order, rows: Rows) -> list[Tensor]:
    """In a proof, what goes with a key is open on just those inputs on which the key ties with a neighbour."""
    first, second = _columns(machine, rows, np.s_[:-1]), _columns(machine, rows, np.s_[1:])
    ties, edge = (
        terms.apply(Op.EQ, order.less(first, second), order.less(second, first)),
        np.zeros((rows[0].shape[0], 1), PRED),
    )
    is_tied = terms.apply(Op.OR, *(real_only(machine.concatenate(pair, 1)) for pair in ([ties, edge], [edge, ties])))
    broken = _has_no_order(machine, order, rows)
    marked = [
        row if at in order.keys else machine.select(is_tied, terms.tied(row.dtype), row) for at, row in enumerate(rows)
    ]
    return [machine.leave_open(row, broken) for row in marked]


def _sorted(machine: Machine, order: _Order, arrays: Sequence[Tensor]) -> list[Tensor]:
    """Along the last axis. One more array follows them, of the original positions."""
    dims = arrays[0].shape
    shape = (math.prod(dims[:-1]), dims[-1])
    rows = [*(array.reshape(shape) for array in arrays), np.broadcast_to(np.arange(shape[1], dtype=S32), shape)]
    if shape[0] and shape[1] > 1:
        rows = _arrange(machine, order, rows)
        may_mark = not order.stable and all(row.dtype.kind != "c" for row in rows)
        if isinstance(machine.domain, Terms) and may_mark and _ties_only_equal_floats(machine, order, rows):
            rows = _mark_ties(machine, machine.domain, order, rows)
        elif machine.covers_open_results:
            rows = _leave_ties_open(machine, order, rows)
    return [row.reshape(dims) for row in rows]


def _order_of(machine: Machine, comparator: Computation, stable: bool) -> _Order:
    def less(first: Rows, second: Rows) -> Value:
        arguments = [side[index] for index in range(len(comparator.parameters) // 2) for side in (first, second)]
        return real_only(machine.map(comparator, arguments)[0])

    read = {operand for instruction, _ in comparator.steps for operand in instruction.operands}
    keys = {index // 2 for index, parameter in enumerate(comparator.parameters) if parameter in read}
    only_compares = all(instruction.opcode in _COMPARING for instruction, _ in comparator.steps)
    return _Order(less, tuple(sorted(keys)), stable, only_compares)


def _sort(machine: Machine, instruction: Instruction, *arrays: Tensor) -> Tree:
    (axis,) = instruction.integers("dimensions")
    order = _order_of(machine, instruction.callee(), instruction.flag("is_stable"))
    results = _sorted(machine, order, [machine.move(lambda cells: cells.swapaxes(axis, -1), a) for a in arrays])
    return one_or_tuple([machine.move(lambda cells: cells.swapaxes(axis, -1), result) for result in results[:-1]])


def top_k(machine: Machine, instruction: Instruction, array: Tensor) -> Tree:
    """Also the custom call `TopK`, which has neither attribute."""
    largest, shape = instruction.flag("largest", default=True), instruction.shape
    if array.dtype.kind == "c" or not isinstance(shape, tuple) or isinstance(shape[0], tuple):
        raise instruction.unsupported("this form of top-k")

    def less(first: Rows, second: Rows) -> Value:
        low, high = (second, first) if largest else (first, second)
        return precedes(machine.domain, real_only(low[0]), real_only(high[0]))

    results = _sorted(machine, _Order(less, (0,), instruction.flag("is_stable", default=True)), [array])
    return tuple(machine.index(result, np.s_[..., : shape[0].dims[-1]]) for result in results)


HANDLERS: dict[str, Handler] = {"sort": _sort, "topk": top_k}
