"""One real run of a kernel, judged against its reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from kernvet import executors
from kernvet.executors import targets
from kernvet.frontends.program import Program
from kernvet.frontends.table import runs_on_xla
from kernvet.fuzz import postcondition, wording
from kernvet.fuzz.closer_look import CloserLook
from kernvet.fuzz.evidence import Evidence, Scale
from kernvet.fuzz.expectation import JUDGED_SHARE, Expectation, as_real
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.oracle import Comparison, Difference
from kernvet.fuzz.pair import Pair
from kernvet.fuzz.usage import Usage, typical_size
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided
from kernvet.values.bounds.accuracy import LIBM, OF_XLA
from kernvet.values.outcome import Outcome


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    # Changes of rounding that are harmless as far as a run can tell.
    remarks: list[Finding] = field(default_factory=list)
    # By output, the cells in which a wrong value would have been noticed, and from what relative error.
    judged: dict[str, Array] = field(default_factory=dict)
    resolution: dict[str, Array] = field(default_factory=dict)
    # Why the reference could not be bounded, if it could not.
    obstacle: str = ""
    outputs: Mapping[str, Array] = field(default_factory=dict)
    work: int = 0
    # What the run took for granted.
    assumptions: list[str] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.warnings or self.remarks or self.obstacle)


class Preview(NamedTuple):
    """What another process found on these inputs: by variant, and by variant and thoroughness."""

    inputs: Mapping[str, Array]
    outcomes: dict[str, Outcome]
    judgements: dict[tuple[str, bool], Judgement]
    exact: dict[str, Array] | None = None


class Trial:
    """An HLO or JAX program with no reference is its own. Any other is then checked for faults alone."""

    def __init__(self, program: Program, reference: Program | None, deadline: Deadline, executor: str = "x86") -> None:
        self.program = program
        self.runs_on_xla = runs_on_xla(program.kernel)
        self.reference = reference or (program if self.runs_on_xla else None)
        self.executor = executor
        accuracy = OF_XLA[executor if executor != "x86" else targets.current().device] if self.runs_on_xla else LIBM
        self.pair = Pair(program, reference or program, accuracy, deadline)
        self._last: tuple[list[Array], bool, Expectation | Undecided] | None = None
        self.preview: Preview | None = None

    @property
    def deadline(self) -> Deadline:
        return self.pair.deadline

    @deadline.setter
    def deadline(self, deadline: Deadline) -> None:
        self.pair.deadline = deadline

    @cached_property
    def source(self) -> InputSource:
        return InputSource(self.program)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.pair, self.source)

    def check(self, inputs: Mapping[str, Array], variant: str = "", thorough: bool = True) -> Judgement:
        """Only a thorough check caps the radii of a deep graph and looks for lost roundings, which takes more runs."""
        return self.judge(inputs, self.execute(inputs, variant), variant, thorough)

    def execute(self, inputs: Mapping[str, Array], variant: str = "") -> Outcome:
        if self.preview and self.preview.inputs is inputs and variant in self.preview.outcomes:
            return self.preview.outcomes[variant]
        return self.execute_here(inputs, variant)

    def execute_here(self, inputs: Mapping[str, Array], variant: str) -> Outcome:
        return executors.execute(self.program, inputs, self.deadline, self.executor, variant)

    def faults(self, inputs: Mapping[str, Array], real: Outcome) -> Judgement:
        """All that needs no reference."""
        judgement = Judgement(findings=list(real.faults), outputs=cast(Mapping[str, Array], real.outputs))
        judgement.assumptions = real.assumptions
        if self.program.kernel.strict and real.discarded:
            real.discarded[0].details.append("The value that is read goes unused, so only `strict` reports it.")
            judgement.findings.append(real.discarded[0])
        if real.faults and not self.runs_on_xla:
            self._demote(judgement, self._evidence(inputs))
        elif self.program.kernel.ensure and real.outputs and self._evidence(inputs).is_ordinary:
            judgement.findings += postcondition.violations(self.program, inputs, judgement.outputs)
        return judgement

    def judge(self, inputs: Mapping[str, Array], real: Outcome, variant: str = "", thorough: bool = True) -> Judgement:
        if self.preview and self.preview.inputs is inputs and (variant, thorough) in self.preview.judgements:
            return self.preview.judgements.pop((variant, thorough))
        judgement = self.faults(inputs, real)
        if self.reference is not None and not real.faults:
            evidence, expectation = self._evidence(inputs), self.expectation(inputs, thorough)
            if isinstance(expectation, Undecided):
                judgement.obstacle = expectation.message
            else:
                earlier = self.pair.work
                if not thorough and self._strays_unbounded(judgement, expectation, evidence):
                    expectation, thorough = self.pair.cap(expectation, self.reference, inputs), True
                self._compare(evidence, real, expectation, judgement, thorough)
                judgement.work = expectation.work + self.pair.work - earlier
            is_vague = isinstance(expectation, Undecided) or (thorough and expectation.judged_share < JUDGED_SHARE)
            if is_vague and evidence.scale != Scale.NON_FINITE:
                self._credit_equal_bits(evidence, judgement)
        if variant:
            for finding in (*judgement.findings, *judgement.warnings):
                is_order = variant == executors.OTHER_ORDER
                finding.details.append(
                    "when threads arrive in another order" if is_order else f"with the compiler variant `{variant}`"
                )
        return judgement

    def _evidence(self, inputs: Mapping[str, Array]) -> Evidence:
        return Evidence(self.pair, self.usage, inputs, self.source.fixed)

    @staticmethod
    def _demote(judgement: Judgement, evidence: Evidence) -> None:
        """A sort that meets a NaN may do anything, and few kernels promise otherwise."""
        if judgement.findings and evidence.scale == Scale.NON_FINITE:
            for finding in judgement.findings:
                finding.details.append("An input is not finite.")
            judgement.warnings += judgement.findings
            judgement.findings = []

    def expectation(self, inputs: Mapping[str, Array], thorough: bool) -> Expectation | Undecided:
        """The reference's bounds, which are kept for further runs on the same arrays."""
        assert self.reference is not None
        arrays = list(inputs.values())
        if self._last and self._last[1] >= thorough and list(map(id, self._last[0])) == list(map(id, arrays)):
            return self._last[2]
        result: Expectation | Undecided
        try:
            result = self.pair.bound(self.reference, inputs, thorough)
        except Undecided as obstacle:
            self.deadline.check("bounding the reference")
            result = obstacle.detached()
        except InputError as fault:
            if self._evidence(inputs).is_finite:
                raise
            result = Undecided(fault.message)
        self._last = (arrays, thorough, result)
        return result

    @np.errstate(all="ignore")
    def _strays_unbounded(self, judgement: Judgement, expectation: Expectation, evidence: Evidence) -> bool:
        """Whether a cell that the sound bounds say nothing of is far from the reference's own result."""
        for name, expected in () if self.pair.is_self_check else expectation.outputs.items():
            _, radius, _ = expected.enclosure
            vague = ~expected.judged & (radius > 0) & dtypes.is_float(expected.bits.dtype)
            if vague.any() and evidence.scale == Scale.ORDINARY and evidence.exact:
                got, exact = cast(Array, as_real(judgement.outputs[name])).astype(F64), evidence.exact[name].astype(F64)
                near = np.abs(got - exact) <= np.maximum(np.abs(exact), typical_size(exact)) / 4
                if (vague & np.isfinite(exact) & ~near & expected.contains(got)).any():
                    return True
        return False

    def _compare(
        self, evidence: Evidence, real: Outcome, expectation: Expectation, judgement: Judgement, thorough: bool
    ) -> None:
        buffers, comparisons = {buffer.name: buffer for buffer in self.program.case.outputs}, {}
        for name, buffer in buffers.items():
            got = cast(Array, as_real(real.outputs[name]))
            compared = np.broadcast_to(real.written.get(name, True) | _starts_defined(buffer), got.shape)
            comparison = comparisons[name] = Comparison(name, got, compared, expectation, evidence, thorough)
            for difference in comparison.differences():
                finding = wording.wrong_cell(buffer, difference, real, got, comparison.shown(difference))
                (judgement.warnings if difference.is_warning else judgement.findings).append(finding)
            judged, resolution = comparison.judged, comparison.resolution
            judgement.judged[name] = np.asarray(judged.all(-1)) if buffer.dtype.kind == "c" else judged
            judgement.resolution[name] = resolution.max(-1) if buffer.dtype.kind == "c" else resolution
            if buffer.partial and not _starts_defined(buffer):
                self._compare_written(buffer, real, expectation, judgement, evidence)
        if not thorough or not expectation.rounds_narrowly or judgement.findings:
            return
        for name, difference, expected, is_remark, unrounded in CloserLook(evidence, expectation).at(
            [*comparisons.values()]
        ):
            finding = wording.wrong_cell(buffers[name], difference, real, comparisons[name].got, expected)
            if unrounded:
                ours, theirs = (values[tuple(finding.index)] for values in unrounded)
                finding.details.append(f"With no rounding below f32 it is {ours:.6g}, expected {theirs:.6g}.")
            reported = judgement.warnings if difference.is_warning else judgement.findings
            (judgement.remarks if is_remark else reported).append(finding)

    def _compare_written(
        self, buffer: Buffer, real: Outcome, expectation: Expectation, judgement: Judgement, evidence: Evidence
    ) -> None:
        ours, theirs = (
            np.broadcast_to(side.written.get(buffer.name, True), buffer.shape) for side in (real, expectation)
        )
        # A store under a comparison in doubt leaves a cell whose value is not known.
        surely_written = theirs & np.isfinite(expectation.outputs[buffer.name].enclosure.radius)
        cause = "A `partial` output must have just the cells written that the reference writes."
        found = Judgement()
        for kind, cells, predicate in (
            (Kind.UNWRITTEN_OUTPUT, surely_written & ~ours, "is never written, but the reference writes it"),
            (Kind.WRONG_VALUE, ours & ~theirs, "is written, but the reference leaves it alone"),
        ):
            if cells.any():
                found.findings.append(wording.at_cell(buffer, Difference(kind, cells, cause), real, predicate))
        self._demote(found, evidence)
        judgement.findings += found.findings
        judgement.warnings += found.warnings
        judgement.judged[buffer.name] = judgement.judged[buffer.name] | ~ours & ~theirs

    def _credit_equal_bits(self, evidence: Evidence, judgement: Judgement) -> None:
        """Bounds may say nothing about a cell, but one that equals the reference's exact result is right."""
        for buffer in self.program.case.outputs if evidence.exact else ():
            equal = as_real(judgement.outputs[buffer.name]) == evidence.exact[buffer.name]  # type: ignore[index]
            equal = equal.all(-1) if buffer.dtype.kind == "c" else equal
            # Fewer would be chance, and would add up over the runs.
            if np.count_nonzero(equal) >= JUDGED_SHARE * buffer.size:
                judgement.judged[buffer.name] = judgement.judged.get(buffer.name, False) | equal


def _starts_defined(buffer: Buffer) -> bool:
    return buffer.is_input or buffer.fill is not None
