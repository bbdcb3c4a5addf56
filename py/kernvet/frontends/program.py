"""A kernel at one choice of sizes, compiled to a language that kernvet interprets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel
from kernvet.spec.settings import Deadline
from kernvet.values.domain import Domain, Value
from kernvet.values.outcome import Outcome


class Program(ABC):
    kernel: Kernel
    case: Case

    @abstractmethod
    def interpret(self, domain: Domain, inputs: Mapping[str, Value], deadline: Deadline) -> Outcome:
        """`inputs` has a value of the declared shape and type for each of `case.inputs`."""

    @abstractmethod
    def constants(self) -> tuple[float, ...]:
        """Numbers written in the program, which make telling inputs."""

    def complex_pairs(self) -> frozenset[str]:
        """The real buffers whose last dimension holds the two parts of a complex number."""
        return frozenset()

    def precompile(self) -> None:  # noqa: B027
        """Produces the artifacts that loading left until they are first needed."""
