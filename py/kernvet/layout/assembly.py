"""A program as assembly whose blocks can be put in any order, without generating its code again."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from kernvet.layout import binary, propeller
from kernvet.layout.binary import Binary
from kernvet.layout.build import clang, link
from kernvet.layout.graph import Order
from kernvet.support.deadlines import Deadline

# Gives instructions to put at the start of a block, by its function's name and its id.
Hook: TypeAlias = Callable[[str, int], str]

_PAIRS = ("e ne", "b ae", "be a", "l ge", "le g", "s ns", "p np", "o no")
OPPOSITE = {f"j{one}": f"j{two}" for pair in _PAIRS for one, two in (pair.split(), pair.split()[::-1])}
_RETURNS, _LANDING_PAD, _FALLS_THROUGH = 1, 4, 8
UNWINDING = re.compile(r"^\t\.cfi_.*\n", re.MULTILINE)
_INSTRUCTION = re.compile(r"^\t?[a-z]", re.MULTILINE)
_FIRST_UNIQUE = 1 << 20


@dataclass(frozen=True, slots=True)
class Chunk:
    """A block. Only landing pads share one, since they must stay together."""

    ids: tuple[int, ...]
    label: str
    # Directives before the label, those after it, the instructions, and what follows the final jumps.
    alignment: str
    head: str
    code: str
    tail: str = ""
    # The conditional jump and its target, and where control goes otherwise.
    branch: tuple[str, str] | None = None
    jump: str | None = None
    returns: bool = False


@dataclass(frozen=True)
class Routine:
    """`section` is the directive that opens its section, and `preamble` declares and defines its symbol."""

    name: str
    section: str
    preamble: str
    chunks: tuple[Chunk, ...]


@dataclass(frozen=True)
class Unit:
    """One file."""

    before: str
    routines: tuple[Routine, ...]
    after: str

    def text(self, order: Order | None = None, hook: Hook | None = None) -> str:
        pieces = order.by_function() if order else {}
        parts = [self.before]
        for routine in self.routines:
            wanted = [piece.blocks for piece in pieces.get(routine.name, [])]
            parts += _routine(routine, _cut(routine, wanted), hook)
        return "".join([*parts, self.after])


@dataclass(frozen=True)
class Assembly:
    """`objects` are linked in as they are."""

    name: str
    units: tuple[Unit, ...]
    objects: tuple[bytes, ...] = ()
    link_flags: tuple[str, ...] = ()

    def build(self, order: Order | None, folder: Path, deadline: Deadline) -> Binary:
        return binary.read(self.link(order, folder, deadline), deadline)

    def link(self, order: Order | None, folder: Path, deadline: Deadline, hook: Hook | None = None) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        names = [f"unit{number}" for number in range(len(self.units))]
        for name, unit in zip(names, self.units, strict=True):
            (folder / f"{name}.s").write_text(unit.text(order, hook), errors="surrogateescape")
        clang(["-Qunused-arguments", "-c", *(f"{name}.s" for name in names)], f"assemble {self.name}", deadline, folder)
        symbols = propeller.write(order, folder)[1] if order else None
        code = [folder / f"{name}.o" for name in names]
        return link(self.name, code, self.objects, self.link_flags, symbols, folder, deadline)


def _cut(routine: Routine, wanted: Sequence[Sequence[int]]) -> dict[str, list[Chunk]]:
    """The chunks of each piece, by its symbol. What no piece names is the cold part."""
    if not wanted:
        return {routine.name: list(routine.chunks)}
    chunk_of = {block: chunk for chunk in routine.chunks for block in chunk.ids}
    unplaced = {chunk.label: chunk for chunk in routine.chunks}
    pieces = {}
    for number, blocks in enumerate(wanted):
        labels = (chunk_of[block].label for block in blocks if block in chunk_of)
        chunks = [unplaced.pop(label) for label in labels if label in unplaced]
        pieces[f"{routine.name}.__part.{number}" if number else routine.name] = chunks
    pieces[f"{routine.name}.cold"] = list(unplaced.values())
    return {symbol: chunks for symbol, chunks in pieces.items() if chunks}


def _routine(routine: Routine, pieces: dict[str, list[Chunk]], hook: Hook | None) -> Iterator[str]:
    entry = routine.chunks[0].label
    address_map = [f'.section .llvm_bb_addr_map,"o?",@llvm_bb_addr_map,"{routine.name}"\n.byte 2,8\n']
    address_map.append(f".uleb128 {len(pieces)}\n")
    for number, (symbol, chunks) in enumerate(pieces.items()):
        if number:
            yield f'{routine.section},unique,{_FIRST_UNIQUE + number}\n{chunks[0].alignment}"{symbol}":\n'
            yield f'.type "{symbol}",@function\n'
        else:
            yield f"{routine.section}\n{routine.preamble}"
        address_map.append(f".quad {chunks[0].label}\n.uleb128 {sum(len(chunk.ids) for chunk in chunks)}\n")
        previous_end = chunks[0].label
        for chunk, following in zip(chunks, [*chunks[1:], None], strict=True):
            jumps, falls_through = _jumps(chunk, following.label if following else None)
            end = f"{entry}.end{chunk.ids[0]}"
            extra = hook(routine.name, chunk.ids[0]) if hook else ""
            body = f"{chunk.head}{extra}{chunk.code}{jumps}{chunk.tail}"
            if chunk.tail and not _INSTRUCTION.search(body):
                # An empty range in the unwinder's table would hide the next, which has the same address.
                body = UNWINDING.sub("", body)
            yield f"{chunk.alignment}{chunk.label}:\n{body}{end}:\n"
            flags = _RETURNS * chunk.returns + _FALLS_THROUGH * falls_through + _LANDING_PAD * (len(chunk.ids) > 1)
            address_map.append(f".uleb128 {chunk.ids[0]},{chunk.label}-{previous_end},{end}-{chunk.label},{flags}\n")
            address_map += [f".uleb128 {pad},0,0,{_LANDING_PAD}\n" for pad in chunk.ids[1:]]
            previous_end = end
        yield f'.size "{symbol}",.-"{symbol}"\n'
    yield from address_map


def _jumps(chunk: Chunk, following: str | None) -> tuple[str, bool]:
    """The fewest jumps that end it, and whether it can run into the next block."""
    branch, jump = chunk.branch, chunk.jump
    if branch and jump and branch[1] == following:
        branch, jump = (OPPOSITE[branch[0]], jump), following
    text = "{} {}\n".format(*branch) if branch else ""
    if jump is None or jump == following:
        return text, jump is not None
    return f"{text}jmp {jump}\n", False
