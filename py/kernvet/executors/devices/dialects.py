"""Rewrites the optimised HLO of XLA:GPU and XLA:TPU into the plain HLO that kernvet reads, with the same meaning."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernvet import hlo
from kernvet.executors import targets
from kernvet.executors.devices import libraries

_LINE = re.compile(r"(\s*(?:ROOT )?)(%[\w.-]+) = (.*?) ([a-z][\w-]*)\(((?:(?:/\*.*?\*/)?%[\w.#-]+(?:, )?)*)\)(.*)")
_DEFINITION = re.compile(r"\s*(?:ROOT )?(%[\w.-]+) = (\S+)")
_NAME = re.compile(r"%[\w.#-]+")
_FLOAT = re.compile(r"(bf16|f32)\[")
_MAY_MIX_TYPES = frozenset(
    {
        *("bitcast", "bitcast-convert", "call", "conditional", "convert", "convolution", "custom-call", "dot"),
        *("fusion", "get-tuple-element", "opt-barrier", "tuple", "while"),
    }
)
_IDENTITIES = ("AssumeGatherIndicesInBound", "GatherScatterIndicesBitpacked")


class _Line(NamedTuple):
    lead: str
    name: str
    shape: str
    opcode: str
    operands: str
    attributes: str

    def __str__(self) -> str:
        return f"{self.lead}{self.name} = {self.shape} {self.opcode}({self.operands}){self.attributes}"


def as_plain_hlo(text: str, name: str) -> str:
    """`text` is as the compiler of the target in force printed it."""
    if targets.current().device == "tpu":
        return "\n".join(_from_tpu(text.split("\n")))
    return libraries.expanded(text, hlo.parse(text, name)) if '"__cu' in text else text


def _from_tpu(lines: list[str]) -> Iterator[str]:
    shapes: dict[str, str] = {}
    started: dict[str, _Line] = {}
    for text in lines:
        if definition := _DEFINITION.match(text):
            shapes[definition[1]] = definition[2]
        if not (match := _LINE.fullmatch(text)):
            yield text
            continue
        line = _Line(*match.groups())
        if line.opcode.endswith("-start"):
            started[line.name] = line
        elif line.opcode in ("copy-done", "slice-done") and (start := started.get(line.operands)):
            attributes = start.attributes if line.opcode == "slice-done" else ""
            line = line._replace(
                opcode=line.opcode.removesuffix("-done"), operands=start.operands, attributes=attributes
            )
        elif line.opcode == "custom-call" and any(f'"{target}"' in line.attributes for target in _IDENTITIES):
            line = line._replace(opcode="copy", attributes="")
        elif line.opcode == "custom-call" and '"AllocateBuffer"' in line.attributes and not line.shape.startswith("("):
            # Its contents are undefined, so they get a value that shows wherever it is used.
            element = line.shape.partition("[")[0]
            poison = (
                "nan" if element[0] in "fb" else "true" if element == "pred" else "7" if element[1:] == "4" else "123"
            )
            yield f"  {line.name}.poison = {element}[] constant({poison})"
            line = line._replace(opcode="broadcast", operands=f"{line.name}.poison", attributes=", dimensions={}")
        yield from map(str, _in_one_type(line, shapes))


def _in_one_type(line: _Line, shapes: dict[str, str]) -> Iterator[_Line]:
    """A TPU's instructions may mix bf16 with f32. They compute in f32, and round their result."""
    operands = _NAME.findall(line.operands)
    types = set(_FLOAT.findall(" ".join([line.shape, *(shapes.get(operand, "") for operand in operands)])))
    if line.opcode in _MAY_MIX_TYPES or len(types) < 2:
        yield line
        return
    for position, operand in enumerate(operands):
        if shapes.get(operand, "").startswith("bf16["):
            operands[position] = f"{line.name}.operand{position}"
            yield _Line("  ", operands[position], _widened(shapes[operand]), "convert", operand, "")
    line = line._replace(operands=", ".join(operands))
    if line.shape.startswith("bf16["):
        yield line._replace(lead="  ", name=f"{line.name}.wide", shape=_widened(line.shape))
        line = line._replace(opcode="convert", operands=f"{line.name}.wide", attributes="")
    elif "bf16[" in line.shape:
        yield line._replace(lead="  ", name=f"{line.name}.wide", shape=line.shape.replace("bf16[", "f32["))
        names = []
        for index, part in enumerate(re.findall(r"\w+\[.*?\]", line.shape)):
            name, wide = f"{line.name}.part{index}", part.replace("bf16[", "f32[")
            yield _Line("  ", f"{name}.wide", wide, "get-tuple-element", f"{line.name}.wide", f", index={index}")
            yield _Line("  ", name, part, "convert", f"{name}.wide", "")
            names.append(name)
        line = line._replace(opcode="tuple", operands=", ".join(names), attributes="")
    yield line


def _widened(shape: str) -> str:
    return "f32" + shape.removeprefix("bf16").partition("{")[0]
