"""The keys of `known_findings`, `allow_unknown` and `skip`."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from kernvet.spec.evaluate import placed
from kernvet.spec.proto.finding_pb2 import Finding, Site
from kernvet.spec.verdicts import Kind
from kernvet.support.errors import InputError
from kernvet.support.text import suggest

# `fuzz` and `layout` stand for that check on every executor.
TESTS = (
    *("fuzz", "fuzz_x86", "fuzz_gpu", "fuzz_tpu"),
    *("equiv", "equiv_gpu", "equiv_tpu"),
    *("layout", "layout_x86", "layout_gpu"),
)

_GRAMMAR = (
    'Write "TEST: KIND", then any of `at PLACE`, `if jaxlib<0.12` and `flaky`, as in "fuzz_x86: race at k.cu:20".'
)
_BRACKETED = re.compile(r"\[((?:at|if|flaky)\b.*?)\](?=\s|$)")
_CLAUSE = re.compile(r"(?<!\s)\s+(at|if|flaky)(?=\s|$)")
_CONDITION = re.compile(r"\s*+(jaxlib)?\s*(<=|>=|==|!=|<|>)\s*([0-9]{1,9}(?:\.[0-9]{1,9})*)\s*")
_RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True)
class KnownFinding:
    key: str
    reason: str
    test: str
    kind: Kind
    place: str = ""
    # Relations to jaxlib's version that must all hold.
    conditions: tuple[tuple[str, tuple[int, ...]], ...] = ()
    flaky: bool = False

    def applies_to(self, jaxlib: str) -> bool:
        """A bound compares as many parts as it has, so 0.12.1 is `==0.12` and `<=0.12`."""
        version = (*(int(part) for part in re.findall(r"[0-9]+", jaxlib)[:3]), 0, 0, 0)
        return all(_RELATIONS[relation](version[: len(bound)], bound) for relation, bound in self.conditions)

    def matches(self, finding: Finding) -> bool:
        cell = f"{finding.buffer}[{','.join(map(str, finding.index))}]"
        return self.kind == finding.kind and (
            self.place in ("", finding.buffer)
            or self.place.replace(" ", "") == cell
            or set(self.place.split()) <= set(finding.case.split())
            or any(_is_at(site, self.place) for site in finding.sites)
        )


def _is_at(site: Site, place: str) -> bool:
    if site.instruction and site.instruction.removeprefix("%") == place.removeprefix("%"):
        return True
    file, line = match.group(1, 2) if (match := re.fullmatch(r"(.+):([0-9]+)", place)) else (place, str(site.line))
    tail = PurePath(file).parts
    return line == str(site.line) and PurePath(site.file).parts[-len(tail) :] == tail


def name_of_test(check: str, executor: str) -> str:
    return "equiv" if (check, executor) == ("equiv", "x86") else f"{check}_{executor}"


def covers(key: str, test: str) -> bool:
    return key == test or (key in ("fuzz", "layout") and test.startswith(f"{key}_"))


def reason_for(test: str, reasons: Mapping[str, str]) -> str:
    """What `allow_unknown` or `skip` says of a test, or nothing."""
    return reasons.get(test) or next((reason for key, reason in reasons.items() if covers(key, test)), "")


def check_test(name: str) -> str:
    if name not in TESTS:
        raise InputError(f"unknown test `{name}`", remedy=suggest(name, TESTS))
    return name


def parse_known_finding(key: str, reason: str, of_test: str = "") -> KnownFinding:
    """With `of_test`, the key names none."""
    with placed("known_findings", key):
        test, colon, rest = (of_test, ":", key) if of_test else key.partition(":")
        if not colon:
            raise InputError("the key names no test", remedy=_GRAMMAR)
        # The manual's brackets mean "optional", but copying them does no harm.
        kind, *pieces = _CLAUSE.split(_BRACKETED.sub(r"\1", rest).strip())
        kinds = [each.value for each in Kind]
        if kind not in kinds:
            raise InputError(
                f"unknown kind of finding `{kind}`", remedy=_GRAMMAR if " " in kind else suggest(kind, kinds)
            )
        clauses = {word: text.strip() for word, text in zip(pieces[::2], pieces[1::2], strict=True)}
        if 2 * len(clauses) != len(pieces) or any(bool(text) == (word == "flaky") for word, text in clauses.items()):
            raise InputError("the key is malformed", remedy=_GRAMMAR)
        conditions = _conditions(clauses["if"]) if "if" in clauses else ()
        place = clauses.get("at", "")
        return KnownFinding(
            key, reason, of_test or check_test(test.strip()), Kind(kind), place, conditions, "flaky" in clauses
        )


def _conditions(text: str) -> tuple[tuple[str, tuple[int, ...]], ...]:
    conditions: list[tuple[str, tuple[int, ...]]] = []
    for part in re.split(r",|\band\b", text):
        match = _CONDITION.fullmatch(part)
        if match is None or not (match[1] or conditions):
            raise InputError(
                f"unknown condition `{text}`", remedy="Write `if jaxlib<0.12` or `if jaxlib>=0.11,<0.12.1`."
            )
        conditions.append((match[2], tuple(int(number) for number in match[3].split("."))))
    return tuple(conditions)
