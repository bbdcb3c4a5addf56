"""Propeller's two profile files: clusters of blocks for the compiler, and an order of symbols for the linker."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from kernvet.layout.graph import LINE_BYTES, Order, Piece
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.text import read_source

CLUSTERS = "cc_profile.txt"
SYMBOLS = "ld_profile.txt"
SPACERS = "spacers.s"
MOST_GAP = 4096
_COLD = ".cold"
_PART = ".__part."
# Two kinds of line in the symbol order are kernvet's own. Linkers pass over them, unless they are given SPACERS too.
_GAP = re.compile(r"kernvet\.gap\.\d+\.(\d{1,4})")
_STUB = re.compile(r"([\w$.]+)@plt", re.ASCII)
_FORMAT = "A cluster file has `v1`, then for each function `f NAME` and a line such as `c0 2 1` for each piece."
_LIST_ONCE = "List it once. If static functions share the name, profile a build with -funique-internal-linkage-names."


@dataclass
class _Function:
    place: str
    names: list[str]
    clusters: list[tuple[int, ...]]


def write(order: Order, folder: Path) -> tuple[Path, Path]:
    clusters = ["v1"]
    symbol_of: dict[Piece, str] = {}
    for name, pieces in order.by_function().items():
        clusters.append(f"f {name}")
        for number, piece in enumerate(pieces):
            clusters.append("c" + " ".join(map(str, piece.blocks)))
            symbol_of[piece] = _symbol(name, number, piece.blocks)
    symbols = []
    for number, piece in enumerate(order.pieces):
        symbols += [*([] if piece.gap is None else [f"kernvet.gap.{number}.{piece.gap}"]), symbol_of[piece]]
    symbols += [*(name + _COLD for name in order.cold), *(f"{name}@plt" for name in order.imports)]
    for file, lines in ((CLUSTERS, clusters), (SYMBOLS, symbols)):
        write_atomically(folder / file, "".join(line + "\n" for line in lines).encode())
    return folder / CLUSTERS, folder / SYMBOLS


def spacers(symbols: Path) -> str:
    """Assembly that makes the gaps of a symbol order. Linked first, it also orders the PLT, by first mention."""
    lines = []
    for _, symbol in _lines(symbols):
        if gap := _GAP.fullmatch(symbol):
            lines += [f'.section .text.{symbol},"axR",@progbits', f".balign {LINE_BYTES}"]
            lines.append(f"{symbol}: .fill {int(gap[1]) * LINE_BYTES},1,0xcc")
        elif stub := _STUB.fullmatch(symbol):
            lines.append(f'.globl "{stub[1]}"')
    return "".join(line + "\n" for line in [*lines, '.section .note.GNU-stack,"",@progbits']) if lines else ""


def read(clusters: Path, symbols: Path) -> Order:
    """Reads versions 0 and 1. Pieces that the symbol order leaves out come last."""
    pieces: dict[str, Piece] = {}
    first_names: dict[str, str] = {}
    clusters_of: dict[str, list[tuple[int, ...]]] = {}
    for function in _read_clusters(clusters):
        name = function.names[0]
        if clusters_of.setdefault(name, function.clusters) != function.clusters:
            raise InputError(f"{name} is listed again, with other clusters", function.place, _LIST_ONCE)
        first_names |= dict.fromkeys(function.names, name)
        for number, blocks in enumerate(function.clusters):
            pieces[_symbol(name, number, blocks)] = Piece(name, blocks)
    lines = [line for _, line in _lines(symbols)]
    listed = [_by_first_name(line, first_names) for line in lines]
    gaps = {symbol: int(gap[1]) for line, symbol in pairwise(listed) if (gap := _GAP.fullmatch(line))}
    ordered = dict.fromkeys([*(symbol for symbol in listed if symbol in pieces), *pieces])
    cold = (line.removesuffix(_COLD) for line in lines if line.endswith(_COLD))
    return Order(
        pieces=tuple(replace(pieces[symbol], gap=gaps.get(symbol)) for symbol in ordered),
        cold=tuple(dict.fromkeys(first_names[name] for name in cold if name in first_names)),
        imports=tuple(stub[1] for stub in map(_STUB.fullmatch, lines) if stub),
    )


def _by_first_name(symbol: str, first_names: dict[str, str]) -> str:
    """The symbol order may call a function, or a part of it, by any of its aliases."""
    if symbol in first_names:
        return first_names[symbol]
    alias, mark, number = symbol.rpartition(_PART)
    return first_names.get(alias, alias) + mark + number


def _symbol(function: str, number: int, blocks: tuple[int, ...]) -> str:
    return function if 0 in blocks else f"{function}{_PART}{number}"


def _lines(path: Path) -> list[tuple[str, str]]:
    """Each line that is neither blank nor a comment, after its place."""
    lines = enumerate((line.strip() for line in read_source(path).splitlines()), 1)
    return [(f"{path}:{number}", line) for number, line in lines if line and not line.startswith("#")]


def _read_clusters(path: Path) -> list[_Function]:
    lines = _lines(path)
    if lines and re.fullmatch(r"v\d+", lines[0][1]):
        place, version = lines.pop(0)
        if version != "v1":
            raise InputError(f"this is a {version} cluster file, and kernvet reads up to v1", place, _FORMAT)
    else:
        lines = [(place, _upgraded(place, line)) for place, line in lines]
    functions: list[_Function] = []
    placed: set[int] = set()
    for place, line in lines:
        letter, words = line[0], line[1:].split()
        if letter == "f" and words:
            functions.append(_Function(place, words, []))
            placed = set()
        elif letter == "c" and functions and words and all(word.isdecimal() and len(word) < 20 for word in words):
            blocks = tuple(map(int, words))
            if len(set(blocks) - placed) < len(blocks):
                raise InputError(f"a block of {functions[-1].names[0]} is placed twice", place, _FORMAT)
            placed.update(blocks)
            functions[-1].clusters.append(blocks)
        elif letter == "p":
            raise InputError("cloned paths are not supported", place, "Make the profile without path cloning.")
        elif letter not in "mgh":  # a module's name, edge counts and block hashes have no bearing on the order
            raise InputError(f"cannot read `{line[:60]}`", place, _FORMAT)
    return functions


def _upgraded(place: str, line: str) -> str:
    """Version 0 has `!name/alias M=module` and `!!0 2 1`."""
    if line.startswith("!!"):
        return "c" + line[2:]
    if line.startswith("!"):
        return "f " + line[1:].partition(" ")[0].replace("/", " ")
    raise InputError(f"cannot read `{line[:60]}`", place, _FORMAT)
