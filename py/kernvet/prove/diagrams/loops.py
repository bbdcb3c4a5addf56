"""Compiled passes over diagrams. A row is a variable and the rows for its 0 and its 1, or a leaf and its number."""

from kernvet.spec.dtypes import Array
from kernvet.values.compiled import compiled, inlined

LEAF = (1 << 31) - 1
_MIXER = 0x5851F42D4C957F2D


@inlined
def _slot(table: Array, keys: Array, a: int, b: int, c: int) -> int:
    """Where a key's row is in an open hash table, or belongs. The table holds rows plus one."""
    digest = ((a * _MIXER ^ b) * _MIXER ^ c) * _MIXER
    slot = digest >> 32 & len(table) - 1
    while table[slot]:
        row = table[slot] - 1
        if keys[row, 0] == a and keys[row, 1] == b and keys[row, 2] == c:
            break
        slot = slot + 1 & len(table) - 1
    return slot


@inlined
def _child(rows: Array, row: int, variable: int, bit: int) -> int:
    return int(rows[row, 1 + bit]) if rows[row, 0] == variable else row


_ROWS = "i4[:, ::1]"


@compiled(f"i8(UniTuple({_ROWS}, 3), i8[:, ::1], i8[::1], UniTuple({_ROWS}, 3), i4[::1])", allocates=False)
def product(operands: tuple[Array, ...], ends: Array, choices: Array, made: tuple[Array, ...], table: Array) -> int:
    """Walks three diagrams together. Each new row comes after its children, and `keys` has the rows that it joins.

    `ends` has two leaves of each: one to stand in where it does not matter, and one under which nothing else does.
    Under a leaf of `a` whose choice is 1, `c` does not matter, and at 0 `b`. Returns the rows made, or 0 if too many.
    """
    (a, b, c), (rows, keys, stack) = operands, made
    count, depth = 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2] = len(a) - 1, len(b) - 1, len(c) - 1
    while depth:
        i, j, k = stack[depth - 1, 0], stack[depth - 1, 1], stack[depth - 1, 2]
        variable, is_ready = min(a[i, 0], b[j, 0], c[k, 0]), True
        if count == len(rows):
            return 0
        for bit in range(2 if variable != LEAF else 0):
            x, y, z = _child(a, i, variable, bit), _child(b, j, variable, bit), _child(c, k, variable, bit)
            if x == ends[0, 1] or y == ends[1, 1] or z == ends[2, 1]:
                x, y = ends[0, int(x == ends[0, 1])], ends[1, int(y == ends[1, 1])]
                z = ends[2, int(z == ends[2, 1])]
            elif a[x, 0] == LEAF:
                y, z = ends[1, 0] if choices[a[x, 1]] == 0 else y, ends[2, 0] if choices[a[x, 1]] == 1 else z
            rows[count, 1 + bit] = table[_slot(table, keys, x, y, z)] - 1
            if rows[count, 1 + bit] < 0:
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = x, y, z
                depth, is_ready = depth + 1, False
                break
        if is_ready:
            table[_slot(table, keys, i, j, k)] = count + 1
            rows[count, 0], keys[count, 0], keys[count, 1], keys[count, 2] = variable, i, j, k
            count, depth = count + 1, depth - 1
    return count


@compiled("i8(i4[:, ::1], i4[:, ::1], i4[::1], i4[::1])", allocates=False)
def reduce(rows: Array, kept: Array, renamed: Array, table: Array) -> int:
    """Merges equal rows, and drops tests that make no difference. Returns the number kept."""
    count = 0
    for row in range(len(rows)):
        variable, low, high = rows[row, 0], rows[row, 1], 0
        if variable != LEAF:
            low, high = renamed[low], renamed[rows[row, 2]]
            if low == high:
                renamed[row] = low
                continue
        slot = _slot(table, kept, variable, low, high)
        if not table[slot]:
            kept[count, 0], kept[count, 1], kept[count, 2] = variable, low, high
            count += 1
            table[slot] = count
        renamed[row] = table[slot] - 1
    return count
