"""Compiled loops that write nodes into a tape, seen as rows of five int32."""

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

_FIELD = "Array(i4, 1, 'C', readonly=True)"
_MATRICES = "Array(i4, 3, 'C', readonly=True)"


@compiled(f"void(i4[:, ::1], i4, {_FIELD}, {_FIELD}, {_FIELD}, i4)", allocates=False)
def write_nodes(rows: Array, head: int, a: Array, b: Array, c: Array, place: int) -> None:
    """A field of one element serves every row."""
    a_step, b_step, c_step = len(a) > 1, len(b) > 1, len(c) > 1
    for at in range(len(rows)):
        rows[at, 0], rows[at, 4] = head, place
        rows[at, 1], rows[at, 2], rows[at, 3] = a[at * a_step], b[at * b_step], c[at * c_step]


@compiled(f"void(i4[:, ::1], i8, i4, i4, {_MATRICES}, {_MATRICES}, i4)", allocates=False)
def write_products(rows: Array, start: int, multiply: int, fma: int, left: Array, right: Array, place: int) -> None:
    """For each row of a matrix product, one layer of nodes for each step of its sums."""
    at, columns = start, right.shape[2]
    for batch in range(left.shape[0]):
        for row in range(left.shape[1]):
            for step in range(left.shape[2]):
                for column in range(columns):
                    rows[at, 0], rows[at, 3] = (fma, at - columns) if step else (multiply, -1)
                    rows[at, 1], rows[at, 2], rows[at, 4] = left[batch, row, step], right[batch, step, column], place
                    at += 1
