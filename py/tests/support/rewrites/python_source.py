"""Applies `python_rules` to the functions that a Triton or JAX kernel reaches."""

import ast
import copy
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from support.rewrites import python_rules
from support.rewrites.mutant import RIGHT, Mutant, edited

Bindings = dict[str, ast.expr | ast.Call]

_GIVES_FLOATS = re.compile(r"load|zeros|full|dot|exp2?|log|r?sqrt|sigmoid|tanh|float")
_CASTS = ("to", "cast", "astype")
_LIBRARY = re.compile(r"tl|jnp|jax|lax|libdevice|(tl|jax)\.\w+")
_MINUS_INF = ("-float('inf')", "float('-inf')", "-jnp.inf", "-math.inf")


def mutants(text: str, entry: str, is_triton: bool, output_type: str | None) -> Iterator[Mutant]:
    """`output_type` is "float16" or "bfloat16" where some output has that type."""
    starts = [0, *itertools.accumulate(map(len, text.splitlines(True)))]

    def offset(line: int, column: int) -> int:
        return starts[line - 1] + len(text[starts[line - 1] : starts[line]].encode()[:column].decode())

    for definition in _reached(ast.parse(text), entry):
        function = _Function(definition, takes_floats=not is_triton or definition.name != entry)
        for rule, node, template, bindings in function.sites():
            if "OUT" in template and output_type is None:
                continue
            new = _Filler(bindings, is_triton, output_type).filled(template)
            start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
            if isinstance(node, ast.stmt):
                yield Mutant(rule, edited(text, [(end, end, f"; {ast.unparse(bindings['A'])} = {new}")]))
            else:
                yield Mutant(rule, edited(text, [(start, end, f"({new})")]))


def _reached(module: ast.Module, entry: str) -> list[ast.FunctionDef]:
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    found = [functions[entry]]
    for function in found:  # Grows as calls are found.
        names = dict.fromkeys(node.id for node in ast.walk(function) if isinstance(node, ast.Name))
        found += [functions[name] for name in names if name in functions and functions[name] not in found]
    return found


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _called(call: ast.Call) -> tuple[str, list[ast.expr]]:
    """The bare name and the arguments, among which a method's object comes first."""
    if not isinstance(call.func, ast.Attribute):
        return ast.unparse(call.func), call.args
    name = "cast" if call.func.attr in _CASTS else call.func.attr
    return name, call.args if _LIBRARY.fullmatch(ast.unparse(call.func.value)) else [call.func.value, *call.args]


def _target(node: ast.AST) -> ast.Name | None:
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return target if isinstance(node, ast.Assign | ast.AugAssign) and isinstance(target, ast.Name) else None


