"""Each step takes an array and gives another, by an operation whose result is defined for any input."""

from collections.abc import Callable

from kernvet.compilers.programs.graph import Graph
from kernvet.compilers.programs.steps import arithmetic, control, indexing, movement, reductions
from kernvet.hlo.module import Instruction

STEPS: dict[str, Callable[[Graph, Instruction], Instruction]] = {
    step.__name__: step for family in (arithmetic, movement, indexing, reductions, control) for step in family.STEPS
}
