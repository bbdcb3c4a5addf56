"""One real run of a kernel, judged against its reference."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from kernvet import executors
from kernvet.executors import targets
from kernvet.frontends.program import Program
from kernvet.fuzz import formulas, wording
from kernvet.fuzz.expectation import JUDGED_SHARE, Expectation, as_real, capped, expect
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.oracle import Comparison, Difference, Scale, scale_of
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import BF16, F16, F64, Array, DType
from kernvet.spec.errors import InputError, KernvetError, Undecided, Unsupported
from kernvet.spec.kernel import Language
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Deadline
from kernvet.spec.verdicts import Kind
from kernvet.values.bounds import Bounds
from kernvet.values.bounds.accuracy import LIBM, OF_XLA
from kernvet.values.bounds.constants import LooseConstants
from kernvet.values.bounds.faithful import Faithful
from kernvet.values.bounds.formats import precision
from kernvet.values.exact import EXACT
from kernvet.values.outcome import Outcome

_FEW = 4


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    # By output, the cells in which a wrong value would have been noticed.
    judged: dict[str, Array] = field(default_factory=dict)
    # Why the reference could not be bounded, if it could not.
    obstacle: str = ""
    outputs: Mapping[str, Array] = field(default_factory=dict)
    work: int = 0
    # What the run took for granted.
    assumptions: list[str] = field(default_factory=list)


class Trial:
    """An HLO or JAX program with no reference is its own. Any other is then checked for faults alone."""

    def __init__(self, program: Program, reference: Program | None, deadline: Deadline, executor: str = "x86") -> None:
        self.program = program
        self.runs_on_xla = program.kernel.language in (Language.HLO, Language.JAX)
        self.reference = reference or (program if self.runs_on_xla else None)
        self.deadline = deadline
        self._executor = executor
        self._accuracy = (
            OF_XLA[executor if executor != "x86" else targets.current().device] if self.runs_on_xla else LIBM
        )
        self._last: tuple[list[Array], bool, Expectation | Undecided] | None = None

    @cached_property
    def source(self) -> InputSource:
        return InputSource(self.program)

    def check(self, inputs: Mapping[str, Array], variant: str = "", thorough: bool = True) -> Judgement:
        """Only a thorough check caps the radii of a deep graph and looks for lost roundings, which takes more runs."""
        real = executors.execute(self.program, inputs, self.deadline, self._executor, variant)
        judgement = Judgement(findings=list(real.faults), outputs=cast(Mapping[str, Array], real.outputs))
        judgement.assumptions = real.assumptions
        if self.program.kernel.strict and real.discarded:
            real.discarded[0].details.append("The value that is read goes unused, so only `strict` reports it.")
            judgement.findings.append(real.discarded[0])
        if real.faults and not self.runs_on_xla and self._scale(inputs) == Scale.NON_FINITE:
            self._demote(judgement)
        if self.reference is not None and not real.faults:
            expectation = self.expectation(inputs, thorough)
            if isinstance(expectation, Undecided):
                judgement.obstacle = expectation.message
            else:
                judgement.work = expectation.work
                self._compare(inputs, real, expectation, judgement, thorough)
                if judgement.findings and self._scale(inputs) == Scale.NON_FINITE:
                    self._demote(judgement)
            is_vague = isinstance(expectation, Undecided) or (thorough and expectation.judged_share < JUDGED_SHARE)
            if is_vague and self._scale(inputs) != Scale.NON_FINITE:
                self._credit_equal_bits(inputs, judgement)
        if variant:
            for finding in (*judgement.findings, *judgement.warnings):
                finding.details.append(f"with the compiler variant `{variant}`")
        return judgement

    def _scale(self, inputs: Mapping[str, Array]) -> Scale:
        # What an `inputs` function provides, such as a mask of -inf, is ordinary for this kernel.
        return scale_of(cast(Array, as_real(array)) for name, array in inputs.items() if name not in self.source.fixed)

    @staticmethod
    def _demote(judgement: Judgement) -> None:
        """A sort that meets a NaN may do anything, and few kernels promise otherwise."""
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
            result = self._bound(self.reference, None, inputs, thorough)
        except Undecided as obstacle:
            self.deadline.check("bounding the reference")
            result = obstacle
        except InputError as fault:
            if self._scale(inputs) != Scale.NON_FINITE:
                raise
            result = Undecided(fault.message)
        self._last = (arrays, thorough, result)
        return result

    def _bound(self, program: Program, credited: DType | None, inputs: Mapping[str, Array], cap: bool) -> Expectation:
        rates = self._decay_rates if program is not self.reference else []
        is_own_reference = self.reference is self.program
        domain = (
            Bounds(self._accuracy, credited) if is_own_reference else LooseConstants(self._accuracy, credited, rates)
        )
        sound = expect(program, domain, inputs, self.deadline)
        if cap and sound.judged_share < JUDGED_SHARE:
            with contextlib.suppress(Undecided):
                return capped(sound, program, self._accuracy, credited, inputs, self.deadline)
        return sound

    def _compare(
        self, inputs: Mapping[str, Array], real: Outcome, expectation: Expectation, judgement: Judgement, thorough: bool
    ) -> None:
        scale, comparisons = self._scale(inputs), {}
        for buffer in self.program.case.outputs:
            got = cast(Array, as_real(real.outputs[buffer.name]))
            compared = np.broadcast_to(real.written.get(buffer.name, True) | _starts_defined(buffer), got.shape)
            expected = expectation.outputs[buffer.name]
            comparisons[buffer] = Comparison(got, expected, compared, (), scale, expectation.overflow_escaped)
        # A reference of integers alone allows no rounding, such as that of `(int)(i * (1.0f / n))`.
        rounds = expectation.narrowest is not None or any(array.dtype.kind not in "biu" for array in inputs.values())
        if rounds and any(comparison.outside.any() for comparison in comparisons.values()):
            own = self._own_expectations(inputs, self._credited(expectation.narrowest, comparisons), thorough)
            escaped = any(each.overflow_escaped for each in own if each)
            # XLA may reorder a module into one that overflows. A kernel's author answers for its order.
            excused = expectation.overflow_escaped or (escaped and self.reference is self.program)
            for buffer, comparison in comparisons.items():
                enclosures = [each.outputs[buffer.name] if each else None for each in own]
                comparisons[buffer] = replace(
                    comparison, own=enclosures, overflow_escaped=excused, own_overflow_escaped=escaped
                )
        for buffer, comparison in comparisons.items():
            for difference in comparison.differences():
                finding = wording.wrong_cell(buffer, difference, real, comparison.got, comparison.expected)
                (judgement.warnings if difference.is_warning else judgement.findings).append(finding)
            judged = comparison.judged
            judgement.judged[buffer.name] = judged.all(-1) if buffer.dtype.kind == "c" else judged
            if buffer.partial and not _starts_defined(buffer):
                self._compare_written(buffer, real, expectation, judgement)
        if thorough and expectation.rounds_narrowly and not judgement.findings:
            with contextlib.suppress(Undecided):
                self._look_closer(inputs, real, comparisons, judgement, expectation.bits)

    def _credited(self, narrowest: DType | None, comparisons: Mapping[Buffer, Comparison]) -> DType | None:
        """An output's 16-bit type counts too if most cells are as good as it can hold, as with tensor cores."""
        if narrowest is None or self.reference is self.program:
            return narrowest
        straying = [(buffer.dtype, each) for buffer, each in comparisons.items() if each.outside.any()]
        if all(dtype in (F16, BF16) and each.is_mostly_nearest for dtype, each in straying):
            return min([narrowest, *(dtype for dtype, _ in straying)], key=precision)
        return narrowest

    def _own_expectations(
        self, inputs: Mapping[str, Array], credited: DType | None, cap: bool
    ) -> list[Expectation | None]:
        """An optimised kernel rounds in its own way, which may take it outside the reference's bounds."""
        programs = [] if self.reference is self.program else [self.program]
        own: list[Expectation | None] = []
        for program in (*programs, *self._optimized):
            try:
                own.append(self._bound(program, credited, inputs, cap))
            except (Undecided, Unsupported):
                self.deadline.check("bounding the kernel")
                if program is self.program:
                    own.append(None)
        return own

    @cached_property
    def _decay_rates(self) -> list[float]:
        if self.reference is None or self.reference is self.program:
            return []
        return formulas.rates_of(self.program, self.reference)

    @cached_property
    def _optimized(self) -> tuple[Program, ...]:
        if not self.runs_on_xla:
            return ()
        from kernvet.executors import xla

        try:
            return (xla.optimized(self.program, self.deadline),)
        except KernvetError:
            return ()

    def _compare_written(self, buffer: Buffer, real: Outcome, expectation: Expectation, judgement: Judgement) -> None:
        ours, theirs = (
            np.broadcast_to(side.written.get(buffer.name, True), buffer.shape) for side in (real, expectation)
        )
        # A store under a comparison in doubt leaves a cell whose value is not known.
        surely_written = theirs & np.isfinite(expectation.outputs[buffer.name].enclosure.radius)
        cause = "A `partial` output must have just the cells written that the reference writes."
        for kind, cells, predicate in (
            (Kind.UNWRITTEN_OUTPUT, surely_written & ~ours, "is never written, but the reference writes it"),
            (Kind.WRONG_VALUE, ours & ~theirs, "is written, but the reference leaves it alone"),
        ):
            if cells.any():
                judgement.findings.append(wording.at_cell(buffer, Difference(kind, cells, cause), real, predicate))
        judgement.judged[buffer.name] = judgement.judged[buffer.name] | ~ours & ~theirs

    def _look_closer(
        self,
        inputs: Mapping[str, Array],
        real: Outcome,
        comparisons: Mapping[Buffer, Comparison],
        judgement: Judgement,
        bits: int,
    ) -> None:
        """A cell that is not what the reference's narrow roundings give has another formula, or other roundings."""
        assert self.reference is not None
        faithful = expect(self.reference, Faithful(self._accuracy), inputs, self.deadline)
        gaps = None
        for buffer, comparison in comparisons.items():
            expected = faithful.outputs[buffer.name]
            cells = comparison.compared & ~expected.contains(comparison.got)
            if cells.any() and comparison.scale == Scale.UNIT and self.reference is not self.program:
                gaps = self._gaps(inputs, bits) if gaps is None else gaps
                if buffer.name in gaps and (wrong := cells & gaps[buffer.name][0]).any():
                    difference = Difference(Kind.WRONG_VALUE, wrong, "The two compute different things.")
                    finding = wording.wrong_cell(buffer, difference, real, comparison.got, expected)
                    ours, theirs = (values[tuple(finding.index)] for values in gaps[buffer.name][1:])
                    finding.details.append(f"With no rounding below f32 it is {ours:.6g}, expected {theirs:.6g}.")
                    judgement.findings.append(finding)
                    continue
            if (cells := cells & ~comparison.outside).any():
                # XLA's options allow it this, but a kernel that gives nothing at all is not its reference.
                is_void = self.reference is not self.program and _is_lost_whole(comparison, cells)
                cause = "A rounding into a narrow type was dropped, moved or made in another direction."
                cause += " The whole output is zero." if is_void else ""
                difference = Difference(Kind.LOST_ROUNDING, cells, cause)
                finding = wording.wrong_cell(buffer, difference, real, comparison.got, expected)
                (judgement.findings if is_void else judgement.warnings).append(finding)

    def _gaps(self, inputs: Mapping[str, Array], bits: int) -> dict[str, tuple[Array, Array, Array]]:
        assert self.reference is not None
        try:
            return formulas.gaps(self.program, self.reference, self._accuracy, bits, inputs, self.deadline)
        except (Undecided, Unsupported):
            return {}

    def _credit_equal_bits(self, inputs: Mapping[str, Array], judgement: Judgement) -> None:
        """Bounds may say nothing about a cell, but one that equals the reference's exact result is right."""
        assert self.reference is not None
        exact = self.reference.interpret(EXACT, inputs, self.deadline)
        for buffer in self.program.case.outputs if exact.outputs else ():
            theirs = exact.outputs[buffer.name]
            equal = judgement.outputs[buffer.name] == (
                theirs if theirs.dtype == buffer.dtype else EXACT.convert(theirs, buffer.dtype)
            )
            # Fewer would be chance, and would add up over the runs.
            if np.count_nonzero(equal) >= JUDGED_SHARE * buffer.size:
                judgement.judged[buffer.name] = judgement.judged.get(buffer.name, False) | equal


def _is_lost_whole(comparison: Comparison, differing: Array) -> bool:
    """Whether the output is zero where most of the reference's is not. A few cells may cancel by chance."""
    is_zero = not comparison.got[comparison.compared].astype(F64).any()
    return is_zero and comparison.scale == Scale.UNIT and differing.sum() >= max(_FEW, comparison.compared.sum() / 2)


def _starts_defined(buffer: Buffer) -> bool:
    return buffer.is_input or buffer.fill is not None
