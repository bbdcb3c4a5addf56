"""The statements of C, C++ and CUDA functions, as far as brackets and keywords show them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from kernvet.hunt.kernels.scanning import blank, without_comments

DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|.)*)", re.MULTILINE)
_CONTROL = re.compile(r"(if|for|while|switch)\b\s*(?:constexpr\s*)?\(")
_DEEPEST = 150
_SPACE = re.compile(r"\s*")
_ELSE = re.compile(r"\s*else\b")
_DO = re.compile(r"do\b")
_BRACKET_OR_END = re.compile(r"[(\[{)\]};]")


@dataclass(eq=False)
class Statement:
    """`keyword` is `{` for a block, and empty for a simple statement. `head` ends after a condition."""

    keyword: str
    start: int
    head: int = 0
    end: int = 0
    parent: "Statement | None" = None
    children: list["Statement"] = field(default_factory=list)

    def ancestry(self) -> Iterator["Statement"]:
        """Itself first."""
        statement: Statement | None = self
        while statement is not None:
            yield statement
            statement = statement.parent

    def walk(self) -> Iterator["Statement"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_in_block(self) -> bool:
        return self.parent is not None and self.parent.keyword == "{"


def bare(text: str) -> str:
    """Comments, strings and directives are blanked, so positions stay."""
    return DIRECTIVE.sub(lambda match: blank(match[0]), without_comments(text))


def after_brackets(code: str, position: int) -> int:
    """The position after the bracket that closes the one at `position`."""
    depth = 0
    for match in _BRACKET_OR_END.finditer(code, position):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if depth <= 0:
            return match.end()
    return len(code)


def bodies(code: str) -> Iterator[tuple[int, int, int]]:
    """Where each function's heading starts, and where its body starts and ends."""
    position = 0
    while mark := re.compile(r"[{};]").search(code, position):
        start, position = position, mark.end()
        if mark[0] == "{" and re.search(r"\)[\s\w:<>*&-]*+$", code[start : mark.start()]):
            heading = re.sub(r"\A\s*template\s*<[^{(]*>", "", code[start : mark.start()])
            if not re.match(r"\s*(struct|class|union)\b", heading):
                position = after_brackets(code, mark.start())
                yield _skip(code, start), mark.start(), position


def parse(code: str, position: int, parent: Statement | None = None) -> Statement:
    start = _skip(code, position)
    statement = Statement("", start, parent=parent)

    def add_child(at: int) -> int:
        statement.children.append(parse(code, at, statement))
        return statement.children[-1].end

    if next(islice(statement.ancestry(), _DEEPEST, None), None):  # Such as the end of a very long `else if` chain.
        statement.head = statement.end = max(start + 1, _end_of_simple(code, start))
    elif code.startswith("{", start):
        statement.keyword, statement.head, end = "{", start + 1, start + 1
        while (end := _skip(code, end)) < len(code) and code[end] != "}":
            end = add_child(end)
        statement.end = end + 1
    elif control := _CONTROL.match(code, start):
        statement.keyword, statement.head = control[1], after_brackets(code, control.end() - 1)
        statement.end = add_child(statement.head)
        if control[1] == "if" and (otherwise := _ELSE.match(code, statement.end)):
            statement.end = add_child(otherwise.end())
    elif loop := _DO.match(code, start):
        statement.keyword, statement.head = "do", loop.end()
        statement.end = _end_of_simple(code, add_child(loop.end()))
    else:
        statement.head = statement.end = max(start + 1, _end_of_simple(code, start))
    return statement


def _skip(code: str, position: int) -> int:
    space = _SPACE.match(code, position)
    return space.end() if space else position


def _end_of_simple(code: str, position: int) -> int:
    while mark := _BRACKET_OR_END.search(code, position):
        if mark[0] not in "([{":
            return mark.start() if mark[0] == "}" else mark.end()
        position = after_brackets(code, mark.start())
    return len(code)
