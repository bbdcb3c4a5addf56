"""What laying out a kernel or a program leaves: measurements, and perhaps a finding."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernvet.layout.graph import Graph
from kernvet.layout.summary import summarize
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.layout_pb2 import Layout
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.verdicts import Verdict


class Failure(Exception):
    """Ends the steps early."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


@dataclass
class Result:
    layout: Layout = field(default_factory=Layout)
    finding: Finding | None = None

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Keeps a Failure's finding, and puts what was measured before it into words."""
        try:
            yield
        except Failure as failure:
            self.finding = failure.finding
            failure.__traceback__ = None  # It leads back to the error, through the frame that ends the `with`.
        self.layout.summary[:] = summarize(self.layout)

    def as_case(self, name: str) -> CaseResult:
        if self.finding is None:
            return CaseResult(name=name, verdict=Verdict.PASSED, layout=self.layout)
        return CaseResult(name=name, verdict=Verdict.FAILED, findings=[self.finding], layout=self.layout)


def count_blocks(graph: Graph, layout: Layout) -> None:
    hot = [block for block in graph.blocks if block.count]
    functions = {block.function for block in hot}
    layout.hot_functions = len(functions)
    layout.hot_blocks = len(hot)
    layout.blocks = sum(len(graph.functions[function].blocks) for function in functions)
