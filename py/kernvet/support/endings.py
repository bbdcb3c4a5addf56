"""Two ways to end that no check plans for: a bug of ours, and an overrun that had to be cut off."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernvet.support.errors import InternalError, KernvetError, Undecided
from kernvet.support.text import abridged


class OutOfTime(BaseException):
    """Raised by a timer. It is no Exception, so that handlers in users' code and in ours let it through."""

    @staticmethod
    def as_error() -> Undecided:
        return Undecided("ran out of time", remedy="Use smaller sizes, or allow more time.")


@contextmanager
def our_bugs_named() -> Iterator[None]:
    try:
        yield
    except KernvetError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        package = Path(__file__).parents[1]
        ours = [frame for frame in frames if Path(frame.filename).is_relative_to(package)] or frames
        where = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
        raise InternalError(f"{type(error).__name__} at {where}: {abridged(str(error), 200)}") from error
