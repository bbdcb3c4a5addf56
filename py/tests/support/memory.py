"""Bounds what a piece of a test allocates."""

import contextlib
import tracemalloc


@contextlib.contextmanager
def allocating_less_than(limit_bytes):
    tracemalloc.start()
    try:
        yield
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < limit_bytes, f"{peak} bytes were in use at once, and the limit is {limit_bytes}"
