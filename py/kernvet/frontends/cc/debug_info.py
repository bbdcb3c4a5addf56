"""Reads a function's C types out of the debug metadata in LLVM IR."""

import dataclasses
import re

from kernvet.frontends.cc.signature import CType, Signature, Sort
from kernvet.frontends.sources import number_of

_NODE = re.compile(r"^(!\d+) = (?:distinct )?!(\w*)[({](.*)[)}]$", re.MULTILINE)
_FIELD = re.compile(r'\b(\w+): ("[^"]*"|[^,]+)')
_DEFINITION = re.compile(r'^define [^@]*@("[^"]+"|[\w$.]+)\((.*)\).* !dbg (!\d+)', re.MULTILINE)
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_VOID = CType(Sort.OTHER, 0, "void")
_MOST_FIELDS = 4096


class _Metadata:
    def __init__(self, ir: str) -> None:
        self._nodes = {name: (kind, body) for name, kind, body in _NODE.findall(ir)}

    def fields(self, name: str) -> dict[str, str]:
        kind, body = self._nodes[name]
        return {"kind": kind} | {key: value.strip('"') for key, value in _FIELD.findall(body)}

    def items(self, name: str | None) -> list[str]:
        return self._nodes[name][1].replace(",", " ").split() if name else []

    def user_file(self, scope: str) -> int | None:
        file = self.fields(scope).get("file")
        return number_of(self.fields(file)["filename"]) if file else None

    def type(self, name: str, with_fields: bool = True) -> CType:
        if name == "null":
            return _VOID
        node = self.fields(name)
        tag, size, spelling = node.get("tag", ""), int(node.get("size", 0)) // 8, node.get("name", "")
        if node["kind"] == "DIBasicType":
            encoding = node.get("encoding", "")
            sort = Sort.FLOAT if encoding == "DW_ATE_float" else Sort.INTEGER
            return CType(Sort.OTHER if size > 8 or "complex" in encoding else sort, size, spelling)
        if tag in _POINTERS:
            pointee = self.type(node["baseType"], with_fields=False)
            return CType(Sort.POINTER, 8, f"{pointee.spelling} *", pointee=pointee)
        if tag == "DW_TAG_enumeration_type":
            return CType(Sort.INTEGER, size, spelling or "enum")
        if tag in ("DW_TAG_structure_type", "DW_TAG_class_type") and "PassByReference" not in node.get("flags", ""):
            return CType(Sort.STRUCT, size, spelling or "struct", fields=self._members(node) if with_fields else ())
        if node["kind"] != "DIDerivedType":
            return CType(Sort.OTHER, size, spelling or tag.removeprefix("DW_TAG_").removesuffix("_type") or "function")
        base = self.type(node.get("baseType", "null"), with_fields)
        if tag == "DW_TAG_const_type":
            spelling = base.spelling if base.sort is Sort.POINTER else f"const {base.spelling}"
            return dataclasses.replace(base, spelling=spelling, is_const=True)
        return dataclasses.replace(base, spelling=spelling) if tag == "DW_TAG_typedef" else base

    def _members(self, struct: dict[str, str]) -> tuple[tuple[int, CType], ...]:
        slots: list[tuple[int, CType]] = []
        for member in map(self.fields, self.items(struct.get("elements"))):
            flags = member.get("flags", "")
            if member.get("tag") not in ("DW_TAG_member", "DW_TAG_inheritance") or "StaticMember" in flags:
                continue
            start = int(member.get("offset", 0)) // 8
            if "BitField" in flags:
                slots.append((start, CType(Sort.OTHER, 0, "a bit field")))
            else:
                slots += [(start + offset, slot) for offset, slot in self._flattened(member["baseType"])]
        return tuple(slots)

    def _flattened(self, name: str) -> tuple[tuple[int, CType], ...]:
        node = self.fields(name)
        if node.get("tag") != "DW_TAG_array_type" or "Vector" in node.get("flags", ""):
            return self.type(name).slots
        element = self.type(node["baseType"])
        starts = range(0, int(node.get("size", 0)) // 8, max(1, element.size))[:_MOST_FIELDS]
        return tuple((start + offset, slot) for start in starts for offset, slot in element.slots)


def user_functions(ir: str) -> list[str]:
    metadata = _Metadata(ir)
    return [symbol for symbol, _, node in _DEFINITION.findall(ir) if metadata.user_file(node) is not None]


def user_line(ir: str, location: str) -> tuple[int, int] | None:
    """The file and line of a `!dbg` tag, if they are the user's."""
    metadata = _Metadata(ir)
    node = metadata.fields(location)
    file = metadata.user_file(node["scope"] if node["kind"] == "DILocation" else location)
    return None if file is None else (file, int(node.get("line", 1)))


def signature(ir: str, symbol: str) -> Signature | None:
    """None if the IR has no body for it."""
    found = next((match for match in _DEFINITION.findall(ir) if match[0] == symbol), None)
    if found is None:
        return None
    metadata = _Metadata(ir)
    subprogram = metadata.fields(found[2])
    result, *parameters = metadata.items(metadata.fields(subprogram["type"])["types"])
    return Signature(
        name=subprogram["name"],
        symbol=symbol,
        file=metadata.user_file(found[2]) or 0,
        line=int(subprogram.get("line", 1)),
        parameters=tuple(metadata.type(parameter) for parameter in parameters if parameter != "null"),
        result=metadata.type(result),
        is_variadic="null" in parameters,
        registers=len(re.findall(r" %[\w.]+(?:,|$)", found[1])),
    )
