"""A kernel's source file after one rewrite."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

# The family of the rules that are meant to keep a kernel right.
RIGHT = "right"

# The text from the first offset to the second is replaced.
Edit = tuple[int, int, str]


@dataclass(frozen=True)
class Mutant:
    # Its family comes first, as in "narrow.accumulator_f16".
    rule: str
    text: str

    @property
    def family(self) -> str:
        return self.rule.partition(".")[0]

    @property
    def is_meant_right(self) -> bool:
        return self.family == RIGHT

    @property
    def only_rounds(self) -> bool:
        """Whether the formula is the same, in narrower types."""
        return self.rule.startswith(("narrow.", "dropped.upcast", f"{RIGHT}.extra_rounding"))

    def diff(self, original: str) -> str:
        return "".join(difflib.unified_diff(original.splitlines(True), self.text.splitlines(True), n=1))


def edited(text: str, edits: Iterable[Edit]) -> str:
    """An edit that overlaps a later one is left out."""
    limit = len(text)
    for start, end, replacement in sorted(edits, reverse=True):
        if end <= limit:
            text, limit = text[:start] + replacement + text[end:], start
    return text
