"""Which of a test's cases this process runs."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kernvet.spec.case import Case
from kernvet.support.errors import InputError
from kernvet.support.text import abridged


@dataclass(frozen=True)
class Selection:
    pattern: str = ""
    shard: int = 0
    shards: int = 1

    @property
    def judges_staleness(self) -> bool:
        """A filtered run cannot know that a known finding is gone, and one shard is enough to find out."""
        return not self.pattern and self.shard == 0

    def split(self, cases: list[Case]) -> tuple[list[Case], list[Case]]:
        """This shard's cases, and those of the other shards."""
        chosen = self._filtered(cases)
        if not chosen:
            names = abridged(", ".join(case.name for case in cases), 300)
            raise InputError(f"the filter `{self.pattern}` matches no case", remedy=f"The cases are: {names}")
        others = [case for position, case in enumerate(chosen) if position % self.shards != self.shard]
        return chosen[self.shard :: self.shards], others

    def _filtered(self, cases: list[Case]) -> list[Case]:
        """Whole words come first, so that `n=1` does not choose n=128. Failing that, it is a regular expression."""
        choices = [choice.strip() for choice in re.split(r"[,|]", self.pattern) if choice.strip()]
        wanted = [choice for choice in choices if not choice.startswith("-")] or [""]
        unwanted = [choice[1:] for choice in choices if choice.startswith("-")]
        by_words = [case for case in cases if _has_any(case, wanted) and not _has_any(case, unwanted)]
        try:
            return by_words or [case for case in cases if re.search(self.pattern, case.name)]
        except (re.error, OverflowError, RecursionError):
            return []


def _has_any(case: Case, choices: list[str]) -> bool:
    words = case.name.split()
    return any(all(any(fnmatchcase(word, glob) for word in words) for glob in choice.split()) for choice in choices)
