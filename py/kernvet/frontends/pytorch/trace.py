"""What a PyTorch function did on the virtual GPU, as steps that can be replayed in any domain."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kernvet.ptx.simt.grid import Dim3
from kernvet.spec.dtypes import Array, DType
from kernvet.support.errors import KernvetError, Unsupported
from kernvet.values.domain import Place

KEEPS_STATE = "the function keeps state on the device from one call to the next"


class Tensor(NamedTuple):
    """A view of the allocation at the address `store`. Its offset and strides count elements."""

    store: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class Store(NamedTuple):
    size: int
    slot: tuple[int, int]
    # Its bytes, if it was there before the call.
    initial: Array | None


class KernelLaunch(NamedTuple):
    ptx: str
    path: str
    entry: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: tuple[bytes, ...]
    is_cooperative: bool
    # By address, what findings call each allocation that it was given; those that it wrote; and the module's variables.
    names: dict[int, str]
    written: frozenset[int]
    variables: dict[str, int]


class Operator(NamedTuple):
    """One of PyTorch's own. The module's parameters and results are the tensors that it `takes` and `gives`."""

    hlo: str
    # None for one that is only overwritten.
    takes: tuple[Tensor | None, ...]
    gives: tuple[Tensor, ...]
    place: Place


class Constant(NamedTuple):
    """Values that came from the host."""

    tensor: Tensor
    values: Array


class HostRead(NamedTuple):
    """The host has seen these values. All that follows may depend on them."""

    tensor: Tensor
    values: Array
    place: Place


class Branch(NamedTuple):
    """The host has asked whether one boolean is true, or whether two tensors are equal."""

    tensors: tuple[Tensor, ...]
    is_taken: bool
    place: Place


class IndexRange(NamedTuple):
    """The next operator fails unless all these lie from `low` to below `high`. Its HLO would clamp them."""

    indices: Tensor
    low: int
    high: int
    place: Place


class Opaque(NamedTuple):
    """An operator that cannot be replayed. That matters only if its results do."""

    gives: tuple[Tensor, ...]
    error: Unsupported


class Random(Unsupported):
    """There is no one right result."""


Step: TypeAlias = KernelLaunch | Operator | Opaque | Constant | HostRead | Branch | IndexRange


@dataclass
class Trace:
    stores: dict[int, Store] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    # The values that free scalars had.
    scalars: dict[str, Array] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    # Why the steps do not tell all that happened, if they do not.
    obstacle: KernvetError | None = None

    def prune(self) -> None:
        """Drops the operators whose results nothing uses. Every launch stays, as it may have a fault."""
        observed = {each.store for each in (*self.inputs.values(), *self.outputs.values())}
        observed.update(store for step in self.steps if isinstance(step, KernelLaunch) for store in step.names)
        observed.update(step.indices.store for step in self.steps if isinstance(step, IndexRange))
        needed = self._needed_for(observed)
        self.steps = [step for step in self.steps if not isinstance(step, Operator | Opaque) or _gives(step) & needed]
        self.obstacle = self.obstacle or next((step.error for step in self.steps if isinstance(step, Opaque)), None)

    def uses_a_kernel(self) -> bool:
        """False only if nothing that a kernel writes can reach an output or the host."""
        needed = self._needed_for({each.store for each in self.outputs.values()})
        return any(isinstance(step, KernelLaunch) and needed & step.written for step in self.steps)

    def _needed_for(self, stores: set[int]) -> set[int]:
        """With those that operators make them from, and those that the host reads."""
        needed = set(stores)
        for step in reversed(self.steps):
            match step:
                case Operator(takes=takes) if needed & _gives(step):
                    needed.update(each.store for each in takes if each)
                case HostRead(tensor):
                    needed.add(tensor.store)
                case Branch(tensors):
                    needed.update(each.store for each in tensors)
        return needed


def may_refuse(place: Place) -> str:
    return f"the function may refuse inputs, by its test at {place}"


def _gives(step: Operator | Opaque) -> set[int]:
    return {each.store for each in step.gives}
