"""Expressions as text, cut to a length that can be read."""

from collections.abc import Callable

import numpy as np

from kernvet.prove.ir.expressions import REAL, TRUTH, Expr, Node, flatten, signed_value
from kernvet.values.ops import Op, Rounding

_LONGEST = 220
_DEEPEST = 9
_TERMS_SHOWN = 2
_INFIX: dict[int, str] = {
    Op.ADD: "+",
    Op.SUB: "-",
    Op.MUL: "*",
    Op.DIV: "/",
    Op.REM: "%",
    Op.AND: "&",
    Op.OR: "|",
    Op.XOR: "^",
    Op.SHIFT_LEFT: "<<",
    Op.SHIFT_RIGHT: ">>",
    Op.EQ: "==",
    Op.LT: "<",
    Op.LE: "<=",
}
_FORMAT_NAMES = {(5, 10): "f16", (8, 7): "bf16", (8, 10): "tf32", (8, 23): "f32"}


def number_text(number: float) -> str:
    """The shortest text that tells it from its neighbours among float32s, if it is one."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    return str(single if float(single) == number else float(number)).removesuffix(".0")


def format_name(exponent_bits: int, mantissa_bits: int, direction: int = 0) -> str:
    name = _FORMAT_NAMES.get((exponent_bits, mantissa_bits), f"e{exponent_bits}m{mantissa_bits}")
    return f"{name}_towards_{Rounding(direction).name.lower()}" if direction else name


def cell_text(name: str, flat_index: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, np.unravel_index(flat_index, shape)))}]" if shape else name


def expression_text(expr: Expr, input_text: Callable[[str, int], str]) -> str:
    texts = [_text(expr, 1, input_text)]
    while len(texts) < _DEEPEST and len(deeper := _text(expr, len(texts) + 1, input_text)) <= _LONGEST:
        texts.append(deeper)
    return texts[-1]


def _text(expr: Expr, depth: int, input_text: Callable[[str, int], str]) -> str:
    def inner(part: Expr) -> str:
        return _text(part, depth - 1, input_text)

    def operand(part: Expr) -> str:
        text = inner(part)
        return f"({text})" if text != "..." and (part.op in _INFIX or part.op is Node.SELECT) else text

    if expr.op is Node.INPUT:
        return input_text(*expr.data)
    if expr.is_constant:
        if expr.width == TRUTH:
            return "true" if expr.data else "false"
        return number_text(expr.data) if expr.width == REAL else str(signed_value(expr.data, expr.width))
    if expr.op is Node.FIELD:
        return _text(expr.args[0], depth, input_text)
    if depth == 0:
        return "..."
    if expr.op is Node.WINNER:
        count = sum(part.op is Node.CANDIDATE for member in expr.args[1:] for part in flatten(member, Node.CONTEST))
        best = "largest" if expr.data.op is Op.MAX else "smallest"
        return f"index of the {'first' if expr.data.ties_go_low else 'last'} {best} of {count} values"
    if expr.op in (Op.ADD, Op.MAX, Op.MIN) and len(leaves := flatten(expr, Op(expr.op))) > _TERMS_SHOWN + 1:
        first = ", ".join(map(inner, sorted(leaves, key=lambda leaf: leaf.serial)[:_TERMS_SHOWN]))
        name = "sum" if expr.op is Op.ADD else Op(expr.op).name.lower()
        return f"{name}({first}, and {len(leaves) - _TERMS_SHOWN} more)"
    if expr.op in _INFIX:
        return f" {_INFIX[expr.op]} ".join(map(operand, expr.args))
    if expr.op is Node.SELECT:
        return "{} ? {} : {}".format(*map(operand, expr.args))
    if expr.op in (Op.NEG, Op.NOT):
        return ("-" if expr.op is Op.NEG else "!" if expr.width == TRUTH else "~") + operand(expr.args[0])
    kind = Op(expr.op) if isinstance(expr.op, Op) else Node(expr.op)
    name = format_name(*expr.data) if expr.op in (Node.ROUND, Node.QUANTIZE) else kind.name.lower()
    return f"{name}({', '.join(map(inner, expr.args))})"
