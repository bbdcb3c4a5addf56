"""Cuts the user's files down to what one kernel needs, since NVRTC refuses host code. Every line keeps its place.

A declaration stays if code that stays mentions one of its names, so overloads and specializations stay together.
Host code that stays by such a chance goes once the compiler complains of it. Nothing goes whose absence could
quietly change the kernel: device code that needs what was removed fails to compile.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from kernvet.frontends.cuda import scanning
from kernvet.frontends.cuda.declarations import Declaration, declarations_in
from kernvet.frontends.cuda.scanning import Macros, blank, words_in
from kernvet.frontends.sources import Sources
from kernvet.spec import graphs
from kernvet.spec.text import LineCounter


@dataclass(frozen=True)
class Complaint:
    file: int
    line: int
    message: str


@dataclass
class _File:
    text: str
    # Without comments and strings.
    plain: str
    declarations: list[Declaration] = field(default_factory=list)

    @cached_property
    def lines(self) -> dict[Declaration, range]:
        """Of each declaration and each of its members."""
        line_at = LineCounter(self.text).line_at
        parts = (part for each in self.declarations for part in (each, *each.members))
        return {part: range(line_at(part.start), line_at(part.end) + 1) for part in parts}


class DeviceCode:
    def __init__(self, sources: Sources) -> None:
        self._files = [_File(text, scanning.without_comments(text)) for text in sources.texts]
        self._macros = Macros((file.plain for file in self._files), sources.options)
        for name, file in zip(sources.names, self._files, strict=True):
            file.declarations = list(declarations_in(scanning.without_directives(file.plain), self._macros, name))
        # A file that is included in the middle of a declaration has none of its own.
        inner = {
            PurePath(name).name
            for file, each in self._all()
            for name in scanning.includes_in(file.text[each.start : each.end])
        }
        for path, file in zip(sources.paths[1:], self._files[1:], strict=True):
            if path.name in inner:
                file.declarations = []
        self._wanted: set[str] = set()
        self._insisted: set[str] = set()
        self._refused: dict[Declaration, Complaint] = {}
        self._kept: set[Declaration] = set()
        self._words: set[str] = set()

    def kernels(self, templates: bool) -> list[str]:
        found = (each for _, each in self._all() if each.is_kernel and each.has_body and each.is_template == templates)
        return list(dict.fromkeys(each.namespace + name for each in found for name in sorted(each.names)))

    def want(self, names: Iterable[str]) -> None:
        self._wanted |= set(names)
        self._follow_names()

    def insist(self, names: Iterable[str]) -> bool:
        """Keeps these even if they look like host code. False if that changes nothing."""
        before = self._kept
        self._insisted |= set(names)
        self.want(self._insisted)
        return self._kept != before

    def give_up(self, complaints: Iterable[Complaint]) -> bool:
        """Removes the host code that the compiler complained of. False if there is none."""
        before = dict(self._refused)
        for complaint in complaints:
            file = self._files[complaint.file]
            for declaration in (each for each in file.declarations if each in self._kept):
                if complaint.line not in file.lines[declaration]:
                    continue
                # A class goes whole only when dropping its host methods was not enough.
                is_changing = any(each in self._refused and each not in before for each in declaration.members)
                parts = declaration.members if is_changing else [*declaration.members, declaration]
                gone = set(self._gone_members(declaration))
                around = (each for each in parts if each not in gone and complaint.line in file.lines[each])
                culprit = next((each for each in around if self._can_go(each, complaint)), None)
                if culprit:
                    self._refused.setdefault(culprit, complaint)
        self._follow_names()
        return len(self._refused) > len(before)

    def why_missing(self, name: str) -> Complaint | None:
        """The complaint about a declaration that was taken for host code."""
        for number, file in enumerate(self._files):
            for declaration in file.declarations:
                for each in (declaration, *declaration.members):
                    if name in each.names and each in self._refused:
                        return self._refused[each]
                    if name in each.names and each.is_member and self._is_host_method(each):
                        return Complaint(number, file.lines[each][0], "JIT mode")
        return None

    def unfinished(self) -> tuple[int, int]:
        """The file and line where a declaration starts that never ends."""
        for number, file in enumerate(self._files):
            if rest := self._loose_code(file).lstrip():
                return number, LineCounter(file.text).line_at(len(file.text) - len(rest))
        return 0, self._files[0].text.count("\n") + 1

    @property
    def texts(self) -> list[str]:
        return ["".join(self._pieces(file)) for file in self._files]

    @property
    def mentions(self) -> str:
        """The code that stays, and the macros that it uses."""
        code = (self._text_of(file, each) for file, each in self._all() if each in self._kept)
        macros = (body for name in sorted(self._words) for body in self._macros.bodies.get(name, ()))
        return "\n".join([*code, *macros, *map(self._loose_code, self._files), *sorted(self._wanted)])

    def _all(self) -> Iterator[tuple[_File, Declaration]]:
        return ((file, declaration) for file in self._files for declaration in file.declarations)

    def _follow_names(self) -> None:
        candidates = {
            each: file
            for file, each in self._all()
            if each not in self._refused and (not each.is_host_function or each.names & self._insisted)
        }
        classes = {name for each in candidates if each.is_class and not each.is_specialization for name in each.names}
        starts: list[str | Declaration] = [*self._wanted]
        starts += (word for file in self._files for word in words_in(self._loose_code(file)))
        needed_by: dict[str, list[Declaration]] = {}
        for each in candidates:
            words = self._words_that_need(each, classes)
            if not words:
                starts.append(each)
            for word in words:
                needed_by.setdefault(word, []).append(each)

        def successors(node: str | Declaration) -> Iterable[str | Declaration]:
            if isinstance(node, str):
                return [*self._macros.words.get(node, ()), *needed_by.get(node, ())]
            return words_in(self._text_of(candidates[node], node))

        reached = graphs.reached(starts, successors)
        self._kept = {node for node in reached if isinstance(node, Declaration)}
        self._words = {node for node in reached if isinstance(node, str)}

    def _words_that_need(self, declaration: Declaration, classes: set[str]) -> frozenset[str]:
        """It stays if any of these is mentioned. With none, it always stays."""
        names = declaration.names
        is_findable = declaration.is_function or declaration.is_specialization or "::" in declaration.head
        if not names or declaration.is_kernel or not is_findable:
            return names
        # A library may find these without their names being written: traits, and functions of the user's types.
        if own_types := words_in(declaration.head) & classes:
            return names | own_types
        is_trait = re.match(r"\s*template\s*<\s*>", declaration.head) or declaration.is_specialization
        return frozenset() if is_trait else names

    def _loose_code(self, file: _File) -> str:
        """What could not be split into declarations."""
        end = file.declarations[-1].end if file.declarations else 0
        return scanning.without_directives(file.plain[end:])

    def _is_host_method(self, member: Declaration) -> bool:
        # With no body and no return type, it may be a library's macro that declares data.
        is_certain = member.has_body or not re.match(r"\s*\w+\s*\(", member.head)
        return member.is_host_function and is_certain and not words_in(member.head) & {"virtual", "default", "delete"}

    def _gone_members(self, declaration: Declaration) -> list[Declaration]:
        return [each for each in declaration.members if each in self._refused or self._is_host_method(each)]

    def _text_of(self, file: _File, declaration: Declaration) -> str:
        pieces, position = [], declaration.start
        for member in self._gone_members(declaration):
            pieces.append(file.plain[position : member.start])
            position = member.end
        return " ".join([*pieces, file.plain[position : declaration.end]])

    def _can_go(self, declaration: Declaration, complaint: Complaint) -> bool:
        if declaration.is_member:  # Data members and virtual methods shape the class's layout.
            return declaration.is_function and not declaration.is_for_device and "virtual" not in declaration.head
        if self._macros.device & words_in(declaration.code[declaration.start : declaration.end]):
            return declaration.is_host_function
        if declaration.is_specialization:
            return "is not a template" in complaint.message
        return "static assertion failed" not in complaint.message

    def _pieces(self, file: _File) -> Iterator[str]:
        edits: list[tuple[int, int, str | None]] = []
        for declaration in file.declarations:
            gone = set(self._gone_members(declaration)) if declaration in self._kept else {declaration}
            edits += [(each.start, each.end, None) for each in gone]
            for each in (*declaration.members, declaration) if declaration in self._kept else ():
                # Device code may call it, as under nvcc's --expt-relaxed-constexpr.
                if each.bare_constexpr is not None and each not in gone:
                    edits.append((each.bare_constexpr, each.bare_constexpr, "__host__ __device__ "))
        position = 0
        for start, end, inserted in sorted(edits, key=lambda edit: edit[0]):
            old = file.text[start:end]
            yield file.text[position:start]
            yield inserted or (scanning.only_directives(old) if "#" in old else blank(old))
            position = end
        yield file.text[position:]
