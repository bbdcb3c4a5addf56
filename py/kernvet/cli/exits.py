"""How our programs end: a short message and an exit status, on time."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING

from kernvet.support.endings import OutOfTime, our_bugs_named
from kernvet.support.errors import InputError, InternalError, KernvetError, Unsupported
from kernvet.support.text import printable

if TYPE_CHECKING:
    from kernvet.report.model import Report

_LONGEST_TIMER = 1e8


class Status(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERNAL_ERROR = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def status_of(report: "Report") -> Status:
    if report.ok:
        return Status.OK
    return Status.UNDECIDED if report.verdict in ("unknown", "unsupported") else Status.FAILED


def describe(error: KernvetError) -> tuple[str, Status]:
    if isinstance(error, InternalError):
        if os.environ.get("KERNVET_DEBUG"):
            traceback.print_exception(error)
        return f"internal error: {error} (a bug in kernvet; KERNVET_DEBUG=1 shows the traceback)", Status.INTERNAL_ERROR
    if isinstance(error, InputError):
        return f"error: {error}", Status.BAD_INPUT
    return f"{'unsupported' if isinstance(error, Unsupported) else 'unknown'}: {error}", Status.UNDECIDED


def guarded(program: Callable[[], int]) -> int:
    """Runs a whole program. SIGTERM and SIGHUP unwind it as Ctrl-C does, so that no draft of a file is left."""
    # Importing makes many objects and no garbage; nor is a last collection of use to a process that ends.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # nohup ignores a signal on purpose.
    endings = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is not signal.SIG_IGN]
    previous = {each: signal.signal(each, signal.default_int_handler) for each in endings}
    try:
        with our_bugs_named():
            try:
                status = program()
                sys.stdout.flush()
            except BrokenPipeError:
                # Python flushes again as it exits, and would complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                status = Status.BROKEN_PIPE
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    except KernvetError as error:
        message, status = describe(error)
        print(printable(message), file=sys.stderr)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    return int(status)


@contextmanager
def cut_off_after(seconds: float) -> Iterator[None]:
    """A last resort for code that never looks at its deadline, such as a user's `inputs` function."""

    def interrupt(number: int, frame: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_TIMER))
    try:
        yield
    except OutOfTime:
        raise OutOfTime.as_error() from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
