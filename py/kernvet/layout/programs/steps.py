"""The steps of laying out a program. Bazel runs each as an action, and `kernvet layout` runs them all."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kernvet.layout import binary, callgrind, perf, perf_data, pipeline, tracing
from kernvet.layout.assembly import Assembly
from kernvet.layout.binary import Binary
from kernvet.layout.block_map import block_map
from kernvet.layout.build import Target
from kernvet.layout.graph import Graph, Order, Piece
from kernvet.layout.policies import Policy
from kernvet.layout.profile import Profile, graph_of, imports_of
from kernvet.layout.programs import compiling
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.programs.listing import assembly_of
from kernvet.layout.result import Result, count_blocks
from kernvet.spec.proto.layout_pb2 import Layout
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.text import require_file
from kernvet.support.workers import Crashed

# Callgrind would take half a day over a workload that runs for longer.
_PATIENCE_SECONDS = 600.0


@dataclass
class Compiled:
    """A program's bitcode, and its build in the compiler's order. Whatever goes wrong in a run is a Failure."""

    declared: Declaration
    target: Target
    plain: Path
    scratch: Path
    deadline: Deadline

    @staticmethod
    def from_sources(declared: Declaration, scratch: Path, deadline: Deadline) -> "Compiled":
        target = compiling.compile_program(declared, scratch / "sources", deadline)
        plain = target.build(None, scratch / "old", deadline).path
        return Compiled(declared, target, plain.rename(plain.with_name(compiling.PLAIN)), scratch, deadline)

    @staticmethod
    def from_folder(declared: Declaration, folder: Path, scratch: Path, deadline: Deadline) -> "Compiled":
        return Compiled(declared, compiling.load(folder), folder / compiling.PLAIN, scratch, deadline)

    @cached_property
    def assembly(self) -> Assembly:
        return assembly_of(self.target, self.scratch / "listing", self.deadline)

    @property
    def runner(self) -> pipeline.Runner:
        return pipeline.Runner(self.declared.name, self.deadline, _PATIENCE_SECONDS)

    def profile(self) -> Graph:
        """Recorded profiles take the place of the workloads', which need not be as typical."""
        declared, plain = self.declared, binary.read(self.plain, self.deadline)
        profiles = [self._recorded(Path(file)) for file in declared.profiles]
        record = perf.record if declared.profiler == "perf" else callgrind.record
        for workload in () if declared.profiles else declared.training:
            self.runner.outputs(self.plain, workload)
            profiles.append(record(self.plain, workload, self.deadline))
        graph = replace(graph_of(plain, profiles), imports=imports_of(self.plain, profiles))
        if declared.profiles:
            return graph
        try:
            return tracing.traced(graph, self.assembly, declared.training, self.scratch / "traced", self.deadline)
        except (InputError, Crashed) as error:
            # Inline assembly can defeat the instrumentation, and the counts are still good.
            print(f"warning: the policy gets counts but no trace, because {error}", file=sys.stderr)
            return graph

    def relink(self, order: Order, is_quick: bool = False) -> Binary:
        """The build in this order, once it is seen to have it and to give the same outputs."""
        built = (self.assembly if is_quick else self.target).build(order, self.scratch / "new", self.deadline)
        pipeline.require_applied(order, built)
        for workload in self.declared.compared:
            self.runner.compare(self.plain, built.path, workload)
        return built

    def measure(self, program: Path, graph: Graph, policy: Policy) -> Result:
        result = Result(Layout(policy=policy.name, parameters=policy.values))
        count_blocks(graph, result.layout)
        functions = binary.read(program, self.deadline).functions
        order = Order(tuple(Piece(each.name, tuple(block.id for block in each.blocks)) for each in functions))
        result.layout.block_map.CopyFrom(block_map(graph, order))
        with result.recording():
            self.runner.compare(self.plain, program, self.declared.testing)
            self.runner.measure(self.plain, program, self.declared.testing, result.layout, self.declared.min_gain)
        return result

    def _recorded(self, path: Path) -> Profile:
        require_file(path)
        with path.open("rb") as stream:
            is_perf = stream.read(len(perf_data.MAGIC)) == perf_data.MAGIC
        return perf_data.read(path, self.plain) if is_perf else callgrind.read(path, self.plain)
