"""Changes to source files: read from a model's reply, measured, and written as a diff."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernvet.hunt import forms
from kernvet.hunt.models import Wasted
from kernvet.support.files import write_atomically
from kernvet.support.text import LineCounter, abridged, read_bytes

_INSTRUCTIONS = """Answer with JSON alone, like
{"summary": "what the patch does", "edits": [{"file": "its/name", "old": "whole lines", "new": "their new text"}]}"""
# A reply this short has no room to quote several lines, so it picks one from a list.
_SHORT_REPLY_TOKENS = 512
_MOST_LINES_LISTED = 250
_TOKENS_PER_EDIT = 256

# A block that never ends takes the rest, or that would be searched again from each later start.
_BLOCK = re.compile(r"^<{5,} SEARCH *\n(?:(?>(.*?)^={5,} *\n)(.*?)^>{5,} REPLACE|.*)", re.M | re.S)
_HUNK = re.compile(r"^\+\+\+ (?:b/)?(\S+)|^@@.*\n((?:(?!--- \S.*\n\+\+\+ )(?:[ +-].*)?\n)+)", re.M)
_FILE_NAME = re.compile(r"(?:^|\n)[#*` ]*(?:[Ff]ile: *)?([\w./+-]+\.\w+|BUILD|WORKSPACE)[*`: ]*\n(?:```\w*\n)?\Z")
# So that a patch cannot get under the limit by joining its lines.
_CHARACTERS_PER_LINE = 120


class Rejected(Exception):
    """Why a patch or a policy is not taken."""


class Edit(NamedTuple):
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Change:
    """`files` has the whole new text of each changed file."""

    summary: str
    files: Mapping[str, str]


def text_of(path: Path) -> str:
    """With plain newlines, and every other byte as it is."""
    return read_bytes(path).decode(errors="surrogateescape").replace("\r\n", "\n")


def in_style_of(path: Path, text: str) -> str:
    return text.replace("\n", "\r\n") if b"\r\n" in read_bytes(path) else text


def unified_diff(name: str, before: str, after: str) -> str:
    name += "\t" * (" " in name)  # As git marks the end of such a name.
    lines = difflib.unified_diff(_lines(before), _lines(after), f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def diff_of(change: Change, root: Path, prefix: str = "") -> str:
    """Against the files under `root`. It is only valid Unicode if they are."""
    files = ((name, root / name, text) for name, text in sorted(change.files.items()))
    return "".join(
        unified_diff(prefix + name, read_bytes(path).decode(errors="surrogateescape"), in_style_of(path, text))
        for name, path, text in files
    )


def save(file: Path, diff: str) -> None:
    write_atomically(file, diff.encode(errors="surrogateescape"))


def changed_lines(diff: str) -> list[str]:
    bodies = (re.sub(r"\A\+\+\+ .*\n", "", part) for part in re.split(r"^--- a/.*\n(?=\+\+\+ b/)", diff, flags=re.M))
    return [line for body in bodies for line in body.split("\n") if line.startswith(("+", "-"))]


def check_size(diff: str, limit: int) -> None:
    size = sum(-(-len(line) // _CHARACTERS_PER_LINE) for line in changed_lines(diff))
    if not size:
        raise Rejected("it changes nothing")
    if size > limit:
        raise Rejected(f"it is too large: {size} lines are added or removed, and the limit is {limit}")


def form(shown: Mapping[str, str]) -> forms.ReplyFormat:
    """Asks for edits. `shown` is what the model sees of each file that it may change."""
    lines = [line for text in shown.values() for line in text.split("\n") if line.strip() not in ("", "...")]
    lines = list(dict.fromkeys(lines))

    def schema(tokens: int) -> forms.Schema:
        is_short = tokens <= _SHORT_REPLY_TOKENS and 0 < len(lines) <= _MOST_LINES_LISTED
        old = forms.one_of(lines) if is_short else forms.string(tokens)
        new = forms.string(_CHARACTERS_PER_LINE if is_short else tokens)
        edit = forms.record(file=forms.one_of(list(shown)), old=old, new=new)
        return forms.record(summary=forms.string(80), edits=forms.list_of(edit, tokens // _TOKENS_PER_EDIT))

    return forms.ReplyFormat(_INSTRUCTIONS, schema)


def edits_in(reply: str, usual_file: str) -> list[Edit]:
    """From JSON, or as models write them unasked: SEARCH and REPLACE blocks, or a unified diff."""
    reply = reply.replace("\r\n", "\n") + "\n"
    edits = next(filter(None, (list(read(reply, usual_file)) for read in (_records, _blocks, _hunks))), None)
    if not edits:
        raise Wasted("the reply holds no patch")
    return edits


def as_blocks(reply: str) -> str:
    """Edits in JSON as SEARCH and REPLACE blocks. Any other reply stays as it is."""
    edits = [(old.strip("\n"), _indented_like(old.strip("\n"), new)) for _, old, new in _records(reply, "")]
    return "".join(f"<<<<<<< SEARCH\n{old}\n=======\n{new}>>>>>>> REPLACE\n" for old, new in edits) or reply


def applied(reply: str, edits: list[Edit], read: Callable[[str], str], near: Mapping[str, int]) -> Change:
    """Text that occurs more than once is replaced where it is nearest to that line of its file."""
    files: dict[str, str] = {}
    for name, old, new in edits:
        text = files[name] if name in files else read(name)
        pattern = r"[ \t]*\n[ \t]*".join(re.escape(line.strip()) for line in old.strip("\n").split("\n"))
        found = list(re.finditer(rf"^[ \t]*{pattern}[ \t]*$\n?", text, re.M)) if old.strip() else []
        if not found:
            raise Wasted(f"the patch does not apply: {name} has no lines `{abridged(old, 80)}`")
        line, line_at = near.get(name, 0), LineCounter(text).line_at
        match = min(found, key=lambda match: max(line_at(match.start()) - line, line + 1 - line_at(match.end()), 0))
        files[name] = text[: match.start()] + _indented_like(match[0], new) + text[match.end() :]
    summaries = (found.get("summary") for found in forms.values_in(reply) if isinstance(found, dict))
    first = next((each for each in summaries if isinstance(each, str)), reply).strip().split("\n")[0]
    return Change(abridged(first, 120) if first[:1].isalpha() and " " in first else "a model's patch", files)


def excerpt(text: str, lines: list[int], reach: int) -> str:
    """The parts of a file within `reach` of these lines."""
    kept, is_skipping = [], False
    for number, line in enumerate(text.rstrip("\n").split("\n"), 1):
        is_near = any(abs(number - each) <= reach for each in lines or [reach])
        if is_near or not is_skipping:
            kept.append(line if is_near else "...")
        is_skipping = not is_near
    return "\n".join(kept)


def _indented_like(old: str, new: str) -> str:
    """A lone line that comes with no indentation keeps the old one's."""
    new = new.strip("\n")
    indentation = "" if "\n" in new or new[:1].isspace() else old[: len(old) - len(old.lstrip(" \t"))]
    return f"{indentation}{new}\n" if new.strip() else ""


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _records(reply: str, file: str) -> Iterator[Edit]:
    for record in forms.records_in(reply, "edits"):
        name, old, new = record.get("file") or file, record.get("old"), record.get("new")
        if not (isinstance(name, str) and isinstance(old, str) and isinstance(new, str)):
            raise Wasted("an edit lacks the text of `old` or `new`")
        yield Edit(name, old, new)


def _blocks(reply: str, file: str) -> Iterator[Edit]:
    for block in _BLOCK.finditer(reply):
        if named := _FILE_NAME.search(reply[max(0, block.start() - 400) : block.start()]):
            file = named[1]
        if block[2] is not None:
            yield Edit(file, block[1], block[2])


def _hunks(reply: str, file: str) -> Iterator[Edit]:
    for name, body in _HUNK.findall(reply):
        file = name or file
        if body:
            old, new = ([line[1:] for line in body.split("\n") if not line.startswith(mark)] for mark in "+-")
            yield Edit(file, "\n".join(old), "\n".join(new))
