"""Reads the assembly that clang writes with a section for each block."""

import codecs
import dataclasses
import re
from pathlib import Path

from kernvet.layout.assembly import OPPOSITE, UNWINDING, Assembly, Chunk, Routine, Unit
from kernvet.layout.build import Target
from kernvet.support.deadlines import Deadline
from kernvet.support.workers import run_tool, tools

_STRING_OR_PART = re.compile(r"\t\.asci[iz].*|(?<![\w$.])(?=[\w$.]+\.(?:__part\.\d+|eh)(?![\w$.]))")
_SECTION = re.compile(r"^(?=\t\.(?:section\t|text$|data$|bss$))", re.MULTILINE)
_UNIQUE = re.compile(r",unique,\d+")
_CODE = re.compile(
    r"(?P<before>.*?)^(?P<label>[\w$.]+):[^\n]*\n"
    r"(?P<head>(?:(?:\.Lfunc_begin\d+:|\.L[\w$.]+\$local:|\t\.cfi_|\t\.type|[ \t]*#)[^\n]*\n)*)"
    r"(?P<code>.*)^(?P<tail>\.LBB_END\d+_\d+:\n(?:\t\.(?:size|cfi_endproc)[^\n]*\n)*)(?P<after>.*)",
    re.MULTILINE | re.DOTALL,
)
_LAST_JUMP = re.compile(r"\t(j\w+)\t(\.L[\w$.]+)[^\n]*\n")
_ALIGNMENT = re.compile(r"^\t\.p2align.*\n", re.MULTILINE)
_SIZE = re.compile(r"^\t\.size.*\n", re.MULTILINE)
_BLOCK_ID = re.compile(r'\t\.(?:byte\t(\d+)|asci[iz]\t"(.*)")\s*# BB id')


def assembly_of(target: Target, folder: Path, deadline: Deadline) -> Assembly:
    """Its builds have the target's instructions, and take a fraction of the time."""
    if "-g" in target.backend_flags:
        strip = [str(tools.find("opt")), "--strip-debug", "-o", "-"]
        stripped = (run_tool(strip, deadline.seconds_left, input=each, text=False).stdout for each in target.modules)
        target = dataclasses.replace(target, modules=tuple(stripped))
    modules = target.generate(
        ["-S", "-fverbose-asm", "-fbasic-block-sections=all", *target.ordering_flags], folder, deadline
    )
    texts = [path.with_suffix(".s").read_text(errors="surrogateescape") for path in modules]
    if not any(".cfi_personality" in text for text in texts) and not any("g++" in flag for flag in target.link_flags):
        texts = [UNWINDING.sub("", text) for text in texts]
    return Assembly(target.name, tuple(map(_unit, texts)), target.objects, target.link_flags)


def _unit(text: str) -> Unit:
    # A symbol for each block would make each a function to callgrind.
    start, *sections = _SECTION.split(_STRING_OR_PART.sub(lambda match: match[0] or ".L", text))
    routines, others, code = [], [], list[tuple[str, re.Match[str]]]()
    for section in sections:
        directive, _, body = section.partition("\n")
        if "@llvm_bb_addr_map" in directive:
            ids = [_number(*each) for each in _BLOCK_ID.findall(body)]
            if code:
                routines.append(_routine(code, ids))
            code = []
        elif "\n.LBB_END" in body and (match := _CODE.fullmatch(body)):
            code.append((directive, match))
            others += [f"{directive}\n{match['after']}"] if match["after"].strip() else []
        else:
            others.append(section)
    return Unit(start, tuple(routines), "".join(others))


def _number(byte: str, string: str) -> int:
    digits = codecs.decode(string, "unicode_escape")
    return int(byte) if byte else sum((ord(digit) & 0x7F) << 7 * place for place, digit in enumerate(digits))


def _routine(code: list[tuple[str, re.Match[str]]], ids: list[int]) -> Routine:
    directive, first = code[0]
    name = first["label"]
    labels = {match["label"] for _, match in code}
    chunks = []
    for _, match in code:
        count = 1 + match["code"].count("\n.LBB_END") + match["code"].startswith(".LBB_END")
        own, ids = tuple(ids[:count]), ids[count:]
        chunks.append(_chunk(match, own, labels, f".L{name}.entry" if match is first else ""))
    return Routine(name, _UNIQUE.sub("", directive), f"{first['before']}{name}:\n", tuple(chunks))


def _chunk(match: re.Match[str], ids: tuple[int, ...], labels: set[str], entry: str) -> Chunk:
    code, jumps = match["code"], list[tuple[str, str]]()
    for allowed in (("jmp",), OPPOSITE):
        start = code.rfind("\n", 0, -1) + 1
        last = _LAST_JUMP.fullmatch(code, start)
        if last is None or last[1] not in allowed or last[2] not in labels:
            break
        code = code[:start]
        jumps.append((last[1], last[2]))
    return Chunk(
        ids=ids,
        label=entry or match["label"],
        alignment="" if entry else "".join(_ALIGNMENT.findall(match["before"])),
        head=match["head"],
        code=code,
        tail=_SIZE.sub("", match["tail"]),
        branch=jumps[1] if jumps[1:] else None,
        jump=jumps[0][1] if jumps else None,
        returns="\tretq" in code,
    )
