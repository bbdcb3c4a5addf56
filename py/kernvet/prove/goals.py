"""All that must be shown about a symbolic run: no fault can happen, and each cell is defined and right."""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernvet.prove.analysis.facts import Facts
from kernvet.prove.analysis.overflow import left_out_of_maxima
from kernvet.prove.analysis.roundings import too_coarse
from kernvet.prove.batch import polynomials
from kernvet.prove.batch.grouping import compact, leaders, tape_for, without_zero_products
from kernvet.prove.ir.expressions import Expr, Node
from kernvet.prove.ir.reading import Reader
from kernvet.prove.prover import IDENTICAL, Prover, Refuter
from kernvet.prove.simplify.bitcasts import float_format
from kernvet.prove.simplify.floats import Special, Split
from kernvet.prove.symbolic import SymbolicRun
from kernvet.spec import dtypes
from kernvet.spec.assume import Assumption
from kernvet.spec.case import Buffer
from kernvet.spec.dtypes import F16, PRED, Array, DType
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.proto.proof_pb2 import Proof
from kernvet.support.deadlines import Deadline
from kernvet.values.domain import Abstract
from kernvet.values.outcome import Outcome
from kernvet.values.terms import INLINED

SYMBOLIC = "symbolic execution of every thread"
RENAMING = "one cell for each group of validated renamings"
NUMBERS = "floats are finite reals, and integers are machine words"

_ROUTINE = "libdevice's {} computes its function: it was known by its constants, and checked on samples"
_TIED_ZEROS = "-0 and +0 are read as a tie, though a total order puts -0 first"
_MOST_UNDECIDED_GROUPS = 4


@dataclass(frozen=True)
class _Group:
    output: Buffer
    leader: int
    cells: int
    pair: tuple[Split, Split]


def read_pair(reader: Reader, nodes: Sequence[int], types: Sequence[DType]) -> tuple[Split, Split]:
    """A float is compared before it is rounded into the output, and integers of different widths by value."""
    values = [reader.read(int(node), dtype) for node, dtype in zip(nodes, types, strict=True)]
    if dtypes.is_float(types[0]):
        stored = (*float_format(types[0]), 0)
        values = [
            each.args[0] if isinstance(each, Expr) and each.op is Node.QUANTIZE and each.data == stored else each
            for each in values
        ]
    elif dtypes.width(types[0]) != dtypes.width(types[1]):
        is_mixed = dtypes.is_signed(types[0]) != dtypes.is_signed(types[1])
        width = max(8, *map(dtypes.width, types)) << is_mixed

        def widen(value: Split, dtype: DType) -> Split:
            return reader.floats.each(lambda word: reader.words.resize(word, dtypes.is_signed(dtype), width), value)

        values = list(map(widen, values, types))
    return values[0], values[1]


def _written(outcome: Outcome, output: Buffer) -> Array:
    return outcome.written.get(output.name, np.ones(output.shape, PRED)).reshape(output.shape)


