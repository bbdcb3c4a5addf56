"""Finding the function that a source file offers, so that `--entry` can be left out when there is just one."""

import ast
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from kernvet.spec.errors import InputError
from kernvet.spec.kernel import Language
from kernvet.spec.text import read_code, read_source, shown

if TYPE_CHECKING:
    from kernvet.frontends.cuda.declarations import Declaration


def lone_entry(path: Path, language: Language, flag: str) -> str:
    source = read_source(path) if language is Language.PTX else read_code(path)
    if language is Language.TRITON:
        found = _triton_kernels(source, path)
    elif language is Language.JAX:
        found = [node.name for node in python_functions(source, path) if not node.name.startswith("_")]
    else:
        found = _compiled_functions(source, path, language)
    names = list(dict.fromkeys(found))
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError("found no function to check", shown(path), f"Name it with {flag}, if the file is whole.")
    raise InputError(
        f"there are {len(names)} functions", shown(path), f"Choose one with {flag}: {', '.join(names[:12])}."
    )


def is_triton(path: Path, entry: str) -> bool:
    """Whether a Python file's `entry` is a Triton kernel. With no entry, whether any of its functions is."""
    source = read_code(path)
    if not source.strip():
        raise InputError("the file is empty", shown(path))
    functions = {node.name: is_jitted(node, source) for node in python_functions(source, path)}
    return functions.get(entry, any(functions.values()))


def is_jitted(function: ast.FunctionDef, source: str) -> bool:
    for decorator in function.decorator_list:
        match decorator.func if isinstance(decorator, ast.Call) else decorator:
            case ast.Attribute(ast.Name("triton"), "jit"):
                return True
            case ast.Name("jit") if _imports_tritons_jit(source):
                return True
    return False


@lru_cache(maxsize=1)
def _imports_tritons_jit(source: str) -> bool:
    return bool(re.search(r"^from triton\S* import .*\bjit\b", source, re.MULTILINE))


def _triton_kernels(source: str, path: Path) -> list[str]:
    """Those that no other calls."""
    jitted = [node for node in python_functions(source, path) if is_jitted(node, source)]
    called = {name.id for node in jitted for name in ast.walk(node) if isinstance(name, ast.Name)}
    return [node.name for node in jitted if node.name not in called]


def python_functions(source: str, path: Path) -> list[ast.FunctionDef]:
    try:
        body = ast.parse(source).body
    except SyntaxError as error:
        raise InputError(f"syntax error: {error.msg}", f"{shown(path)}:{error.lineno or 1}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"not readable as Python: {error}", shown(path)) from None
    return [node for node in body if isinstance(node, ast.FunctionDef)]


def defined_functions(source: str, path: Path) -> dict[str, "Declaration"]:
    """Those of a C, C++ or CUDA file, by their full names."""
    from kernvet.frontends.cuda import declarations, scanning

    code = scanning.without_comments(source)
    found = declarations.declarations_in(scanning.without_directives(code), scanning.Macros([code], ()), shown(path))
    return {
        each.namespace + name: each
        for each in found
        if each.has_body and each.is_function
        for name in re.findall(r"\b(\w++)\s*+\(", each.head)
        if name in each.names
    }


def _compiled_functions(source: str, path: Path, language: Language) -> list[str]:
    if language is Language.PTX:
        from kernvet.frontends.ptx import parse

        return [name for name, function in parse(source, shown(path)).functions.items() if function.is_entry]
    functions = defined_functions(source, path).items()
    if language is Language.CUDA:
        return [name for name, each in functions if each.is_kernel]
    return [name for name, each in functions if name != "main" and not re.search(r"\b(static|inline)\b", each.head)]
