"""Takes a worker off the network before it loads libtpu, which would otherwise look for a cloud's metadata server."""

import ctypes
import os
import socket
from functools import cache
from pathlib import Path
from typing import Any

from kernvet.support.errors import NoDevice
from kernvet.support.lookup import function_named

_NEW_USER, _NEW_NETWORK = 0x1000_0000, 0x4000_0000


def call(function: str, args: tuple[object, ...]) -> Any:
    _leave_network()
    return function_named(function)(*args)


@cache
def _leave_network() -> None:
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    if _is_offline() or unshare(_NEW_NETWORK) == 0:
        return
    user, group = os.geteuid(), os.getegid()
    try:
        if unshare(_NEW_USER | _NEW_NETWORK) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    except OSError as error:
        message = f"libtpu is only loaded with no network, and a network namespace cannot be made: {error.strerror}"
        remedy = "Allow unprivileged user namespaces, or run where there is no network, as in `docker --network=none`."
        raise NoDevice(message, remedy=remedy) from None


def _is_offline() -> bool:
    return all(name == "lo" for _, name in socket.if_nameindex())
