"""A part of a trace, as a program of its own."""

from collections.abc import Mapping
from dataclasses import replace

from kernvet.frontends.program import Program
from kernvet.frontends.pytorch import replay
from kernvet.frontends.pytorch.cut_points import RESULT, Cut
from kernvet.frontends.pytorch.trace import KernelLaunch, Trace
from kernvet.spec.case import ONLY_CASE, Buffer, Case, Role
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome


class _Replay(replay.Replay):
    def _launch(self, step: KernelLaunch) -> None:
        self._changed.clear()
        super()._launch(step)
        if not self._changed <= step.written:
            raise Undecided("a kernel may write to more than it did when the values were numbered")


class Segment(Program):
    def __init__(self, kernel: Kernel, case: Case, trace: Trace) -> None:
        self.kernel, self.case, self._trace = kernel, case, trace

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        return _Replay(self._trace, domain, deadline).run(self.case, inputs, guards_inputs=False)

    def constants(self) -> tuple[float, ...]:
        return ()


def both(kernel: Kernel, cut: Cut) -> tuple[Segment, Segment]:
    inputs, result = cut.ours.inputs | cut.theirs.inputs, cut.theirs.outputs[RESULT]
    buffers = [Buffer(name, Role.IN, each.dtype, each.shape) for name, each in inputs.items()]
    case = Case(ONLY_CASE, (*buffers, Buffer(RESULT, Role.OUT, result.dtype, result.shape)))
    # What the declaration says of the inputs does not hold for values in between.
    kernel = replace(kernel, inputs=None, assume=(), corpus=())
    return Segment(kernel, case, cut.ours), Segment(kernel, case, cut.theirs)
