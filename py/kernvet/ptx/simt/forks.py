"""A branch whose condition is not known runs both ways, and the results are merged."""

from collections.abc import Callable

import numpy as np

from kernvet.ptx.simt.columns import pick, spread
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.machine import Path
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op
from kernvet.values.terms import Terms

# Each level takes several Python frames, and a loop that ends on data nests one level for each round.
_MAX_DEPTH = 96

# Runs some lanes, and tells whether any of them came out at the other end.
Side = Callable[[Lanes], bool]


def without_impossible_rounds(lanes: Lanes, condition: Abstract, way_round: bool) -> Value:
    """A loop's test, settled in the lanes that no input can take round again."""
    terms, guard, path = lanes.machine.domain, lanes.guard, lanes.machine.path
    if not isinstance(terms, Terms) or terms.oracle is None or path is None:
        return condition
    stays = condition if way_round else terms.apply(Op.NOT, condition)
    stays = stays if guard is None else terms.select(guard, stays, np.zeros(1, bool))
    is_impossible = terms.oracle.rules_out(terms.cells(stays), path.depth)
    return terms.settle(terms.select(is_impossible, np.array([not way_round]), condition))


def both_ways(lanes: Lanes, condition: Abstract, if_true: Side, if_false: Side, live: int = -1) -> bool:
    """Stores are merged as they happen, under the side's guard; registers in the bit set `live` are merged here."""
    machine, domain = lanes.machine, lanes.machine.domain
    outer, outer_guard = machine.path, lanes.guard
    depth = outer.depth + 1 if outer else 1
    if depth > _MAX_DEPTH:
        remedy = "Bound the values that steer it with `assume`, fix them with `inputs`, or use smaller sizes."
        raise Undecided("a loop runs for a number of rounds that depends on data", str(domain.place), remedy)
    if outer is None:
        machine.empty_logs()
    holds = spread(domain, condition, lanes.count)
    bits, certain = domain.known(holds)
    place, sides = domain.place, []
    for run, possible, when in ((if_true, bits, holds), (if_false, ~bits, None)):
        selection = None if (mask := possible | ~certain).all() else np.flatnonzero(mask)
        domain.place = place
        guard = domain.select(certain, possible, domain.apply(Op.NOT, holds) if when is None else when)
        if outer_guard is not None:
            guard = domain.select(guard, outer_guard, np.zeros(1, bool))
        own = lanes.subset(selection)
        machine.path = Path(own.index, pick(guard, selection), depth)
        machine.open_sides.enter()
        try:
            if run(own):
                sides.append(own)
        finally:
            machine.path = outer
            machine.open_sides.leave()
    domain.place = place
    for number in sorted({number for side in sides for number in side.written(live)}):
        values = [
            lanes.with_part(number, side.selection, side[number]) if number in side else lanes[number] for side in sides
        ]
        dtype = next((value.dtype for value in values if isinstance(value, Abstract)), values[0].dtype)
        lanes[number] = domain.select(holds, *(value.view(dtype) for value in values)) if values[1:] else values[0]
    return bool(sides)
