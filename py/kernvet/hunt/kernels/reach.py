"""Which parts of some source files a function depends on, judged by the names that they mention."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from kernvet.hunt.kernels.scanning import without_comments, words_in
from kernvet.hunt.kernels.statements import DIRECTIVE, bare, bodies
from kernvet.support import graphs
from kernvet.support.text import LineCounter

_CALLED = re.compile(r"\b(?!__launch_bounds__|__attribute__|__align__|__cluster_dims__)(\w+)\s*\(")
_DECLARED = re.compile(r"\b([A-Za-z_]\w*)\s*(?=[=\[;,{(]|:(?!:))")


class Part(NamedTuple):
    """One that defines no name, such as an #include, counts for every function."""

    file: str
    names: frozenset[str]
    text: str
    first_line: int
    last_line: int


def reached_from(entry: str, files: Mapping[str, str]) -> list[Part]:
    parts = [part for name, text in files.items() for part in _parts_of(name, text)]
    defining: dict[str, list[Part]] = {}
    for part in parts:
        for name in part.names:
            defining.setdefault(name, []).append(part)
    starts: list[str | Part] = [*words_in(entry), *(part for part in parts if not part.names)]
    reached = graphs.reached(
        starts, lambda node: defining.get(node, ()) if isinstance(node, str) else words_in(node.text)
    )
    return [part for part in parts if part in reached]


@lru_cache(maxsize=64)
def _parts_of(file: str, text: str) -> tuple[Part, ...]:
    return tuple(_python_parts(file, text) if file.endswith(".py") else _compiled_parts(file, text))


def _compiled_parts(file: str, text: str) -> Iterator[Part]:
    code, plain, line_at = bare(text), without_comments(text), LineCounter(text).line_at

    def part(names: list[str], start: int, end: int, shown: str) -> Part:
        return Part(file, frozenset(names), " ".join(shown.split()), line_at(start), line_at(end))

    for match in DIRECTIVE.finditer(plain):
        if match[1] != "pragma":
            names = re.findall(r"\w+", match[2])[:1] if match[1] in ("define", "undef") else []
            yield part(names, *match.span(), text[match.start() : match.end()])
    position, scopes = 0, list[bool]()
    for start, body, end in (*bodies(code), (len(code),) * 3):
        for match in re.compile(r"\S[^;]*;?").finditer(code, position, start):
            yield part(_DECLARED.findall(match[0]), *match.span(), match[0])
        if start < end:
            heading = code[start:body]
            _follow_scopes(code[position:start], scopes)
            # A method or an operator is called without its own name, or through its class's.
            is_plain = "operator" not in heading and not any(scopes)
            # Strings hold inline assembly.
            shown = without_comments(text[start:end], keep_strings=True)
            yield part(_CALLED.findall(heading)[:1] if is_plain else [], start, end, shown)
        position = end


def _follow_scopes(code: str, scopes: list[bool]) -> None:
    """`scopes` says of each open brace whether it is a class's."""
    pieces = re.split(r"([{};])", code)
    for heading, mark in zip(pieces[::2], pieces[1::2], strict=False):
        if mark == "{":
            scopes.append(bool(re.search(r"\b(struct|class|union)\b", heading)))
        elif mark == "}":
            del scopes[-1:]


def _python_parts(file: str, text: str) -> Iterator[Part]:
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        else:
            names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store]
        yield Part(file, frozenset(names), ast.unparse(node), node.lineno, node.end_lineno or node.lineno)
