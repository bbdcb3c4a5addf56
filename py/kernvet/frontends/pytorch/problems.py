"""From a KernelBench solution and its problem to a declaration, at the smallest sizes that the solution takes."""

import contextlib
from typing import Any

import numpy as np

from kernvet.frontends.pytorch import examples, program, worker
from kernvet.frontends.pytorch.request import Problem
from kernvet.spec import sizes as declared_sizes
from kernvet.spec.declare import amended
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided

# KernelBench's own, for `allclose`.
_TOLERANCE = 1e-2
_SECONDS_AT_LARGEST = 10


def declared(solution: Kernel) -> Kernel:
    """A solution need only be right at the problem's sizes, so smaller ones serve only if it passes a plain test."""
    reference, given = solution.reference, _given_sizes(solution)
    assert reference is not None and reference.src is not None
    ladder, can_run_whole = worker.ask(reference, "problems:ladder", Problem(reference.src, tuple(given.items())))
    if not ladder:
        raise Undecided("the problem is too large, and its sizes cannot be cut down", solution.name)
    worker.make_room_for(solution)
    # An error in building it is the same at any size.
    worker.ask(solution, "functions:load_file", worker.source_of(solution))
    (largest, inputs), is_whole, passes = _at(solution, ladder[-1]), ladder[-1] == given, None
    if is_whole and len(ladder) == 1:
        return largest
    # A fault that needs several tiles or blocks would be missed at the smallest sizes.
    with contextlib.suppress(Undecided):
        passes = _takes(largest, inputs, Deadline.after(_SECONDS_AT_LARGEST))
    if is_whole and passes is False:
        return largest
    for sizes in ladder[:-1]:
        kernel, inputs = _at(solution, sizes)
        if _takes(kernel, inputs, Deadline()):
            return largest if passes is False else kernel
    if is_whole or passes:
        return largest
    if can_run_whole:
        # An error or a fault often shows before the work that is beyond reach.
        whole, inputs = _at(solution, given)
        with contextlib.suppress(Undecided):
            if not _passes(whole, inputs, Deadline.after(_SECONDS_AT_LARGEST)):
                return whole
    remedy = "Choose sizes that it must take, with `--size` for each of the problem's integers."
    raise Undecided("the problem is too large, and no smaller sizes suit the solution", solution.name, remedy)


def with_scalars_fixed(solution: Kernel) -> Kernel | None:
    """Each parameter of one cell keeps its value, so that the host may read it. None if there is no such parameter."""
    assert solution.reference is not None
    case = declared_sizes.cases(solution, 0)[0]
    ties = [each for each in program.load(solution, case).request.ties if each.buffer.size == 1]
    if not ties or solution.inputs:
        return None
    values = worker.ask(solution.reference, "problems:scalars", worker.source_of(solution.reference, case.sizes))
    fixed = {each.buffer.name: values[each.theirs] for each in ties if each.theirs in values}
    return amended(solution, {"inputs": lambda rng, **sizes: fixed})


def _at(solution: Kernel, sizes: dict[str, int]) -> tuple[Kernel, dict[str, Array]]:
    """With the problem's own inputs."""
    assert solution.reference is not None
    args, inputs = worker.ask(solution.reference, "problems:describe", worker.source_of(solution.reference, sizes))
    attributes: dict[str, Any] = {"args": args, "sizes": {name: [value] for name, value in sizes.items()}}
    return amended(solution, attributes | examples.fixed_integers(solution, inputs)), inputs


def _given_sizes(solution: Kernel) -> dict[str, int]:
    first, *others = declared_sizes.cases(amended(solution, {"args": []}), 0)
    if others or not all(isinstance(value, int) for value in first.sizes.values()):
        raise InputError("each size of a problem takes one integer", "sizes", "Check one choice at a time.")
    return {name: int(value) for name, value in first.sizes.items()}


def _takes(kernel: Kernel, inputs: dict[str, Array], deadline: Deadline) -> bool:
    try:
        return _passes(kernel, inputs, deadline)
    except InputError:
        return False


def _passes(kernel: Kernel, inputs: dict[str, Array], deadline: Deadline) -> bool:
    assert kernel.reference is not None
    solution = program.load(kernel, declared_sizes.cases(kernel, 0)[0])
    answer = solution.ask(inputs, False, deadline)
    expected = program.load_as_reference(kernel.reference, solution).ask(inputs, False, deadline).outputs
    return not answer.findings and all(
        np.allclose(answer.outputs[name].astype(F64), each.astype(F64), _TOLERANCE, _TOLERANCE, equal_nan=True)
        for name, each in expected.items()
    )
