"""Scatter and select-and-scatter: updates combined into cells that may be hit many times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernvet.hlo import attributes
from kernvet.hlo.machine import Handler, Machine, constant
from kernvet.hlo.module import Computation, Instruction
from kernvet.hlo.ops import indices, movement, reducers
from kernvet.hlo.ops.reductions import one_or_tuple
from kernvet.hlo.shapes import other_axes
from kernvet.hlo.tensors import Tensor, Tree, real_only
from kernvet.spec.dtypes import PRED, S32, Array
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op


@dataclass(frozen=True)
class _Hits:
    """Element `sources[i]` of the updates goes to cell `targets[i]`, if `happens[i]` or that is None."""

    targets: Array
    sources: Array
    happens: Value | None = None


def _combine(
    machine: Machine, combiner: Computation, arrays: Sequence[Tensor], updates: Sequence[Tensor], hits: _Hits
) -> list[Tensor]:
    """Arrays and updates are flat. Cells with equally many hits are done together."""
    order = np.argsort(hits.targets, kind="stable")
    cells, firsts, counts = np.unique(hits.targets[order], return_index=True, return_counts=True)
    done, pieces = [], []
    for count in np.unique(counts):
        machine.check_time()
        group = np.flatnonzero(counts == count)
        which = order[firsts[group, None] + np.arange(count)]
        old = [machine.index(array, cells[group, None]) for array in arrays]
        new = [machine.index(update, hits.sources[which]) for update in updates]
        happens = None if hits.happens is None else hits.happens[which]
        pieces.append(_combine_rows(machine, combiner, old, new, happens))
        done.append(cells[group])
    if not done:
        return list(arrays)
    results = [machine.concatenate(column, 0) for column in zip(*pieces, strict=True)]
    return [machine.updated(array, np.concatenate(done), new) for array, new in zip(arrays, results, strict=True)]


def _combine_rows(
    machine: Machine, combiner: Computation, old: Sequence[Tensor], new: Sequence[Tensor], happens: Value | None
) -> list[Tensor]:
    """Folds each row of `new` into the one element in that row of `old`."""
    ops = reducers.recognise(combiner)
    if ops is None:
        return _combine_in_order(machine, combiner, old, new, happens)
    results = []
    for op, first, rest in zip(ops, old, new, strict=True):
        if happens is not None:
            rest = machine.select(happens, rest, reducers.identity(op, rest.dtype))
        results.append(reducers.fold(machine, op, machine.concatenate([first, rest], 1)))
    return results


def _combine_in_order(
    machine: Machine, combiner: Computation, old: Sequence[Tensor], new: Sequence[Tensor], happens: Value | None
) -> list[Tensor]:
    """XLA may take the updates in any order, so a cell that gets two different ones is open."""
    apply, (rows, count) = machine.domain.apply, new[0].shape
    results = [value.reshape(rows) for value in old]
    was_hit: Value = np.zeros(rows, PRED)
    clashes: Value = was_hit
    for turn in range(count):
        updates = [machine.index(value, np.s_[:, turn]) for value in new]
        combined = machine.map(combiner, [*results, *updates])
        if happens is None:
            results = combined
        else:
            hit = happens[:, turn]
            results = [machine.select(hit, *pair) for pair in zip(combined, results, strict=True)]
            clashes, was_hit = apply(Op.OR, clashes, apply(Op.AND, was_hit, hit)), apply(Op.OR, was_hit, hit)
    if happens is not None:
        return [machine.select(clashes, machine.undefined((rows,), value.dtype), value) for value in results]
    if count > 1 and machine.covers_open_results:
        unequal = [machine.possibly(machine.differs(value, machine.index(value, np.s_[:, :1]))) for value in new]
        return [machine.leave_open(value, np.any(unequal, axis=(0, 2))) for value in results]
    return results


def _known_hits(dims: Sequence[int], sizes: Sequence[int], starts: Sequence[Array], windows: Array) -> _Hits:
    """`windows` says whose starts these are. A window that is partly outside is skipped whole."""
    inside = np.ones(windows.size, PRED)
    for extent, size, start in zip(dims, sizes, starts, strict=True):
        inside &= (start >= 0) & (start <= extent - size)
    targets = indices.flat_cells(dims, [start[inside] for start in starts], sizes, int(inside.sum()))
    sources = windows[inside, None] * math.prod(sizes) + np.arange(math.prod(sizes))
    return _Hits(targets.ravel(), sources.ravel())


def _possible_hits(machine: Machine, dims: Sequence[int], sizes: Sequence[int], starts: list[Value]) -> _Hits | None:
    """Each window at every start that it may have, or None if there are too many."""
    apply, area = machine.domain.apply, math.prod(sizes)
    windows = np.arange(starts[0].size)
    happens: Value = np.ones(windows.size, PRED)
    corners: list[Array] = []
    for extent, size, start in zip(dims, sizes, starts, strict=True):
        if isinstance(start, Abstract):
            candidates = np.array(indices.possible_starts(start.dtype, extent - size))
            if windows.size * candidates.size * area > indices.MOST_ALTERNATIVES:
                return None
            is_there = apply(Op.EQ, start[windows, None], machine.domain.convert(candidates, start.dtype))
            kept, which = np.nonzero(machine.possibly(is_there))
            happens, corner = apply(Op.AND, happens[kept], is_there[kept, which]), candidates[which]
        else:
            numbers = indices.as_numbers(start)[windows]
            kept = np.flatnonzero((numbers >= 0) & (numbers <= extent - size))
            happens, corner = happens[kept], numbers[kept]
        windows, corners = windows[kept], [*(earlier[kept] for earlier in corners), corner]
    hits = _known_hits(dims, sizes, corners, windows)
    return _Hits(hits.targets, hits.sources, happens[np.repeat(np.arange(windows.size), area)])


def _scatter(machine: Machine, instruction: Instruction, *operands: Tensor) -> Tree:
    count, axes = len(operands) // 2, attributes.index_axes(instruction)
    arrays, updates, dims = operands[:count], operands[count + 1 :], operands[0].shape
    if 0 in dims or 0 in updates[0].shape:
        return one_or_tuple(arrays)
    spans = dict(zip(other_axes(len(dims), axes.collapsed, axes.operand_batch), axes.window, strict=True))
    sizes = [updates[0].shape[spans[axis]] if axis in spans else 1 for axis in range(len(dims))]
    batch, starts = indices.window_starts(machine, axes, real_only(operands[count]), len(dims))
    numbers, certain = indices.known_starts(machine, starts, math.prod(batch))
    if certain.all():
        hits: _Hits | None = _known_hits(dims, sizes, numbers, np.arange(certain.size))
    else:
        hits = _possible_hits(machine, dims, sizes, starts)
    if hits is None:
        return one_or_tuple([machine.undefined(dims, array.dtype) for array in arrays])

    order = other_axes(len(updates[0].shape), axes.window) + axes.window
    flat_updates = [machine.transpose(update, order).reshape(-1) for update in updates]
    results = _combine(machine, instruction.callee(), [array.reshape(-1) for array in arrays], flat_updates, hits)
    if instruction.flag("unique_indices") and machine.covers_open_results:
        sure = hits.targets if hits.happens is None else hits.targets[machine.certainly(hits.happens)]
        results = [machine.leave_open(result, np.bincount(sure, minlength=math.prod(dims)) > 1) for result in results]
    if instruction.flag("indices_are_sorted") and certain.all() and not _are_sorted(numbers, axes):
        results = [machine.leave_open(result, np.array(True)) for result in results]
    return one_or_tuple([result.reshape(dims) for result in results])


def _are_sorted(starts: Sequence[Array], axes: attributes.IndexAxes) -> bool:
    """Within each batch."""
    batches, keys = ([starts[axis] for axis in reversed(group)] for group in (axes.operand_batch, axes.start_map))
    if not keys:
        return True
    return np.array_equal(np.lexsort([*keys, *batches]), np.lexsort([np.arange(keys[0].size), *batches]))


def _select_and_scatter(
    machine: Machine, instruction: Instruction, array: Tensor, source: Tensor, initial: Tensor
) -> Tensor:
    window, dims, count = attributes.window(instruction), array.shape, math.prod(source.shape)
    background = machine.broadcast(initial, (math.prod(dims),))
    if count == 0 or 0 in dims:
        return background.reshape(dims)
    # The cell under each tap of each window, or -1 in the padding.
    numbered = movement.pad(
        machine, np.arange(math.prod(dims)).reshape(dims), np.array(-1), [a.padding for a in window]
    )
    taps = np.asarray(movement.windows(machine, numbered, window, list(map(range, source.shape)))).reshape(count, -1)

    chosen = machine.domain.settle(_choose_taps(machine, instruction.callee("select"), array.reshape(-1), taps))
    is_chosen = machine.domain.apply(Op.EQ, chosen[:, None], np.arange(taps.shape[1], dtype=S32))
    windows, tap = np.nonzero(machine.possibly(is_chosen) & (taps >= 0))
    hits = _Hits(taps[windows, tap], windows, is_chosen[windows, tap] if isinstance(chosen, Abstract) else None)
    return _combine(machine, instruction.callee("scatter"), [background], [source.reshape(-1)], hits)[0].reshape(dims)


def _choose_taps(machine: Machine, keeps_first: Computation, flat: Tensor, taps: Array) -> Value:
    apply = machine.domain.apply
    chosen: Value = np.zeros(len(taps), S32)
    best, has_one = machine.index(flat, taps[:, 0]), taps[:, 0] >= 0
    for tap in range(1, taps.shape[1]):
        candidate, is_real = machine.index(flat, taps[:, tap]), taps[:, tap] >= 0
        beaten = apply(Op.NOT, real_only(machine.map(keeps_first, [best, candidate])[0]))
        replaces = machine.domain.select(has_one & is_real, beaten, is_real)
        best = machine.select(replaces, candidate, best)
        chosen = machine.domain.select(replaces, constant(tap, S32), chosen)
        has_one = has_one | is_real
    return chosen


HANDLERS: dict[str, Handler] = {"scatter": _scatter, "select-and-scatter": _select_and_scatter}
