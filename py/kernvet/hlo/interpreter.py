"""Runs a module's instructions in order, on whole arrays, in any value domain."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from kernvet.hlo import tensors
from kernvet.hlo.machine import Handler, Machine
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.ops import (
    casts,
    contractions,
    control,
    custom_calls,
    elementwise,
    fourier,
    gather,
    movement,
    philox,
    reductions,
    scatter,
    sorting,
    triangular,
)
from kernvet.hlo.shapes import arrays_in
from kernvet.hlo.tensors import Tensor, Tree
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain

HANDLERS: dict[str, Handler] = {
    opcode: handler
    for family in (
        *(casts, contractions, control, custom_calls, elementwise, fourier, gather),
        *(movement, philox, reductions, scatter, sorting, triangular),
    )
    for opcode, handler in family.HANDLERS.items()
}

# What a computation on scalars may hold, and still run on every element at once.
_KEEP_A_SCALAR = frozenset({"broadcast", "reshape", "transpose"})
_CALLS = frozenset({"call", "fusion"})
_LANEWISE = frozenset(
    {*elementwise.HANDLERS, *casts.HANDLERS, *_KEEP_A_SCALAR, *_CALLS, "constant", "copy", "tuple", "get-tuple-element"}
)


def evaluate(
    module: Module,
    domain: Domain,
    arguments: Sequence[Tree],
    deadline: Deadline = Deadline(),  # noqa: B008
    overrides: Mapping[Instruction, Handler] | None = None,
) -> Tree:
    """The entry computation's result, given a value for each of its parameters. `overrides` replace HANDLERS."""
    try:
        return _Interpreter(domain, deadline, overrides or {}).call(module.entry, arguments)
    except MemoryError:
        raise Undecided("ran out of memory", str(domain.place), "Use smaller sizes.") from None
    except RecursionError:
        raise Undecided("computations are nested too deeply", str(domain.place)) from None


@lru_cache(maxsize=1024)
def _is_lanewise(computation: Computation) -> bool:
    return all(
        instruction.opcode in _LANEWISE
        and all(array.rank == 0 for array in arrays_in(instruction.shape))
        and all(map(_is_lanewise, instruction.callees))
        for instruction, _ in computation.steps
    )


class _Interpreter(Machine):
    def __init__(self, domain: Domain, deadline: Deadline, overrides: Mapping[Instruction, Handler]) -> None:
        super().__init__(domain, deadline)
        self._overrides = overrides

    def call(self, computation: Computation, arguments: Sequence[Tree]) -> Tree:
        caller = self.domain.place
        result = self._run(computation, arguments, lanewise=False)
        self.domain.place = caller
        return result

    def map(self, computation: Computation, arguments: Sequence[Tensor]) -> list[Tensor]:
        dims = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if not _is_lanewise(computation):
            return self._map_one_at_a_time(computation, arguments, dims)
        caller = self.domain.place
        results = self._run(computation, arguments, lanewise=True)
        self.domain.place = caller
        return [self.broadcast(result, dims) for result in tensors.leaves(results)]

    def _map_one_at_a_time(
        self, computation: Computation, arguments: Sequence[Tensor], dims: tuple[int, ...]
    ) -> list[Tensor]:
        if math.prod(dims) == 0:
            return [self.zeros(dims, array.dtype) for array in arrays_in(computation.root.shape)]
        whole = [self.broadcast(argument, dims) for argument in arguments]
        results = [
            tensors.leaves(self.call(computation, [self.index(argument, index) for argument in whole]))
            for index in np.ndindex(*dims)
        ]
        columns = zip(*results, strict=True)
        return [self.move(lambda *cells: np.stack(cells).reshape(dims), *column) for column in columns]

    def _run(self, computation: Computation, arguments: Sequence[Tree], lanewise: bool) -> Tree:
        values: dict[Instruction, Tree] = dict(zip(computation.parameters, arguments, strict=True))
        for instruction, last_read in computation.steps:
            self.domain.place = instruction.place
            self.deadline.check("interpreting the module")
            if instruction.unmodelled_shape:
                shape = instruction.unmodelled_shape
                raise instruction.unsupported("a dynamic dimension" if shape.dynamic else f"the type {shape.element}")
            operands = [values[operand] for operand in instruction.operands]
            for operand in last_read:
                del values[operand]
            values[instruction] = self._step(instruction, operands, lanewise)
        return values[computation.root]

    def _step(self, instruction: Instruction, operands: list[Tree], lanewise: bool) -> Tree:
        opcode = instruction.opcode
        if lanewise and opcode in _KEEP_A_SCALAR:
            return operands[0]
        if lanewise and opcode in _CALLS:
            return self._run(instruction.body, operands, lanewise=True)
        if opcode not in HANDLERS:
            raise instruction.unsupported(f"the opcode `{opcode}`")
        return self._overrides.get(instruction, HANDLERS[opcode])(self, instruction, *operands)
