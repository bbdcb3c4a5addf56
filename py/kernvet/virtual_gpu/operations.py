"""The work that a stream takes. A graph is a list of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from kernvet.ptx.parse.syntax import Module
from kernvet.ptx.simt.grid import Dim3
from kernvet.spec.dtypes import U8, DType
from kernvet.support.deadlines import Deadline
from kernvet.virtual_gpu.allocations import Allocation, View
from kernvet.virtual_gpu.callers import Caller, python_caller
from kernvet.virtual_gpu.worlds import World


class Ending(Enum):
    # With or without findings.
    RAN = auto()
    # A finding ended it early, as a trap would.
    FAULTED = auto()
    # It is beyond the budget, or not modelled.
    NOT_RUN = auto()


class Trial(NamedTuple):
    """What an autotuner adds to a launch."""

    # A line for its findings.
    note: str
    # With one, the program does not need the launch, and goes on if it cannot be run.
    deadline: Deadline | None
    # It is given the allocations that are about to change, and whether the launch has also read any of them.
    before_commit: Callable[[Sequence[Allocation], bool], None]


@dataclass(frozen=True)
class Launch:
    module: Module
    entry: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: Sequence[bytes]
    # Of the parameters, where the source gives them.
    names: Sequence[str] = ()
    caller: Caller = field(default_factory=python_caller)
    trial: Trial | None = None
    # Whether `grid.sync()` works.
    is_cooperative: bool = True
    # Of what each parameter points to, where the source says. Findings count in these.
    element_bytes: Sequence[int] = ()


class Copy(NamedTuple):
    """The one view that is written gets the bytes of the one that is read."""


class Fill(NamedTuple):
    element: bytes


class MatrixProduct(NamedTuple):
    """c = alpha a b + beta c, for batches of matrices. It reads a and b first, and writes c."""

    dtype: DType
    alpha: float
    beta: float


Formula: TypeAlias = Copy | Fill | MatrixProduct


@dataclass(frozen=True)
class Computation:
    """Work that the host does in the device's place. `run` must reach memory only through the world that it is given.

    A view that it updates, or writes only in part, is among both `reads` and `writes`.
    """

    name: str
    reads: Sequence[View]
    writes: Sequence[View]
    run: Callable[[World], None]
    caller: Caller = field(default_factory=python_caller)
    # What `run` does, for a trace.
    formula: Formula | None = None


Operation: TypeAlias = Launch | Computation


class Observer(Protocol):
    """Hears of all work, after it is done."""

    def launched(self, launch: Launch, names: dict[Allocation, str], written: Sequence[Allocation]) -> None: ...

    def computed(self, work: Computation) -> None: ...

    def called(self, call: Any, fresh: Sequence[Any], result: Any) -> Any:
        """One of PyTorch's operators, with the new tensors that it has made. Returns the result for its caller."""


def copy(name: str, target: View, source: View, caller: Caller | None = None) -> Computation:
    """Between views of one shape."""

    def run(world: World) -> None:
        world.cells(target)[...] = world.cells(source)

    return Computation(name, [source], [target], run, caller or python_caller(), Copy())


def fill(name: str, target: View, element: bytes, caller: Caller | None = None) -> Computation:
    def run(world: World) -> None:
        world.cells(target)[...] = np.frombuffer(element, U8)

    return Computation(name, [], [target], run, caller or python_caller(), Fill(element))
