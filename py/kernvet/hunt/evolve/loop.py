"""The loop of `kernvet evolve`: a model changes a policy, Optuna tunes it, and a relinked binary scores it."""

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kernvet.frontends.artifacts import digest
from kernvet.hunt import patches, state
from kernvet.hunt.evolve import plot
from kernvet.hunt.evolve.candidates import Enclosure, starting_from, within_functions
from kernvet.hunt.evolve.population import ISLANDS, Population
from kernvet.hunt.models import Models, Spent, Wasted
from kernvet.hunt.patches import Rejected
from kernvet.hunt.state import TimeUp
from kernvet.layout import graph_file
from kernvet.layout.policies import Policy, load_policy, loading, save_parameters, with_parameters
from kernvet.layout.programs import steps, tuning
from kernvet.layout.programs.declaration import Declaration
from kernvet.layout.result import Failure
from kernvet.spec.proto.hunt_pb2 import Candidate, Evolution
from kernvet.spec.verdicts import Kind, Verdict
from kernvet.support.deadlines import Deadline
from kernvet.support.endings import OutOfTime
from kernvet.support.errors import KernvetError, Undecided
from kernvet.support.files import write_atomically
from kernvet.support.text import abridged, read_source
from kernvet.support.workers import scratch

EVOLVER = "evolver"
_NAME = "evolved"


@dataclass(frozen=True)
class Plan:
    declared: Declaration
    folder: Path
    enclosure: Enclosure
    url: str
    iterations: int
    trials: int
    cost: str
    seed: int


def evolve(
    plan: Plan, models: Models, search: Deadline, deadline: Deadline, progress: Callable[[str], None]
) -> Evolution:
    """New candidates are tried until `search`, and the winner is confirmed before `deadline`."""
    declared = plan.declared
    start, source = with_parameters(load_policy(declared.policy), declared.parameters), _source_of(declared.policy)
    with scratch.folder() as folder:
        progress("compiling")
        compiled = steps.Compiled.from_sources(declared, folder, deadline)
        facts = repr((declared.workloads, declared.held_out, declared.linkopts, start.values, plan.cost, plan.seed))
        fresh = Evolution(subject=declared.name, fingerprint=digest([*compiled.target.modules, source, facts]))
        run = state.resume(plan.folder, fresh)
        for name in ("findings", "held_out", "files", "notes", "winner"):
            run.ClearField(name)
        run.verdict = Verdict.UNKNOWN
        try:
            with _in_time():
                progress("profiling")
                loop = _Loop(plan, run, tuning.Bench(compiled, compiled.profile(), plan.cost), models, progress)
                loop.begin(start, source)
                loop.search(search)
                compiled.deadline = deadline
                loop.conclude(start)
        except TimeUp:
            run.notes.append("time ran out before a winner was confirmed; run it again with this --out to go on")
        except Rejected as rejection:
            run.notes.append(f"the winner failed when it was run again: {rejection}")
        except Failure as failure:
            run.verdict = Verdict.FAILED
            run.findings.append(failure.finding)
    run.tokens = models.tokens
    state.save(plan.folder, run)
    return run


def _source_of(policy: str) -> str:
    if policy.endswith(".py"):
        return read_source(policy)
    spec = importlib.util.find_spec(f"{loading.__package__}.{policy or loading.BUILT_IN[0]}")
    assert spec is not None and spec.origin is not None
    return read_source(spec.origin)


@contextlib.contextmanager
def _in_time() -> Iterator[None]:
    """Gives one name to the ways in which a step may run out of time."""
    try:
        yield
    except OutOfTime:
        raise TimeUp from None
    except Undecided as error:
        raise TimeUp if "allow more time" in error.remedy else error from None
    except Failure as failure:
        raise TimeUp if failure.finding.kind == Kind.TIMEOUT else failure from None


@contextlib.contextmanager
def _blaming_the_candidate() -> Iterator[None]:
    """The first policy got through the same tools, so what fails now is the new order."""
    try:
        yield
    except (Failure, KernvetError) as error:
        raise Rejected(str(error)) from None


