"""Blanks out the host code of a `.cu` file, which NVRTC refuses, and keeps every line in its place.

Only a declaration that the compiler complained of is touched, and never one that could silently
change device code by its absence: device code that needs what was removed fails to compile.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

_DIRECTIVE = r"^[ \t]*#(?:\\\n|/\*.*?\*/|[^\n])*"
_NOT_CODE = re.compile(
    rf"""{_DIRECTIVE}|//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'""",
    re.MULTILINE | re.DOTALL,
)
_DEVICE_WORDS = frozenset({"__global__", "__device__", "__constant__", "__shared__", "__managed__"})
_SCOPE = re.compile(r"\s*((inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_TEMPLATE_HEAD = re.compile(r"^\s*template\s*<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_CLASS = re.compile(r"\s*(typedef\s+)?(struct|class|union)\b(\s*(alignas|__align__)\s*\([^)]*\))?[^()=]*")
_ACCESS = re.compile(r"\s*((public|private|protected)\s*:\s*)*")


@dataclass(frozen=True)
class Complaint:
    line: int
    # The compiler saw a function with no __device__ or __global__ here.
    host_function: bool


@dataclass(frozen=True)
class _Declaration:
    start: int
    end: int
    # Where its braces open, or its end if it has none.
    body: int
    is_member: bool


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code_of(text: str) -> str:
    """The text with comments, strings and directives blanked."""
    return _NOT_CODE.sub(lambda match: _blank(match[0]), text)


def device_words(texts: Iterable[str]) -> frozenset[str]:
    """The keywords that mark device code, and the macros that lead to them."""
    definitions = [
        (name, set(re.findall(r"\w+", body)))
        for text in texts
        for name, body in re.findall(r"#[ \t]*define[ \t]+(\w+)((?:\\\n|.)*)", text)
    ]
    words = set(_DEVICE_WORDS)
    while found := {name for name, body in definitions if name not in words and body & words}:
        words |= found
    return frozenset(words)


def remove(text: str, complaints: Sequence[Complaint], device: frozenset[str]) -> str:
    code = code_of(text)
    edits: list[tuple[int, int, str]] = []
    for declaration in _declarations(code, 0, len(code), is_member=False):
        start, end = declaration.start, declaration.end
        first, last = code.count("\n", 0, start) + 1, code.count("\n", 0, end) + 1
        own = [complaint for complaint in complaints if first <= complaint.line <= last]
        # A class goes whole only when dropping its host methods was not enough.
        if not own or (edits and edits[-1][0] >= start) or device & set(re.findall(r"\w+", code[start:end])):
            continue
        whole_head = code[start : declaration.body]
        head = _TEMPLATE_HEAD.sub("", whole_head)
        is_function = "(" in head and not _CLASS.fullmatch(head) and any(c.host_function for c in own)
        if is_function and (word := re.search(r"\b(constexpr|consteval)\b", head)):
            # Device code may call it, as under nvcc's --expt-relaxed-constexpr.
            position = declaration.body - len(head) + word.start()
            edits.append((position, position, "__host__ __device__ "))
        elif _can_go(declaration, whole_head, is_function):
            edits.append((start, end, _keep_directives(text[start:end])))
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text


def _can_go(declaration: _Declaration, head: str, is_function: bool) -> bool:
    if declaration.is_member:  # Data members and virtual methods shape the class's layout.
        return is_function and not re.search(r"\bvirtual\b", head)
    # Without a specialization, the primary template would quietly take its place.
    return is_function or not re.match(_TEMPLATE_HEAD.pattern + r"[^=(:]*\w\s*<", head)


def _keep_directives(text: str) -> str:
    pieces, position = [], 0
    for match in _NOT_CODE.finditer(text):
        if match[0].lstrip().startswith("#") and not re.match(r"\s*#\s*pragma", match[0]):
            pieces += [_blank(text[position : match.start()]), match[0]]
            position = match.end()
    return "".join(pieces) + _blank(text[position:])


def _declarations(code: str, start: int, stop: int, is_member: bool) -> Iterator[_Declaration]:
    """Looks inside namespaces, and gives a class after its members."""
    for first, body, end in _split(code, start, stop):
        head = code[first:body]
        is_class = body < end and bool(_CLASS.fullmatch(_TEMPLATE_HEAD.sub("", head)))
        if body < end and _SCOPE.fullmatch(head):
            yield from _declarations(code, body + 1, end - 1, is_member=False)
            continue
        if is_class:
            yield from _declarations(code, body + 1, code.rindex("}", body, end), is_member=True)
        yield _Declaration(first, end, body, is_member)


def _split(code: str, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The start, first brace and end of each declaration in a scope."""
    depth, body = 0, None
    for token in re.compile(r"[{}();]").finditer(code, start, stop):
        if token[0] == "{" and depth == 0 and body is None:
            body = token.start()
        depth += (token[0] in "{(") - (token[0] in "})")
        if depth < 0:
            return
        if depth or token[0] == ")":
            continue
        if token[0] == "}":
            head = _TEMPLATE_HEAD.sub("", code[start:body])
            continues = code[token.end() : token.end() + 200].lstrip().startswith((";", ",", "{"))
            if continues or _CLASS.fullmatch(head) or re.match(r"\s*(typedef|enum)\b", head):
                continue
        lead = _ACCESS.match(code, start)
        yield lead.end() if lead else start, token.end() if body is None else body, token.end()
        start, body = token.end(), None
