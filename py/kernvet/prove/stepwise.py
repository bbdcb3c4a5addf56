"""Proves two PyTorch functions equal one segment at a time, so that the layers which they share cost nothing."""

import numpy as np

from kernvet import frontends
from kernvet.frontends.program import Program
from kernvet.frontends.pytorch import cut_points, segments
from kernvet.frontends.pytorch.program import TorchProgram
from kernvet.frontends.pytorch.trace import Operator, Trace
from kernvet.fuzz.inputs import InputSource
from kernvet.prove.algebra.comparing import EXPONENTIAL
from kernvet.prove.counterexample.refuting import Runs
from kernvet.prove.goals import Goals
from kernvet.prove.symbolic import run_both
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.proof_pb2 import Proof
from kernvet.spec.settings import Settings
from kernvet.support.errors import Undecided
from kernvet.values.choices import Choices
from kernvet.values.exact import EXACT

_METHOD = "the same operators on the same values"
_FINITE = "the values that pass from a shared operator to a segment are finite"


def proof_of(kernel: Kernel, case: Case, settings: Settings) -> Proof:
    """Raises Undecided in place of a finding, since no input may lead to the values on which a segment fails."""
    program = frontends.load(kernel, case)
    reference = frontends.load_reference(program)
    assert isinstance(program, TorchProgram) and isinstance(reference, TorchProgram)
    _, inputs = next(iter(InputSource(program, settings.seed, None)))
    answers = [each.ask(inputs, True, settings.deadline) for each in (program, reference)]
    ours, theirs = (each.trace for each in answers)
    if ours is None or theirs is None:
        raise Undecided("the function has a fault")
    cuts = cut_points.cuts(ours, theirs, program.case)
    if _operators(theirs) <= max((_operators(each.theirs) for each in cuts), default=0):
        raise Undecided("the two share no operator")
    proof = Proof(methods=[_METHOD + f", and {len(cuts)} segment{'s' * (len(cuts) > 1)} between them" * bool(cuts)])
    notes = [*[_FINITE] * bool(cuts), *ours.assumptions, *theirs.assumptions]
    for cut in cuts:
        part = _proof_of_segment(*segments.both(kernel, cut), settings)
        proof.methods.extend([each for each in part.methods if each not in proof.methods])
        proof.cells, proof.groups = proof.cells + part.cells, proof.groups + part.groups
        proof.solver_calls += part.solver_calls
        notes += part.assumptions
    real = program.interpret(EXACT, inputs, settings.deadline)
    again = {name: np.asarray(each).tobytes() for name, each in real.outputs.items()}
    if real.faults or again != {name: each.tobytes() for name, each in answers[0].outputs.items()}:
        raise Undecided("a second call gives another result")
    proof.assumptions.extend(dict.fromkeys([*notes, *real.assumptions]))
    return proof


def _operators(trace: Trace) -> int:
    return sum(isinstance(step, Operator) for step in trace.steps)


def _proof_of_segment(ours: Program, theirs: Program, settings: Settings) -> Proof:
    runs, choices = Runs(ours, theirs, settings), Choices()
    if not runs.start():
        run = run_both(ours, theirs, {}, settings.deadline, choices=choices)
        goals = Goals(run, [], runs, settings.seed, settings.deadline)
        if not (goals.why_unproved() or choices.advance() or runs.failed):
            overflows = EXPONENTIAL in goals.proof.methods and runs.stress(goals.exposed)
            if not (overflows or runs.in_floats(is_proved=True) or runs.findings):
                goals.proof.assumptions.extend(runs.assumptions)
                return goals.proof
    raise Undecided("a segment is not proved")
