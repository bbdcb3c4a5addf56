"""Gets a kernel out of a file whose other statements may need a GPU, or libraries that are not installed."""

import ast
import dis
import linecache
import sys
import types
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from kernvet.frontends.python_files import package_of
from kernvet.frontends.triton import absent_torch
from kernvet.frontends.triton.request import Source
from kernvet.support.errors import InputError
from kernvet.support.text import read_source, shown, suggest
from kernvet.support.user_code import forgetting_imports, user_error

_MUTATORS = ("append", "extend", "insert", "update", "add", "setdefault", "pop", "remove", "clear", "sort")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@lru_cache(maxsize=8)
def load_entry(source: Source) -> Any:
    """Runs the file as far as the last statement that the kernel needs. The others are allowed to fail."""
    with forgetting_imports():
        sys.path[:0] = map(str, source.search_path[:-1])
        # Last, since files beside a kernel are often named after libraries.
        sys.path.append(str(source.search_path[-1]))
        absent_torch.provide()
        return _entry(source)


def _entry(source: Source) -> Any:
    path = source.files[0]
    text = read_source(path)
    # Triton reads a function's source through this cache, which would not cope with every encoding.
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    statements = _statements(text, path)
    head, *attributes = source.entry.split(".")
    needed = _needed(head, statements)
    module = types.ModuleType(f"_kernvet_user_{source.digest[:16]}")
    module.__file__, module.__package__ = str(path), package_of(path)[1]
    sys.modules[module.__name__] = module
    for position, (_, code) in enumerate(statements[: max(needed, default=-1) + 1]):
        try:
            exec(code, vars(module))
        except (Exception, SystemExit) as error:
            if position in needed:
                raise user_error(error, path, "importing the file") from None
    found: Any = module
    for name in (head, *attributes):
        if not hasattr(found, name):
            kernels = [node.name for node, _ in statements if isinstance(node, ast.FunctionDef) and node.decorator_list]
            raise InputError(
                f"no function named `{source.entry}`", shown(path), suggest(name, kernels, "Or define it.")
            )
        found = getattr(found, name)
    return found


def _statements(text: str, path: Path) -> list[tuple[ast.stmt, types.CodeType]]:
    try:
        body = ast.parse(text, str(path)).body
        futures: list[ast.stmt] = [node for node in body if getattr(node, "module", "") == "__future__"]
        return [
            (node, compile(ast.Module([*futures, node], []), str(path), "exec", dont_inherit=True))
            for node in body
            if node not in futures
        ]
    except SyntaxError as error:
        place = f"{shown(path)}:{error.lineno or 1}"
        raise InputError(f"syntax error: {error.msg}", place, (error.text or "").strip()) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"not readable as Python: {error}", shown(path)) from None


def _needed(name: str, statements: list[tuple[ast.stmt, types.CodeType]]) -> set[int]:
    """The statements that set the name, or anything that those statements use."""
    effects = _effects_of_calls(statements)
    changed = [
        {*_changed_by(node), *(name for callee in _called_by(node) for name in effects.get(callee, ()))}
        for node, _ in statements
    ]
    names, needed = {name, "*"}, set[int]()
    while more := {position for position, sets in enumerate(changed) if sets & names} - needed:
        needed |= more
        names.update(used for position in more for used in _globals_read(statements[position][1]))
    return needed


def _effects_of_calls(statements: list[tuple[ast.stmt, types.CodeType]]) -> dict[str, set[str]]:
    """For each function of the file, the globals that calling it may set or change."""
    functions = [(node, code) for node, code in statements if isinstance(node, ast.FunctionDef)]
    effects: dict[str, set[str]] = {}
    for node, code in functions:
        declared = (name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names)
        touched = {name for statement in node.body for name in _changed_by(statement)}
        effects[node.name] = touched & {*declared, *_globals_read(code)}
    callees = {node.name: {name for each in node.body for name in _called_by(each)} for node, _ in functions}
    for _ in functions:  # As often as a chain of calls can be long.
        for caller, names in callees.items():
            effects[caller].update(*(effects.get(name, ()) for name in names))
    return effects


def _called_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _SCOPES) or _is_for_scripts(node):
        return
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        yield node.func.id
    for child in ast.iter_child_nodes(node):
        yield from _called_by(child)


def _is_for_scripts(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _changed_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _SCOPES):
        yield node.name
        return
    if _is_for_scripts(node):
        return
    if isinstance(node, ast.alias):
        yield (node.asname or node.name).split(".")[0]
    is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
    if is_stored or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS):
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if isinstance(root, ast.Name):
            yield root.id
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension):
            yield from _changed_by(child)


def _globals_read(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_read(constant)
