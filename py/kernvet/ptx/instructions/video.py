"""The video instructions behind `__vadd4` and its kin, on whole registers."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from kernvet.ptx.instructions.comparisons import relation
from kernvet.ptx.instructions.decoder import Decoder, Function, Step, decodes
from kernvet.ptx.instructions.integer import saturate
from kernvet.ptx.parse.syntax import TYPES, Name
from kernvet.spec.dtypes import S64, U32, DType
from kernvet.values.domain import Value
from kernvet.values.ops import NEAREST, Op

_SECOND_OPS = {"add": Op.ADD, "min": Op.MIN, "max": Op.MAX}
_EVERY_WIDTH = ("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vset")


def _operation(decoder: Decoder, name: str) -> Function:
    """On elements that have been widened to 64 bits."""
    apply = decoder.apply
    if name == "set":
        compare = relation(decoder, decoder.require("eq", "ne", "lt", "le", "gt", "ge"), S64, NEAREST)
        return lambda a, b: decoder.resize(compare(a, b), S64)
    if name in ("shl", "shr"):
        limit = (Op.MIN, 32) if decoder.require("clamp", "wrap") == "clamp" else (Op.AND, 31)
        shift = Op.SHIFT_LEFT if name == "shl" else Op.SHIFT_RIGHT
        return lambda a, b: apply(shift, a, apply(limit[0], b, limit[1]))
    if name == "absdiff":
        return lambda a, b: apply(Op.ABS, apply(Op.SUB, a, b))
    if name == "avrg":

        def average(a: Value, b: Value) -> Value:
            total = apply(Op.ADD, a, b)
            away_from_zero = apply(Op.ADD, apply(Op.SHIFT_RIGHT, total, 63), 1)
            return apply(Op.SHIFT_RIGHT, apply(Op.ADD, total, away_from_zero), 1)

        return average
    return decoder.function(Op[name.upper()], S64)


def _elements(decoder: Decoder, dtype: DType) -> Callable[[Value], list[Value]]:
    return lambda word: [decoder.resize(part.view(dtype), S64) for part in decoder.unpack(word, 4 // dtype.itemsize)]


@decodes(
    *(name + count for name in _EVERY_WIDTH for count in ("", "2", "4")),
    "vavrg2",
    "vavrg4",
    "vshl",
    "vshr",
    is_pure=True,
)
def _video(decoder: Decoder) -> Step:
    name = decoder.opcode[1:].rstrip("24")
    count = int(decoder.opcode[1 + len(name) :] or 1)
    if any(isinstance(operand, Name) and "." in operand.text for operand in decoder.instruction.operands):
        raise decoder.unsupported("choosing part of a register")
    kinds = ["u" if name == "set" and role == "d" else TYPES[decoder.require("s32", "u32")].kind for role in "dab"]
    result, *sources = (np.dtype(f"{kind}{4 // count}") for kind in kinds)
    lefts, rights = (_elements(decoder, dtype) for dtype in sources)
    operation, saturates = _operation(decoder, name), decoder.take("sat")
    second = _SECOND_OPS.get(decoder.take(*(_SECOND_OPS if count == 1 else ["add"])))
    whole = np.dtype(f"{result.kind}4")

    def compute(a: Value, b: Value, c: Value | None = None) -> Value:
        parts = list(map(operation, lefts(a), rights(b)))
        if saturates:
            parts = [decoder.resize(saturate(decoder, part, result), S64) for part in parts]
        if second is None or c is None:
            return decoder.pack([decoder.resize(part, result) for part in parts]).view(U32)
        return decoder.resize(reduce(decoder.function(second, S64), parts, decoder.resize(c.view(whole), S64)), U32)

    return decoder.computes(compute, U32, *[U32] * (2 if count == 1 and second is None else 3))
