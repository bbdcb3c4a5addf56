"""Does bubblewrap's job where that is not installed. It is run as a script, and imports nothing of kernvet's.

python namespaces.py SCRATCH READABLE... -- COMMAND...
"""

import contextlib
import ctypes
import os
import platform
import sys

# User, mount, network, process, IPC and host name.
_NAMESPACES = 0x10000000 | 0x20000 | 0x40000000 | 0x20000000 | 0x8000000 | 0x4000000
_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_DETACH = 2
_AT_CWD, _AT_RECURSIVE = -100, 0x8000
_MOUNT_SETATTR = 442
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_NO_NEW_PRIVILEGES = 38
# Anyone but root loses every capability on starting a program.
_NOBODY = 65534
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    converted = [
        os.fsencode(each) if isinstance(each, str) else ctypes.c_long(each) if isinstance(each, int) else each
        for each in arguments
    ]
    if getattr(_libc, name)(*converted) != 0:
        raise OSError(f"{name}{arguments[:2]}: {os.strerror(ctypes.get_errno())}")


def _make_read_only(path: str, flags: int) -> None:
    attributes = (ctypes.c_uint64 * 4)(_READ_ONLY | _NO_SETUID)
    _call("syscall", _MOUNT_SETATTR, _AT_CWD, path, flags, attributes, ctypes.sizeof(attributes))


def _bind(source: int, target: str) -> None:
    origin = f"/proc/self/fd/{source}"
    if not os.path.exists(target):
        os.makedirs(target if os.path.isdir(origin) else os.path.dirname(target), exist_ok=True)
        if not os.path.isdir(origin):
            os.close(os.open(target, os.O_CREAT))
    _call("mount", origin, target, None, _BIND | _RECURSIVE, None)


def _enter_new_root(scratch: str, readable: list[str]) -> None:
    """The new root is put together in an empty file system, mounted within the scratch folder."""
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    sources = {path: os.open(path, os.O_PATH) for path in (*readable, *_DEVICES)}
    writable, root = os.open(scratch, os.O_PATH), os.path.join(scratch, ".root")
    os.makedirs(root, exist_ok=True)
    _call("mount", "tmpfs", root, "tmpfs", _NO_SETUID, None)
    for path, source in sources.items():
        _bind(source, root + path)
        if path not in _DEVICES:
            _make_read_only(root + path, _AT_RECURSIVE)
    os.makedirs(root + scratch, exist_ok=True)
    _call("mount", f"/proc/self/fd/{writable}", root + scratch, None, _BIND, None)
    os.mkdir(root + "/proc")
    with contextlib.suppress(OSError):  # A container that hides parts of /proc allows no new one.
        _call("mount", "proc", root + "/proc", "proc", _READ_ONLY | _NO_SETUID | _NO_DEVICES | _NO_EXEC, None)
    for source in (*sources.values(), writable):
        os.close(source)
    os.chdir(root)
    _call("syscall", _PIVOT_ROOT.get(platform.machine(), -1), ".", ".")
    _call("umount2", ".", _DETACH)
    _make_read_only("/", 0)
    os.chdir(scratch)


def _go_on_in_a_child() -> None:
    """The parent waits, and ends as the child does."""
    if child := os.fork():
        while (ended := os.wait())[0] != child:
            pass
        status = os.waitstatus_to_exitcode(ended[1])
        os._exit(status if status >= 0 else 128 - status)


def main(arguments: list[str]) -> None:
    divide = arguments.index("--")
    (scratch, *readable), command = arguments[:divide], arguments[divide + 1 :]
    maps = {"setgroups": "deny", "uid_map": f"{_NOBODY} {os.geteuid()} 1", "gid_map": f"{_NOBODY} {os.getegid()} 1"}
    _call("unshare", _NAMESPACES)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _go_on_in_a_child()
    _enter_new_root(scratch, readable)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    # Process 1 stays in the caller's process group, and its death ends all that the command started.
    _go_on_in_a_child()
    os.setsid()
    os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
