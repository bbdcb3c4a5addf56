"""The meaning of each instruction, written once for all value domains and for the compiled loop."""

from typing import cast

import numpy as np

from kernvet.ptx.cfg.analyses import Analyses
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
    remote,
    synchronization,
    textures,
    video,
    warp,
)
from kernvet.ptx.instructions.decoder import DECODERS, PURE, Decoder, Lowered, Step, do_nothing, predicate
from kernvet.ptx.instructions.matrix.wgmma import after_products
from kernvet.ptx.loop.traces import Trace
from kernvet.ptx.parse.syntax import Instruction, Module, Negated, Register
from kernvet.ptx.simt.forks import both_ways
from kernvet.ptx.simt.indirection import with_any_address
from kernvet.ptx.simt.lanes import Lanes
from kernvet.support.errors import InputError, Unsupported
from kernvet.values.domain import Abstract, Domain, Value
from kernvet.values.terms import Terms

_CONTROL = frozenset({"bra", "brx", "call", "exit", "ret", "trap"})


def check_opcodes(module: Module, entry: str) -> None:
    for instruction in module.inventory(entry).opcodes.values():
        if instruction.opcode not in DECODERS and instruction.opcode not in _CONTROL:
            raise Unsupported(f"the instruction `{instruction.name}` is not modelled", str(instruction.place))


def _key(instruction: Instruction, analyses: Analyses) -> str:
    if instruction.opcode in ("st", "red") and "async" in instruction.modifiers:
        return f"{instruction.opcode}.async"
    return (
        remote.TO_EVEN_BLOCK if analyses.works_in_pairs and remote.clears_peer_bit(instruction) else instruction.opcode
    )


def _decode(instruction: Instruction, analyses: Analyses, domain: Domain) -> Step:
    decoder = Decoder(instruction, analyses, domain)
    step = DECODERS[_key(instruction, analyses)](decoder)
    decoder.finish()
    return step


def decode(instruction: Instruction, analyses: Analyses, domain: Domain) -> Step:
    try:
        step = _decode(instruction, analyses, domain)
    except Unsupported as error:
        if instruction.guard is None:
            raise
        step = _refusal(error)
    if products := analyses.early_uses.get(instruction):
        step = after_products(step, instruction, products)
    if isinstance(domain, Terms):
        step = with_any_address(step, instruction, domain)
    return step if instruction.guard is None else _guarded(step, instruction.guard)


class _TracedRegisters(dict[int, Value]):
    def __init__(self, trace: Trace, registers: list[Register]) -> None:
        self._trace, self._registers = trace, registers

    def __missing__(self, number: int) -> Value:
        return self._trace.value(self._registers[number].dtype, number)


def lower(instruction: Instruction, analyses: Analyses, trace: Trace) -> dict[int, Value] | None:
    """Runs it on the trace, and returns the registers that it sets. If it cannot, Python will run it or say why not."""
    registers = _TracedRegisters(trace, analyses.flow.function.registers)
    try:
        step = _decode(instruction, analyses, trace)
        if isinstance(step, Lowered):
            step.lower(trace, cast(Lanes, registers))
        elif _key(instruction, analyses) in PURE:
            step(cast(Lanes, registers))
        elif step is not do_nothing:
            return None
    except (Unsupported, InputError):
        return None
    return registers


def _refusal(error: Unsupported) -> Step:
    def step(lanes: Lanes) -> None:
        raise error

    return step


def _guarded(step: Step, guard: Register | Negated) -> Step:
    def run(lanes: Lanes) -> bool:
        step(lanes)
        return True

    def guarded(lanes: Lanes) -> None:
        condition = predicate(lanes.machine.domain, lanes, guard)
        if isinstance(condition, Abstract):
            both_ways(lanes, condition, run, lambda lanes: True)
        elif (count := np.count_nonzero(condition)) == len(condition):
            step(lanes)
        elif count:
            some = lanes.subset(np.flatnonzero(condition))
            step(some)
            some.publish()

    return guarded
