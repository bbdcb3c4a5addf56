"""The child's side of a Worker: answers calls on a socket of its own until that closes."""

import contextlib
import gc
import os
import pickle
import resource
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from kernvet.support.errors import KernvetError, Undecided
from kernvet.support.lookup import function_named

HEADER = struct.Struct("<Q")


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(body)) + body


def serve(descriptor: int, first: str = "", *arguments: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Importing jax makes so many objects that the default threshold spends a third of the time collecting.
    gc.set_threshold(20_000)
    os.set_inheritable(descriptor, False)
    if first:
        with contextlib.suppress(Exception):
            function_named(first)(*arguments)
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as requests:
        while header := requests.read(HEADER.size):
            channel.sendall(answer(partial(_call, requests.read(HEADER.unpack(header)[0]))))


def answer(call: Callable[[], Any]) -> bytes:
    """The reply is a result and an error to raise, one of which is None."""
    try:
        return frame((call(), None))
    except KernvetError as error:
        return frame((None, error))
    except MemoryError:
        return frame((None, Undecided("ran out of memory", remedy="Use smaller sizes.")))
    except Exception:
        # As text, since the exception's own class may live in a library that the parent never loads.
        return frame((None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}")))


def result_of(reply: bytes | memoryview) -> Any:
    """The parent's side of `answer`, given the reply without its header."""
    result, error = pickle.loads(reply)
    if error is None:
        return result
    try:
        raise error
    finally:
        del error  # Its traceback holds this frame.


def _call(request: bytes) -> Any:
    path, directory, variables, call = pickle.loads(request)
    sys.path[:] = path
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    with contextlib.suppress(OSError):
        os.chdir(directory)
    function, arguments = pickle.loads(call)
    return (function_named(function) if isinstance(function, str) else function)(*arguments)
