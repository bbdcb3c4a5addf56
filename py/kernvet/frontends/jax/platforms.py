"""The platform that JAX functions are lowered for. The executor in force sets it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_IN_JAX = {"x86": "cpu", "gpu": "cuda", "tpu": "tpu"}
_current = ContextVar("platform", default="cpu")


def current() -> str:
    return _current.get()


@contextlib.contextmanager
def of_executor(executor: str) -> Iterator[None]:
    token = _current.set(_IN_JAX[executor])
    try:
        yield
    finally:
        _current.reset(token)
