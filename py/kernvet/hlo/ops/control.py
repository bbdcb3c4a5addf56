"""Calls, branches and loops."""

import itertools

import numpy as np

from kernvet.hlo import tensors
from kernvet.hlo.machine import Handler, Machine, constant
from kernvet.hlo.module import TRIP_COUNT, Instruction
from kernvet.hlo.tensors import Tree, real_only
from kernvet.spec.dtypes import PRED, S32, Array
from kernvet.support.errors import Undecided
from kernvet.values.domain import Abstract, Value
from kernvet.values.ops import Op

MOST_ITERATIONS = 1 << 18


class EndlessLoop(Undecided):
    """A `while` came back to a state that it had been in."""

    instruction: Instruction

    @staticmethod
    def at(instruction: Instruction, place: str) -> "EndlessLoop":
        error = EndlessLoop(f"the loop `{instruction.name}` never ends: it repeats an earlier state", place)
        error.instruction = instruction
        return error


def _call(machine: Machine, instruction: Instruction, *arguments: Tree) -> Tree:
    return machine.call(instruction.body, arguments)


def _merge(machine: Machine, instruction: Instruction, condition: Value, if_true: Tree, if_false: Tree) -> Tree:
    pairs = zip(tensors.leaves(if_true), tensors.leaves(if_false), strict=True)
    return tensors.build(instruction.shape, lambda _: machine.select(condition, *next(pairs)))


def _conditional(machine: Machine, instruction: Instruction, selector: Value, *arguments: Tree) -> Tree:
    """Runs every branch that may be taken. An index out of range takes the last."""
    branches, taken, depth = instruction.branches, [], len(machine.path)
    for index, (branch, argument) in enumerate(zip(branches, arguments, strict=True)):
        if index == len(branches) - 1:
            condition: Value = np.array(True)
        else:
            condition = (
                selector if selector.dtype == PRED else machine.domain.apply(Op.EQ, selector, constant(index, S32))
            )
        if machine.possibly(condition):
            machine.path.append(condition)
            taken.append((condition, machine.call(branch, [argument])))
            machine.path[-1] = machine.domain.apply(Op.NOT, condition)
        if machine.certainly(condition):
            break
    del machine.path[depth:]
    _, result = taken.pop()
    for condition, alternative in reversed(taken):
        result = _merge(machine, instruction, condition, alternative, result)
    return result


def _contents(state: Tree) -> list[Array]:
    values = (part for leaf in tensors.leaves(state) for part in tensors.parts(leaf))
    return sorted((value.cells if isinstance(value, Abstract) else value for value in values), key=np.size)


def _is_same_state(earlier: list[Array], state: Tree) -> bool:
    pairs = zip(earlier, _contents(state), strict=True)
    return all(old is new or (old.dtype == new.dtype and old.tobytes() == new.tobytes()) for old, new in pairs)


def _while(machine: Machine, instruction: Instruction, state: Tree) -> Tree:
    condition, body, place = instruction.callee("condition"), instruction.callee("body"), str(instruction.place)
    if TRIP_COUNT in instruction.attributes and instruction.integer(TRIP_COUNT) <= MOST_ITERATIONS:
        for _ in range(instruction.integer(TRIP_COUNT)):
            state = machine.call(body, [state])
        return state
    earlier = _contents(state)
    for iteration in itertools.count(1):
        goes_on = machine.domain.settle(real_only(machine.call(condition, [state])))
        if isinstance(goes_on, Abstract):
            raise Undecided(
                f"cannot tell how many times the loop `{instruction.name}` runs",
                place,
                "Its condition depends on the inputs. Make its bound a size or a fixed scalar.",
            )
        if not goes_on:
            break
        if iteration > MOST_ITERATIONS:
            raise Undecided(
                f"the loop `{instruction.name}` is still running after {MOST_ITERATIONS:,} iterations", place
            )
        state = machine.call(body, [state])
        # Brent's method: any cycle comes back to a state saved at a power of two.
        if _is_same_state(earlier, state):
            raise EndlessLoop.at(instruction, place)
        if iteration.bit_count() == 1:
            earlier = _contents(state)
    return state


HANDLERS: dict[str, Handler] = {
    "call": _call,
    "fusion": _call,
    "conditional": _conditional,
    "while": _while,
}
