"""Finding a device, and keeping it for one process at a time."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kernvet.executors import targets
from kernvet.frontends.jax import worker as jax_worker
from kernvet.support import budget, workers
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError, NoDevice

if TYPE_CHECKING:
    from kernvet.executors.devices.cuda_driver import Device

_POLL_SECONDS = 0.05
_LOCKS = "KERNVET_LOCKS"
_PCI_DEVICES = Path("/sys/bus/pci/devices")
# Google's PCI vendor number, and the numbers of its network and storage devices, which are not TPUs.
_GOOGLE, _NOT_TPUS = "0x1ae0", ("0x0042", "0x001f")


def describe(executor: str) -> str:
    """The device and its driver, for a report. Raises NoDevice."""
    if executor == "gpu":
        return gpu().description
    with on(executor, Deadline()):
        return describe_compiler(targets.TPU)


def describe_compiler(target: targets.Target) -> str:
    try:
        return str(target.call("kernvet.executors.devices.pjrt:description", seconds=budget.TOOL_SECONDS))
    except (workers.Crashed, workers.TimedOut) as error:
        raise NoDevice(f"{target.compiler} cannot start: {error.message}", remedy=error.remedy) from None


@contextlib.contextmanager
def on(executor: str, deadline: Deadline) -> Iterator[None]:
    """Inside, programs run on this executor, and no other kernvet uses its device. x86 changes nothing."""
    if executor not in ("x86", "gpu", "tpu"):
        raise InputError(f"there is no executor `{executor}`", remedy="Use x86, gpu or tpu.")
    if executor in ("x86", targets.current().name):
        yield
        return
    target = targets.BY_NAME[executor]
    with _locked(f"gpu-{gpu().uuid}" if executor == "gpu" else _tpu(), deadline), targets.in_force(target):
        try:
            yield
        finally:
            # libtpu keeps its chips for as long as its process lives.
            if executor == "tpu":
                jax_worker.worker(target.worker_environment).close()


def gpu() -> "Device":
    from kernvet.executors.devices.cuda_launches import call

    try:
        found: Device = call("device", seconds=budget.TOOL_SECONDS)
    except (workers.Crashed, workers.TimedOut) as error:
        raise NoDevice(f"the CUDA driver cannot start: {error.message}", remedy=error.remedy) from None
    return found


def _tpu() -> str:
    """Looks without libtpu, which on a machine with no TPU would go searching the network."""
    for device in _PCI_DEVICES.glob("*"):
        with contextlib.suppress(OSError):
            vendor, number = ((device / name).read_text().strip() for name in ("vendor", "device"))
            if vendor == _GOOGLE and number not in _NOT_TPUS:
                return "tpu"
    remedy = "Use a TPU machine. `kernvet equiv --executor tpu` needs no device."
    raise NoDevice("there is no TPU: none is among this machine's PCI devices", remedy=remedy)


@contextlib.contextmanager
def _locked(name: str, deadline: Deadline) -> Iterator[None]:
    # Bazel's sandbox gives each test its own /tmp, but not its own /dev/shm.
    folder = os.environ.get(_LOCKS) or ("/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir())
    path = Path(folder, f"kernvet-{name}.lock")
    try:
        # A shared folder may refuse O_CREAT for a file that another user made.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | (0 if path.exists() else os.O_CREAT), 0o444)
    except OSError as error:
        raise NoDevice(f"cannot lock the device: {error.strerror}", str(path), f"Set {_LOCKS} to a folder.") from None
    try:
        while not _try_lock(descriptor):
            deadline.check("waiting for another test to finish with the device")
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
