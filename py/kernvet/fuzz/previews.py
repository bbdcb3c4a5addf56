"""Spare cores work on a case's next draws. Draws are still judged in order, and only what is clean is taken over."""

import contextlib
import functools
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, Self

from kernvet import frontends
from kernvet.frontends import artifacts
from kernvet.frontends.table import Runner, runner_of
from kernvet.fuzz.plan import Run
from kernvet.fuzz.trial import Preview, Trial
from kernvet.spec.dtypes import Array
from kernvet.spec.proto.finding_pb2 import Site
from kernvet.support import budget, cores, deadlines
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import Worker
from kernvet.values.outcome import Outcome

# A child takes about a second to load the programs, and a case has some thirty draws.
_DRAW_WORTH_A_CHILD_SECONDS = 0.1
_MOST_CHILDREN = 7


class Wanted(NamedTuple):
    """What a draw will probably need, besides the real run of each variant."""

    variants: Sequence[str] = ("",)
    exact: bool = False
    judgement: bool = False
    thorough: bool = False


class _Child:
    def __init__(self, trial: Trial) -> None:
        self._worker, self._thread = Worker({cores.VARIABLE: "1"}), ThreadPoolExecutor(1)
        self._subject = pickle.dumps((trial.program.kernel, trial.program.case))
        self._calls: list[Future[Any]] = []
        self._loading = self.call(_load, artifacts.remembered(), seconds=budget.SLOW_TOOL_SECONDS)

    @property
    def is_ready(self) -> bool:
        return self._loading.done() and not self._loading.exception()

    def call(self, function: Callable[..., Any], *arguments: object, seconds: float) -> Future[Any]:
        call = self._thread.submit(self._worker.call, function, self._subject, *arguments, seconds=seconds)
        self._calls = [*(each for each in self._calls if not each.done()), call]
        return call

    def end(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        for call in self._calls:
            while not call.done():
                self._worker.interrupt()
                with contextlib.suppress(TimeoutError):
                    call.exception(0.05)
        self._worker.close()


class Previews:
    def __init__(self, trial: Trial, most_cores: int) -> None:
        program = trial.program
        can_load = runner_of(program.kernel) is Runner.PTX and not any(each.whole for each in program.case.buffers)
        self._trial, self._spare = trial, min(most_cores - 1, _MOST_CHILDREN) * can_load
        self._children: list[_Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._trial.preview = None
        for child in self._children:
            child.end()

    def of(self, runs: Iterable[Run], wanted: Callable[[Run], Wanted | None]) -> Iterator[Run]:
        """The same runs. While one is out, the trial has its preview, if there is one."""
        coming, queue, slow = self._dealt(runs, wanted), deque[tuple[Run | Exception, Future[Any] | None]](), 0
        while True:
            is_helped = any(child.is_ready for child in self._children)
            while len(queue) <= 2 * is_helped * len(self._children) and (dealt := next(coming, None)):
                queue.append(dealt)
            if not queue:
                return
            run, call = queue.popleft()
            if isinstance(run, Exception):
                raise run
            self._trial.preview = self._received(run, call) if call else None
            started = deadlines.now()
            yield run
            # The first draws also compile, so one or two slow ones say little.
            slow += deadlines.now() - started > _DRAW_WORTH_A_CHILD_SECONDS
            count = len(self._children)
            if slow > 2 and count < self._spare and cores.idle() and cores.has_memory_for(count + 1):
                self._children.append(_Child(self._trial))

    def _dealt(
        self, runs: Iterable[Run], wanted: Callable[[Run], Wanted | None]
    ) -> Iterator[tuple[Run | Exception, Future[Any] | None]]:
        """To each core in turn. An error in drawing a run waits for that run's turn."""
        turn = 0
        try:
            for run in runs:
                ready = [child for child in self._children if child.is_ready]
                work = wanted(run) if ready else None
                turn = (turn + (work is not None)) % (len(ready) + 1)
                if work is None or not turn:
                    yield run, None
                    continue
                deadline = self._trial.deadline
                seconds = deadline.seconds_left + budget.CHECK_GRACE_SECONDS
                yield run, ready[turn - 1].call(_preview, dict(run.inputs), work, deadline, seconds=seconds)
        except Exception as error:
            if not self._children:
                raise
            yield error, None

    def _received(self, run: Run, call: Future[Any]) -> Preview | None:
        if call.exception():
            return None
        preview: Preview = call.result()
        trial = self._trial
        for variant, outcome in preview.outcomes.items():
            outcome.writer = functools.partial(_writer, trial, run.inputs, variant, [])
        if preview.exact is not None:
            trial.pair.remember_exact(run.inputs, preview.exact)
        return preview._replace(inputs=run.inputs)


def _writer(trial: Trial, inputs: Mapping[str, Array], variant: str, ran: list[Outcome], *cell: Any) -> Site | None:
    """Only a finding asks who wrote a cell, so the run is then made again."""
    if not ran:
        ran.append(trial.execute_here(inputs, variant))
    return ran[0].writer(*cell)


@functools.cache
def _trial(subject: bytes) -> Trial:
    program = frontends.load(*pickle.loads(subject))
    return Trial(program, frontends.load_reference(program), Deadline())


def _load(subject: bytes, products: artifacts.Remembered) -> None:
    artifacts.adopt(products)
    _trial(subject)


def _preview(subject: bytes, inputs: Mapping[str, Array], wanted: Wanted, deadline: Deadline) -> Preview:
    trial = _trial(subject)
    trial.deadline, preview = deadline, Preview({}, {}, {})
    for variant in wanted.variants:
        real = trial.execute(inputs, variant)
        if real.faults or real.discarded:
            return preview
        preview.outcomes[variant] = replace(real, writer=Outcome.writer)
        if wanted.judgement and (found := trial.judge(inputs, real, variant, wanted.thorough)).is_clean:
            preview.judgements[variant, wanted.thorough] = found
    return preview._replace(exact=trial.pair.exact(inputs) if wanted.exact and trial.reference else None)
