"""Records the calls that XLA's runtime makes of a module's kernels. It runs in the JAX worker."""

import ctypes
import threading
from collections import Counter
from collections.abc import Sequence

import jax
import jax.extend.backend
from jaxlib import xla_client

from kernvet.executors import xla_backend
from kernvet.executors.xla_plan import Plan
from kernvet.layout.assembly import Unit
from kernvet.layout.build import clang
from kernvet.layout.xla.executables import Executable
from kernvet.layout.xla.launches import ALIGNMENT, Launch
from kernvet.layout.xla.lifting import lift
from kernvet.spec.dtypes import Array
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Undecided
from kernvet.support.workers import scratch

_LAUNCHES_A_KERNEL = 16
_MOST_BYTES = 256 << 20
_Words = ctypes.POINTER(ctypes.c_uint64)


class _Frame(ctypes.Structure):
    """XLA_CPU_KernelCallFrame. An argument is a pointer and a size."""

    _fields_ = (("groups", _Words), ("group", _Words), ("count", ctypes.c_size_t), ("arguments", _Words))


def record(plan: Plan, runs: Sequence[list[Array]], seconds: float) -> tuple[Unit | None, list[list[Launch]]]:
    """The module's code, if it has any, and the first launches of each kernel for each of the runs' arguments."""
    deadline, backend = Deadline.after(seconds), jax.extend.backend.get_backend("cpu")
    executable = Executable(backend.serialize_executable(xla_backend.executable(plan)))
    if not executable.kernels:
        return None, []
    unit, recorder = lift(executable.objects, deadline), _Recorder(executable.kernels)
    with scratch.folder() as folder:
        (folder / "spy.s").write_text(unit.text(hook=recorder.hook))
        clang(["-Qunused-arguments", "-c", "spy.s"], "assemble XLA's kernels", deadline, folder)
        spy = executable.with_object((folder / "spy.o").read_bytes())
    loaded = backend.deserialize_executable(spy, xla_client.DeviceList((backend.devices()[0],)), None)
    launches = []
    for arrays in runs:
        with jax.enable_x64(True):
            for result in loaded.execute([jax.device_put(array) for array in arrays]):
                result.block_until_ready()
        launches.append(recorder.take())
    return unit, launches


class _Recorder:
    def __init__(self, kernels: Sequence[str]) -> None:
        self._kernels = kernels
        self._callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Frame), ctypes.c_int)(self._called)
        self._lock = threading.Lock()
        self._launches: list[Launch] = []
        self._calls = Counter[str]()
        self._bytes = 0

    def hook(self, function: str, block: int) -> str:
        if block or function not in self._kernels:
            return ""
        address = ctypes.cast(self._callback, ctypes.c_void_p).value
        return (
            f"pushq %rdi\nmovl ${self._kernels.index(function)},%esi\nmovabsq ${address},%rax\ncallq *%rax\npopq %rdi\n"
        )

    def take(self) -> list[Launch]:
        """The runtime's threads make the calls in any order, so they are sorted."""
        if self._bytes > _MOST_BYTES:
            raise Undecided(f"the kernels' arguments take over {_MOST_BYTES >> 20} MiB", remedy="Use smaller sizes.")
        launches, self._launches, self._calls, self._bytes = self._launches, [], Counter(), 0
        return sorted(launches, key=lambda launch: (self._kernels.index(launch.kernel), launch.groups))

    def _called(self, pointer: "ctypes._Pointer[_Frame]", number: int) -> None:
        frame, kernel = pointer.contents, self._kernels[number]
        with self._lock:
            self._calls[kernel] += 1
            if self._calls[kernel] > _LAUNCHES_A_KERNEL or self._bytes > _MOST_BYTES:
                return
            words = frame.arguments[: 2 * frame.count]
            arguments = list(zip(words[::2], words[1::2], strict=True))
            spans = _merged(arguments)
            self._bytes += sum(end - start for start, end in spans)
            memory = tuple(_contents(start, end) for start, end in spans)
            placed = tuple(_placed(address, size, spans) for address, size in arguments)
            self._launches.append(Launch(kernel, (*frame.groups[:3], *frame.group[:3]), memory, placed))


def _merged(arguments: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for address, size in sorted(arguments):
        if spans and address < spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], address + size)
        else:
            spans.append((address, address + size))
    return spans


def _contents(start: int, end: int) -> bytes:
    """Padded in front, so that it keeps its alignment."""
    return bytes(start % ALIGNMENT) + (ctypes.string_at(start, end - start) if end > start else b"")


def _placed(address: int, size: int, spans: Sequence[tuple[int, int]]) -> tuple[int, int, int]:
    number = max(number for number, (start, _) in enumerate(spans) if start <= address)
    return number, address - spans[number][0] + spans[number][0] % ALIGNMENT, size
