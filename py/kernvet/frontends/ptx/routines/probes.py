"""Cuts steps out of a function into a kernel of their own, and runs it on samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernvet import ptx
from kernvet.frontends.ptx.routines.dataflow import Operation, Value, steps_behind
from kernvet.ptx.cfg.flow import Block, results, sources
from kernvet.ptx.parse.syntax import (
    Address,
    Group,
    Immediate,
    Instruction,
    Negated,
    Operand,
    Register,
    Symbol,
    Variable,
)
from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case, Role
from kernvet.spec.dtypes import PRED, U64, Array
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import KernvetError
from kernvet.values.exact import EXACT

THREADS = 256
_SECONDS = 30.0
_PROLOGUE = """
ld.param.u64 %from, [from]; ld.param.u64 %to, [to];
mov.u32 %i, %ctaid.x; mov.u32 %j, %tid.x; mad.lo.u32 %i, %i, {threads}, %j;
mad.wide.u32 %from, %i, {taken}, %from; mad.wide.u32 %to, %i, {given}, %to;"""


class Probe(NamedTuple):
    """The same text stands for the same code, whatever its registers were called."""

    text: str
    outputs: int
    tests: int

    def run(self, inputs: Sequence[Array]) -> tuple[list[Array], int] | None:
        """Each output's bits, and how many tests went only one way. None if the code does not stand alone."""
        count = -(-len(inputs[0]) // THREADS) * THREADS
        bits = np.stack([np.resize(each.view(dtypes.unsigned_of(each.dtype)), count) for each in inputs], 1).astype(U64)
        buffers = (
            Buffer("from", Role.IN, U64, bits.shape),
            Buffer("to", Role.OUT, U64, (count, self.outputs + self.tests)),
        )
        case = Case("", buffers, grid=(count // THREADS, 1, 1), block=(THREADS, 1, 1))
        try:
            module = ptx.parse(self.text, "probe")
            outcome = ptx.launch(module, "probe", case, {"from": bits}, EXACT, Deadline.after(_SECONDS))
        except KernvetError:
            return None
        if outcome.faults:
            return None
        columns = np.asarray(outcome.outputs["to"])[: len(inputs[0])].T
        return list(columns[: self.outputs]), int((np.bitwise_or.reduce(columns[self.outputs :], 1) != 3).sum())


def _type(register: Register) -> str:
    return "pred" if register.dtype == PRED else f"b{8 * register.dtype.itemsize}"


def _number(immediate: Immediate) -> str:
    if isinstance(immediate.value, int):
        return str(immediate.value)
    array = np.array(immediate.value)
    bits = int(array.view(dtypes.unsigned_of(array.dtype)))
    return f"0f{bits:08X}" if array.dtype.itemsize == 4 else f"0d{bits:016X}"


class _Writer:
    def __init__(self, watches_tests: bool) -> None:
        self.lines: list[str] = []
        self.tests: list[str] = []
        self._watches_tests = watches_tests
        self._registers: dict[object, tuple[str, str]] = {}
        self._variables: dict[Variable, str] = {}
        self._labels: dict[tuple[Operation, Block], str] = {}

    def register(self, key: object, kind: str) -> str:
        return self._registers.setdefault(key, (f"%v{len(self._registers)}", kind))[0]

    def value(self, value: Value) -> str:
        return self.register(value, _type(value.register))

    def step(self, step: Operation) -> None:
        """Each step has registers of its own."""
        for register, value in step.inputs.items():
            self.lines.append(f"mov.{_type(register)} {self._operand(step, register)}, {self.value(value)};")
        varying = _varying(step)
        if step.instruction:
            self._instruction(step, step.instruction, varying)
        elif step.fork:
            self._jump(step, step.fork)
            for block in step.arms:
                self.lines.append(f"{self._label(step, block)}:")
                for instruction in block.body:
                    self._instruction(step, instruction, varying)
                self._jump(step, block)
            self.lines.append(f"{self._label(step, step.block)}:")

    def text(self) -> str:
        registers = [f".reg .{kind} {name};" for name, kind in self._registers.values()]
        declared = {
            is_local: [self._declare(each) for each in self._variables if (each.space == "local") == is_local]
            for is_local in (False, True)
        }
        head = [".version 8.0", ".target sm_90", ".address_size 64", *declared[False]]
        head += [".entry probe(.param .u64 from, .param .u64 to) {", ".reg .b64 %from, %to, %x; .reg .b32 %i, %j;"]
        return "\n".join([*head, *declared[True], *registers, *self.lines, "ret;", "}"])

    def _declare(self, variable: Variable) -> str:
        size = variable.dtype.itemsize
        text = f".{variable.space} .align {variable.align} .b{8 * size} {self._variables[variable]}"
        numbers = [_number(each) if isinstance(each, Immediate) else "?" for each in variable.initial or ()]
        return f"{text}[{(variable.size or 0) // size}]" + (f" = {{{', '.join(numbers)}}};" if numbers else ";")

    def _label(self, step: Operation, block: Block) -> str:
        return self._labels.setdefault((step, block), f"L{len(self._labels)}")

    def _jump(self, step: Operation, block: Block) -> None:
        if block.condition:
            self.lines.append(f"@{self._operand(step, block.condition)} bra {self._label(step, block.successors[0])};")
        self.lines.append(f"bra {self._label(step, block.successors[-1])};")

    def _instruction(self, step: Operation, instruction: Instruction, varying: int) -> None:
        guard = f"@{self._operand(step, instruction.guard)} " if instruction.guard else ""
        operands = [self._operand(step, operand) for operand in instruction.operands]
        self.lines.append(f"{guard}{instruction.name} {', '.join(operands)};")
        result = instruction.operands[0]
        is_test = isinstance(result, Register) and result.dtype == PRED and instruction.opcode != "mov"
        if self._watches_tests and is_test and sources(instruction) & varying:
            self.tests.append(seen := self.register(("seen", len(self.tests)), "b64"))
            self.lines.append(f"selp.b64 %x, 1, 2, {operands[0]}; or.b64 {seen}, {seen}, %x;")

    def _operand(self, step: Operation, operand: Operand) -> str:
        match operand:
            case Register():
                return self.value(Value(step, operand))
            case Immediate():
                return _number(operand)
            case Negated(register):
                return "!" + self._operand(step, register)
            case Symbol(variable, offset):
                name = self._variables.setdefault(variable, f"variable{len(self._variables)}")
                return f"{name}+{offset}" if offset else name
            case Address(base, offset):
                return f"[{self._operand(step, base)}+{offset}]"
            case Group(items):
                return "{" + ", ".join(self._operand(step, item) for item in items) + "}"
        return "_"


def _varying(step: Operation) -> int:
    """The registers that may depend on the inputs."""
    bits = sum(1 << register.number for register, value in step.inputs.items() if not value.step.is_constant)
    effects = [(each.opcode == "ld", sources(each), results(each)) for each in step.instructions] if step.arms else []
    while more := [written for loads, read, written in effects if (loads or read & bits) and written & ~bits]:
        for written in more:
            bits |= written
    return bits


def probe(inputs: Sequence[Value], outputs: Sequence[Value], watches_tests: bool = False) -> Probe:
    writer = _Writer(watches_tests)
    for slot, value in enumerate(inputs):
        writer.lines.append(f"ld.global.{_type(value.register)} {writer.value(value)}, [%from+{8 * slot}];")
    for step in steps_behind(outputs, inputs):
        writer.step(step)
    for slot, value in enumerate(outputs):
        kind, name = _type(value.register), writer.value(value)
        widen = f"selp.b64 %x, 1, 0, {name};" if kind == "pred" else f"cvt.u64.u{kind[1:]} %x, {name};"
        writer.lines.append(f"{widen} st.global.b64 [%to+{8 * slot}], %x;")
    writer.lines += [f"st.global.b64 [%to+{8 * slot}], {seen};" for slot, seen in enumerate(writer.tests, len(outputs))]
    prologue = _PROLOGUE.format(threads=THREADS, taken=8 * len(inputs), given=8 * (len(outputs) + len(writer.tests)))
    writer.lines[:0] = [prologue, *(f"mov.b64 {seen}, 0;" for seen in writer.tests)]
    return Probe(writer.text(), len(outputs), len(writer.tests))
