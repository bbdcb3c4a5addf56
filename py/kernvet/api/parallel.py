"""Runs a check's cases on several cores, with the results and the files that one core would give.

This process takes the cases in order. Once those that wait look worth it, child processes join in. They are started
afresh, since a fork would not survive JAX's threads. A case that goes wrong in a child is run again here.
"""

import contextlib
import importlib
import math
import os
import pickle
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernvet.frontends import artifacts
from kernvet.spec.proto.report_pb2 import CaseResult
from kernvet.spec.settings import Settings
from kernvet.support import budget, cores, deadlines
from kernvet.support.endings import OutOfTime
from kernvet.support.errors import KernvetError
from kernvet.support.files import move_to_free_name
from kernvet.support.workers import Worker


class Share(NamedTuple):
    """What a case is given: a folder for its files, cores for its draws, and how many cases it must leave time for."""

    out: Path | None
    cores: int
    cases_left: int


# Runs one case. It can be pickled.
Job = Callable[[Share], CaseResult]

# A child takes about half of this to import kernvet and JAX.
_WORTH_A_CHILD_SECONDS = 2.0
_LOOK_SECONDS = 0.05


class Cases:
    def __init__(self, jobs: Sequence[Job], settings: Settings, checker: str, most_cores: int) -> None:
        """`checker` is a module that the jobs import."""
        self._jobs, self._out, self._deadline, self._checker = jobs, settings.out, settings.deadline, checker
        self._environment = dict(os.environ) | {cores.VARIABLE: "1"}
        self._changed, self._is_over = threading.Condition(), threading.Event()
        self._waiting = list(range(len(jobs)))
        self._ours_alone: set[int] = set()
        self._done: dict[int, CaseResult | Exception] = {}
        self._drafts: dict[int, Path] = {}
        self._children = [Worker() for _ in range(min(most_cores, len(jobs)) - 1)]
        self._most_cores, self._joined = most_cores, 0
        self._began, self._compiled_before, self._last_seconds = deadlines.now(), artifacts.seconds_compiling(), 0.0

    def results(self, progress: Callable[[int], None]) -> list[CaseResult]:
        with self._helped():
            results = []
            for number in range(len(self._jobs)):
                progress(number)
                while number not in self._done:
                    self._work(number)
                results.append(self._published(number))
            return results

    @contextlib.contextmanager
    def _helped(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._help, args=each, daemon=True) for each in enumerate(self._children)]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            self._is_over.set()
            for thread, child in zip(threads, self._children, strict=True):
                while thread.is_alive():
                    child.interrupt()
                    thread.join(_LOOK_SECONDS)
            for draft in self._drafts.values():
                shutil.rmtree(draft, ignore_errors=True)

    def _work(self, first_unfinished: int) -> None:
        with self._changed:
            if not self._waiting:
                try:
                    self._changed.wait(_LOOK_SECONDS)
                except OutOfTime:
                    for child in self._children:
                        child.interrupt()
                return
            number = self._waiting.pop(0)
        self._began = deadlines.now() if number else self._began
        folder = self._out if number == first_unfinished else self._new_draft(number)
        try:
            self._done[number] = self._jobs[number](self._share(number, folder))
        except Exception as error:
            # An earlier case may yet raise, and that is the error to show.
            self._done[number] = error
        self._last_seconds, self._began = self._seconds_so_far(), deadlines.now()

    def _help(self, rank: int, child: Worker) -> None:
        while not self._is_worth_it(rank):
            if self._is_over.wait(_LOOK_SECONDS):
                return
        with child, contextlib.suppress(KernvetError):
            child.call(_get_ready, self._checker, seconds=budget.TOOL_SECONDS)
            while not self._is_worth_it(rank):
                if self._is_over.wait(_LOOK_SECONDS):
                    return
            with self._changed:
                self._joined += 1
            while (number := self._take()) is not None and self._delegate(number, child):
                pass
            with self._changed:
                self._joined -= 1

    def _take(self) -> int | None:
        with self._changed:
            number = next((each for each in self._waiting if each not in self._ours_alone), None)
            if number is None or self._is_over.is_set() or not cores.has_memory_for(1):
                return None
            self._waiting.remove(number)
            return number

    def _delegate(self, number: int, child: Worker) -> bool:
        result = None
        with contextlib.suppress(Exception):
            arguments = pickle.dumps((self._jobs[number], self._share(number, self._new_draft(number))))
            seconds = self._deadline.seconds_left + budget.CHILD_GRACE_SECONDS
            reply = child.call(_in_child, arguments, self._environment, artifacts.remembered(), seconds=seconds)
            result = CaseResult.FromString(reply)
        with self._changed:
            if result is None:
                if draft := self._drafts.pop(number, None):
                    shutil.rmtree(draft, ignore_errors=True)
                self._ours_alone.add(number)
                self._waiting = sorted([number, *self._waiting])
            else:
                self._done[number] = result
            self._changed.notify()
        return result is not None

    def _is_worth_it(self, rank: int) -> bool:
        """Each case that waits is taken to be as slow as the last one here, or as this one so far."""
        waiting, seconds = len(self._waiting), max(self._last_seconds, self._seconds_so_far())
        return (
            waiting > rank
            and cores.idle() > 0
            and waiting * seconds > (rank + 1) * _WORTH_A_CHILD_SECONDS
            and cores.has_memory_for(rank + 1)
        )

    def _seconds_so_far(self) -> float:
        """What the first case compiles mostly serves the others too."""
        compiling = 0 if self._last_seconds else artifacts.seconds_compiling() - self._compiled_before
        return max(deadlines.now() - self._began - compiling, 1e-9)

    def _share(self, number: int, out: Path | None) -> Share:
        """Cores that no case could use are shared among the cases."""
        cases_left = math.ceil((len(self._jobs) - number) / (1 + self._joined))
        return Share(out, max(1, self._most_cores // len(self._jobs)), cases_left)

    def _new_draft(self, number: int) -> Path | None:
        return self._out and self._drafts.setdefault(number, self._out / f".{uuid.uuid4().hex}.draft")

    def _published(self, number: int) -> CaseResult:
        """Reproducers are numbered in the order of their cases."""
        result = self._done[number]
        if isinstance(result, Exception):
            try:
                raise result
            finally:
                del result, self._done[number]  # Its traceback holds this frame.
        if self._out and number in self._drafts:
            saved = sorted(self._drafts[number].glob("[!.]*"), key=lambda path: (len(path.name), path.name))
            moved = {str(path): move_to_free_name(path, self._out / path.name.partition("-")[0]) for path in saved}
            for finding in (*result.findings, *result.warnings):
                finding.reproducer = str(moved.get(finding.reproducer, finding.reproducer))
        return result


def _get_ready(module: str) -> None:
    importlib.import_module(module)


def _in_child(arguments: bytes, environment: dict[str, str], products: artifacts.Remembered) -> bytes:
    # The parent's environment changes with the case that it runs itself.
    scratch = os.environ["TMPDIR"]
    os.environ.clear()
    os.environ.update(environment, TMPDIR=scratch)
    artifacts.adopt(products)
    job, share = pickle.loads(arguments)
    reply: bytes = job(share).SerializeToString()
    return reply
