"""What can be told about a module without running it: whether it is modelled, and what it costs."""

import math
from collections.abc import Iterator
from functools import lru_cache

from kernvet.hlo import complex_math
from kernvet.hlo.interpreter import HANDLERS
from kernvet.hlo.module import Computation, Instruction, Module
from kernvet.hlo.opcodes import ELEMENTWISE
from kernvet.hlo.ops import custom_calls, philox
from kernvet.hlo.ops.contractions import ALGORITHMS
from kernvet.hlo.shapes import ArrayShape, arrays_in

CONTROL_FLOW = frozenset({"call", "while", "conditional"})
# These pass values on, and compute nothing.
PLUMBING = frozenset(
    {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "add-dependency", "opt-barrier"}
)
# Interpreting any instruction costs as much as this many elements do.
_COST_OF_A_STEP = 300
_PRODUCTS_PER_ELEMENT = 256
_STEPS_INSIDE = {"fft": 30, "cholesky": 30, "triangular-solve": 30, "rng-bit-generator": 8}


def obstacle(instruction: Instruction) -> Instruction | None:
    """The instruction itself or one inside it, if the interpreter cannot run that."""
    if instruction.opcode != "parameter" and not _is_modelled(instruction):
        return instruction
    return next(filter(None, map(_obstacle_in, instruction.callees)), None)


def describe(instruction: Instruction) -> str:
    if instruction.opcode == "custom-call":
        return f"the custom call `{instruction.text('custom_call_target')}`"
    if shape := next(filter(None, (each.unmodelled_shape for each in (instruction, *instruction.operands))), None):
        return "a dynamic dimension" if shape.dynamic else f"the type {shape.element}"
    return f"{'this form of' if instruction.opcode in HANDLERS else 'the opcode'} `{instruction.opcode}`"


def cells(instruction: Instruction) -> int:
    return sum(array.size for array in arrays_in(instruction.shape) if array.element != "token")


def steps(computation: Computation) -> Iterator[Instruction]:
    """What runs as a unit, here and in the loops and calls below: in an optimised module, the kernels."""
    seen, pending = {computation}, [computation]
    while pending:
        for instruction, _ in pending.pop().steps:
            if instruction.opcode in CONTROL_FLOW:
                pending += (callee for callee in instruction.callees if callee not in seen)
                seen.update(instruction.callees)
            elif instruction.opcode not in PLUMBING and cells(instruction) and not _copies_a_tuple(instruction):
                yield instruction


def cost(module: Module) -> int:
    """Roughly the elements that interpreting it computes, with each loop counted once."""
    return sum(map(_cost, module.instructions))


def largest_array(module: Module) -> int:
    return max((array.size for each in module.instructions for array in arrays_in(each.shape)), default=0)


def has_loop(module: Module) -> bool:
    return any(instruction.opcode == "while" for instruction in module.instructions)


def _copies_a_tuple(instruction: Instruction) -> bool:
    return instruction.opcode == "copy" and isinstance(instruction.shape, tuple)


def _cost(instruction: Instruction) -> int:
    if instruction.opcode in ("tuple", "get-tuple-element", "fusion", *CONTROL_FLOW):
        return _COST_OF_A_STEP
    size = cells(instruction)
    if instruction.opcode in ("dot", "convolution") and size:
        left, right = map(cells, instruction.operands)
        size += math.isqrt(left * right * size) // _PRODUCTS_PER_ELEMENT
    return _COST_OF_A_STEP + size * _STEPS_INSIDE.get(instruction.opcode, 1)


@lru_cache(maxsize=1024)
def _obstacle_in(computation: Computation) -> Instruction | None:
    return next(filter(None, (obstacle(instruction) for instruction, _ in computation.steps)), None)


def _is_modelled(instruction: Instruction) -> bool:
    opcode, involved = instruction.opcode, (instruction, *instruction.operands)
    if opcode not in HANDLERS or any(each.unmodelled_shape for each in involved):
        return False
    if opcode == "custom-call":
        return custom_calls.is_modelled(instruction)
    if opcode == "rng-bit-generator":
        return philox.is_modelled(instruction)
    if opcode == "bitcast":
        # The interpreter knows most tiled layouts, but XLA:CPU none.
        return not any("T(" in array.layout_details for each in involved for array in arrays_in(each.shape))
    if opcode in ELEMENTWISE and isinstance(shape := instruction.operands[0].shape, ArrayShape) and shape.is_complex:
        return ELEMENTWISE[opcode].op in complex_math.FUNCTIONS
    return instruction.attributes.get("algorithm", "unset") in ALGORITHMS or opcode not in ("dot", "convolution")
