"""Looks for inputs that break a JAX function's promises, before any fault is laid at XLA's door."""

import contextlib
import itertools

from kernvet.compilers import xla_inputs
from kernvet.frontends.hlo.program import HloProgram
from kernvet.fuzz import reproducer, wording
from kernvet.fuzz.inputs import InputSource
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Settings
from kernvet.support import budget
from kernvet.support.errors import Undecided, Unsupported


def first_broken(program: HloProgram, settings: Settings) -> Finding | None:
    if not program.promises:
        return None
    deadline = settings.deadline.allot(budget.PROMISES)
    with contextlib.suppress(Undecided, Unsupported):
        source = InputSource(program, settings.seed)
        drawn = ((each.label, source.draw(each, number)) for number, each in enumerate(xla_inputs.FOR_A_MODULE))
        for label, inputs in itertools.chain(source.corpus(), drawn):
            if inputs is not None and (finding := program.broken_promise(inputs, deadline)):
                finding.details.extend([*wording.describe_inputs(inputs), f"found on {label} inputs"])
                reproducer.save(settings.out, program, inputs, finding)
                return finding
    return None
