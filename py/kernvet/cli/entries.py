"""Finding the function that a source file offers, so that `--entry` can be left out when there is just one."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from kernvet.frontends.python_files import imports_package, is_problem
from kernvet.spec.declare import declare
from kernvet.spec.kernel import Kernel, Language
from kernvet.support.errors import InputError
from kernvet.support.text import read_code, read_source, shown

COMPILER_SETTINGS = ("hdrs", "includes", "defines", "copts", "arch")


def lone_entry(path: Path, language: Language, flag: str, attributes: Mapping[str, Any]) -> str:
    if language is Language.TRITON:
        found = _triton_kernels(read_code(path), path)
    elif language is Language.TORCH and (models := _models(path)):
        found = models[:1] if flag == "--entry" else models[-1:]
    elif language in (Language.JAX, Language.TORCH):
        source = read_code(path)
        plain = [node for node in python_functions(source, path) if not is_jitted(node, source)]
        found = [node.name for node in plain if not node.name.startswith("_")]
    else:
        found = _compiled_functions(path, language, attributes)
    names = list(dict.fromkeys(found))
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError("found no function to check", shown(path), f"Name it with {flag}, if the file is whole.")
    raise InputError(
        f"there are {len(names)} functions", shown(path), f"Choose one with {flag}: {', '.join(names[:12])}."
    )


def python_language(path: Path, entry: str) -> Language:
    if _has_class(path, entry) if entry else _models(path):
        return Language.TORCH
    if _is_triton(path, entry):
        return Language.TRITON
    return Language.TORCH if imports_package(path, "torch") and not imports_package(path, "jax") else Language.JAX


def _has_class(path: Path, name: str) -> bool:
    return bool(re.search(rf"^class {re.escape(name)}\b", read_code(path), re.MULTILINE))


def _models(path: Path) -> list[str]:
    """KernelBench's solution, and its problem."""
    return ["ModelNew"] * _has_class(path, "ModelNew") + ["Model"] * is_problem(path)


def _is_triton(path: Path, entry: str) -> bool:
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


def to_compile(path: Path, language: Language, attributes: Mapping[str, Any]) -> Kernel:
    """A C or CUDA file with the compiler's settings among `attributes`, and no launch."""
    settings = {name: attributes[name] for name in COMPILER_SETTINGS if name in attributes}
    launch = {"grid": 1, "block": 1} if language is Language.CUDA else {}
    return declare(language, {"src": path, "entry": "kernel", "args": [], **launch, **settings})


def _compiled_functions(path: Path, language: Language, attributes: Mapping[str, Any]) -> list[str]:
    if language is Language.PTX:
        from kernvet.frontends.ptx.program import parse

        return [name for name, function in parse(read_source(path), shown(path)).functions.items() if function.is_entry]
    kernel = to_compile(path, language, attributes)
    # A definition may name a size, and any of its values will do.
    sizes = {name: values[0] for name, values in attributes.get("sizes", {}).items() if values}
    sizes = {name: int(n[0]) if (n := re.match(r"\d+", value)) else value for name, value in sizes.items()}
    if language is Language.CUDA:
        from kernvet.frontends.cuda.nvcc import Nvcc

        return [each.name for each in Nvcc(kernel, sizes).kernels()]
    from kernvet.frontends.cc.build import Build

    return [name for name in Build(kernel, sizes).exported_functions() if name != "main"]
