"""Guesses at `args` from a kernel's source, without compiling it."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

from kernvet import ptx
from kernvet.cli.entries import python_functions, without_comments
from kernvet.ptx.syntax import Variable
from kernvet.spec import dtypes
from kernvet.spec.errors import InputError
from kernvet.spec.text import read_source, shown
from kernvet.spec.type_names import find_type

TODO = "TODO"
_QUALIFIERS = re.compile(r"\b(?:const|volatile|__restrict__|__restrict|restrict|__grid_constant__|struct)\b|\bstd::")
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
    code = without_comments(read_source(path))
    name = re.escape(entry.partition("<")[0].rpartition("::")[2])
    head = re.search(
        rf"(?:template\s*<([^;{{}}]*?)>\s*(?:\w+\s+)*?)?__global__[^;{{}}]*?\b{name}\s*\(([^;{{}}]*)\)\s*\{{", code
    )
    if head is None:
        raise _missing(path, entry)
    signature = Signature(entry, has_dynamic_shared=bool(re.search(r"\bextern\s+__shared__", code)))
    templates = [(words[0], words[-1]) for each in _listed(head[1] or "") if (words := re.findall(r"\w+", each))]
    for kind, parameter in templates:
        signature.sizes[parameter] = ["f32" if kind in ("typename", "class") else TODO]
    if templates and "<" not in entry:
        signature.entry = f"{entry}<{', '.join(parameter for _, parameter in templates)}>"
    for number, text in enumerate(each for each in _listed(head[2]) if each.strip() != "void"):
        words = re.findall(r"\w+", _QUALIFIERS.sub(" ", text.partition("[")[0]))
        argument = words.pop() if len(words) > 1 else f"arg{number}"
        element, lanes = _element(" ".join(words), signature)
        if "*" in text or "[" in text:
            role = "in" if re.search(r"\bconst\b", text.partition("*")[0]) else _role(argument, code[head.end() :])
            signature.args.append(f"{argument}: {role} {element}[{TODO}{f', {lanes}' if lanes else ''}]")
        elif element == TODO or lanes:
            signature.args.append(f"{argument}: {{field: {TODO}}}")
        else:
            signature.add_scalar(argument, element)
    return signature


def _listed(text: str) -> list[str]:
    """The items of a C++ list, less their defaults."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "(<[") - (letter in ")>]")
        parts = [*parts, ""] if letter == "," and depth == 0 else [*parts[:-1], parts[-1] + letter]
    return [part.partition("=")[0] for part in parts if part.strip()]


def _element(spelling: str, signature: Signature) -> tuple[str, str]:
    """The type, and for a vector such as float4 its length."""
    if spelling in signature.sizes:
        return spelling, ""
    vector = _VECTOR.fullmatch(spelling) if find_type(spelling) is None else None
    dtype = find_type(f"{'unsigned ' if vector[1] else ''}{vector[2]}" if vector else spelling)
    return (TODO, "") if dtype is None else (dtypes.name_of(dtype), vector[3] if vector else "")


def _role(name: str, body: str) -> str:
    """Of a pointer that is not const."""
    is_updated = re.search(rf"\b{name}\s*\[[^;=]*\]\s*[-+*/|&^]=|\batomic\w+\s*\(\s*&?\s*{name}\b", body)
    is_stored = re.search(rf"\b{name}\s*\[[^;=]*\]\s*=(?!=)", body)
    is_read = re.search(rf"=[^;]*\b{name}\s*\[", body)
    return "inout" if is_updated or (is_stored and is_read) else "out" if is_stored else TODO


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
    function = next((each for each in python_functions(read_source(path), path) if each.name == entry), None)
    if function is None:
        raise _missing(path, entry)
    signature, roles = Signature(entry), _pointer_roles(function)
    decorated = "".join(map(ast.unparse, function.decorator_list))
    formals = function.args.args
    for position, formal in enumerate(formals):
        name = formal.arg
        if re.search(rf"'{name}': |\b{name}=", decorated) or position >= len(formals) - len(function.args.defaults):
            continue
        if formal.annotation and "constexpr" in ast.unparse(formal.annotation):
            signature.constants.append(name)
        elif name in roles or name.lower().endswith("ptr"):
            signature.args.append(f"{name}: {roles.get(name, TODO)} {TODO}[{TODO}]")
        else:
            signature.add_scalar(name, "f32" if re.search("eps|scale|alpha|beta|factor", name) else "s32")
    return signature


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
            for _ in sources:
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
