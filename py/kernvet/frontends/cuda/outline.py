"""Lists the kernels in preprocessed CUDA. A template that nothing instantiates leaves no trace in PTX."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""^\#(?:\ \d+\ "(?P<file>.*)")?.*"""
    r"""|R"(?P<delimiter>\w*)\((?s:.*?)\)(?P=delimiter)"|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'"""
    r"""|\bnamespace\b(?P<namespace>[^;{=]*)\{|__attribute__\(\(global\)\)|[{};]""",
    re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^#.*", re.MULTILINE)
_NOT_NAMES = ("__attribute__", "decltype", "requires", "alignas")


class Definition(NamedTuple):
    # Such as `ops::scale`.
    name: str
    # As written, such as `int N = 4`. A kernel that is no template has none.
    template_parameters: list[str]
    parameters: list[str]


def kernels_in(code: str, is_wanted: Callable[[str], bool]) -> Iterator[Definition]:
    """`is_wanted` is asked about a kernel's file, as a line marker spells it."""
    scopes: list[str] = []
    file, start, is_kernel = "", 0, False
    for token in _TOKEN.finditer(code):
        if token["file"] is not None:
            file = token["file"]
        elif token[0].startswith("__attribute__"):
            is_kernel = True
        elif token["namespace"] is not None or token[0] in "{};":
            if is_kernel and token[0] == "{" and is_wanted(file):
                yield from _definition(_DIRECTIVE.sub("", code[start : token.start()]), "".join(scopes))
            if token[0].endswith("{"):
                names = re.findall(r"\w+", _DIRECTIVE.sub("", token["namespace"] or "").partition("__attribute__")[0])
                scopes.append("".join(f"{name}::" for name in names if name != "inline"))
            elif token[0] == "}":
                del scopes[-1:]
            start, is_kernel = token.end(), False


def _definition(head: str, namespace: str) -> Iterator[Definition]:
    template: list[str] = []
    name, position = "", 0
    while word := re.compile(r"[\w:]+|[(<\[]").search(head, position):
        if word[0] not in "(<[":
            name, position = word[0], word.end()
            continue
        items, position = _listed(head, word.start())
        if name == "template":
            template = items
        elif word[0] == "(" and name not in _NOT_NAMES:
            yield Definition(namespace + name, template, items)
            return


def _listed(text: str, opening: int) -> tuple[list[str], int]:
    """The items between the bracket at `opening` and its partner, and the position after that."""
    items, still_open, start = [], [text[opening]], opening + 1
    for mark in re.compile(r"<<|[<>]=|->|[(<\[,\]>)]").finditer(text, start):
        if mark[0] in ("(", "[", "<"):
            still_open.append(mark[0])
        elif mark[0] == ">" and still_open[-1] == "<":
            still_open.pop()
        elif mark[0] in (")", "]"):
            # Any `<` that is still open inside was a comparison.
            while still_open and still_open.pop() == "<":
                pass
        if not still_open or (mark[0] == "," and len(still_open) == 1):
            items.append(" ".join(text[start : mark.start()].split()))
            start = mark.end()
        if not still_open:
            break
    return [item for item in items if item], start
