"""Guesses at `args` from the source of a PTX or Triton kernel, or a PyTorch function."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernvet import ptx
from kernvet.cli import pointer_roles
from kernvet.cli.entries import python_functions
from kernvet.frontends import symbols
from kernvet.ptx.parse.syntax import Variable
from kernvet.spec import dtypes
from kernvet.support.errors import InputError
from kernvet.support.text import read_code, read_source, shown

TODO = "TODO"
_LONGEST_CHAIN = 20
_PYTHON_SCALARS = {"int": "s64", "float": f"f64 = {TODO}", "bool": f"pred = {TODO}"}


@dataclass
class Draft:
    entry: str
    args: list[str] = field(default_factory=list)
    # Numbers, or a word.
    sizes: dict[str, list[int | str]] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)
    block: list[int] = field(default_factory=list)
    has_dynamic_shared: bool = False

    def scalar(self, name: str, type_name: str, size: str = "") -> str:
        """Its item of `args`. An integer is most often a size, and a float a free scalar."""
        if type_name[0] not in "su" or type_name in self.sizes:
            return f"{name}: {type_name}"
        self.sizes[size or name] = [TODO]
        return f"{name}: {type_name} = {size or name}"

    def learn_launch(self, module: ptx.Module, entry: str) -> None:
        self.block = list(module.functions[entry].directives.get("reqntid", ()))
        variables = module.inventory(entry).variables
        self.has_dynamic_shared = any(each.space == "shared" and each.size is None for each in variables)


def _function(path: Path, entry: str) -> ast.FunctionDef:
    function = next((each for each in python_functions(read_code(path), path) if each.name == entry), None)
    if function is None:
        raise InputError(f"found no kernel named `{entry}`", shown(path), "Check --entry.")
    return function


def of_ptx(path: Path, entry: str) -> Draft:
    module = ptx.parse(read_source(path), shown(path))
    kernels = [name for name, function in module.functions.items() if function.is_entry]
    symbol = entry if entry in module.functions else symbols.choose(entry, kernels, shown(path))
    function, signature = module.functions[symbol], Draft(entry)
    signature.learn_launch(module, symbol)
    roles = pointer_roles.roles_in(function)
    for number, formal in enumerate(function.parameters):
        name = f"arg{number}"
        if not isinstance(formal, Variable) or formal.size != formal.dtype.itemsize:
            signature.args.append(f"{name}: {{field: {TODO}}}")
        elif formal.size == 8 and not dtypes.is_float(formal.dtype):
            signature.args.append(f"{name}: {roles.get((number, 0), TODO)} {TODO}[{TODO}]")
        else:
            signature.args.append(signature.scalar(name, dtypes.name_of(formal.dtype).replace("u32", "s32")))
    return signature


def of_triton(path: Path, entry: str) -> Draft:
    function = _function(path, entry)
    signature, roles = Draft(entry), _pointer_roles(function)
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
            is_float = re.search("eps|scale|alpha|beta|factor", name)
            signature.args.append(signature.scalar(name, "f32" if is_float else "s32"))
    return signature


def of_torch(path: Path, entry: str) -> Draft:
    """Parameters with defaults keep them."""
    parameters, signature = _function(path, entry).args, Draft(entry)
    formals = [*parameters.posonlyargs, *parameters.args]
    for formal in formals[: len(formals) - len(parameters.defaults)]:
        scalar = _PYTHON_SCALARS.get(ast.unparse(formal.annotation)) if formal.annotation else None
        signature.args.append(signature.scalar(formal.arg, scalar) if scalar else f"{formal.arg}: in {TODO}[{TODO}]")
    signature.args.append(f"result: out {TODO}[{TODO}]")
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