def _describe(fault: Finding) -> str:
    place = f" at {fault.sites[0].file}:{fault.sites[0].line}" if fault.sites else ""
    return f"{fault.kind}{place} ({fault.message})"


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Expressions are many, long-lived and free of cycles. Searching them for garbage would take half the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Goals:
    def __init__(
        self, run: SymbolicRun, assumed: Sequence[Assumption], refuter: Refuter, seed: int, deadline: Deadline
    ) -> None:
        self._run = run
        self._assumed = assumed
        self._refuter = refuter
        self._deadline = deadline
        self._sides = [run.ours] if run.theirs is None else [run.ours, run.theirs]
        self._hazards = [(side, hazard) for side in self._sides for hazard in side.hazards]
        self._outputs = run.case.outputs if all(side.outputs for side in self._sides) else ()
        roots = [run.terms.cells(hazard.condition) for _, hazard in self._hazards]
        pairs = [(self._value(self._sides[0], each), self._value(self._sides[-1], each)) for each in self._outputs]
        self._agreements = {}
        if run.theirs is not None:
            found = zip(self._outputs, polynomials.compare(run.terms, pairs, seed), strict=True)
            self._agreements = {output: each for output, each in found if self._is_fine_enough(output, each)}
        settled = run.terms.lift(np.zeros((), PRED)).cells
        for output, pair in zip(self._outputs, pairs, strict=True):
            roots.append(np.where(self._agreed(output)[..., None], settled, np.stack([v.cells for v in pair], -1)))
        self._tape = without_zero_products(tape_for(run.terms, roots))
        self._reader = Reader(self._tape.nodes, run.terms.input_names, deadline)
        self._reader.computed = run.terms.folded.errors
        self._reader.orders_zeros = run.validates
        if run.validates:
            self._reader.reals.fewest_bits_read_as_exact = 0
        facts = Facts(self._reader, run.case, assumed, run.fixed)
        self._pinned = np.array([name in facts.related for name in run.terms.input_names], PRED)
        self._prover = Prover(self._reader, facts, refuter, seed, deadline)
        self._methods = {SYMBOLIC: None}
        self._groups = 0
        for agreement in self._agreements.values():
            self._methods[polynomials.METHOD] = None
            self._prover.allow_roundings(*agreement.formats)

    def _value(self, side: Outcome, output: Buffer) -> Abstract:
        value = side.outputs[output.name]
        return Abstract(self._run.terms.cells(value).reshape(output.shape), value.dtype)

    def _is_fine_enough(self, output: Buffer, agreement: polynomials.Agreement) -> bool:
        """f16 is as fine as tf32. With no branches, the real run has seen what rounding to it does."""
        used, required = agreement.formats
        return bool(agreement.equal.any()) and not too_coarse(
            used - {float_format(F16)}, required, self._declared_bits(output)
        )

    def _agreed(self, output: Buffer) -> Array:
        return self._agreements[output].equal if output in self._agreements else np.zeros(output.shape, PRED)

    def _declared_bits(self, output: Buffer) -> int:
        """Of the mantissa of the coarsest float type that is declared."""
        declared = [output.dtype, self._sides[-1].outputs[output.name].dtype]
        declared += [each.dtype for each in self._run.case.inputs]
        return min((float_format(dtype)[1] for dtype in declared if dtypes.is_float(dtype)), default=0)

    @property
    def proof(self) -> Proof:
        assumptions = [NUMBERS, *(f"assumed: {each.text}" for each in self._assumed), *self._prover.assumptions]
        assumptions += dict.fromkeys(text for side in self._sides for text in side.assumptions)
        names = (place.instruction for place in self._run.terms.places if place.instruction.startswith(INLINED))
        assumptions += (_ROUTINE.format(name) for name in dict.fromkeys(names))
        if self._reader.has_tied_zeros:
            assumptions.append(_TIED_ZEROS)
        if self._run.fixed:
            assumptions.append(f"held fixed at the values that `inputs` gives: {', '.join(self._run.fixed)}")
        return Proof(
            methods=list(self._methods | self._prover.methods),
            assumptions=assumptions,
            cells=sum(output.size for output in self._outputs),
            groups=self._groups,
            solver_calls=self._prover.solver.calls,
        )

    @property
    @_without_collections()
    def exposed(self) -> list[tuple[str, int]]:
        """Input cells of which a large value may overflow one of the kernel's exponentials."""
        return left_out_of_maxima(self._prover.algebra.sides[0])

    @_without_collections()
    def why_unproved(self) -> str | None:
        """None if every goal is met. It stops early once the refuter has a failure."""
        # A doubt of one kind must not keep a counterexample of another from being found.
        reasons = []
        for step in (self._why_hazardous, self._why_faulty, self._why_written_differently, self._why_unequal):
            if not self._refuter.failed and (reason := step()):
                reasons.append(reason)
        return "; ".join(reasons) or None

    def _whose(self, side: Outcome) -> str:
        return "" if side is self._run.ours else "in the reference, "

    def _why_faulty(self) -> str | None:
        for side in self._sides:
            for fault in side.faults:
                return f"{self._whose(side)}{_describe(fault)} is possible, but no run showed it"
        return None

    def _why_hazardous(self) -> str | None:
        if not self._hazards:
            return None
        conditions = [np.unique(roots) for roots in self._tape.roots[: len(self._hazards)]]
        roots, owners = np.concatenate(conditions), np.repeat(range(len(conditions)), list(map(len, conditions)))
        part, undecided = compact(self._tape.nodes, [roots]), {}
        for leader in np.unique(leaders(part.nodes, part.roots[0][:, None], self._pinned)):
            if owners[leader] in undecided:
                continue
            condition = self._reader.read(int(roots[leader]), PRED)
            if reason := self._prover.why_possible(self._reader.floats.finite(condition, self._reader.graph.true)):
                side, hazard = self._hazards[owners[leader]]
                undecided[owners[leader]] = f"{self._whose(side)}{_describe(hazard.fault)} may be possible: {reason}"
            if self._refuter.failed or len(undecided) >= _MOST_UNDECIDED_GROUPS:
                break
        return next(iter(undecided.values()), None)

    def _why_written_differently(self) -> str | None:
        for output in self._outputs:
            if output.partial and not output.is_input and output.fill is None:
                masks = [_written(side, output) for side in self._sides]
                for flat_index in np.flatnonzero(masks[0] != masks[-1]):
                    return f"one side alone writes {self._run.cell_text(output.name, int(flat_index))}"
        return None

    def _why_unequal(self) -> str | None:
        roots = self._tape.roots[len(self._hazards) :]
        groups = [group for pair in zip(self._outputs, roots, strict=True) for group in self._group(*pair)]
        self._groups = len(groups)
        self._prover.expect([group.pair for group in groups])
        undecided: list[tuple[_Group, str]] = []
        for count, group in enumerate(groups):
            self._deadline.check("deciding cells")
            if reason := self._why_group_fails(group):
                undecided.append((group, reason))
            if self._refuter.failed or len(undecided) >= _MOST_UNDECIDED_GROUPS:
                undecided += [(later, "") for later in groups[count + 1 :]]
                break
        if not undecided:
            return None
        (first, reason), left = undecided[0], sum(group.cells for group, _ in undecided)
        total, cell = self.proof.cells, self._run.cell_text(first.output.name, first.leader)
        return f"{left:,} of {total:,} cells are left; for {cell}, {reason}"

    def _why_group_fails(self, group: _Group) -> str | None:
        if self._run.theirs is None:
            reason = self._prover.why_possible(self._reader.floats.when(group.pair[0], Special.UNDEFINED))
            return reason and f"the value may be undefined: {reason}"
        return self._prover.why_unequal(*group.pair, self._declared_bits(group.output))

    def _group(self, output: Buffer, roots: Array) -> list[_Group]:
        types = [side.outputs[output.name].dtype for side in (self._sides[0], self._sides[-1])]
        is_open = (
            self._tape.reaches_undefined[roots].any(-1) | (roots[..., 0] != roots[..., 1]) | (types[0] != types[1])
        )
        if output.partial and not output.is_input and output.fill is None:
            is_open &= _written(self._sides[0], output) & _written(self._sides[-1], output)
        is_open &= ~self._agreed(output)
        if self._run.theirs is not None and not (is_open | self._agreed(output)).all():
            self._methods[IDENTICAL] = None
        if not is_open.any():
            return []
        # Cells with nothing to show all look alike, so that the rest keep their rows.
        blanked = np.where(is_open[..., None], roots, 0).astype(np.int32)
        part = compact(self._tape.nodes, [blanked]) if len(self._outputs) > 1 else replace(self._tape, roots=[blanked])
        marked = leaders(part.nodes, part.roots[0], self._pinned)[is_open.ravel()]
        _, first, counts = np.unique(marked, return_index=True, return_counts=True)
        cells, flat = np.flatnonzero(is_open)[first], roots.reshape(-1, 2)
        if len(cells) < len(marked):
            self._methods[RENAMING] = None
        return [
            _Group(output, int(cell), int(count), read_pair(self._reader, flat[cell], types))
            for cell, count in zip(cells, counts, strict=True)
        ]
