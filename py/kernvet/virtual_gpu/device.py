"""The virtual GPU of this process."""

import threading
from collections.abc import Callable
from functools import cache

from kernvet.frontends.gpu_models import model_of
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.support import deadlines
from kernvet.support.deadlines import Deadline
from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import InternalError, KernvetError
from kernvet.virtual_gpu.callers import Caller, python_caller
from kernvet.virtual_gpu.computations import Computations
from kernvet.virtual_gpu.launches import Execution, name_of
from kernvet.virtual_gpu.memory import Memory
from kernvet.virtual_gpu.operations import Ending, Launch, Observer, Operation
from kernvet.virtual_gpu.reporter import Reporter, current_reporter
from kernvet.virtual_gpu.settings import Settings
from kernvet.virtual_gpu.streams import Stream, Streams


class Device:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings = settings
        self.model = model_of(settings.capability)
        self.memory = Memory()
        self.streams = Streams()
        self.reporter = reporter
        self.computations = Computations(self.streams, reporter)
        # Lets a framework hand over the memory that it has freed.
        self.before_work: Callable[[], None] = lambda: None
        self.observer: Observer | None = None
        # No test is blamed for work that an earlier one left running.
        reporter.at_begin.append(self.streams.synchronize)
        # Threads of the host take turns.
        self.lock = threading.RLock()

    @property
    def deadline(self) -> Deadline:
        return self.reporter.deadline

    def submit(self, operation: Operation, stream: Stream | None = None) -> Ending:
        """Runs it now, unless the stream is being captured. It never raises: callers in Python `interrupt` next."""
        stream = stream or self.streams.current
        if stream.capture is not None:
            stream.capture.append(operation)
            return Ending.RAN
        started = deadlines.now()
        try:
            with self.lock, our_bugs_named():
                self.before_work()
                if isinstance(operation, Launch):
                    return Execution(operation, stream, self.memory, self.streams, self.reporter).run(self.observer)
                if self.observer:
                    self.observer.computed(operation)
                return self.computations.run(operation, stream)
        except KernvetError as error:
            if not isinstance(operation, Launch):
                self.refuse(error, operation.name, operation.caller)
            elif not (operation.trial and operation.trial.deadline) or isinstance(error, InternalError):
                self.refuse(error, name_of(operation.entry), operation.caller)
            return Ending.NOT_RUN
        finally:
            self.reporter.charge(deadlines.now() - started)

    def report(self, finding: Finding) -> None:
        self.reporter.report(finding)

    def refuse(self, error: KernvetError, name: str, caller: Caller | None = None) -> None:
        """Counts a launch or a call as skipped if the error is Undecided, and else as unsupported."""
        self.reporter.refuse(error, name, caller or python_caller())

    def interrupt(self) -> None:
        """Raises if the test or the program cannot go on."""
        self.reporter.interrupt()


@cache
def current() -> Device:
    return Device(Settings.from_environment(), current_reporter())
