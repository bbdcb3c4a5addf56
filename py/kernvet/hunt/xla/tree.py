"""Has a model patch a copy of XLA's source, which is built and tested in the sandbox."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kernvet.hunt import patches
from kernvet.hunt.coordinator import FIXER, MODEL, REVIEWER, Context
from kernvet.hunt.models import Spent, Wasted
from kernvet.hunt.patches import Change, Rejected
from kernvet.hunt.sandbox import Stopped
from kernvet.hunt.state import TimeUp
from kernvet.hunt.xla import building, proposals
from kernvet.report import findings
from kernvet.spec.proto.hunt_pb2 import Lead, Patch
from kernvet.support.errors import InputError
from kernvet.support.text import abridged, counted

_FIXER = "You mend the XLA compiler. Make the smallest change that removes the cause for every program. Change no test."
_REVIEWER = "You review patches to the XLA compiler as an adversary. Write programs that it still gets wrong, or newly."
_SOURCES = (".cc", ".h", ".cpp", ".c", ".py")
_NOT_SOURCE = re.compile(r"(^|/)(tests?|testdata)/|(^|[/_])test[_.]|evaluator|interpreter|reference")
_MOST_FILES_SHOWN = 3
_LINES_SHOWN = 80
_MOST_PLACES = 4


@dataclass(frozen=True)
class Tree:
    """The commands run in a copy of `folder`."""

    folder: Path
    build: str
    test: str


class TreeFixer:
    def __init__(self, tree: Tree, context: Context) -> None:
        self._tree, self._context = tree, context
        self._known_to_fail: set[str] = set()

    def mend(self, lead: Lead) -> None:
        patch = Patch(author=MODEL)
        try:
            self._require_failure(lead)
            places = self._places(lead)
            shown = self._excerpts(places)
            reply = self._context.ask(FIXER, _FIXER, self._prompt(lead, shown), form=patches.form(shown))
            edits = patches.edits_in(reply, next(iter(places), ""))
            change = patches.applied(reply, edits, self._read, {name: lines[0] for name, lines in places.items()})
            diff = patches.diff_of(change, self._tree.folder)
            patch.summary, patch.diff = change.summary, diff.encode(errors="replace").decode()
            patches.check_size(diff, self._context.options.patch_lines)
            patch.evidence.extend(self._review(lead, change, patch.diff))
        except (Wasted, Rejected, Stopped) as rejection:
            patch.rejection = str(rejection)
            lead.rejected.append(patch)
            return
        patch.file = str(Path(lead.finding.reproducer, "fix.patch"))
        patch.apply = shlex.join(["patch", "--binary", "-p1", "-d", str(self._tree.folder), "-i", patch.file])
        patches.save(Path(patch.file), diff)
        lead.patch.CopyFrom(patch)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        sandbox, left = self._context.sandbox, self._context.options.deadline.seconds_left
        assert sandbox is not None
        try:
            return sandbox.call(function, *arguments, seconds=left)
        except Stopped as error:
            raise TimeUp if error.timed_out else error from None

    def _build(self, change: Change) -> str:
        self._context.progress(f"building {change.summary}")
        files = {name: patches.in_style_of(self._tree.folder / name, text) for name, text in change.files.items()}
        return str(self._call(building.build, str(self._tree.folder), files, self._tree.build))

    def _test(self, folder: str) -> str:
        return str(self._call(building.test, self._tree.test, folder, self._context.options.deadline.seconds_left / 2))

    def _require_failure(self, lead: Lead) -> None:
        if lead.cause not in self._known_to_fail:
            if failure := self._build(Change("the tree as it is", {})):
                remedy = "It runs with no network. Name the folders that it needs with --readable, or raise --memory."
                raise InputError(f"it fails on the tree as it is: {failure}", "--build", remedy)
            if not self._test(lead.finding.reproducer):
                raise Rejected("the test command passes with no patch, so this tree may not have the fault")
            self._known_to_fail.add(lead.cause)

    def _review(self, lead: Lead, change: Change, diff: str) -> Iterator[str]:
        if failure := self._build(change):
            raise Rejected(f"it does not build: {failure}")
        if failure := self._test(lead.finding.reproducer):
            raise Rejected(f"its test fails: {failure}")
        yield "the test command fails without it and passes with it"
        attacks = {"the mechanical reviewer": [lead.isolation.small_module]}
        if self._context.models.plays(REVIEWER):
            prompt = f"The fault:\n{lead.isolation.small_module}\nThe patch:\n```diff\n{diff}```"
            try:
                attacks["the reviewing model"] = proposals.in_reply(
                    self._context.ask(REVIEWER, _REVIEWER, prompt, diff, proposals.FORM)
                )
            except (Wasted, Spent) as waste:
                yield f"the reviewing model added nothing: {waste}"
        for who, modules in attacks.items():
            folders: list[str] = []
            for module in modules:
                try:
                    folders += self._call(building.further_tests, module, lead.workaround)
                except Stopped as error:
                    yield f"a module from {who} could not be run: {abridged(error.message)}"
            for folder in folders:
                if failure := self._test(folder):
                    raise Rejected(f"{who} broke it: {failure}")
            yield f"it survives {counted(len(folders), 'new test')} from {who}"

    def _read(self, name: str) -> str:
        if name not in self._files or name in self._tree.test:
            raise Rejected(f"it touches {name}, which is a test, a reference or no source file of the tree")
        return patches.text_of(self._tree.folder / name)

    @cached_property
    def _files(self) -> list[str]:
        root = self._tree.folder
        paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names if name.endswith(_SOURCES))
        names = (path.relative_to(root).as_posix() for path in paths if not path.is_symlink())
        return sorted(name for name in names if not _NOT_SOURCE.search(name))

    def _places(self, lead: Lead) -> dict[str, list[int]]:
        """In the focus, and beside the file that spells the pass's name: the lines that mention the faulty op."""
        focus = [Path(each).as_posix() for each in self._context.options.focus.files]
        names = [name for name in self._files if any(each.endswith(name) or name.endswith(each) for each in focus)]
        if needle := lead.isolation.faulty_pass and f'"{lead.isolation.faulty_pass}"'.encode():
            stems = {
                os.path.splitext(name)[0] for name in self._files if needle in (self._tree.folder / name).read_bytes()
            }
            names += [name for name in self._files if os.path.splitext(name)[0] in stems]
        opcode = "[-_]?".join(map(re.escape, [*lead.cause.split(), ""][1].split("-")))
        places = {}
        for name in dict.fromkeys(names):
            lines = list(enumerate(patches.text_of(self._tree.folder / name).split("\n"), 1))
            handlers = [
                number + _LINES_SHOWN // 2 for number, line in lines if re.search(rf"(?i)::Handle{opcode}\(", line)
            ]
            places[name] = handlers or [number for number, line in lines if re.search(rf"(?i){opcode}", line)]
        ranked = sorted(places, key=lambda name: (not places[name], name.endswith(".h")))[:_MOST_FILES_SHOWN]
        return {name: places[name][:_MOST_PLACES] or [_LINES_SHOWN] for name in ranked}

    def _excerpts(self, places: dict[str, list[int]]) -> dict[str, str]:
        if not places:
            raise Rejected("no file of the tree is known to hold the fault; name one with --focus")
        texts = {name: patches.text_of(self._tree.folder / name) for name in places}
        return {name: patches.excerpt(texts[name], lines, _LINES_SHOWN) for name, lines in places.items()}

    def _prompt(self, lead: Lead, shown: dict[str, str]) -> str:
        return "\n\n".join(
            [
                "The fault:\n" + "\n".join(findings.body(lead.finding)),
                *(f"{name}\n```\n{text}\n```" for name, text in shown.items()),
                *self._context.rejections(lead),
                f"Add or remove at most {self._context.options.patch_lines} lines.",
            ]
        )
