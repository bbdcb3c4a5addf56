"""One autotuning: runs each config from the same memory, compares what they leave, and picks a winner."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernvet.support import budget, deadlines
from kernvet.support.errors import KernvetError
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.allocations import Allocation
from kernvet.virtual_gpu.journal import Event
from kernvet.virtual_gpu.operations import Ending, Launch, Trial
from kernvet.virtual_gpu.streams import Stream
from kernvet.virtual_gpu.triton import background, launcher
from kernvet.virtual_gpu.triton.driver import MILLISECONDS
from kernvet.virtual_gpu.triton.judging import Judge, Result
from kernvet.virtual_gpu.triton.sampling import by_preference, coverage_of, name_of
from kernvet.virtual_gpu.triton.states import State


@dataclass
class _Run:
    """Takes the kernel's launches while one config is tried."""

    result: Result
    # None for the winner, which has all the time there is.
    most_seconds: float | None = None
    launch: Launch | None = None
    seconds: float = 0.0
    was_left_out: bool = False
    reads_what_it_writes: bool = False

    def submit(self, launch: Launch, stream: Stream) -> None:
        self.launch, started, gpu = launch, deadlines.now(), device.current()
        self.result.has_atomics = "atom" in launch.module.inventory(launch.entry).opcodes
        deadline = None if self.most_seconds is None else gpu.deadline.within(self.most_seconds)
        trial = Trial(f"The autotuner's config is {self.result.config}.", deadline, self._before_commit)
        ending = gpu.submit(replace(launch, trial=trial), stream)
        self.seconds, self.was_left_out = deadlines.now() - started, ending is Ending.NOT_RUN
        self.result.after.update({allocation: State.of(allocation) for allocation in self.result.before})

    def refuse(self, error: KernvetError, name: str) -> None:
        self.was_left_out = True
        if self.most_seconds is None:
            device.current().refuse(error, name)

    def _before_commit(self, written: Sequence[Allocation], are_read: bool) -> None:
        self.reads_what_it_writes |= are_read
        self.result.before.update({each: State.of(each) for each in written if each not in self.result.before})


class Tuning:
    """`attempt` calls the hooks and launches a config once, or returns False if no GPU of this kind can run it."""

    def __init__(
        self,
        kernel: Any,
        arguments: Mapping[str, Any],
        attempt: Callable[[Any], bool],
        warm_up: Callable[[Any], object] | None = None,
    ) -> None:
        self._kernel, self._attempt, self._warm_up = kernel, attempt, warm_up
        self._gpu, self._coverage, self._judge = device.current(), coverage_of(kernel), Judge(kernel, arguments)
        self._winner: _Run | None = None
        self._compiles: dict[int, background.Compile] = {}

    def timings(self, configs: Sequence[Any]) -> list[float]:
        """Afterwards memory is as one trial of the winner left it, as on a GPU."""
        found: dict[int, float] = {}
        waiting = by_preference(configs)
        while waiting and self._winner is None:
            config = waiting.pop(0)
            self._coverage.note(config)
            self._compile_ahead(waiting)
            if (run := self._tried(config, None)) is not None:
                self._winner, found[id(config)] = run, MILLISECONDS
        if waiting and self._winner:
            kept = {allocation: State.of(allocation) for allocation in self._winner.result.before}
            try:
                found |= dict.fromkeys(self._others(self._winner, waiting), 2 * MILLISECONDS)
            finally:
                _put_back(kept)
            self._judge.mark_undefined()
        return [found.get(id(config), math.inf) for config in configs]

    def _others(self, winner: _Run, configs: Sequence[Any]) -> list[int]:
        """Those that were checked."""
        # By the wall clock, since most of it goes on compiling.
        seconds = self._gpu.deadline.seconds_for(budget.OTHER_CONFIGS)
        ends = time.monotonic() + seconds
        checked, waiting = [], list(self._coverage.order(configs))
        _put_back(winner.result.before)
        while waiting and time.monotonic() + winner.seconds < ends:
            config = waiting.pop(0)
            self._coverage.note(config)
            if not self._compiles_in_time(config, waiting):
                self._leave_out(config)
                continue
            if (run := self._tried(config, seconds)) is None:
                continue
            _put_back(run.result.before)
            if run.was_left_out:
                self._leave_out(config)
            else:
                checked.append(id(config))
                self._judge.compare_configs(winner.result, run.result)
                self._gpu.interrupt()
        for config in waiting:
            self._leave_out(config)
        return checked

    def _leave_out(self, config: Any) -> None:
        self._gpu.reporter.journal.add(Event.CONFIG_LEFT_OUT, self._kernel.__name__, name_of(config))

    def _tried(self, config: Any, seconds: float | None) -> _Run | None:
        run = launcher.watchers[id(self._kernel)] = _Run(Result(name_of(config)), seconds)
        try:
            return run if self._attempt(config) else None
        finally:
            del launcher.watchers[id(self._kernel)]

    def _compile(self, configs: Sequence[Any]) -> None:
        seconds = self._gpu.deadline.seconds_for(budget.COMPILING_A_CONFIG)
        for config in configs:
            if self._warm_up and id(config) not in self._compiles:
                self._compiles[id(config)] = background.Compile(partial(self._warm_up, config), seconds)

    def _compile_ahead(self, configs: Sequence[Any]) -> None:
        if room := background.room():
            self._compile([each for each in self._coverage.order(configs) if id(each) not in self._compiles][:room])

    def _compiles_in_time(self, config: Any, following: Sequence[Any]) -> bool:
        self._compile([config])
        self._compile_ahead(following)
        return id(config) not in self._compiles or self._compiles[id(config)].ends_in_time()

    def await_real_launch(self, is_still_due: Callable[[], bool]) -> None:
        """The autotuner goes on to launch the winner on the same arguments."""
        if self._winner and self._winner.launch:
            launcher.watchers[id(self._kernel)] = _RealLaunch(self._kernel, self._winner, self._judge, is_still_due)


class _RealLaunch:
    def __init__(self, kernel: Any, trial: _Run, judge: Judge, is_due: Callable[[], bool]) -> None:
        self._kernel, self._trial, self._judge, self._is_due = kernel, trial, judge, is_due
        self._gpu = device.current()
        self._clock = dict(self._gpu.streams.current.clock)

    def submit(self, launch: Launch, stream: Stream) -> None:
        del launcher.watchers[id(self._kernel)]
        trial = self._trial
        assert trial.launch is not None
        if not (self._is_due() and launch.module is trial.launch.module):
            self._gpu.submit(launch, stream)
        elif not self._changes_nothing(launch, trial.launch, stream):
            self._gpu.submit(launch, stream)
            self._judge.compare_repeats(trial.result)
            self._judge.mark_undefined()

    def _changes_nothing(self, launch: Launch, tried: Launch, stream: Stream) -> bool:
        """If the kernel reads nothing that it writes, and no hook has done anything, the trial's results stand."""
        after = self._trial.result.after
        return (
            stream.capture is None
            and (launch.grid, launch.parameters, stream.clock) == (tried.grid, tried.parameters, self._clock)
            and not self._trial.reads_what_it_writes
            and all((allocation.data == state.data).all() for allocation, state in after.items())
        )

    def refuse(self, error: KernvetError, name: str) -> None:
        del launcher.watchers[id(self._kernel)]
        self._gpu.refuse(error, name)


def _put_back(states: Mapping[Allocation, State]) -> None:
    for allocation, state in states.items():
        state.put_into(allocation)