class _Function:
    """Finds where the rules apply. Indices and addresses are left alone: other campaigns change those."""

    def __init__(self, definition: ast.FunctionDef, takes_floats: bool) -> None:
        self._nodes = [node for statement in definition.body for node in ast.walk(statement)]
        self._assignments = [(target.id, node) for node in self._nodes if (target := _target(node))]
        counts = Counter(name for name, _ in self._assignments)
        self._values = {
            name: node.value for name, node in self._assignments if counts[name] == 1 and isinstance(node, ast.Assign)
        }
        self._floats = {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg) and takes_floats}
        while new := {name for name, node in self._assignments if self._is_float(node.value)} - self._floats:
            self._floats |= new

    def sites(self) -> Iterator[tuple[str, ast.expr | ast.stmt, str, Bindings]]:
        for node in self._nodes:
            if isinstance(node, ast.expr) and self._is_float(node.left if isinstance(node, ast.Compare) else node):
                for rule, pattern, template in python_rules.EXPRESSIONS:
                    bindings: Bindings = {}
                    if self._match(_parsed(pattern), node, bindings, inline=not rule.startswith(RIGHT), top=True):
                        yield rule, node, template, bindings
        looped = {inner for node in self._nodes if isinstance(node, ast.For | ast.While) for inner in ast.walk(node)}
        for name, node in self._assignments:
            if self._is_float(node.value) and not isinstance(node.value, ast.Constant):
                reads_itself = isinstance(node, ast.AugAssign) or re.search(rf"\b{name}\b", ast.unparse(node.value))
                is_carried = node in looped and reads_itself
                for rule, template in python_rules.ACCUMULATORS if is_carried else python_rules.INTERMEDIATES:
                    yield rule, node, template, {"A": ast.Name(name)}

    def _is_float(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value):
                return isinstance(value, float)
            case ast.Name(name):
                return name in self._floats
            case ast.Attribute(attr=name):
                return name == "inf"
            case ast.BinOp(left, operator, right):
                return isinstance(operator, ast.Div) or self._is_float(left) or self._is_float(right)
            case ast.UnaryOp(operand=inner) | ast.Subscript(value=inner):
                return self._is_float(inner)
            case ast.Call():
                name, arguments = _called(node)
                if name == "cast":
                    return "int" not in ast.unparse(arguments[-1])
                return bool(_GIVES_FLOATS.fullmatch(name)) or any(map(self._is_float, arguments))
        return False

    def _match(self, pattern: ast.expr, node: ast.expr, bindings: Bindings, inline: bool, top: bool = False) -> bool:
        """With `inline`, a variable that is assigned once matches whatever its value does."""

        def match(part: ast.expr, inner: ast.expr) -> bool:
            return self._match(part, inner, bindings, inline)

        if isinstance(pattern, ast.Name):
            return _match_name(pattern.id, node, bindings)
        if inline and not top and isinstance(node, ast.Name):
            node = self._values.get(node.id, node)
        match pattern, node:
            case ast.UnaryOp(), _:
                return ast.unparse(node) in _MINUS_INF
            case ast.Constant(), ast.Constant():
                return pattern.value == node.value
            case ast.Attribute(), ast.Attribute():
                return pattern.attr == node.attr and match(pattern.value, node.value)
            case ast.BinOp(), ast.BinOp() if type(pattern.op) is type(node.op):
                return match(pattern.left, node.left) and match(pattern.right, node.right)
            case ast.Compare(), ast.Compare() if list(map(type, pattern.ops)) == list(map(type, node.ops)):
                return match(pattern.left, node.left) and match(pattern.comparators[0], node.comparators[0])
            case ast.Call(), ast.Call():
                name, arguments = _called(node)
                wanted = [each for each in pattern.args if not isinstance(each, ast.Starred)]
                if name != _called(pattern)[0] or len(arguments) < len(wanted):
                    return False
                if len(wanted) < len(pattern.args):
                    bindings["REST"] = ast.Call(node.func, arguments[len(wanted) :], node.keywords)
                    return all(map(match, wanted, arguments))
                keywords = {each.arg: each.value for each in node.keywords}
                return (
                    len(arguments) == len(wanted)
                    and keywords.keys() == {each.arg for each in pattern.keywords}
                    and all(map(match, wanted, arguments))
                    and all(match(each.value, keywords[each.arg]) for each in pattern.keywords)
                )
        return False


def _match_name(name: str, node: ast.expr, bindings: Bindings) -> bool:
    text, value = ast.unparse(node), node.value if isinstance(node, ast.Constant) else None
    if name == "float32":
        return text.endswith(("float32", "F32"))
    if name == "EPS" and not (re.match(r"\w*eps", text, re.I) or (isinstance(value, float) and 0 < value <= 1e-4)):
        return False
    if name == "K":
        if not isinstance(value, float) or value == float(f"{value:.3g}"):
            return False
        bindings["SHORT_K"] = ast.Constant(float(f"{value:.3g}"))
    return ast.unparse(bindings.setdefault(name, node)) == text


class _Filler(ast.NodeTransformer):
    def __init__(self, bindings: Bindings, is_triton: bool, output_type: str | None) -> None:
        library = "tl" if is_triton else "jnp"
        self._names = {**bindings, "lib": ast.Name(library), "OUT": ast.Name(f"{library}.{output_type}")}
        self._cast = "to" if is_triton else "astype"

    def filled(self, template: str) -> str:
        return ast.unparse(self.visit(copy.deepcopy(_parsed(template))))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._names.get(node.id, node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        has_rest = bool(node.args) and isinstance(node.args[-1], ast.Starred)
        node.args = node.args[: len(node.args) - has_rest]
        self.generic_visit(node)
        if has_rest:
            node.args += self._names["REST"].args
            node.keywords += self._names["REST"].keywords
        if ast.unparse(node.func) == "cast":
            return ast.Call(ast.Attribute(node.args[0], self._cast), node.args[1:], [])
        return node
