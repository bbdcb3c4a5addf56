"""Each step takes an array and gives another, by an operation whose result is defined for any input."""

from collections.abc import Callable

from kernvet.compilers.programs.builder import Builder
from kernvet.compilers.programs.steps import arithmetic, control, indexing, movement, reductions
from kernvet.hlo.module import Instruction

STEPS: dict[str, Callable[[Builder, Instruction], Instruction]] = {
    step.__name__: step for family in (arithmetic, movement, indexing, reductions, control) for step in family.STEPS
}
