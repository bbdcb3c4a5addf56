"""Repairs for Triton: a mask, a value for masked lanes, a wider index, a barrier."""

import ast
from collections.abc import Iterator

from kernvet.hunt.kernels.repairs.fault import OUT_OF_BOUNDS, Fault, Repair
from kernvet.spec.verdicts import Kind

_MASK_POSITION = {"load": 1, "store": 2, "atomic_add": 2, "atomic_max": 2, "atomic_min": 2}
_PADDINGS = ("0", '-float("inf")', 'float("inf")', "1")


def repairs(fault: Fault, file: str, text: str) -> Iterator[Repair]:
    lines, kind = fault.lines_in(file), fault.finding.kind
    for function in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)):
        if not (function.name == fault.kernel.entry or any(_holds(function, line) for line in lines)):
            continue
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        accesses = [call for call in calls if _name(call) in _MASK_POSITION and call.args]
        sites = [call for call in accesses if any(_holds(call, line) for line in lines)]
        if kind in OUT_OF_BOUNDS:
            yield from _wider(text, calls) if fault.looks_wrapped else ()
            for site in sites:
                yield from _masked(fault, text, function, site, accesses)
        elif kind == Kind.RACE:
            yield from _barriers(text, function, sites)
        else:
            yield from _padded(text, accesses)


def _holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", "")


def _language(call: ast.Call) -> str:
    """The name under which the file imports triton.language."""
    return ast.unparse(call.func).rpartition(".")[0]


def _argument(call: ast.Call, name: str, position: int) -> ast.expr | None:
    named = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return next(named, call.args[position] if position < len(call.args) else None)


def _mask(call: ast.Call) -> ast.expr | None:
    return _argument(call, "mask", _MASK_POSITION[_name(call)])


def _replaced(text: str, node: ast.expr, pattern: str) -> str:
    """`{}` in the pattern is the node's present text. Columns count bytes."""
    lines = text.encode(errors="surrogateescape").split(b"\n")
    data = b"\n".join(lines)
    start, end = (
        sum(len(line) + 1 for line in lines[: (number or 1) - 1]) + (column or 0)
        for number, column in ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))
    )
    new = pattern.encode().replace(b"{}", data[start:end])
    return (data[:start] + new + data[end:]).decode(errors="surrogateescape")


def _with_keywords(text: str, call: ast.Call, keywords: str) -> str:
    last = max([*call.args, *(each.value for each in call.keywords)], key=lambda node: (node.lineno, node.col_offset))
    return _replaced(text, last, f"{{}}, {keywords}")


def _masked(
    fault: Fault, text: str, function: ast.FunctionDef, site: ast.Call, accesses: list[ast.Call]
) -> Iterator[Repair]:
    """With a mask that the kernel uses elsewhere, or a new one on a part of the address."""
    parameters = [argument.arg for argument in function.args.args]
    plain = [argument.arg for argument in function.args.args if argument.annotation is None]
    masks = [ast.unparse(mask) for mask in map(_mask, accesses) if mask is not None]
    terms = [
        ast.unparse(node) for node in _parts(site.args[0]) if not (isinstance(node, ast.Name) and node.id in parameters)
    ]
    bounds = dict.fromkeys([*fault.extents(plain), *fault.dimensions(plain)[:3]])
    fresh = [f"{term} >= 0" for term in terms] if fault.is_negative else [f"{t} < {b}" for b in bounds for t in terms]
    for condition in dict.fromkeys([*masks, *fresh]):
        summary, present = f"mask line {site.lineno} with {condition}", _mask(site)
        if present is None:
            other = ", other=0" if _name(site) == "load" else ""
            yield summary, _with_keywords(text, site, f"mask={condition}{other}")
        elif ast.unparse(present) != condition:
            yield summary, _replaced(text, present, f"({{}}) & ({condition})")


def _parts(address: ast.expr) -> Iterator[ast.expr]:
    """The names and slices that are added and multiplied to form it."""
    if isinstance(address, ast.BinOp):
        yield from _parts(address.right)
        yield from _parts(address.left)
    elif isinstance(address, ast.Name | ast.Subscript):
        yield address


def _wider(text: str, calls: list[ast.Call]) -> Iterator[Repair]:
    for call in (each for each in calls if _name(each) in ("program_id", "arange")):
        summary = f"make the `{_name(call)}` of line {call.lineno} 64 bits wide"
        yield summary, _replaced(text, call, f"{{}}.to({_language(call)}.int64)")


def _barriers(text: str, function: ast.FunctionDef, sites: list[ast.Call]) -> Iterator[Repair]:
    lines = text.split("\n")
    for site in reversed(sites):
        holders = [node for node in ast.walk(function) if isinstance(node, ast.stmt) and _holds(node, site.lineno)]
        for statement in reversed(holders[1:]):
            barrier = lines[statement.lineno - 1][: statement.col_offset] + f"{_language(site)}.debug_barrier()"
            repaired = [*lines[: statement.lineno - 1], barrier, *lines[statement.lineno - 1 :]]
            yield f"add a barrier before line {statement.lineno}", "\n".join(repaired)


def _padded(text: str, accesses: list[ast.Call]) -> Iterator[Repair]:
    """Masked lanes take part in a reduction, so they need its neutral value."""
    for value in _PADDINGS:
        for call in (each for each in accesses if _name(each) == "load" and _mask(each) is not None):
            summary, other = (
                f"give the masked lanes of line {call.lineno} the value {value}",
                _argument(call, "other", 2),
            )
            yield summary, _replaced(text, other, value) if other else _with_keywords(text, call, f"other={value}")
