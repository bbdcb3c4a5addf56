"""Which tests a change affects.

The graph is that of the workspace's own targets. Bazel's `rdeps` would follow edges into other repositories, and
fetch every one. Where the graph cannot tell, every test is affected: Bazel's cache still skips those that are not.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

QUERY = ("//...:*", "--output=streamed_jsonproto", "--proto:output_rule_attrs=tags,toolchain")

_BUILD_NAMES = ("BUILD.bazel", "BUILD")
_SETTINGS = ("*MODULE.bazel*", "WORKSPACE*", "REPO.bazel", "*bazelrc", ".bazelversion", ".bazelignore", "tools/bazel")
# Bazel chooses these itself, so no edge leads to them.
_CHOSEN_RULES = ("toolchain", "platform")
_LOAD = re.compile(r"""^load\(\s*(?:#.*\s*)*+["']([^"']+)""", re.M)
_LOCAL_REPOSITORY = re.compile(r"""\bpath\s*=\s*["']([^"']+)|--override_(?:module|repository)[= ][^=\s]+=(\S+)""")


@dataclass(frozen=True)
class Test:
    label: str
    rule: str
    build_file: str  # from the workspace's root
    line: int

    @property
    def is_ours(self) -> bool:
        return self.rule.startswith("kernvet_")


class BuildGraph:
    """A node is a label or a file."""

    def __init__(self, workspace: Path, query_output: Iterable[bytes]) -> None:
        self._workspace = workspace
        self._users: defaultdict[str | Path, set[str | Path]] = defaultdict(set)
        self._chosen: set[str | Path] = set()
        self._exported: set[str] = set()
        self._globbing: set[Path] = set()
        self._settings = "\n".join(_text(path) for pattern in _SETTINGS for path in workspace.glob(pattern))
        self.tests: dict[str, Test] = {}
        for line in query_output:
            self._add(json.loads(line))
        # Exported, and used by no target: a repository rule may read it.
        self._chosen |= {label for label in self._exported if not self._users.get(label)}

    def affected(self, files: Sequence[Path], everything_on: Sequence[str] = ()) -> tuple[list[Test], str]:
        """The tests, and the name of a file that affects them all, if there is one."""
        reached: set[str | Path] = set()
        for file in files:
            name = Path(os.path.relpath(file, self._workspace)).as_posix()
            self._reach(self._starts(file), reached)
            if reached & self._chosen or self._is_setting(file, name, [*_SETTINGS, *everything_on]):
                return list(self.tests.values()), name
        return [test for label, test in self.tests.items() if label in reached], ""

    def _add(self, target: dict[str, Any]) -> None:
        match target:
            case {"sourceFile": {"name": str(label)}}:
                file = self._file(label)
                for spelling in (file, file.resolve()):
                    self._users[spelling].add(label)
                if file.name in _BUILD_NAMES:
                    self._add_loads(file)
                elif file.suffix != ".bzl":
                    self._exported.add(label)
            case {"generatedFile": {"name": str(label), "generatingRule": str(rule)}}:
                self._users[rule].add(label)
            case {"rule": {"name": str(label), "ruleClass": str(kind), "location": str(location)}}:
                rule_fields = target["rule"]
                build_file = self._build_file_over(self._file(label.partition(":")[0]) / "BUILD")
                for source in (*rule_fields.get("ruleInput", ()), build_file):
                    self._users[source].add(label)
                attributes = {each["name"]: each for each in rule_fields.get("attribute", ())}
                tags = attributes.get("tags", {}).get("stringListValue", ())
                if kind in _CHOSEN_RULES:
                    self._chosen |= {label, attributes.get("toolchain", {}).get("stringValue", label)}
                elif kind.endswith("_test") and "manual" not in tags:
                    name = build_file.relative_to(self._workspace).as_posix()
                    self.tests[label] = Test(label, kind, name, int(location.split(":")[-2]))

    def _add_loads(self, build_file: Path) -> None:
        """Bazel's query reports what is loaded only for files named exactly BUILD."""
        pending, seen = [build_file], {build_file}
        while pending:
            file = pending.pop()
            text = _text(file)
            if "glob(" in text:
                self._globbing.add(build_file)
            for label in _LOAD.findall(text):
                local = re.sub(r"^@[^/]*(?=//)", "", label)  # The workspace may be called by its own name.
                loaded = self._file(local) if "//" in local else self._build_file_over(file).parent / local.lstrip(":")
                self._users[loaded].add(build_file)
                if loaded not in seen:
                    seen.add(loaded)
                    pending.append(loaded)

    def _starts(self, file: Path) -> Iterator[Path]:
        yield from (file, *file.parents)  # A folder may be a source.
        if file.is_dir():  # A submodule.
            yield from (node for node in self._users if isinstance(node, Path) and node.is_relative_to(file))
        # A glob no longer lists a file that is gone, nor those in a folder that has become a package.
        owner = self._build_file_over(file.parent if file.name in _BUILD_NAMES else file)
        if (file.name in _BUILD_NAMES or not file.exists()) and owner in self._globbing:
            yield owner

    def _reach(self, starts: Iterable[Path], reached: set[str | Path]) -> None:
        pending: list[str | Path] = list(starts)
        while pending:
            node = pending.pop()
            if node not in reached:
                reached.add(node)
                pending += self._users.get(node, ())

    def _is_setting(self, file: Path, name: str, patterns: Sequence[str]) -> bool:
        inside = file.is_relative_to(self._workspace)
        for match in _LOCAL_REPOSITORY.finditer(self._settings):
            repository = (self._workspace / (match[1] or match[2]).replace("%workspace%", ".")).resolve()
            if file.is_relative_to(repository) and not (inside and self._workspace.is_relative_to(repository)):
                return True
        if not inside:
            return False
        is_named = re.search(rf"""[:/]{re.escape(file.name)}["']""", self._settings)
        is_extension = file.suffix == ".bzl" and file.exists() and file not in self._users
        return bool(is_named) or is_extension or any(fnmatchcase(name, pattern) for pattern in patterns)

    def _file(self, label: str) -> Path:
        package, _, name = label.removeprefix("//").partition(":")
        return self._workspace / package / name

    def _build_file_over(self, file: Path) -> Path:
        folders = (folder for folder in file.parents if folder.is_relative_to(self._workspace))
        candidates = (folder / name for folder in folders for name in _BUILD_NAMES)
        return next((path for path in candidates if path.is_file()), self._workspace / _BUILD_NAMES[0])


def _text(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""
