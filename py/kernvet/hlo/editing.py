"""New modules from old ones. The old instructions are never changed, and the new ones keep their places."""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kernvet.hlo import building
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.shapes import ArrayShape, Shape
from kernvet.support import graphs

_CALLS = ("call", "fusion")


class Cut(NamedTuple):
    """Part of a computation, as a module that takes and returns plain arrays."""

    module: Module
    # The old instructions whose arrays, from left to right, are the parameters.
    sources: tuple[Instruction, ...]
    # The old arrays that it returns.
    results: tuple[Instruction, ...]


def cut(name: str, outputs: Iterable[Instruction], kept: Container[Instruction]) -> Cut:
    """What the outputs need among the kept instructions. Whatever else they read becomes a parameter."""
    results = [array for output in outputs for array in building.arrays_of(output)]
    own = {part for array in results for part in _unpacking(array)}
    parameters: list[Instruction] = []
    sources: list[Instruction] = []
    new: dict[Instruction, Instruction] = {}

    stack = results[::-1]
    while stack:
        old = stack[-1]
        if old in new:
            stack.pop()
        elif old.opcode == "parameter" or not (old in kept or old in own):
            sources.append(old)
            new[old] = _stand_in(parameters, old, old.name, old.shape)
        elif missing := [operand for operand in old.operands if operand not in new]:
            stack += missing[::-1]
        else:
            new[old] = _rebuilt(old, [new[operand] for operand in old.operands])
    root = building.result("kernvet.result", [new[array] for array in results])
    entry = _with_unique_names(building.computation("kernvet.main", parameters, root))
    return Cut(building.module(name, entry), tuple(sources), tuple(results))


def _stand_in(parameters: list[Instruction], old: Instruction, name: str, shape: Shape) -> Instruction:
    if isinstance(shape, tuple):
        parts = tuple(_stand_in(parameters, old, f"{name}.in{index}", part) for index, part in enumerate(shape))
        return Instruction(name, "tuple", shape, parts, old.place)
    if shape.element == "token":
        return Instruction(name, "after-all", shape, (), old.place)
    parameters.append(building.parameter(name, len(parameters), shape, old.place))
    return parameters[-1]


def busy_steps(computation: Computation) -> list[Instruction]:
    """The instructions that compute something, each after its operands."""
    return [
        each for each in building.in_order([computation.root]) if each.opcode not in ("parameter", "constant", "tuple")
    ]


def behind(outputs: Iterable[Instruction], depth: int) -> set[Instruction]:
    """With the constants, iotas and broadcasts that they read, on which so many rewrites depend."""
    found = frontier = set(outputs)
    for _ in range(depth):
        frontier = {operand for each in frontier for operand in each.operands} - found
        found = found | frontier
    return graphs.reached(found, lambda user: filter(is_free, user.operands))


def is_free(instruction: Instruction) -> bool:
    if instruction.opcode in ("broadcast", "tuple"):
        return instruction.opcode == "tuple" or is_free(instruction.operands[0])
    return instruction.opcode in ("constant", "iota")


def inlined(module: Module) -> Module:
    """With every call and fusion replaced by its body."""
    return building.module(module.name, _flattened({}, module.entry))


def _flattened(done: dict[Computation, Computation], body: Computation) -> Computation:
    if body not in done:
        parameters = [building.copied(parameter, ()) for parameter in body.parameters]
        done[body] = _with_unique_names(building.computation(body.name, parameters, _expanded(done, body, parameters)))
    return done[body]


def _expanded(done: dict[Computation, Computation], body: Computation, arguments: Sequence[Instruction]) -> Instruction:
    new, flatten = dict(zip(body.parameters, arguments, strict=True)), partial(_flattened, done)
    for old, _ in body.steps:
        operands = [new[operand] for operand in old.operands]
        new[old] = _expanded(done, old.body, operands) if old.opcode in _CALLS else _rebuilt(old, operands, flatten)
    return new[body.root]


def replaced(module: Module, changes: Mapping[Instruction, Instruction]) -> Module:
    """Users of each key, in any computation, read its value: one of its operands, or a new constant."""
    return building.module(module.name, _with_changes(changes, {}, module.entry))


