"""One case of `.equiv`: refute, then prove, then look harder for a counterexample."""

import contextlib
from collections.abc import Iterable, MutableSequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kernvet import frontends
from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.prove.algebra.comparing import EXPONENTIAL
from kernvet.prove.algebra.field import TooLarge
from kernvet.prove.batch import polynomials
from kernvet.prove.counterexample.explaining import explain
from kernvet.prove.counterexample.refuting import Runs
from kernvet.prove.goals import SYMBOLIC, Goals
from kernvet.prove.sizes.specializations import METHOD, Specialization, WithinClasses, at_inputs, specializations
from kernvet.prove.symbolic import SymbolicRun, run_both
from kernvet.spec.assume import assumptions
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.proof_pb2 import Proof
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided, Unsupported
from kernvet.values.choices import Choices
from kernvet.values.terms import MAX_NODES

if TYPE_CHECKING:
    from kernvet.executors.xla_bisection import Culprit

_ABOUT_VALUES = (Kind.WRONG_VALUE, Kind.SPECIAL_VALUE, Kind.LOST_ROUNDING)


def check(kernel: Kernel, case: Case, settings: Settings) -> CaseResult:
    return _Check(kernel, case, settings).result()


def _check_size(case: Case) -> None:
    for buffer in case.buffers:
        if buffer.size > MAX_NODES:
            raise Undecided(
                f"`{buffer.name}` has {buffer.size:,} cells, too many for a proof",
                remedy="Use smaller sizes, or declare with `strides` just the cells that the kernel uses.",
            )


def _idealised(program: Program) -> Program:
    """JAX expands some functions into approximations, which no kernel's would equal."""
    return getattr(program, "idealised", program)


def _extend(texts: MutableSequence[str], more: Iterable[str]) -> None:
    texts.extend([text for text in dict.fromkeys(more) if text not in texts])


