"""A line that shows how long work is going. Only a terminal gets it, so that logs stay quiet."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

from kernvet.support.text import abridged, printable

_CLEAR_LINE = "\r\x1b[K"
_TICK_SECONDS = 1.0


@contextlib.contextmanager
def progress_line(first: str = "") -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the words. The seconds after them keep counting, and the line goes at the end."""
    terminal = sys.stderr
    if not terminal.isatty():
        yield lambda words: None
        return
    started, latest, is_over = time.monotonic(), first, threading.Event()

    def show(words: str) -> None:
        nonlocal latest
        latest, clock = words, f"  {time.monotonic() - started:.0f} s"
        room = max(4, shutil.get_terminal_size().columns - len(clock) - 1)
        terminal.write(_CLEAR_LINE + printable(abridged(words, room)) + clock)
        terminal.flush()

    def tick() -> None:
        while not is_over.wait(_TICK_SECONDS):
            show(latest)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield show
    finally:
        is_over.set()
        ticker.join()
        terminal.write(_CLEAR_LINE)
        terminal.flush()
