"""Adds both sides' expressions to a wrong value, and the line at which they part."""

import numpy as np

from kernvet.prove.batch.grouping import tape_for
from kernvet.prove.counterexample.blame import parting_place
from kernvet.prove.goals import read_pair
from kernvet.prove.ir.expressions import NO_PLACE, Expr
from kernvet.prove.ir.printing import expression_text
from kernvet.prove.ir.reading import Reader
from kernvet.prove.simplify.floats import Split
from kernvet.prove.symbolic import SymbolicRun
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.support.deadlines import Deadline


def explain(finding: Finding, run: SymbolicRun, labels: tuple[str, str], deadline: Deadline) -> None:
    if run.theirs is None or any(finding.buffer not in side.outputs for side in (run.ours, run.theirs)):
        return
    values = [side.outputs[finding.buffer] for side in (run.ours, run.theirs)]
    if len(finding.index) != values[0].ndim:
        return
    cells = np.array([run.terms.cells(value[tuple(finding.index)]) for value in values])
    tape = tape_for(run.terms, [cells])
    reader = Reader(tape.nodes, run.terms.input_names, deadline)
    pair = read_pair(reader, list(tape.roots[0]), [value.dtype for value in values])
    for label, value in zip(labels, pair, strict=True):
        finding.details.append(f"the {label} computes {_text(reader, run, value)}")
    ours, theirs = pair
    if not isinstance(theirs, Expr):
        return
    position = parting_place(reader, ours, theirs, deadline) if isinstance(ours, Expr) else reader.floats.first_invalid
    if position != NO_PLACE and (place := run.terms.places[position]).file:
        if any((site.file, site.line) == (place.file, place.line) for site in finding.sites):
            return
        site = Site(role="differs", file=place.file, line=place.line, text=place.text, instruction=place.instruction)
        finding.sites.insert(0, site)


def _text(reader: Reader, run: SymbolicRun, value: Split) -> str:
    cases = reader.floats.cases(value)
    texts = [expression_text(leaf, run.cell_text) if isinstance(leaf, Expr) else leaf.value for _, leaf in cases]
    return ", or ".join(texts)