class _Check:
    def __init__(self, kernel: Kernel, case: Case, settings: Settings) -> None:
        self._settings = settings
        self._program = frontends.load(kernel, case)
        _check_size(self._program.case)
        self._reference = frontends.load_reference(self._program)
        self._validates = self._reference is None and runs_on_xla(kernel)
        self._assumed = assumptions(kernel, self._program.case)
        self._runs = Runs(self._program, self._reference, settings)
        self._result = CaseResult(name=case.name)
        self._run: SymbolicRun | None = None

    def result(self) -> CaseResult:
        result, runs = self._result, self._runs
        try:
            if not runs.start():
                self._prove()
        except (Undecided, Unsupported):
            with contextlib.suppress(Undecided):
                runs.search()
            # A module that XLA is known to crash on leaves nothing to prove.
            has_crashed = self._validates and any(finding.kind == Kind.CRASH for finding in runs.findings)
            if not (runs.failed or has_crashed):
                raise
        if runs.findings:
            self._explain()
            culprits = self._blame_passes() if self._validates else []
            runs.save()
            for finding, culprit in culprits:
                if finding.reproducer:
                    culprit.save(Path(finding.reproducer))
            result.verdict, result.reason = Verdict.FAILED, ""
        elif self._program.doubt and result.verdict != Verdict.UNKNOWN:
            result.verdict, result.reason = Verdict.UNKNOWN, self._program.doubt
        result.findings.extend(runs.findings)
        result.warnings.extend(runs.warnings)
        return result

    @cached_property
    def _sides(self) -> tuple[Program, Program | None]:
        if not self._validates:
            return _idealised(self._program), self._reference and _idealised(self._reference)
        from kernvet.executors import xla

        return xla.optimized(self._program, self._settings.deadline), self._program

    def _symbolic(
        self, part: Specialization, deadline: Deadline, judges_order: bool = True, choices: Choices | None = None
    ) -> SymbolicRun:
        if self._run is None or part.classes or choices:
            assumed, fixed, self._run = [*self._assumed, *part.facts], self._runs.fixed, None
            run = run_both(part.ours, part.theirs, fixed, deadline, assumed, judges_order, part.classes, choices)
            self._run = replace(run, validates=self._validates)
        return self._run

    def _prove(self) -> None:
        deadline, proof = self._settings.deadline.allot(budget.PROVING), Proof()
        parts = specializations(*self._sides, self._assumed, self._runs.fixed, deadline)
        if parts[0].classes and self._runs.catch_up():
            return
        if any(WithinClasses(self._runs, part.classes).replay({}) for part in parts if part.classes):
            return
        for part in parts:
            if (found := self._proof_of(part, deadline)) is None:
                return
            own_facts = [f"assumed: {fact.text}" for fact in part.facts if fact not in self._assumed]
            _extend(proof.assumptions, (text for text in found.assumptions if text not in own_facts))
            _extend(proof.methods, found.methods)
            proof.cells, proof.groups = found.cells, proof.groups + found.groups
            proof.solver_calls += found.solver_calls
        if self._fails_in_floats(proof):
            return
        _extend(proof.assumptions, self._runs.assumptions)
        _extend(proof.methods, [METHOD.format(", ".join(parts[0].classes))] if parts[1:] else [])
        self._result.verdict = Verdict.SAFE if parts[0].theirs is None else Verdict.PROVED
        self._result.proof.CopyFrom(proof)

    def _fails_in_floats(self, proof: Proof) -> bool:
        has_narrow_buffer = any(buffer.dtype.itemsize < 4 for buffer in self._program.case.buffers)
        is_narrow = has_narrow_buffer or any("roundings to" in text for text in proof.assumptions)
        return self._runs.in_floats(set(proof.methods) == {SYMBOLIC, polynomials.METHOD}, is_narrow, is_proved=True)

    def _proof_of(self, part: Specialization, deadline: Deadline) -> Proof | None:
        """For each order of arrival that could make a difference."""
        choices, orders = Choices(), 1
        proof = self._proof_in_order(part, choices, deadline)
        while proof is not None and choices.advance():
            if (other := self._proof_in_order(part, choices, deadline)) is None:
                self._result.reason = f"if threads arrive in another order, {self._result.reason}"
                return None
            orders += 1
            _extend(proof.assumptions, other.assumptions)
            _extend(proof.methods, other.methods)
        if proof is not None and orders > 1:
            proof.methods.append(f"{orders} orders of arrival")
        return proof

    def _proof_in_order(self, part: Specialization, choices: Choices, deadline: Deadline) -> Proof | None:
        run, refuter = self._symbolic(part, deadline, choices=choices), WithinClasses(self._runs, part.classes)
        goals = Goals(run, [*self._assumed, *part.facts], refuter, self._settings.seed, deadline)
        if self._runs.record(run):
            return None
        if reason := goals.why_unproved():
            like = ", ".join(f"{name} = {each.example}" for name, each in part.classes.items())
            self._result.verdict = Verdict.UNKNOWN
            self._result.reason = f"in the build for values like {like}, {reason}" if like else reason
            with contextlib.suppress(Undecided):
                self._runs.search()
            return None
        if self._runs.failed or (EXPONENTIAL in goals.proof.methods and self._runs.stress(goals.exposed)):
            return None
        return goals.proof

    def _blame_passes(self) -> list[tuple[Finding, "Culprit"]]:
        from kernvet.executors import xla
        from kernvet.prove.counterexample.passes import describe, find_culprit

        deadline, found = self._settings.deadline, []
        with contextlib.suppress(Undecided, Unsupported):
            stages = xla.after_each_pass(self._program, deadline)
            for finding in self._runs.findings if stages else ():
                if finding.kind not in _ABOUT_VALUES:
                    continue
                if culprit := find_culprit(self._program, stages, self._runs.inputs_for(finding), finding, deadline):
                    describe(culprit, finding)
                    found.append((finding, culprit))
                else:
                    finding.details.append("No pass changes this cell: the fault is in the code that XLA generates.")
        return found

    def _explain(self) -> None:
        """A finding stands without its explanation."""
        deadline = self._settings.deadline.allot(budget.EXPLAINING)
        labels = ("optimised module", "module as written") if self._validates else ("kernel", "reference")
        with contextlib.suppress(Undecided, Unsupported, TooLarge):
            for finding in self._runs.findings:
                if finding.kind in _ABOUT_VALUES:
                    part = at_inputs(*self._sides, self._runs.inputs_for(finding))
                    explain(finding, self._symbolic(part, deadline, judges_order=False), labels, deadline)
