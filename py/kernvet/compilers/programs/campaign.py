"""Hands out batches to processes, and learns from them in order, so that a seed always makes the same programs."""

import collections
import contextlib
import copy
import dataclasses
import itertools
import queue
import random
import time
from collections.abc import Callable, Container, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kernvet import executors, hlo
from kernvet.compilers.isolation import reporting
from kernvet.compilers.programs import batch, causes, state
from kernvet.compilers.programs.feedback import Feedback
from kernvet.compilers.programs.templates import opcodes_made
from kernvet.frontends.hlo.modules import from_module
from kernvet.frontends.jax import worker as jax_worker
from kernvet.spec.proto.fuzzing_pb2 import Campaign, Cause
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.spec.verdicts import Verdict
from kernvet.support import budget, cores
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, Undecided
from kernvet.support.files import write_atomically
from kernvet.support.text import counted, suggest
from kernvet.support.workers import Crashed, Worker

BATCH = 64
# A batch is planned from what was learnt this many batches before it.
_LAG = 4
_SECONDS_BETWEEN_SAVES = 10.0
_MOST_ERRORS = 3


@dataclass(frozen=True)
class Plan:
    # Over all shards. With none, the campaign runs until its deadline.
    programs: int | None = None
    shard: int = 0
    shards: int = 1
    jobs: int | None = None
    resume: bool = False
    strict: bool = False
    # Each program is to hold one of these, if there are any.
    opcodes: Sequence[str] = ()
    # Causes that are not to be reported.
    ignored: Container[str] = ()
    # Called after each batch.
    observer: Callable[[Campaign, batch.Outcome], None] = lambda campaign, outcome: None


def run(settings: Settings, plan: Plan) -> CaseResult:
    """`findings[i]` goes with `fuzzing.isolations[i]`, and then come those of the warnings."""
    for opcode in plan.opcodes:
        if opcode not in opcodes_made():
            raise InputError(f"no generated program holds `{opcode}`", remedy=suggest(opcode, sorted(opcodes_made())))
    return _Campaign(settings, plan).run()


def _is_one_bug(first: Cause, second: Cause) -> bool:
    return first.is_warning == second.is_warning and bool(set(first.aliases) & set(second.aliases))


