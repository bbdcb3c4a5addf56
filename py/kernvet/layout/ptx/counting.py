"""Runs PTX in the executor, and counts how often a warp goes from each run of instructions to each other."""

import dataclasses
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from kernvet import ptx
from kernvet.frontends.ptx.program import PtxProgram
from kernvet.layout.graph import Block, Edge, Function, Graph
from kernvet.layout.ptx.blocks import Body, bodies_of, never_falls_through
from kernvet.ptx.cfg import flow
from kernvet.ptx.parse import syntax
from kernvet.ptx.parse.syntax import Immediate, Instruction
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.layout_pb2 import Simulation
from kernvet.support.deadlines import Deadline
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_BYTES_AN_INSTRUCTION = 16
_ENTERED = -1


class Counts:
    """A warp whose lanes part counts once on each way."""

    def __init__(self, program: PtxProgram) -> None:
        self.program = program
        self.bodies = bodies_of(program.module, program.entry)
        self._markers: dict[Instruction, tuple[Body, int]] = {}
        functions = {body.function.name: self._marked(body) for body in self.bodies}
        module = program.module
        self._module = module.with_functions(functions)
        # For each call in progress, the run that each lane is in.
        self._current: WeakKeyDictionary[Frame, Array] = WeakKeyDictionary()
        self._ways_on: dict[tuple[Body, int], set[int]] = {}
        # By the first instructions of the two runs.
        self.edges: dict[Body, Counter[tuple[int, int]]] = {body: Counter() for body in self.bodies}

    def run(self, inputs: Mapping[str, Array], deadline: Deadline) -> Outcome:
        program = self.program
        return ptx.launch(self._module, program.entry, program.case, inputs, EXACT, deadline, False, self._observe)

    def simulation(self) -> Simulation:
        totals = Simulation()
        for body, edges in self.edges.items():
            for (source, target), count in edges.items():
                totals.instructions += count * (_end_of(body, target) - target)
                if source == _ENTERED:
                    totals.warps += count * (body is self.bodies[0])
                    totals.taken_branches += count * (body is not self.bodies[0])
                elif (end := _end_of(body, source)) != target or never_falls_through(body.instructions[end - 1]):
                    totals.taken_branches += count
        return totals

    def graph(self) -> Graph:
        """Its functions are `bodies`, and its blocks theirs."""
        functions, blocks, edges = list[Function](), list[Block](), list[Edge]()
        for number, body in enumerate(self.bodies):
            first, starts = len(blocks), [block.instructions.start for block in body.blocks]
            executions, flows = Counter[int](), Counter[tuple[int, int]]()
            for (source, target), count in self.edges[body].items():
                origin, destination = (first + bisect_right(starts, run) - 1 for run in (source, target))
                if source == _ENTERED or origin != destination or target == starts[destination - first]:
                    executions[destination] += count
                    if source != _ENTERED:
                        flows[origin, destination] += count
            blocks += [
                Block(number, index, _BYTES_AN_INSTRUCTION * len(block.instructions), executions[first + index])
                for index, block in enumerate(body.blocks)
            ]
            edges += [Edge(source, target, count) for (source, target), count in flows.items()]
            functions.append(Function(body.function.name, range(first, len(blocks))))
        return Graph(functions, blocks, edges)

    def _marked(self, body: Body) -> syntax.Function:
        """The executor folds jumps away, so an instruction that does nothing is put at the start of each run."""
        starts, steps = set(body.run_starts), []
        for position, instruction in enumerate(body.instructions):
            if position in starts:
                steps.append(Instruction("pmevent", (), (Immediate(0),), None, instruction.place))
                self._markers[steps[-1]] = body, position
            steps.append(instruction)
        labels = {name: at + bisect_left(body.run_starts, at) for name, at in body.function.labels.items()}
        return dataclasses.replace(body.function, body=steps, labels=labels, prepared=None)

    def _observe(self, lanes: Lanes, block: flow.Block) -> None:
        if not block.body or block.body[0] not in self._markers:
            return
        body, run = self._markers[block.body[0]]
        key = lanes.frame
        if key not in self._current:
            self._current[key] = np.full(len(lanes.machine.batch.lanes), _ENTERED)
        came_from = self._current[key][lanes.index]
        self._current[key][lanes.index] = run
        is_uniform = (came_from == came_from[0]).all()
        for source in [int(came_from[0])] if is_uniform else np.unique(came_from).tolist():
            warps = lanes.warps if is_uniform else lanes.warps[came_from == source]
            # Lanes may join a call again that others are still in.
            origin = source if source == _ENTERED or run in self._successors(body, source) else _ENTERED
            self.edges[body][origin, run] += 1 + int(np.count_nonzero(warps[1:] != warps[:-1]))

    def _successors(self, body: Body, run: int) -> set[int]:
        if (body, run) not in self._ways_on:
            end = _end_of(body, run)
            last = body.instructions[end - 1]
            self._ways_on[body, run] = {*body.targets(last), *(() if never_falls_through(last) else (end,))}
        return self._ways_on[body, run]


def _end_of(body: Body, run: int) -> int:
    following = bisect_right(body.run_starts, run)
    return body.run_starts[following] if following < len(body.run_starts) else len(body.instructions)
