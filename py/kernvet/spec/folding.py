"""Dense buffers that are too large to generate stand for a short pattern, repeated."""

from dataclasses import replace
from functools import partial

from kernvet.spec.case import Buffer, Case, Parameter, Role, Struct

MAX_DENSE_CELLS = 1 << 26
# A run of cells is at least as long as a vector access. The count is prime, so that usual strides spread out.
CELLS_PER_RUN, RUNS = 16, 65_521


def folded(case: Case) -> Case:
    """Cell i of such a buffer becomes cell i modulo the period. Only the PTX executor can run the result."""
    aliased = {name for buffer in case.buffers if buffer.aliases for name in (buffer.name, buffer.aliases)}

    return replace(case, parameters=tuple(map(partial(_folded, aliased), case.parameters)))


def _folded(aliased: set[str], parameter: Parameter) -> Parameter:
    if isinstance(parameter, Struct):
        return replace(parameter, fields=tuple(map(partial(_folded, aliased), parameter.fields)))
    if isinstance(parameter, Buffer) and parameter.name not in aliased and _can_fold(parameter):
        return replace(parameter, shape=(CELLS_PER_RUN * RUNS,), whole=parameter)
    return parameter


def _can_fold(buffer: Buffer) -> bool:
    must_be_filled = buffer.role == Role.OUT and not buffer.partial and buffer.fill is None
    is_plain = buffer.strides is None and not buffer.offset and buffer.tensor_map is None
    return buffer.size > MAX_DENSE_CELLS and is_plain and not must_be_filled
