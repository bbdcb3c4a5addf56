"""A C, C++ or CUDA file, and the edits that repairs make to it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kernvet.hunt.kernels.statements import Statement, after_brackets, bare, bodies, parse
from kernvet.support.text import LineCounter

# The start and the end of the text to replace, and its replacement.
Splice = tuple[int, int, str]
_ASSIGNMENT = re.compile(r"(?<![=!<>])(?:[-+*/|&^]|<<|>>)?=(?!=)")
_INDEXED = re.compile(r"\b([A-Za-z_]\w*)\s*(?:\)\s*)?\[")
_KEYWORDS = frozenset(["int", "long", "unsigned", "size_t", "const", "sizeof", "x", "y", "z"])


@dataclass(frozen=True)
class Access:
    """`array[index]`, in a statement or in its condition."""

    statement: Statement
    array: str
    index: str
    start: int
    end: int


class Source:
    def __init__(self, text: str) -> None:
        self.text, self.code = text, bare(text)
        self.functions = {parse(self.code[:end], body): self.code[start:body] for start, body, end in bodies(self.code)}
        self.line_of = LineCounter(self.code).line_at

    def at(self, line: int) -> list[Statement]:
        """The simple statements on a line, and then the conditions."""
        functions = (each for each in self.functions if self.line_of(each.start) <= line <= self.line_of(each.end))
        everything = (statement for function in functions for statement in function.walk() if statement.keyword != "{")
        found = [each for each in everything if self.line_of(each.start) <= line <= self.line_of(each.head - 1)]
        return sorted(found, key=lambda statement: bool(statement.keyword))

    def own(self, statement: Statement) -> str:
        """Its code, without that of the statements in it."""
        return self.code[statement.start : statement.head]

    def function_of(self, statement: Statement) -> Statement:
        return list(statement.ancestry())[-1]

    def parameters(self, statement: Statement) -> list[str]:
        listed = re.search(r"\(([^()]*)\)[^()]*$", self.functions[self.function_of(statement)])
        return re.findall(r"\b(\w+)\s*(?:\[[^\]]*\]\s*)*(?:,|$)", listed[1].strip()) if listed else []

    def accesses(self, statement: Statement) -> Iterator[Access]:
        for match in _INDEXED.finditer(self.code, statement.start, statement.head):
            end = after_brackets(self.code, match.end() - 1)
            yield Access(statement, match[1], self.text[match.end() : end - 1].strip(), match.start(), end)

    def assignment(self, statement: Statement) -> tuple[str, str, str] | None:
        """The target, the operator and the value."""
        match = None if statement.keyword else _ASSIGNMENT.search(self.code, statement.start, statement.end)
        if match is None:
            return None
        return (
            self.text[statement.start : match.start()].strip(),
            match[0],
            self.text[match.end() : statement.end - 1].strip(),
        )

    def definitions(self, statement: Statement, names: list[str]) -> list[Statement]:
        """The earlier statements that set these names, or the names that those use. The nearest come first."""
        wanted, found = set(names), []
        for each in reversed([each for each in self.function_of(statement).walk() if each.start < statement.start]):
            if wanted & set(re.findall(r"\b(\w+)\s*[-+*]?=(?!=)", self.own(each))):
                found.append(each)
                wanted.update(names_in(self.own(each)))
        return found

    def indent(self, statement: Statement) -> str:
        line = self.text[self.text.rfind("\n", 0, statement.start) + 1 :]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def before(self, statement: Statement, *lines: str) -> Splice:
        """A #pragma stays with its loop."""
        start = self.text.rfind("\n", 0, statement.start) + 1
        if self.code[start : statement.start].strip():
            return statement.start, statement.start, "".join(f"{line} " for line in lines)
        while start and (earlier := self.text.rfind("\n", 0, start - 1) + 1) < start:
            if not re.match(r"[ \t]*#[ \t]*pragma", self.text[earlier:start]):
                break
            start = earlier
        return start, start, "".join(f"{self.indent(statement)}{line}\n" for line in lines)

    def after(self, statement: Statement, line: str) -> Splice:
        end = self.code.find("\n", statement.end)
        if end < 0 or self.code[statement.end : end].strip():
            return statement.end, statement.end, f" {line}"
        return end, end, f"\n{self.indent(statement)}{line}"

    def edited(self, *splices: Splice) -> str:
        text = self.text
        for start, end, new in sorted(set(splices), reverse=True):
            text = text[:start] + new + text[end:]
        return text


def names_in(code: str) -> list[str]:
    return [
        name
        for name in dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*\b(?!\s*[.(])", code))
        if name not in _KEYWORDS
    ]
