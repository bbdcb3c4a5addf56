"""Guesses at `args` from a kernel's source, without compiling it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from kernvet import ptx
from kernvet.cli.entries import defined_functions, python_functions
from kernvet.ptx.syntax import Variable
from kernvet.spec import dtypes
from kernvet.spec.errors import InputError
from kernvet.spec.text import read_code, read_source, shown
from kernvet.spec.type_names import find_type

TODO = "TODO"
_QUALIFIERS = re.compile(r"\b(?:const|volatile|__restrict__|__restrict|restrict|__grid_constant__|struct)\b|\bstd::")
_LONGEST_CHAIN, _MOST_SEARCHED = 20, 1000
_VECTOR = re.compile(r"(u?)(\w+?)([234])")


@dataclass
class Signature:
    entry: str
    args: list[str] = field(default_factory=list)
    # Numbers, or a word.
    sizes: dict[str, list[int | str]] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    block: list[int] = field(default_factory=list)
    has_dynamic_shared: bool = False

    def add_scalar(self, name: str, type_name: str) -> None:
        """An integer is most often a size, and a float a free scalar."""
        if type_name[0] in "su" and type_name not in self.sizes:
            self.sizes[name] = [TODO]
            self.args.append(f"{name}: {type_name} = {name}")
        else:
            self.args.append(f"{name}: {type_name}")


def _missing(path: Path, entry: str) -> InputError:
    return InputError(f"found no kernel named `{entry}`", shown(path), "Check --entry.")


def of_cuda(path: Path, entry: str) -> Signature:
    source, wanted = read_code(path), entry.partition("<")[0]
    functions = defined_functions(source, path)
    kernels = (each for name, each in functions.items() if f"::{name}".endswith(f"::{wanted}"))
    if (kernel := next((each for each in kernels if each.is_kernel), None)) is None:
        raise _missing(path, entry)
    others = [range(each.body, each.end) for each in functions.values() if each.is_kernel and each is not kernel]
    declared = islice(re.finditer(r"\bextern\s+__shared__", kernel.code), _MOST_SEARCHED)
    is_dynamic = any(not any(match.start() in body for body in others) for match in declared)
    signature = Signature(entry, has_dynamic_shared=is_dynamic)
    formals = _listed(kernel.head, rf"\b{re.escape(wanted.rpartition('::')[2])}\s*\(")
    templates = [
        (words[0], words[-1]) for each in _listed(kernel.head, r"\btemplate\s*<") if (words := re.findall(r"\w+", each))
    ]
    roles = _roles_in(kernel.code[kernel.body : kernel.end])
    for kind, parameter in templates:
        signature.sizes[parameter] = ["f32" if kind in ("typename", "class") else TODO]
    if templates and "<" not in entry:
        signature.entry = f"{entry}<{', '.join(parameter for _, parameter in templates)}>"
    for number, text in enumerate(each for each in formals if each.strip() != "void"):
        words = re.findall(r"\w+", _QUALIFIERS.sub(" ", text.partition("[")[0]))
        argument = words.pop() if len(words) > 1 else f"arg{number}"
        element, lanes = _element(" ".join(words), signature)
        if "*" in text or "[" in text:
            role = "in" if re.search(r"\bconst\b", text.partition("*")[0]) else roles.get(argument, TODO)
            signature.args.append(f"{argument}: {role} {element}[{TODO}{f', {lanes}' if lanes else ''}]")
        elif element == TODO or lanes:
            signature.args.append(f"{argument}: {{field: {TODO}}}")
        else:
            signature.add_scalar(argument, element)
    return signature


def _listed(code: str, opening: str) -> list[str]:
    """The items of the C++ list that starts after a pattern, less their defaults."""
    if not (found := re.search(opening, code)):
        return []
    parts, depth, start = [], 0, found.end()
    for mark in re.compile(r"[(<\[,\]>)]").finditer(code, start):
        depth += (mark[0] in "(<[") - (mark[0] in ")>]")
        if depth < 0 or (mark[0] == "," and depth == 0):
            parts.append(code[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    return [part.partition("=")[0] for part in parts if part.strip()]


def _element(spelling: str, signature: Signature) -> tuple[str, str]:
    """The type, and for a vector such as float4 its length."""
    if spelling in signature.sizes:
        return spelling, ""
    vector = _VECTOR.fullmatch(spelling) if find_type(spelling) is None else None
    dtype = find_type(f"{'unsigned ' if vector[1] else ''}{vector[2]}" if vector else spelling)
    return (TODO, "") if dtype is None else (dtypes.name_of(dtype), vector[3] if vector else "")


def _roles_in(body: str) -> dict[str, str]:
    """Of the pointers that a kernel's body writes through."""
    stored, read = set(), set()
    for statement in body.split(";"):
        target, *value = re.split(r"(?<![=!<>])=(?!=)", statement, maxsplit=1)
        read |= set(re.findall(r"\b(\w++)\s*+\[", "".join(value)))
        if value and (name := _assigned_array(target.rstrip("-+*/|&^").rstrip())):
            stored.add(name)
            read |= {name} if target.endswith(tuple("-+*/|&^")) else set()
    updated = set(re.findall(r"\batomic\w++\s*+\(\s*+&?\s*+(\w+)", body))
    return dict.fromkeys(stored, "out") | dict.fromkeys(stored & read | updated, "inout")


