"""Finding the function that a source file offers, so that `--entry` can be left out when there is just one."""

import ast
import re
from pathlib import Path

from kernvet.spec.errors import InputError
from kernvet.spec.kernel import Language
from kernvet.spec.text import read_source, shown

_NOT_CODE = re.compile(
    r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M
)
_SCOPE = re.compile(r"\b(?:extern|namespace(?:\s+([\w:]+))?)\s*$")
_CALLED = re.compile(r"\b(?!__launch_bounds__|__attribute__|__declspec|__cluster_dims__|__maxnreg__)(\w+)\s*\(")
_ATTRIBUTE = re.compile(r"\b__attribute__\s*\(\(.*?\)\)")


def lone_entry(path: Path, language: Language, flag: str) -> str:
    source = read_source(path)
    if language is Language.TRITON:
        found = _triton_kernels(source, path)
    elif language is Language.JAX:
        found = [node.name for node in python_functions(source, path) if not node.name.startswith("_")]
    else:
        found = _compiled_functions(source, language)
    names = list(dict.fromkeys(found))
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError("found no function to check", shown(path), f"Name it with {flag}.")
    raise InputError(
        f"there are {len(names)} functions", shown(path), f"Choose one with {flag}: {', '.join(names[:12])}."
    )


def is_triton(path: Path, entry: str) -> bool:
    """Whether a Python file's `entry` is a Triton kernel. With no entry, whether any of its functions is."""
    source = read_source(path)
    functions = {node.name: is_jitted(node, source) for node in python_functions(source, path)}
    return functions.get(entry, any(functions.values()))


def is_jitted(function: ast.FunctionDef, source: str) -> bool:
    bare = ["jit"] if re.search(r"^from triton\S* import .*\bjit\b", source, re.MULTILINE) else []
    return any(ast.unparse(each).split("(")[0] in ("triton.jit", *bare) for each in function.decorator_list)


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
    except (ValueError, RecursionError, MemoryError):
        return []
    return [node for node in body if isinstance(node, ast.FunctionDef)]


def without_comments(source: str) -> str:
    """Nor strings, nor lines for the preprocessor."""
    return _NOT_CODE.sub(" ", source)


def _compiled_functions(source: str, language: Language) -> list[str]:
    code = without_comments(source)
    if language is Language.PTX:
        return re.findall(r"\.entry\s+([\w$]+)", code)
    names = []
    for namespaces, head in _heads_of_bodies(code):
        words = set(re.findall(r"\w+", head))
        offered = "__global__" in words if language is Language.CUDA else not words & {"static", "inline"}
        if offered and (name := _CALLED.search(_ATTRIBUTE.sub(" ", head))) and name[1] != "main":
            names.append("::".join([*namespaces, name[1]]))
    return names


def _heads_of_bodies(code: str) -> list[tuple[list[str], str]]:
    """What stands before each outermost `{`, and the namespaces around it."""
    heads = []
    scopes: list[str] = []
    depth = 0
    pieces = re.split(r"([{};])", code)
    for text, mark in zip(pieces[::2], pieces[1::2], strict=False):
        if mark == "{" and depth == 0 and (scope := _SCOPE.search(text)):
            scopes.append(scope[1] or "")
        elif mark == "{":
            if depth == 0 and not text.rstrip().endswith("="):
                heads.append(([scope for scope in scopes if scope], text))
            depth += 1
        elif mark == "}" and depth:
            depth -= 1
        elif mark == "}" and scopes:
            scopes.pop()
    return heads
