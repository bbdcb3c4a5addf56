"""Entering and leaving functions."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.instructions.decoder import check_size, known
from kernvet.ptx.parse.syntax import (
    Call,
    Formal,
    Function,
    Group,
    Immediate,
    Instruction,
    Name,
    Operand,
    Register,
    Symbol,
    Variable,
    encode,
)
from kernvet.ptx.simt.activations import Activation
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.library import run_library_call
from kernvet.ptx.simt.sessions import Session
from kernvet.spec.dtypes import unsigned_of
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError, Unsupported

_MAX_DEPTH = 256


def run_library_function(lanes: Lanes, instruction: Instruction) -> bool:
    """Runs a call to a function that has no body here. Returns False for any other call."""
    call = Call.of(instruction)
    if not isinstance(call.target, Name):
        return False
    function = lanes.machine.module.functions.get(call.target.text)
    if function is None:
        raise InputError(f"{call.target.text} is not declared", str(instruction.place), "Declare it with `.func`.")
    if function.body is None:
        run_library_call(lanes, instruction, function.name)
    return function.body is None


def _pairs(formals: Sequence[Formal | Operand], actuals: Sequence[Operand]) -> Iterator[tuple[object, Operand]]:
    for formal, actual in zip(formals, actuals, strict=False):
        if isinstance(formal, Group) and isinstance(actual, Group):
            yield from _pairs(formal.items, actual.items)
        else:
            yield formal, actual


class Calls:
    """The calls in progress, callers first. Lanes that make the same call share it, whenever each of them makes it."""

    def __init__(self, session: Session, root: Activation) -> None:
        self._session = session
        self._activations: dict[tuple[Activation, Block, str] | None, Activation] = {None: root}

    @property
    def activations(self) -> Iterable[Activation]:
        return self._activations.values()

    def deepest_runnable(self) -> Activation | None:
        return next((each for each in reversed(self._activations.values()) if each.is_runnable), None)

    def enter(self, caller: Activation, lanes: Lanes, block: Block) -> None:
        machine, instruction = lanes.machine, block.last
        assert instruction is not None
        target = Call.of(instruction).target
        if isinstance(target, Name):
            self._enter(caller, lanes, block, machine.module.functions[target.text])
            return
        check_size(lanes, target, 4, 8)
        bits = known(lanes, lanes[target.number], "a function pointer").view(unsigned_of(target.dtype))
        pointers = np.broadcast_to(bits, lanes.count)
        for pointer in np.unique(pointers):
            callers, name = (
                lanes.subset(np.flatnonzero(pointers == pointer)),
                machine.variables.function_at(int(pointer)),
            )
            if name is None:
                site = machine.site("call", instruction, int(callers.threads[0]))
                finding = Finding(kind=Kind.CRASH, message="call through a pointer to no function", sites=[site])
                callers.fault(np.ones(callers.count, bool), finding)
            elif machine.module.functions[name].body is None:
                raise Unsupported(f"calling {name} through a pointer is not modelled", str(instruction.place))
            else:
                self._enter(caller, callers, block, machine.module.functions[name])

    def _enter(self, caller: Activation, lanes: Lanes, block: Block, function: Function) -> None:
        assert block.last is not None
        call, place = Call.of(block.last), str(block.last.place)
        if caller.depth >= _MAX_DEPTH:
            raise Unsupported(f"calls nest more than {_MAX_DEPTH} deep", place, "Check that the recursion ends.")
        mismatch = InputError(f"this call does not match the parameters of {function.name}", place, "Check the PTX.")
        if len(call.arguments) != len(function.parameters) or len(call.results) not in (0, len(function.results)):
            raise mismatch
        if (callee := self._activations.get(key := (caller, block, function.name))) is None:
            callee = self._activations[key] = self._session.open(function)
            callee.call, callee.depth = (caller, block), caller.depth + 1
        callee.population += lanes.count
        own, inputs = callee.lanes(lanes.index), [formal for formal, _ in _pairs(function.parameters, call.arguments)]
        for formal, actual in _pairs(function.parameters + function.results, call.arguments + call.results):
            if isinstance(formal, Variable) and isinstance(actual, Symbol):
                callee.frame.regions[formal] = lanes.region(actual.variable)
            elif not isinstance(formal, Register) or not isinstance(actual, Register | Immediate):
                raise Unsupported("passing a register as a `.param`, or the reverse, is not modelled", place)
            elif isinstance(actual, Register) and actual.dtype.itemsize != formal.dtype.itemsize:
                raise mismatch
            elif formal in inputs:
                own[formal.number] = (
                    lanes[actual.number] if isinstance(actual, Register) else encode(actual, formal.dtype)
                )
        own.publish()
        callee.send(lanes.index, 0)

    def leave(self, callee: Activation, lanes: Lanes) -> None:
        assert callee.call is not None
        (caller, block), function = callee.call, callee.program.flow.function
        assert block.last is not None
        back = caller.lanes(lanes.index)
        for formal, actual in _pairs(function.results, Call.of(block.last).results):
            if isinstance(formal, Register) and isinstance(actual, Register):
                back[actual.number] = lanes[formal.number]
        back.publish()
        caller.send(lanes.index, caller.program.starts[block.successors[0]])
        callee.population -= lanes.count
        if callee.population == 0:
            self._session.close(self._activations.pop((caller, block, function.name)))
