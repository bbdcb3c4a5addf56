"""Reduced ordered binary decision diagrams with integers at their leaves."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.diagrams import loops
from kernvet.prove.diagrams.loops import LEAF
from kernvet.spec.dtypes import S64, Array
from kernvet.support.deadlines import Deadline

# So many leaves from UNKNOWN on stand for no number. IMPOSSIBLE marks choices that no input makes, and is inherited.
UNKNOWN, RESERVED = -0x5EED << 48, 64
IMPOSSIBLE = UNKNOWN + 1

_MOST_ROWS = 1 << 23
_MOST_ROWS_KEPT = 1 << 26
_EITHER = 2


class Diagram(NamedTuple):
    """The root is the last of the rows. `leaves` holds the values that it takes, in order."""

    rows: Array
    leaves: Array
    # The rows of a possible leaf, if there is one, and of the impossible leaf or -1.
    ends: tuple[int, int] = (0, -1)

    def is_always(self, value: int) -> bool:
        return len(self.leaves) == 1 and self.leaves.item() == value

    def at(self, bits: Mapping[int, int]) -> int:
        """Variables that are not given are 0."""
        variable, *children = self.rows[-1].tolist()
        while variable != LEAF:
            variable, *children = self.rows[children[bits.get(variable, 0)]].tolist()
        return int(self.leaves[children[0]])

    def way_to(self, value: int) -> dict[int, int]:
        """Bits for some variables, with which it takes one of its values whatever the others are."""
        rows, bits = self.rows, {}
        row = int(np.argmax((rows[:, 0] == LEAF) & (rows[:, 1] == np.searchsorted(self.leaves, value))))
        while row < len(rows) - 1:
            is_child = (rows[row + 1 :, 1:] == row) & (rows[row + 1 :, :1] != LEAF)
            after, bit = divmod(int(np.argmax(is_child)), 2)
            row += 1 + after
            bits[int(rows[row, 0])] = bit
        return bits


def constant(value: int) -> Diagram:
    return Diagram(np.array([[LEAF, 0, 0]], np.int32), np.array([value], S64))


class Builder:
    """Hands out variables, and raises TooLarge once its diagrams have outgrown their room or their time."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self.variables = self._rows_kept = 0
        self._unused = constant(0)

    def choice(self, values: Array) -> Diagram:
        """Any of the values, by a number whose bits are new variables. The highest comes first."""
        bits = (len(values) - 1).bit_length()
        first, self.variables = self.variables, self.variables + bits
        tree = np.arange(2 << bits)[:0:-1]  # numbered as a heap
        rows = np.stack([first + np.log2(tree).astype(S64), len(tree) - 2 * tree, len(tree) - 2 * tree - 1], 1)
        rows[: 1 << bits, 0] = LEAF
        chosen = values[np.minimum(tree[: 1 << bits] - (1 << bits), len(values) - 1)]
        return self._reduced(rows.astype(np.int32), chosen)

    def apply(self, function: Callable[..., Array], *operands: Diagram, selects: bool = False) -> Diagram:
        """`function` takes arrays of leaves. If it `selects`, a first operand of 1 or 0 hides the third or second."""
        if len(varying := [each for each in operands if len(each.leaves) > 1]) <= 1:
            rows = (varying or operands)[0].rows.copy()
            leaves = [np.broadcast_to(each.leaves, len((varying or operands)[0].leaves)) for each in operands]
            leaves = [each[rows[rows[:, 0] == LEAF, 1]] for each in leaves]
        else:
            choices = operands[0].leaves if selects else np.full(len(operands[0].leaves), _EITHER)
            rows, keys = self._product((*operands, self._unused)[:3], choices)
            joined = keys[rows[:, 0] == LEAF]
            leaves = [each.leaves[each.rows[joined[:, at], 1]] for at, each in enumerate(operands)]
        return self._reduced(rows, np.where((np.array(leaves) == IMPOSSIBLE).any(0), IMPOSSIBLE, function(*leaves)))

    def _product(self, operands: tuple[Diagram, ...], choices: Array) -> tuple[Array, Array]:
        if not self._deadline.seconds_left:
            raise TooLarge
        given, ends = tuple(each.rows for each in operands), np.array([each.ends for each in operands], S64)
        room, stack = 1 << (2 * sum(map(len, given))).bit_length(), np.empty((self.variables + 2, 3), np.int32)
        while room <= _MOST_ROWS:
            rows, keys = np.empty((2, room, 3), np.int32)
            if count := loops.product(given, ends, choices, (rows, keys, stack), np.zeros(2 * room, np.int32)):
                return rows[:count], keys[:count]
            room *= 4
        raise TooLarge

    def _reduced(self, rows: Array, values: Array) -> Diagram:
        """`values` has one for each leaf among the rows."""
        leaves, rows[rows[:, 0] == LEAF, 1] = np.unique(values.astype(S64), return_inverse=True)
        kept, table = np.empty_like(rows), np.zeros(2 << len(rows).bit_length(), np.int32)
        count = loops.reduce(rows, kept, np.empty(len(rows), np.int32), table)
        self._rows_kept += count
        if self._rows_kept > _MOST_ROWS_KEPT:
            raise TooLarge
        kept = kept[:count].copy()
        ends = np.flatnonzero(kept[:, 0] == LEAF)
        is_impossible = leaves[kept[ends, 1]] == IMPOSSIBLE
        return Diagram(
            kept, leaves, (ends[is_impossible.argmin()], ends[is_impossible.argmax()] if is_impossible.any() else -1)
        )