def _assigned_array(target: str) -> str:
    """`y`, for code that ends in `y[index[i]]`."""
    depth = 0
    for mark in reversed(list(re.finditer(r"(?:\b(\w++)\s*+)?\[|\]", target))) if target.endswith("]") else ():
        depth += 1 if mark[0] == "]" else -1
        if depth == 0 and mark[1]:
            return mark[1]
    return ""


def of_ptx(path: Path, entry: str) -> Signature:
    text = read_source(path)
    function = ptx.parse(text, shown(path)).functions.get(entry)
    if function is None:
        raise _missing(path, entry)
    signature = Signature(entry, block=list(function.directives.get("reqntid", ())))
    signature.has_dynamic_shared = bool(re.search(r"\.extern\s+\.shared", text))
    for number, formal in enumerate(function.parameters):
        name = f"arg{number}"
        if not isinstance(formal, Variable) or formal.size != formal.dtype.itemsize:
            signature.args.append(f"{name}: {{field: {TODO}}}")
        elif formal.size == 8 and not dtypes.is_float(formal.dtype):
            signature.args.append(f"{name}: {TODO} {TODO}[{TODO}]")
        else:
            signature.add_scalar(name, dtypes.name_of(formal.dtype).replace("u32", "s32"))
    return signature


def of_triton(path: Path, entry: str) -> Signature:
    function = next((each for each in python_functions(read_code(path), path) if each.name == entry), None)
    if function is None:
        raise _missing(path, entry)
    signature, roles = Signature(entry), _pointer_roles(function)
    decorated = {name for decorator in function.decorator_list for name in _names_set_by(decorator)}
    formals = function.args.args
    for position, formal in enumerate(formals):
        name = formal.arg
        if name in decorated or position >= len(formals) - len(function.args.defaults):
            continue
        if formal.annotation and any(map(_says_constexpr, ast.walk(formal.annotation))):
            signature.constants.append(name)
        elif name in roles or name.lower().endswith("ptr"):
            signature.args.append(f"{name}: {roles.get(name, TODO)} {TODO}[{TODO}]")
        else:
            signature.add_scalar(name, "f32" if re.search("eps|scale|alpha|beta|factor", name) else "s32")
    return signature


def _names_set_by(decorator: ast.expr) -> Iterator[object]:
    for node in ast.walk(decorator):
        if isinstance(node, ast.keyword):
            yield node.arg
        elif isinstance(node, ast.Dict):
            yield from (key.value for key in node.keys if isinstance(key, ast.Constant))


def _says_constexpr(node: ast.AST) -> bool:
    return any(isinstance(word, str) and word.endswith("constexpr") for _, word in ast.iter_fields(node))


def _pointer_roles(function: ast.FunctionDef) -> dict[str, str]:
    """Follows each address that is loaded or stored back to the name at its left end."""
    sources = {
        node.targets[0].id: _base(node.value)
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    parameters = {formal.arg for formal in function.args.args}
    uses: dict[str, set[str]] = {}
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
            verb, name = node.func.attr.partition("_")[0], _base(node.args[0])
            for _ in range(_LONGEST_CHAIN):
                name = name if name in parameters else sources.get(name, name)
            if verb in ("load", "store", "atomic"):
                uses.setdefault(name, set()).add({"load": "in", "store": "out", "atomic": "inout"}[verb])
    return {name: roles.pop() if len(roles) == 1 else "inout" for name, roles in uses.items()}


def _base(node: ast.expr) -> str:
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.BinOp):
            node = node.left
        elif isinstance(node, ast.Subscript):
            node = node.value
        elif isinstance(node, ast.Call) and (node.args or node.keywords):
            node = node.args[0] if node.args else node.keywords[0].value
        else:
            return ""
    return node.id
