"""Cuts a failing module down, checking at each step that the fault is still there.

A large module is halved, so that the whole search costs a few compilations of it. A small one is tried one
instruction at a time. What is cut away is replaced by the reference's value for it. Last, its axes are shortened.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator

from kernvet import hlo
from kernvet.compilers.isolation.example import Example, Probe, portable
from kernvet.hlo import building, editing, resizing, survey
from kernvet.hlo.shapes import arrays_in
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided, Unsupported

_SMALL = 16
_SHORT = 8
# How far back a rewrite or a fusion is taken to reach.
_DEPTHS = (3, 8)
_MOST_ATTEMPTS = 400
# Each crash costs a new worker.
_MOST_ATTEMPTS_AT_A_CRASH = 24
_MOST_ITERATIONS = 32
_LARGEST_NEW_CONSTANT = 256


def shrink(example: Example, finding: Finding, probe: Probe) -> tuple[Example, Finding, bool]:
    """And whether the search ended. If so, the last instruction of the result is the first whose value is wrong."""
    search = _Search(example, finding, probe)
    with contextlib.suppress(Undecided, Unsupported):
        while search.improve():
            pass
        with contextlib.suppress(Undecided):
            while search.shorten():
                pass
        return search.example, search.finding, True
    return search.example, search.finding, False


def _size(example: Example) -> tuple[int, int, int]:
    busy = (each for each in example.module.instructions if each.opcode not in ("parameter", "tuple"))
    return sum(1 for _ in busy), len(example.results), sum(map(survey.cells, example.module.instructions))


class _Search:
    def __init__(self, example: Example, finding: Finding, probe: Probe) -> None:
        self.example, self.finding, self._probe = example, finding, probe
        self._deadline = probe.deadline
        self._last_attempt = probe.attempts + (_MOST_ATTEMPTS_AT_A_CRASH if probe.is_crash else _MOST_ATTEMPTS)
        self._tried: set[tuple[str, int]] = set()

    def improve(self) -> bool:
        large = (self._near_the_output, self._halves) if len(self.example.steps) > _SMALL else ()
        moves: tuple[Callable[[], Iterator[Example]], ...] = (
            *(self._wrong_output, *large, self._inside_control_flow),
            *(self._earlier_values, self._values_as_inputs, self._bypasses),
        )
        return any(self._adopt(candidate) for move in moves for candidate in move())

    def shorten(self) -> bool:
        """A race needs its large arrays, and a fusion's layouts and shares of threads are made for its shapes."""
        can_change = self.example.build is portable and not self._probe.is_race and len(self.example.steps) <= _SMALL
        return can_change and any(map(self._adopt, self._shorter_axes()))

    def _adopt(self, candidate: Example) -> bool:
        self._deadline.check("shrinking")
        if self._probe.attempts > self._last_attempt:
            raise Undecided("tried enough")
        if not candidate.steps or _size(candidate) >= _size(self.example):
            return False
        key = candidate.program.text, hash(tuple(array.tobytes() for array in candidate.arrays))
        if key in self._tried:
            return False
        self._tried.add(key)
        if finding := self._probe(candidate):
            self.example, self.finding = candidate, finding
        return finding is not None

    def _part(self, outputs: Iterable[hlo.Instruction], kept: set[hlo.Instruction] | None = None) -> Example:
        kept = set(self.example.module.entry.instructions) if kept is None else kept
        return self.example.part(outputs, kept, self._deadline)

    @property
    def _wrong(self) -> list[hlo.Instruction]:
        names = self.example.program.output_names
        if self.finding.buffer not in names:
            return self.example.results
        return [self.example.results[names.index(self.finding.buffer)]]

    def _wrong_output(self) -> Iterator[Example]:
        if len(self.example.results) > 1:
            yield self._part(self._wrong)

    def _near_the_output(self) -> Iterator[Example]:
        for depth in _DEPTHS:
            yield self._part(self._wrong, editing.behind(self._wrong, depth))

    def _halves(self) -> Iterator[Example]:
        """Stretches of the graph, each with what leads up to it, and with all that the rest reads as outputs."""
        steps = self.example.steps
        for start, stop in ((0, 0.5), (0.5, 1), (0.25, 0.75), (0, 0.75), (0.25, 1), (0, 0.9), (0.1, 1)):
            stretch = steps[int(start * len(steps)) : int(stop * len(steps))]
            inside = set(stretch)
            outside = (each for each in self.example.module.entry.instructions if each not in inside)
            read = {self.example.module.entry.root, *(operand for each in outside for operand in each.operands)}
            outputs = [each for each in stretch if each in read and not editing.is_free(each)]
            if outputs:
                kept = editing.behind(stretch, min(_DEPTHS[-1], len(steps) // 32))
                yield self._part(outputs, kept)

    def _inside_control_flow(self) -> Iterator[Example]:
        for step in self.example.steps:
            if step.opcode == "while":
                yield from self._iterations(step)
            elif step.opcode == "conditional":
                for branch, operand in zip(step.branches, step.operands[1:], strict=True):
                    yield self._called(branch, self.example.values([operand], self._deadline))

    def _called(self, body: hlo.Computation, arrays: list[Array]) -> Example:
        return Example.of(building.module(self.example.module.name, body), arrays, self._deadline)

    def _iterations(self, loop: hlo.Instruction) -> Iterator[Example]:
        state = self.example.values(loop.operands, self._deadline)
        condition, body = (building.module("loop", loop.callee(name)) for name in ("condition", "body"))
        for _ in range(_MOST_ITERATIONS):
            if not Example(condition, state).values([condition.entry.root], self._deadline)[0]:
                return
            yield self._called(body.entry, state)
            state = Example(body, state).values([body.entry.root], self._deadline)

    def _earlier_values(self) -> Iterator[Example]:
        """Exposes each value inside, the earliest first."""
        for step in self.example.steps[-4 * _SMALL : -1]:
            if not editing.is_free(step) and survey.cells(step):
                yield self._part([step])

    def _values_as_inputs(self) -> Iterator[Example]:
        entry = self.example.module.entry
        everything = set(entry.instructions)
        for step in self.example.steps[-4 * _SMALL :][::-1]:
            if step in self.example.results:
                continue
            yield self._part(self.example.results, everything - {step})
            is_constant = not any(each.opcode == "parameter" for each in building.in_order([step]))
            if is_constant and not isinstance(step.shape, tuple) and survey.cells(step) <= _LARGEST_NEW_CONSTANT:
                (value,) = self.example.values([step], self._deadline)
                yield self._with({step: building.constant(step.name, value, step.place)})

    def _bypasses(self) -> Iterator[Example]:
        """These change the values, and so reach inside loops, where no value of the reference can stand in."""
        module = self.example.module
        bodies = [each.callee("body") for each in module.instructions if each.opcode == "while"]
        bodies += (branch for each in module.instructions if each.opcode == "conditional" for branch in each.branches)
        for step in [*self.example.steps, *(each for body in bodies for each in body.instructions)][-8 * _SMALL :]:
            for operand in step.operands:
                if operand.shape == step.shape:
                    candidate = self._with({step: operand})
                    if _still_ends(candidate):
                        yield candidate

    def _shorter_axes(self) -> Iterator[Example]:
        """Each input keeps its first cells, or its last."""
        module = self.example.module
        lengths = {length for each in module.instructions for array in arrays_in(each.shape) for length in array.dims}
        for old in sorted(lengths, reverse=True):
            for new in sorted(new for new in {1, 2, (old + 1) // 2, old - 1 if old <= _SHORT else 1} if 0 < new < old):
                try:
                    shorter = resizing.shortened(module, old, new)
                except InputError:
                    continue
                for kept in (slice(new), slice(-new, None)):
                    arrays = [
                        array[(*(kept if length == old else slice(None) for length in array.shape), ...)]
                        for array in self.example.arrays
                    ]
                    if survey.cells(shorter.entry.root) and _still_ends(candidate := Example(shorter, arrays)):
                        yield candidate

    def _with(self, changes: dict[hlo.Instruction, hlo.Instruction]) -> Example:
        changed = dataclasses.replace(self.example, module=editing.replaced(self.example.module, changes))
        return changed.part(changed.results, set(changed.module.entry.instructions), self._deadline)


def _still_ends(example: Example) -> bool:
    try:
        if survey.has_loop(example.module):
            example.values(example.results, Deadline.after(1.0))
    except Undecided:
        return False
    return True
