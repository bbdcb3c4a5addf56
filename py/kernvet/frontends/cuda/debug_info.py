"""Reads the names and types of a kernel's parameters out of the DWARF 2 in PTX from `nvcc -G`."""

import io
import re
from dataclasses import dataclass, field, replace
from typing import Any

from kernvet.spec import dtypes

# DW_TAG_*
_ARRAY, _CLASS, _ENUM, _PARAMETER, _MEMBER, _POINTER, _REFERENCE = 0x01, 0x02, 0x04, 0x05, 0x0D, 0x0F, 0x10
_STRUCT, _UNION, _INHERITANCE, _BASE, _CONST, _SUBPROGRAM = 0x13, 0x17, 0x1C, 0x24, 0x26, 0x2E
# DW_AT_*
_NAME, _BYTE_SIZE, _BIT_SIZE, _COUNT, _LOCATION, _ENCODING, _TYPE = 0x03, 0x0B, 0x0D, 0x37, 0x38, 0x3E, 0x49
_LINKAGE_NAME = 0x2007
# By DW_FORM_*: the bytes of a number, and those of a block's length.
_WIDTHS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 4, 0x13: 4}
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING = 0x08
# By DW_ATE_*
_KINDS = {0x02: "pred", 0x04: "f", 0x05: "s", 0x06: "s", 0x07: "u", 0x08: "u"}
_HEADER_BYTES = 11
# To the compiler these are structs that hold an integer.
_SHORT_FLOATS = {
    **dict.fromkeys(("__half", "Half", "half_t"), "f16"),
    **dict.fromkeys(("__nv_bfloat16", "BFloat16", "bfloat16_t"), "bf16"),
    **dict.fromkeys(("__nv_fp8_e4m3", "Float8_e4m3fn", "float_e4m3_t"), "f8e4m3fn"),
    **dict.fromkeys(("__nv_fp8_e5m2", "Float8_e5m2", "float_e5m2_t"), "f8e5m2"),
}


@dataclass(frozen=True)
class Type:
    """A number, a pointer, or else a struct, whose arrays and bases are spread out among its fields."""

    size: int
    # Such as f32.
    number: str = ""
    pointee: "Type | None" = None
    fields: tuple["Field", ...] = ()
    is_const: bool = False


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    offset: int = 0


@dataclass
class _Entry:
    tag: int
    attributes: dict[int, Any]
    children: list["_Entry"] = field(default_factory=list)


def parameters(ptx: str, symbol: str) -> list[Field]:
    entries = _entries(_section(ptx, "abbrev"), _section(ptx, "info"))
    kernel = next(e for e in entries.values() if e.tag == _SUBPROGRAM and e.attributes.get(_LINKAGE_NAME) == symbol)
    formals = (each.attributes for each in kernel.children if each.tag == _PARAMETER)
    return [Field(each.get(_NAME) or f"arg{n}", _type(entries, each[_TYPE], 2)) for n, each in enumerate(formals)]


def _type(entries: dict[int, _Entry], offset: int | None, pointers_left: int) -> Type:
    """Only so many pointers are followed, since a struct may point to itself."""
    if offset is None or not pointers_left:
        return Type(0)
    entry = entries[offset]
    name, size, inner = (entry.attributes.get(key) for key in (_NAME, _BYTE_SIZE, _TYPE))
    if entry.tag in (_POINTER, _REFERENCE):
        return Type(8, pointee=_type(entries, inner, pointers_left - 1))
    if entry.tag in (_BASE, _ENUM):
        kind = _KINDS.get(entry.attributes.get(_ENCODING, 0x05), "")
        number = kind if kind == "pred" else f"{kind}{8 * (size or 0)}"
        return Type(size or 0, number if number in dtypes.BY_NAME else "")
    if entry.tag == _ARRAY:
        array = _type(entries, inner, pointers_left)
        for count in reversed([child.attributes.get(_COUNT, 0) for child in entry.children]):
            cells = tuple(Field(str(n), array, n * array.size) for n in range(count))
            array = Type(count * array.size, fields=cells, is_const=array.is_const)
        return array
    if entry.tag not in (_STRUCT, _CLASS, _UNION):
        plain = _type(entries, inner, pointers_left)
        return replace(plain, is_const=True) if entry.tag == _CONST else plain
    if name in _SHORT_FLOATS:
        return Type(size or 0, _SHORT_FLOATS[name])
    fields: list[Field] = []
    for member in entry.children:
        if member.tag in (_MEMBER, _INHERITANCE) and _BIT_SIZE not in member.attributes:
            # The location is DW_OP_plus_uconst and its operand.
            start = _leb128(io.BytesIO(member.attributes.get(_LOCATION, b"\0\0")[1:]))
            own = Field(
                member.attributes.get(_NAME, ""), _type(entries, member.attributes[_TYPE], pointers_left), start
            )
            spread = not own.name and not own.type.number
            fields += [replace(each, offset=start + each.offset) for each in own.type.fields] if spread else [own]
    return Type(size or 0, fields=tuple(fields[:1] if entry.tag == _UNION else fields))


def _section(ptx: str, name: str) -> io.BytesIO:
    """A label counts as zero."""
    body = ptx.partition(f".section\t.debug_{name}")[2].partition("}")[0]
    data = bytearray()
    for bits, items in re.findall(r"\.b(\d+) (.*)", body):
        for item in items.split(","):
            data += (int(item) if item.isdigit() else 0).to_bytes(int(bits) // 8, "little")
    return io.BytesIO(data)


def _leb128(data: io.BytesIO) -> int:
    value, shift = 0, 0
    while (byte := data.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def _entries(abbreviations: io.BytesIO, info: io.BytesIO) -> dict[int, _Entry]:
    """By offset."""
    shapes = {}
    while code := _leb128(abbreviations):
        tag, has_children = _leb128(abbreviations), _leb128(abbreviations)
        forms = list(iter(lambda: (_leb128(abbreviations), _leb128(abbreviations)), (0, 0)))
        shapes[code] = tag, has_children, forms
    entries, parents = {}, [_Entry(0, {})]
    info.seek(_HEADER_BYTES)
    while (offset := info.tell()) < len(info.getbuffer()):
        if not (code := _leb128(info)):
            parents.pop()
            continue
        tag, has_children, forms = shapes[code]
        entry = entries[offset] = _Entry(tag, {attribute: _value(info, form) for attribute, form in forms})
        parents[-1].children.append(entry)
        parents += [entry] if has_children else []
    return entries


def _value(data: io.BytesIO, form: int) -> int | str | bytes:
    if form in _WIDTHS:
        return int.from_bytes(data.read(_WIDTHS[form]), "little")
    if form in _BLOCKS:
        return data.read(int.from_bytes(data.read(_BLOCKS[form]), "little"))
    if form == _STRING:
        return b"".join(iter(lambda: data.read(1) or b"\0", b"\0")).decode(errors="replace")
    return _leb128(data)