class _Campaign:
    def __init__(self, settings: Settings, plan: Plan) -> None:
        self._settings, self._plan = settings, plan
        self._state = state.start(settings, plan.shard, plan.shards, plan.strict, plan.resume)
        self._feedback = Feedback(self._state)
        self._jobs = plan.jobs or cores.count()
        self._deadline = Deadline(settings.deadline.moment - settings.deadline.seconds_for(budget.REPORTING))
        self._wanted = None if plan.programs is None else len(range(plan.shard, plan.programs, plan.shards))
        self._saved = time.monotonic()
        self._errors: list[Exception] = []
        self._variants: dict[str, None] = {}

    def run(self) -> CaseResult:
        try:
            with contextlib.closing(self._outcomes()) as outcomes:
                for outcome in outcomes:
                    self._learn(outcome)
                    self._plan.observer(self._state, outcome)
                    if time.monotonic() > self._saved + _SECONDS_BETWEEN_SAVES:
                        self._save()
        finally:
            self._save()
        return self._result()

    def _next_jobs(self) -> Iterator[batch.Job]:
        number, planned, plan = self._state.batches, self._state.totals.programs, self._plan
        while (
            self._deadline.seconds_left
            and (count := BATCH if self._wanted is None else min(BATCH, self._wanted - planned)) > 0
        ):
            rng = random.Random(f"{self._settings.seed} {plan.shard} {number}")
            known = [copy.deepcopy(cause) for cause in self._state.causes]
            recipes = self._feedback.recipes(count, rng)
            yield batch.Job(
                recipes, self._deadline, known, bytes(self._feedback.runs), plan.strict, frozenset(plan.opcodes)
            )
            number, planned = number + 1, planned + count

    def _outcomes(self) -> Generator[batch.Outcome, None, None]:
        on_the_cpu = self._settings.executor == "x86"
        with contextlib.closing(self._from_processes() if on_the_cpu else self._from_the_device()) as outcomes:
            for outcome in outcomes:
                if outcome:
                    yield outcome
                elif self._deadline.seconds_left:
                    self._state.batches += 1

    def _attempt(self, check: Callable[[batch.Job], batch.Outcome], job: batch.Job) -> batch.Outcome | None:
        try:
            job.deadline.check("generating programs")
            return check(job)
        except Undecided:
            return None
        except (Crashed, RuntimeError) as error:
            # One odd program must not cost a long campaign all that it has found.
            self._errors.append(error)
            if len(self._errors) > _MOST_ERRORS + self._state.batches // 100:
                raise
            return None

    def _from_the_device(self) -> Generator[batch.Outcome | None, None, None]:
        """It serves one process at a time. Its compiler cannot stop after the passes, so every program runs."""
        with executors.on(self._settings.executor, self._deadline):
            for job in self._next_jobs():
                yield self._attempt(batch.check, dataclasses.replace(job, share_run=1))

    def _from_processes(self) -> Generator[batch.Outcome | None, None, None]:
        # The lag must not depend on the number of processes if the run is to repeat.
        lag = _LAG if self._wanted is not None else 3 * self._jobs
        lanes = [Worker({jax_worker.EXPECTS_CRASHES: "1"}) for _ in range(min(self._jobs, lag))]
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for lane in lanes:
            idle.put(lane)

        def check(job: batch.Job) -> batch.Outcome:
            lane = idle.get()
            try:
                outcome: batch.Outcome = lane.call(batch.check, job, seconds=job.deadline.seconds_left)
            finally:
                idle.put(lane)
            return outcome

        pending: collections.deque[Future[batch.Outcome | None]] = collections.deque()
        jobs, pool = self._next_jobs(), ThreadPoolExecutor(len(lanes))
        try:
            while True:
                pending.extend(
                    pool.submit(self._attempt, check, job) for job in itertools.islice(jobs, lag - len(pending))
                )
                if not pending:
                    return
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for lane in lanes:
                lane.close()

    def _learn(self, outcome: batch.Outcome) -> None:
        totals = self._state.totals
        self._state.batches += 1
        self._variants[outcome.variant] = None
        for result in outcome.results:
            self._feedback.learn(result)
            totals.programs += 1
            totals.programs_run += result.was_run and not result.is_refused
            totals.programs_refused += result.is_refused
        known = {cause.isolation.cause: cause for cause in self._state.causes}
        for discovery in outcome.discoveries:
            if discovery.cause.isolation.cause not in known:
                self._keep(discovery)
                known[discovery.cause.isolation.cause] = self._state.causes[-1]
        for hit in outcome.hits:
            known[known[hit.cause].form_of or hit.cause].isolation.programs += 1

    def _keep(self, discovery: causes.Discovery) -> None:
        cause, out = discovery.cause, self._settings.out
        text, name = cause.isolation.small_module, causes.file_name(cause.isolation.cause)
        cause.found_after = self._state.totals.programs
        if twin := next((each for each in self._state.causes if _is_one_bug(each, cause)), None):
            cause.form_of = twin.form_of or twin.isolation.cause
        elif out is not None and cause.isolation.cause not in self._plan.ignored:
            program = from_module(hlo.parse(text, name), text)
            program.kernel = dataclasses.replace(program.kernel, strict=cause.is_warning)
            reporting.save(out, program, discovery.inputs, cause.finding, discovery.files)
            write_atomically(Path(out, "corpus", name), text)
        self._state.causes.append(cause)

    def _save(self) -> None:
        now = time.monotonic()
        self._state.totals.seconds += now - self._saved
        self._saved = now
        self._feedback.store()
        state.save(self._state, self._settings.out)

    def _result(self) -> CaseResult:
        totals, result = self._state.totals, CaseResult(name="generated", verdict=Verdict.PASSED)
        fuzzing = result.fuzzing
        bugs = (cause for cause in self._state.causes if not cause.form_of)
        shown = [cause for cause in bugs if cause.isolation.cause not in self._plan.ignored]
        # Silent errors come before crashes.
        for cause in sorted(shown, key=lambda cause: (cause.is_warning, bool(cause.symptom))):
            finding = (result.warnings if cause.is_warning else result.findings).add()
            finding.CopyFrom(cause.finding)
            finding.details.append(f"shown by {counted(cause.isolation.programs, 'program')}")
            forms = [each.isolation.cause for each in self._state.causes if each.form_of == cause.isolation.cause]
            finding.details.extend(f"it also shows as `{form}`" for form in forms)
            fuzzing.isolations.append(cause.isolation)
        fuzzing.generation.CopyFrom(totals)
        fuzzing.variants.extend(sorted(filter(None, self._variants)))
        fuzzing.notes.append(
            f"{counted(totals.programs, 'program')} in {totals.seconds:.0f} s: XLA's passes were checked on each, "
            f"and its machine code on {totals.programs_run:,}; {counted(len(shown), 'cause')}"
        )
        if totals.programs_refused:
            fuzzing.notes.append(f"XLA does not implement {totals.programs_refused:,} of them")
        for error in self._errors:
            lines = str(error).strip().splitlines()
            place = "".join([line for line in lines if line.startswith("  File ")][-1:])
            fuzzing.notes.append(f"a batch was lost to an error in kernvet: {lines[-1]}{place}")
        if result.findings:
            result.verdict = Verdict.FAILED
        elif totals.programs < (1 if self._wanted is None else self._wanted):
            result.verdict = Verdict.UNKNOWN
            result.reason = f"time ran out after {counted(totals.programs, 'program')}\n  Allow more time."
        return result
