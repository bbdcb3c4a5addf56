"""Makes a failure simpler, and keeps it the same failure."""

import bisect
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kernvet import frontends
from kernvet.fuzz.distributions import Distribution
from kernvet.fuzz.inputs import InputSource
from kernvet.fuzz.trial import Trial
from kernvet.spec import dtypes
from kernvet.spec.case import Sizes
from kernvet.spec.dtypes import F64, Array
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.settings import Settings
from kernvet.spec.sizes import case_at
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import KernvetError

_MAX_ATTEMPTS = 24
_MIN_ATTEMPTS = 4
_WORK_BUDGET = 100_000_000


def is_same(first: Finding, second: Finding) -> bool:
    lines = [{(site.file, site.line) for site in finding.sites} for finding in (first, second)]
    return (first.kind, first.buffer, lines[0]) == (second.kind, second.buffer, lines[1])


class _Search:
    def __init__(self, trial: Trial, inputs: Mapping[str, Array], finding: Finding, variant: str) -> None:
        self.inputs, self.finding = dict(inputs), finding
        self._trial, self._variant = trial, variant
        self._attempts = self._work = 0

    @property
    def is_spent(self) -> bool:
        return self._attempts >= (_MIN_ATTEMPTS if self._work > _WORK_BUDGET else _MAX_ATTEMPTS)

    def adopt(self, changes: Mapping[str, Array]) -> bool:
        """Keeps the changes if the failure survives them."""
        candidate = self.inputs | dict(changes)
        if all(changes[name].tobytes() == self.inputs[name].tobytes() for name in changes):
            return True
        if self.is_spent or not self._trial.source.allows(candidate):
            return False
        self._attempts += 1
        try:
            judgement = self._trial.check(candidate, self._variant)
        except KernvetError:
            return False
        self._work += judgement.work
        for finding in judgement.findings:
            if is_same(finding, self.finding):
                self.inputs, self.finding = candidate, finding
                return True
        return False


def _on_floats(change: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda array: (
        np.asarray(change(array.astype(F64))).astype(array.dtype) if dtypes.is_float(array.dtype) else array
    )


def _one_digit(values: Array) -> Array:
    with np.errstate(all="ignore"):
        unit = 10.0 ** np.floor(np.log10(np.abs(values)))
        return np.where(np.isfinite(values) & (unit > 0), np.trunc(values / unit) * unit, values)


_SIMPLIFICATIONS: tuple[Callable[[Array], Array], ...] = (
    np.zeros_like,
    np.ones_like,
    _on_floats(np.sign),
    _on_floats(lambda values: np.rint(values) + 0.0),
    _on_floats(_one_digit),
)


def simplify(
    trial: Trial, inputs: Mapping[str, Array], finding: Finding, variant: str = ""
) -> tuple[dict[str, Array], Finding]:
    """Moves values towards 0 and 1, within `assume`. What an `inputs` function provides stays as it is."""
    search = _Search(trial, inputs, finding, variant)
    if finding.kind == Kind.TIMEOUT:
        return search.inputs, finding
    names = [name for name in inputs if name not in trial.source.fixed]
    for simplified in _SIMPLIFICATIONS:
        if search.adopt({name: simplified(search.inputs[name]) for name in names}):
            break
    if any(np.unique(search.inputs[name]).size > 1 for name in names):
        for name in names:
            if not search.adopt({name: np.zeros_like(search.inputs[name])}):
                _clear_halves(search, name)
    return search.inputs, search.finding


def _clear_halves(search: _Search, name: str) -> None:
    """Zeroes half of the remaining cells for as long as either half can go."""
    while len(cells := np.flatnonzero(search.inputs[name] != 0)) > 1:
        for half in (cells[len(cells) // 2 :], cells[: len(cells) // 2]):
            cleared = np.array(search.inputs[name], order="C")
            cleared.flat[half] = 0
            if search.adopt({name: cleared}):
                break
        else:
            return


def smaller_sizes(
    trial: Trial, distribution: Distribution, finding: Finding, settings: Settings, variant: str
) -> tuple[Trial, dict[str, Array], Finding] | None:
    """The same failure at smaller sizes, where a size was sampled from a range."""
    smallest = None
    for name, choices in _ranges(trial) if finding.kind != Kind.TIMEOUT else ():
        passing, failing = -1, choices.index(int(trial.program.case.sizes[name]))
        # A fault at a tile's edge comes and goes as a size grows, so bisection alone would stop far from the first.
        ladder = _ladder(choices)
        while failing - passing > 1:
            position = next((rung for rung in ladder if passing < rung < failing), (passing + failing) // 2)
            sizes = {**trial.program.case.sizes, name: choices[position]}
            if found := _failure_at(trial, sizes, distribution, finding, settings, variant):
                trial, failing, smallest = found[0], position, found
            else:
                passing = position
    return smallest


def _ladder(choices: range) -> list[int]:
    """The positions of the first few sizes, and of those at and just past each power of two."""
    edges = (2**exponent + past for exponent in range(choices[-1].bit_length()) for past in (0, 1))
    return sorted({0, 1, 2, *(bisect.bisect_left(choices, edge) for edge in edges)})


def _failure_at(
    trial: Trial, sizes: Sizes, distribution: Distribution, finding: Finding, settings: Settings, variant: str
) -> tuple[Trial, dict[str, Array], Finding] | None:
    kernel = trial.program.kernel
    if not trial.deadline.seconds_left:
        return None
    try:
        program = frontends.load(kernel, case_at(kernel, sizes))
        smaller = Trial(program, frontends.load_reference(program), trial.deadline, settings.executor)
        inputs = InputSource(program, settings.seed, smaller.reference).draw(distribution, 1)
        if inputs is None:
            return None
        findings = smaller.check(inputs, variant).findings
    except KernvetError:
        return None
    return next(((smaller, inputs, each) for each in findings if is_same(each, finding)), None)


def _ranges(trial: Trial) -> Iterator[tuple[str, range]]:
    sizes = trial.program.case.sizes
    for grid in trial.program.kernel.sizes:
        ranges = {name: choices for name, choices in grid.items() if isinstance(choices, range)}
        if ranges and all(sizes.get(name) in choices for name, choices in ranges.items()):
            yield from ranges.items()
            return
