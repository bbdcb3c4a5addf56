"""Turns the object files that XLA:CPU emits into assembly whose blocks can move.

XLA's LLVM IR is newer than a released clang can read, and its machine code is what really runs.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernvet.layout import elf
from kernvet.layout.assembly import OPPOSITE, Chunk, Routine, Unit
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import Unsupported
from kernvet.support.workers import run_tool, scratch, tools

_LINE = re.compile(
    r"^(?:Disassembly of section (.*):| *([0-9a-f]+):((?: [0-9a-f]{2})+)\s*\t(\S+)[ \t]*(.*))$", re.MULTILINE
)
# R_X86_64_64, and the 32-bit relative PC32 and PLT32: a directive, and the bytes that it takes.
_RELOCATIONS = {1: (".quad {}", 8), 2: (".long {}-.", 4), 4: (".long {}-.", 4)}
_ALIGNMENT = 16


class _Instruction(NamedTuple):
    offset: int
    end: int
    mnemonic: str
    operands: str


def lift(objects: Sequence[bytes], deadline: Deadline) -> Unit:
    with scratch.folder() as folder:
        names = [f"{number}.o" for number in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            (folder / name).write_bytes(code)
        done = run_tool([tools.find("llvm-objdump"), "-dz", *names], deadline.seconds_left, cwd=folder)
    listings = done.stdout.split("file format elf64-x86-64")[1:]
    if done.returncode or len(listings) != len(objects):
        raise Unsupported("XLA:CPU's code is not x86-64 ELF", remedy=done.stderr.strip()[-300:])
    lifted = [_Object(number, elf.Elf(code), listings[number]) for number, code in enumerate(objects)]
    routines = tuple(routine for each in lifted for routine in each.routines())
    data = "".join(line for each in lifted for line in each.data())
    return Unit("", routines, data + '.section .note.GNU-stack,"",@progbits\n')


class _Object:
    def __init__(self, number: int, file: elf.Elf, listing: str) -> None:
        self._number, self._file = number, file
        numbers = {section.name: index for index, section in enumerate(file.sections)}
        self._code: dict[int, list[_Instruction]] = {}
        for name, offset, encoding, mnemonic, operands in _LINE.findall(listing):
            if name:
                instructions = self._code[numbers[name]] = []
            else:
                start = int(offset, 16)
                instructions.append(_Instruction(start, start + len(encoding) // 3, mnemonic, operands))
        self._kept = [
            index
            for index, section in enumerate(file.sections)
            if section.flags & elf.ALLOCATED and section.data and section.name != ".eh_frame"
        ]
        self._relocations = {index: {each.offset: each for each in file.relocations(index)} for index in self._kept}
        # The places in code whose addresses are taken, as by a jump table.
        self._named = {
            (each.symbol.section, each.symbol.value + each.addend)
            for table in self._relocations.values()
            for each in table.values()
            if each.symbol.section in self._code
        }

    def routines(self) -> Iterator[Routine]:
        for symbol in self._file.symbols:
            if symbol.type == elf.FUNCTION and symbol.section and symbol.size:
                name = symbol.name if symbol.is_global else f"{symbol.name}.{self._number}"
                linkage = f'.globl "{name}"\n' if symbol.is_global else ""
                preamble = f'{linkage}.balign {_ALIGNMENT}\n.type "{name}",@function\n"{name}":\n'
                yield Routine(name, f'.section ".text.{name}","ax",@progbits', preamble, tuple(self._chunks(symbol)))

    def data(self) -> Iterator[str]:
        for index in self._kept:
            section = self._file.sections[index]
            if not section.flags & elf.EXECUTABLE:
                yield f".section .rodata\n.balign {section.alignment}\n{self._label(index, 0)}:\n"
                yield self._bytes(index, 0, len(section.data))

    def _chunks(self, function: elf.Symbol) -> Iterator[Chunk]:
        section, span = function.section, range(function.value, function.value + function.size)
        code = [step for step in self._code[section] if step.offset in span]
        entered = {self._target(section, step) for step in code} | {at for where, at in self._named if where == section}
        blocks: list[list[_Instruction]] = []
        aligned: set[int] = set()
        for previous, step in zip([None, *code], code, strict=False):
            if previous is None or step.offset in entered or previous.mnemonic.startswith(("j", "ret", "ud2")):
                blocks.append([])
            if "nop" in step.mnemonic + step.operands[:12]:
                aligned.add(step.end)
            blocks[-1].append(step)
        # Padding goes, and what it aligned is aligned again.
        starts = [block[0].offset for block in blocks]
        solid = [[step for step in block if step.end not in aligned] for block in blocks]
        kept = [number for number, block in enumerate(solid) if block or not number or starts[number] in entered]
        for block_id, number in enumerate(kept):
            following = self._label(section, starts[kept[block_id + 1]]) if block_id + 1 < len(kept) else None
            alignment = f".balign {_ALIGNMENT}\n" if starts[number] in aligned else ""
            yield self._chunk(section, block_id, starts[number], solid[number], following, alignment)

    def _chunk(
        self, section: int, block_id: int, start: int, steps: list[_Instruction], following: str | None, alignment: str
    ) -> Chunk:
        branch, jump = None, following
        last = steps[-1].mnemonic if steps else ""
        if last.startswith("j") and (target := self._target(section, steps[-1])) is not None:
            if last == "jmp":
                jump = self._label(section, target)
            elif last in OPPOSITE:
                branch = last, self._label(section, target)
            else:
                raise Unsupported(f"XLA:CPU's code has a `{last}`, which cannot be moved")
            steps = steps[:-1]
        elif last.startswith(("jmp", "ret", "ud2")):
            jump = None
        code = "".join(self._instruction(section, step) for step in steps)
        label = self._label(section, start)
        return Chunk((block_id,), label, alignment, "", code, "", branch, jump, returns=last.startswith("ret"))

    def _target(self, section: int, step: _Instruction) -> int | None:
        """Of a direct jump or call within the section."""
        if step.mnemonic.startswith(("j", "call")) and step.operands.startswith("0x"):
            return None if step.end - 4 in self._relocations[section] else int(step.operands.split()[0], 16)
        return None

    def _instruction(self, section: int, step: _Instruction) -> str:
        if (target := self._target(section, step)) is not None:
            return f"callq {self._label(section, target)}\n"
        is_relocated = any(offset in self._relocations[section] for offset in range(step.offset, step.end))
        if "(%rip)" in step.operands and not is_relocated:
            raise Unsupported("XLA:CPU's code refers to its own address, so it cannot be moved")
        return self._bytes(section, step.offset, step.end)

    def _bytes(self, section: int, start: int, end: int) -> str:
        data, relocations, lines = self._file.sections[section].data, self._relocations[section], []
        for offset in [*(offset for offset in range(start, end) if offset in relocations), end]:
            if start < offset:
                lines.append(f".byte {','.join(map(str, data[start:offset]))}\n")
            if offset < end:
                if relocations[offset].type not in _RELOCATIONS:
                    raise Unsupported(f"XLA:CPU's code has a relocation of type {relocations[offset].type}")
                directive, size = _RELOCATIONS[relocations[offset].type]
                lines.append(directive.format(self._value(relocations[offset])) + "\n")
                start = offset + size
        return "".join(lines)

    def _value(self, relocation: elf.Relocation) -> str:
        symbol, addend = relocation.symbol, relocation.addend
        if not symbol.section:
            return f'"{symbol.name}"{addend:+}'
        if symbol.section not in self._code:
            return f"{self._label(symbol.section, 0)}{symbol.value + addend:+}"
        if relocation.type != 1 and symbol.type != elf.FUNCTION:
            raise Unsupported("XLA:CPU's code has a relative reference between sections")
        within = 0 if symbol.type == elf.FUNCTION else addend
        return f"{self._label(symbol.section, symbol.value + within)}{addend - within:+}"

    def _label(self, section: int, offset: int) -> str:
        return f".L{self._number}_{section}_{offset}"