def _with_changes(
    changes: Mapping[Instruction, Instruction], done: dict[Computation, Computation], body: Computation
) -> Computation:
    if body not in done:
        new: dict[Instruction, Instruction] = {}
        for old in body.instructions:
            if old in changes:
                new[old] = new.get(changes[old], changes[old])
            else:
                new[old] = _rebuilt(
                    old, [new[operand] for operand in old.operands], partial(_with_changes, changes, done)
                )
        done[body] = building.computation(body.name, [new[each] for each in body.parameters], new[body.root])
    return done[body]


def renumbered(body: Computation, prefix: str) -> Computation:
    """Named by position alone, so that equal computations print alike and different prefixes never clash."""
    return _renamed(prefix, itertools.count(), {}, body)


def _renamed(
    prefix: str, numbers: Iterator[int], done: dict[Computation, Computation], old_body: Computation
) -> Computation:
    if old_body not in done:
        new: dict[Instruction, Instruction] = {}
        for old in old_body.instructions:
            new[old] = _rebuilt(
                old, [new[each] for each in old.operands], partial(_renamed, prefix, numbers, done), simplify=False
            )
            new[old].name = f"{prefix}v{next(numbers)}"
        parameters = tuple(new[parameter] for parameter in old_body.parameters)
        name = f"{prefix}c{next(numbers)}"
        done[old_body] = Computation(name, tuple(new.values()), parameters, new[old_body.root])
    return done[old_body]


def side_by_side(entries: Sequence[Computation]) -> Module:
    """One module with all their parameters and results. It takes them over, so they must be fresh from `renumbered`."""
    parameters = [parameter for entry in entries for parameter in entry.parameters]
    for number, parameter in enumerate(parameters):
        parameter.argument = str(number)
    arrays = tuple(array for entry in entries for array in building.arrays_of(entry.root))
    root = Instruction("all", "tuple", tuple(array.shape for array in arrays), arrays, entries[0].root.place)
    return building.module("batch", building.computation("main", parameters, root))


def as_scheduled(name: str, entry: Computation) -> Module:
    """For XLA:CPU to run with no passes. Its one step is the root, whose operands are parameters and constants.

    Parameters are copied: that gives them their layouts, and the step a buffer that it may overwrite.
    """
    step, parameters = entry.root, list[Instruction]()
    new = {operand: operand for operand in step.operands}
    for number, old in enumerate(entry.parameters):
        parameters.append(building.parameter(f"kernvet.in{number}", number, _row_major(old.array), old.place))
        new[old] = Instruction(f"kernvet.copy{number}", "copy", old.shape, (parameters[-1],), old.place)
    results = [
        array
        if array.array.major_to_minor == tuple(range(array.array.rank))
        else Instruction(f"kernvet.out{number}", "copy", _row_major(array.array), (array,), step.place)
        for number, array in enumerate(building.arrays_of(building.copied(step, map(new.__getitem__, step.operands))))
    ]
    root = building.result("kernvet.result", results)
    return building.module(name, building.computation("kernvet.entry", parameters, root), scheduled=True)


def _row_major(shape: ArrayShape) -> ArrayShape:
    return ArrayShape(shape.element, shape.dims, None, shape.layout_details)


def _unpacking(array: Instruction) -> Iterable[Instruction]:
    while array.opcode == "get-tuple-element":
        yield array
        array = array.operands[0]


def _rebuilt(
    old: Instruction,
    operands: Sequence[Instruction],
    rewrite: Callable[[Computation], Computation] | None = None,
    simplify: bool = True,
) -> Instruction:
    if simplify and old.opcode == "get-tuple-element" and operands[0].opcode == "tuple":
        return operands[0].operands[old.integer("index")]
    new = building.copied(old, operands)
    if rewrite and old.called:
        new.called = {key: tuple(map(rewrite, callees)) for key, callees in old.called.items()}
    return new


def _with_unique_names(fresh: Computation) -> Computation:
    """Renames, in place, the instructions whose names are taken."""
    taken: dict[str, int] = {}
    for instruction in fresh.instructions:
        base = instruction.name
        while instruction.name in taken:
            taken[base] += 1
            instruction.name = f"{base}.again{taken[base]}"
        taken[instruction.name] = 0
    return fresh
