"""Where the stand-in libraries enter Python: native/forward.c asks here for each function, at its first call."""

import ctypes
import inspect
import re
from collections.abc import Callable
from typing import Any

from kernvet.support.endings import our_bugs_named
from kernvet.support.errors import KernvetError, Unsupported
from kernvet.virtual_gpu import device
from kernvet.virtual_gpu.cuda import callers
from kernvet.virtual_gpu.cuda.api import (  # noqa: F401 (importing a family registers it)
    blas,
    blas_lt,
    copies,
    descriptors,
    devices,
    errors,
    graphs,
    kernels,
    launches,
    memory,
    modules,
    nvrtc,
    pytorch,
    streams,
)
from kernvet.virtual_gpu.cuda.calls import CALL, FUNCTIONS, Failure, text_address

_ENDING = re.compile(r"(_v\d)?(_ptsz|_ptds)?$")
# Has the trampoline raise SIGINT again, once Python's own code can take it.
_INTERRUPTED = -2
_WORDS = 24
_callbacks: dict[str, Any] = {}


def address_of(symbol: str) -> int:
    if symbol not in _callbacks:
        name = _ENDING.sub("", symbol)
        function = FUNCTIONS.get(name, nvrtc.forward if name.startswith("nvrtc") else _not_modelled)
        guarded = _guarded(name, function, symbol.endswith(("_ptsz", "_ptds")))
        _callbacks[symbol] = ctypes.CFUNCTYPE(ctypes.c_int64, *_c_types(function))(guarded)
    return ctypes.cast(_callbacks[symbol], ctypes.c_void_p).value or 0


def _c_types(function: Callable[..., int | None]) -> list[Any]:
    """`*words` takes all the rest that a trampoline passes on."""
    types: list[Any] = []
    for parameter in inspect.signature(function).parameters.values():
        given = parameter.annotation
        count = _WORDS - len(types) if parameter.kind is parameter.VAR_POSITIONAL else 1
        types += [ctypes.c_uint64 if given is int else getattr(given, "__metadata__", [given])[0]] * count
    return types


def _not_modelled() -> int:
    # A program prints this next, and would take a status for its address.
    if re.search(r"(Error|Status)(String|Name)$", CALL.name):
        return text_address("not modelled by the virtual GPU")
    raise Unsupported(f"the call {CALL.name} is not modelled")


def _guarded(name: str, function: Callable[..., int | None], has_own_default: bool) -> Callable[..., int]:
    """No exception can cross into C, where ctypes would turn it into a success."""

    def call(*arguments: object) -> int:
        CALL.name, CALL.has_own_default = name, has_own_default
        try:
            with our_bugs_named():
                try:
                    return function(*arguments) or 0
                except Failure as failure:
                    return errors.failed(name, failure.name)
        except KernvetError as error:
            device.current().refuse(error, name, callers.here())
            return errors.failed(name, "NotSupported")
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BaseException as error:
            # Such as a test's time limit.
            device.current().refuse(Unsupported(f"the call was interrupted by {error!r}"), name, callers.here())
            return errors.failed(name, "Unknown")

    return call
