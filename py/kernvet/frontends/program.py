"""A kernel at one choice of sizes, compiled to a language that kernvet interprets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeAlias

from kernvet.frontends.scalar_classes import Classes
from kernvet.spec.case import Case
from kernvet.spec.dtypes import Array
from kernvet.spec.kernel import Kernel
from kernvet.support.deadlines import Deadline
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome


class Program(ABC):
    kernel: Kernel
    case: Case
    # Why a check that finds nothing would still not show that the kernel is right, if it would not.
    doubt = ""

    @abstractmethod
    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        """`inputs` has a value of the declared shape and type for each of `case.inputs`."""

    @abstractmethod
    def constants(self) -> tuple[float, ...]:
        """Numbers written in the program, which make telling inputs."""

    def complex_pairs(self) -> frozenset[str]:
        """The real buffers whose last dimension holds the two parts of a complex number."""
        return frozenset()

    def specialized_scalars(self) -> frozenset[str]:
        """The free integers whose values decide which code runs."""
        return frozenset()

    def specialized(self, classes: Classes) -> "Program":
        """With the code for values of these classes, so that those scalars may be symbolic."""
        return self

    def caveats(self) -> list[str]:
        """What a report must say of it as a reference."""
        return []

    def is_random(self, inputs: Mapping[str, Array], deadline: Deadline) -> bool:
        """Whether a run draws from a generator that is none of its arguments."""
        return False

    def seeded(self, seed: int) -> "Program":
        """With this seed for such generators."""
        return self

    def precompile(self) -> None:  # noqa: B027
        """Produces the artifacts that loading left until they are first needed."""


Launcher: TypeAlias = Callable[[Program, Mapping[str, Value]], Outcome]


class Composite(Program):
    """A program that launches others: a sequence, or a Triton kernel around its PTX."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Program, ...]:
        """In the order of their launch. A part may be a Composite too."""

    @abstractmethod
    def run(self, domain: Domain, inputs: Mapping[str, Value], launch: Launcher) -> Outcome:
        """`launch` runs one part, on whichever executor the caller likes."""

    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        return self.run(domain, inputs, lambda part, given: part.interpret(domain, given, deadline))

    def constants(self) -> tuple[float, ...]:
        return tuple(dict.fromkeys(number for part in self.parts for number in part.constants()))

    def precompile(self) -> None:
        for part in self.parts:
            part.precompile()
