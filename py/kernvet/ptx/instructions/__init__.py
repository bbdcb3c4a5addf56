"""The meaning of each instruction, written once for all value domains."""

import numpy as np

from kernvet.ptx.cfg.flow import Flow
from kernvet.ptx.instructions import (  # noqa: F401 (importing a family registers it)
    atomics,
    bits,
    comparisons,
    conversions,
    copies,
    floating,
    integer,
    matrix,
    mbarriers,
    moves,
    synchronization,
    video,
    warp,
)
from kernvet.ptx.instructions.decoder import DECODERS, Decoder, Step, predicate
from kernvet.ptx.parse.syntax import Instruction, Module, Negated, Register
from kernvet.ptx.simt.forks import both_ways
from kernvet.ptx.simt.indirection import with_any_address
from kernvet.ptx.simt.lanes import Lanes
from kernvet.support.errors import Unsupported
from kernvet.values.domain import Abstract, Domain
from kernvet.values.terms import Terms

_CONTROL = frozenset({"bra", "brx", "call", "exit", "ret", "trap"})


def check_opcodes(module: Module, entry: str) -> None:
    for instruction in module.inventory(entry).opcodes.values():
        if instruction.opcode not in DECODERS and instruction.opcode not in _CONTROL:
            raise Unsupported(f"the instruction `{instruction.name}` is not modelled", str(instruction.place))


def decode(instruction: Instruction, flow: Flow, domain: Domain) -> Step:
    decoder = Decoder(instruction, flow, domain)
    try:
        step = DECODERS[instruction.opcode](decoder)
        decoder.finish()
    except Unsupported as error:
        if instruction.guard is None:
            raise
        step = _refusal(error)
    if isinstance(domain, Terms):
        step = with_any_address(step, instruction, domain)
    return step if instruction.guard is None else _guarded(step, instruction.guard)


def _refusal(error: Unsupported) -> Step:
    def step(lanes: Lanes) -> None:
        raise error

    return step


def _guarded(step: Step, guard: Register | Negated) -> Step:
    def run(lanes: Lanes) -> bool:
        step(lanes)
        return True

    def guarded(lanes: Lanes) -> None:
        condition = predicate(lanes, guard)
        if isinstance(condition, Abstract):
            both_ways(lanes, condition, run, lambda lanes: True)
        elif (count := np.count_nonzero(condition)) == len(condition):
            step(lanes)
        elif count:
            some = lanes.subset(np.flatnonzero(condition))
            step(some)
            some.publish()

    return guarded