class _Loop:
    def __init__(
        self, plan: Plan, run: Evolution, bench: tuning.Bench, models: Models, progress: Callable[[str], None]
    ) -> None:
        self._plan, self._run, self._bench, self._models, self._progress = plan, run, bench, models, progress
        graph_file.save(bench.graph, plan.enclosure.graph)

    def begin(self, start: Policy, source: str) -> None:
        if not self._run.candidates:
            self._progress(f"tuning {start.name}, the policy to beat")
            first = Candidate(source=source)
            self._tune(start, first)
            self._run.candidates.append(first)
            self._save()

    def search(self, deadline: Deadline) -> None:
        """A candidate's parent is saved before the model is asked, so that a saved reply still fits it."""
        candidates, self._bench.compiled.deadline = self._run.candidates, deadline
        try:
            while len(candidates) <= self._plan.iterations or not candidates[-1].is_judged:
                population = Population(candidates, self._plan.url, self._plan.seed)
                if candidates[-1].is_judged:
                    island = len(candidates) % ISLANDS
                    candidates.add(parent=population.choose_parent(island), island=island)
                    self._save()
                self._judge(len(candidates) - 1, population, deadline)
                self._save()
        except (TimeUp, Spent) as ending:
            self._run.notes.append(f"the search stopped early: {str(ending) or 'its time ran out'}")

    def _judge(self, number: int, population: Population, deadline: Deadline) -> None:
        child, best = self._run.candidates[number], max(each.reward for each in _accepted(self._run).values())
        self._progress(f"candidate {number} of {self._plan.iterations}; the best reward is {best:+.3%}")
        source, inherited = "", dict(self._run.candidates[child.parent].parameters)
        try:
            form = patches.form({"policy.py": self._run.candidates[child.parent].source})
            reply = self._models.ask(EVOLVER, f"{number:04}", *population.prompt(child), form)
            source = population.offspring(child, patches.as_blocks(reply))
            with (
                _blaming_the_candidate(),
                _in_time(),
                self._plan.enclosure.policy(f"candidate {number}", source, inherited, deadline) as policy,
            ):
                if policy.order(self._bench.graph) != policy.order(self._bench.graph):
                    raise Rejected("it gives another order each time")
                self._tune(policy, child)
        except (Wasted, Rejected) as rejection:
            child.rejection, child.is_judged = abridged(str(rejection), 300), True
        child.source = source

    def _tune(self, policy: Policy, candidate: Candidate) -> None:
        plan = self._plan
        if policy.parameters:
            seed = plan.seed + len(self._run.candidates)
            policy, reward = tuning.search(self._bench, policy, plan.trials, seed, plan.folder / "trials")
        else:
            reward = self._bench.reward(policy.order(self._bench.graph))
        candidate.parameters.update(policy.values)
        candidate.reward, candidate.is_judged = reward, True

    def conclude(self, start: Policy) -> None:
        run, bench, graph = self._run, self._bench, self._bench.graph
        self._progress("confirming the winner on the held-out workload")
        accepted = _accepted(run)
        best = max(accepted, key=lambda number: accepted[number].reward)
        # A descendant has had more tuning. Its values are offered to the first policy too, so a gain is the code's.
        tunings = [starting_from(start, accepted[number].parameters) for number in (0, best)]
        winner = max(tunings, key=lambda policy: bench.reward(bench.order(policy)))
        run.held_out.start = run.held_out.winner = bench.confirm(bench.order(winner))
        with contextlib.ExitStack() as stack:
            if best:
                with contextlib.suppress(Rejected):
                    source, values = accepted[best].source, dict(accepted[best].parameters)
                    challenger = stack.enter_context(
                        self._plan.enclosure.policy(_NAME, source, values, bench.compiled.deadline)
                    )
                    if (reward := bench.confirm(challenger.order(graph))) > run.held_out.start:
                        winner, run.winner, run.held_out.winner, run.held_out.confirmed = challenger, best, reward, True
                if not run.held_out.confirmed:
                    run.notes.append(f"candidate {best} was best in the search, but not on the held-out workload")
            self._publish(replace(winner, name=_NAME))

    def _publish(self, winner: Policy) -> None:
        run, bench, folder = self._run, self._bench, self._plan.folder
        try:
            run.held_out.within_functions = bench.confirm(within_functions(winner, bench.graph))
        except Rejected as rejection:
            run.notes.append(f"with crossing functions turned off, the winner fails: {rejection}")
        result = bench.compiled.measure(bench.compiled.relink(bench.order(winner)).path, bench.graph, winner)
        run.held_out.layout.CopyFrom(result.layout)
        run.findings.extend([result.finding] if result.finding else [])
        run.verdict = Verdict.FAILED if result.finding else Verdict.PASSED
        source = run.candidates[run.winner].source
        files = {
            f"{_NAME}.py": source,
            f"{_NAME}.diff": patches.unified_diff(f"{_NAME}.py", run.candidates[0].source, source),
            "progress.svg": plot.svg(run),
        }
        for name, text in files.items():
            write_atomically(folder / name, text)
        save_parameters(winner, folder / "parameters.json")
        run.files.extend(str(folder / name) for name in (*files, "parameters.json"))

    def _save(self) -> None:
        self._run.tokens = self._models.tokens
        state.save(self._plan.folder, self._run)


def _accepted(run: Evolution) -> dict[int, Candidate]:
    return {number: each for number, each in enumerate(run.candidates) if each.is_judged and not each.rejection}
