"""Entering and leaving functions."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.code import Code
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
from kernvet.ptx.simt.frames import Frame
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.library import run_library_call
from kernvet.ptx.sync.barriers import Party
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


def enter(lanes: Lanes, block: Block, code_of: Callable[[Function], Code]) -> list[Party]:
    machine, instruction = lanes.machine, block.last
    assert instruction is not None
    target = Call.of(instruction).target
    if isinstance(target, Name):
        return [_enter(lanes, block, code_of(machine.module.functions[target.text]))]
    assert isinstance(target, Register)
    check_size(lanes, target, 4, 8)
    bits = known(lanes, lanes[target.number], "a function pointer").view(unsigned_of(target.dtype))
    pointers = np.broadcast_to(bits, lanes.count)
    parties = []
    for pointer in np.unique(pointers):
        callers, name = lanes.subset(np.flatnonzero(pointers == pointer)), machine.variables.function_at(int(pointer))
        if name is None:
            site = machine.site("call", instruction, int(callers.threads[0]))
            finding = Finding(kind=Kind.CRASH, message="call through a pointer to no function", sites=[site])
            machine.fault(callers, np.ones(callers.count, bool), finding)
        elif machine.module.functions[name].body is None:
            raise Unsupported(f"calling {name} through a pointer is not modelled", str(instruction.place))
        else:
            parties.append(_enter(callers, block, code_of(machine.module.functions[name])))
    return parties


def _pairs(formals: Sequence[Formal | Operand], actuals: Sequence[Operand]) -> Iterator[tuple[object, Operand]]:
    for formal, actual in zip(formals, actuals, strict=False):
        if isinstance(formal, Group) and isinstance(actual, Group):
            yield from _pairs(formal.items, actual.items)
        else:
            yield formal, actual


def _enter(lanes: Lanes, block: Block, code: Code) -> Party:
    machine, caller, function, instruction = lanes.machine, lanes.frame, code.flow.function, block.last
    assert instruction is not None
    call, place = Call.of(instruction), str(instruction.place)
    if len(caller.position) >= 2 * _MAX_DEPTH:
        raise Unsupported(f"calls nest more than {_MAX_DEPTH} deep", place, "Check that the recursion ends.")
    mismatch = InputError(f"this call does not match the parameters of {function.name}", place, "Check the PTX.")
    if len(call.arguments) != len(function.parameters) or len(call.results) not in (0, len(function.results)):
        raise mismatch
    if (block.rank, function.name) not in caller.callees:
        position = (*caller.position, block.rank, machine.variables.function_address(function.name))
        caller.callees[block.rank, function.name] = Frame(code, position, caller, block).open(machine)
    frame = caller.callees[block.rank, function.name]
    frame.population += lanes.count
    own = frame.registers.with_lanes(lanes.index)
    inputs = [formal for formal, _ in _pairs(function.parameters, call.arguments)]
    for formal, actual in _pairs(function.parameters + function.results, call.arguments + call.results):
        if isinstance(formal, Variable) and isinstance(actual, Symbol):
            frame.regions[formal] = caller.region(actual.variable)
        elif not isinstance(formal, Register) or not isinstance(actual, Register | Immediate):
            raise Unsupported("passing a register as a `.param`, or the reverse, is not modelled", place)
        elif isinstance(actual, Register) and actual.dtype.itemsize != formal.dtype.itemsize:
            raise mismatch
        elif formal in inputs:
            own[formal.number] = lanes[actual.number] if isinstance(actual, Register) else encode(actual, formal.dtype)
    if own is not frame.registers:
        own.publish()
    return Party(frame, code.flow.entry, lanes.index)


def leave(lanes: Lanes) -> Party:
    frame = lanes.frame
    caller, block, function = frame.caller, frame.call, frame.code.flow.function
    assert caller is not None and block is not None and block.last is not None
    back = caller.registers.with_lanes(lanes.index)
    for formal, actual in _pairs(function.results, Call.of(block.last).results):
        if isinstance(formal, Register) and isinstance(actual, Register):
            back[actual.number] = lanes[formal.number]
    if back is not caller.registers:
        back.publish()
    frame.population -= lanes.count
    if frame.population == 0:
        del caller.callees[block.rank, function.name]
        frame.close()
    return Party(caller, block.successors[0], lanes.index)
