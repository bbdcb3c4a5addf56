"""Compiles the configs that the autotuner will try next, in threads, into Triton's cache."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from triton.runtime import JITFunction

from kernvet.support import cores
from kernvet.virtual_gpu.triton.patching import replaces

_is_prefetching = ContextVar("is_prefetching", default=False)
# By the kernel and its specialisation.
_started: dict[tuple[int, str], Future[None]] = {}


def install() -> None:
    replaces(JITFunction, "_do_compile")(_compile)


def room() -> int:
    """How many more compiles may start now."""
    for key in [key for key, future in _started.items() if future.done()]:
        del _started[key]
    return min(cores.count() - 1 - len(_started), cores.idle())


def start(warm_up: Callable[[], object]) -> None:
    """`warm_up` asks for a kernel without launching it. Whatever goes wrong does so again when it is launched."""
    token = _is_prefetching.set(True)
    try:
        with contextlib.suppress(Exception):
            warm_up()
    finally:
        _is_prefetching.reset(token)


def _compile(original: Callable[..., Any], jit: Any, key: str, *details: Any, **keywords: Any) -> Any:
    if not _is_prefetching.get():
        if future := _started.pop((id(jit), key), None):
            future.exception()
        return original(jit, key, *details, **keywords)
    signature, device, constants, options, attributes = details[:5]
    source, target = jit.ASTSource(jit, signature, constants, attributes), jit.device_caches[device][2]
    # Working out the key also notes the kernel's globals, which is not for two threads to do.
    source.hash()

    def build() -> None:
        jit.compile(source, target=target, options=vars(options))

    # A pool that lived on would have no threads after a fork.
    pool = ThreadPoolExecutor(1, "kernvet-triton")
    _started[id(jit), key] = pool.submit(build)
    pool.shutdown(wait=False)
    return None
