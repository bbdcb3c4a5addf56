"""The compiled loop that writes nodes into a tape, seen as rows of five int32."""

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled

_FIELD = "const(i4[::1])"


@compiled(f"void(i4[:, ::1], i4, {_FIELD}, {_FIELD}, {_FIELD}, i4)", allocates=False)
def write_nodes(rows: Array, head: int, a: Array, b: Array, c: Array, place: int) -> None:
    """A field of one element serves every row."""
    a_step, b_step, c_step = len(a) > 1, len(b) > 1, len(c) > 1
    for at in range(len(rows)):
        rows[at, 0], rows[at, 4] = head, place
        rows[at, 1], rows[at, 2], rows[at, 3] = a[at * a_step], b[at * b_step], c[at * c_step]
