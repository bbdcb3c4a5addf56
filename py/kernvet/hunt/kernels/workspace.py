"""Copies of a kernel's sources, so that patches are tried without touching the user's files."""

import ast
import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from google.protobuf import json_format

from kernvet.frontends.sources import gather
from kernvet.fuzz import snapshot
from kernvet.hunt import patches
from kernvet.hunt.coordinator import Context
from kernvet.hunt.kernels.reach import reached_from
from kernvet.hunt.patches import Change, Rejected
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.finding_pb2 import Finding
from kernvet.spec.serialize import from_spec, to_spec
from kernvet.support.text import below
from kernvet.support.user_code import split_location

_COMPILED = (Language.CUDA, Language.CC)
# With these, a patch in Python could reach the checker that judges it.
_BEYOND_ARITHMETIC = frozenset(
    [
        "eval",
        "exec",
        "compile",
        "open",
        "getattr",
        "setattr",
        "delattr",
        "globals",
        "locals",
        "vars",
        "breakpoint",
        "os",
        "sys",
        "subprocess",
        "importlib",
    ]
)


class Workspace:
    """Files are named by their path below `root`, the folder that holds all of the kernel's."""

    def __init__(self, kernel: Kernel, folder: Path) -> None:
        self._folder = folder / "original"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._spec = snapshot.copy_kernel(kernel, {}, self._folder)
        copy = from_spec(self._spec, self._folder)
        ours, theirs = (Path(os.path.abspath(next(files_of(each)))) for each in (kernel, copy))
        self.root = ours.parents[len(theirs.relative_to(self._folder).parts) - 1]
        corpus = [folder / "corpus" / str(number) / path.name for number, path in enumerate(kernel.corpus)]
        for source, target in zip(kernel.corpus, corpus, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copytree(source, target, dirs_exist_ok=True) if source.is_dir() else shutil.copyfile(source, target)
        excuses = {name: getattr(kernel, name) for name in ("known_findings", "allow_unknown", "skip")}
        self.kernel = replace(copy, corpus=tuple(corpus), **excuses)
        self.texts = {self.name_of(path): patches.text_of(path) for path in files_of(self.kernel)}

    @property
    def identity(self) -> list[str | bytes]:
        files = sorted(path for path in self._folder.rglob("*") if path.is_file())
        return [self._spec.SerializeToString(deterministic=True), str(self.root), *map(Path.read_bytes, files)]

    def name_of(self, path: Path | str) -> str:
        """Of a user's file or a copy of it. Any other file has none."""
        path, work = Path(os.path.abspath(path)), self._folder.parent
        if copy := below(work, path):
            return Path(*copy.parts[1:]).as_posix()
        return own.as_posix() if (own := below(self.root, path)) else ""

    def places(self, finding: Finding) -> list[tuple[str, int]]:
        """Its sites in the kernel's own files."""
        found = ((self.name_of(site.file), site.line) for site in finding.sites if site.file and site.line)
        return [place for place in dict.fromkeys(found) if place[0] in self.texts]

    def without_copies(self, text: str) -> str:
        work = self._folder.parent
        return re.sub(rf"(?:{re.escape(str(work))}|{re.escape(os.path.relpath(work))})/[^/\s]+/", "", text)

    def resolve(self, name: str) -> str:
        """A file as a model names it."""
        wanted = Path(name).parts
        alike = [each for each in self.texts if all(map(str.__eq__, Path(each).parts[::-1], wanted[::-1]))]
        if name not in self.texts and (len(alike) != 1 or ".." in wanted):
            raise Rejected(f"it touches {name}: the test, the reference and the declaration must stay as they are")
        return name if name in self.texts else alike[0]

    @contextlib.contextmanager
    def patched(self, change: Change, context: Context) -> Iterator[Kernel]:
        """Its reference and its `inputs` function are still read from the original files."""
        with context.draft("patched") as folder:
            shutil.copytree(self._folder, folder, dirs_exist_ok=True)
            for name, text in change.files.items():
                styled = patches.in_style_of(self._folder / name, text)
                (folder / name).write_bytes(styled.encode(errors="surrogateescape"))
            kept = ("reference", "inputs", "ensure", "corpus", "known_findings", "allow_unknown", "skip")
            yield replace(from_spec(self._spec, folder), **{name: getattr(self.kernel, name) for name in kept})

    def diff(self, change: Change) -> str:
        here = self.root.relative_to(Path.cwd()).parts if self.root.is_relative_to(Path.cwd()) else ()
        return patches.diff_of(change, self._folder, "".join(f"{part}/" for part in here))

    def apply_command(self, file: str) -> str:
        folder = Path.cwd() if self.root.is_relative_to(Path.cwd()) else self.root
        return shlex.join(["patch", "--binary", "-p1", "-d", str(folder), "-i", file])

    def check_scope(self, change: Change) -> None:
        """A file may hold the reference too, so what counts is whether anything that the reference uses changes."""
        for what, entry, paths in self._fixtures():
            before = {self.name_of(path): patches.text_of(path) for path in paths}
            after = {name: change.files.get(name, text) for name, text in before.items()}
            old, new = ([part.text for part in reached_from(entry, files)] for files in (before, after))
            if old != new or (before != after and any(name.endswith(".ptx") for name in before)):
                raise Rejected(f"it touches {what}")
        for name, text in change.files.items():
            if name.endswith(".py") and (powers := _powers(text) - _powers(self.texts[name])):
                raise Rejected(f"it uses `{min(powers)}`, which a kernel has no need of")

    def _fixtures(self) -> Iterator[tuple[str, str, list[Path]]]:
        if reference := self.kernel.reference:
            for launch in launches(reference):
                yield "the reference", launch.entry, [*files_of(launch), *launch.deps]
        for name, given in (("inputs", self.kernel.inputs), ("ensure", self.kernel.ensure)):
            if isinstance(given, str):
                path, function = split_location(given)
                yield f"the test's `{name}` function", function, [path]


def launches(kernel: Kernel) -> Iterator[Kernel]:
    if not kernel.steps:
        yield kernel
    for step in kernel.steps:
        yield from launches(step.kernel)


def files_of(kernel: Kernel) -> Iterator[Path]:
    """Those that a patch may change."""
    for launch in launches(kernel):
        if launch.language in _COMPILED:
            yield from gather(replace(launch, defines=()), {}).paths
        elif launch.src is not None:
            yield launch.src


def spec_json(kernel: Kernel) -> str:
    """With absolute paths, so that it loads from anywhere."""
    return json_format.MessageToJson(to_spec(kernel, os.path.abspath), preserving_proto_field_name=True) + "\n"


def _powers(source: str) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise Rejected(f"it is not valid Python: {error}") from None
    names = {getattr(node, "id", "") or getattr(node, "attr", "") for node in nodes}
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom | ast.Global)}
    stores = {ast.unparse(node) + " =" for node in nodes if type(node) is ast.Attribute and type(node.ctx) is ast.Store}
    return imports | stores | {name for name in names if name in _BEYOND_ARITHMETIC or name.startswith("__")}
