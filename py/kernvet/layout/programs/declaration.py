"""What a user says of a program: the attributes of `layout_binary` and `layout_test`."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from kernvet.layout.workload import STANDARD_OUTPUT, Workload
from kernvet.support.errors import InputError
from kernvet.support.stored import parse_object
from kernvet.support.text import abridged, read_source, require_file, shown, suggest

PROFILERS = ("callgrind", "perf")


@dataclass(frozen=True)
class Declaration:
    name: str = "program"
    srcs: tuple[str, ...] = ()
    hdrs: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    copts: tuple[str, ...] = ()
    linkopts: tuple[str, ...] = ()
    pgo: bool = False
    thin_lto: bool = False
    # Each is the arguments of one run, as a shell would split them, and perhaps `< FILE`.
    workloads: tuple[str, ...] = ()
    held_out: str | None = None
    # The name that a run knows a file by, and where it is.
    data: Mapping[str, str] = field(default_factory=dict)
    outputs: tuple[str, ...] = ()
    ignore: str = ""
    profiles: tuple[str, ...] = ()
    profiler: str = PROFILERS[0]
    policy: str = ""
    parameters: str = ""
    min_gain: float | None = None

    def __post_init__(self) -> None:
        if self.profiler not in PROFILERS:
            raise InputError(f"there is no profiler `{self.profiler}`", "profiler", suggest(self.profiler, PROFILERS))
        try:
            re.compile(self.ignore.encode())
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"this is not a regular expression: {error}", "ignore") from None
        for name, path in self.data.items():
            if not os.path.isdir(path):
                require_file(Path(path))
            if not _inside(name):
                raise InputError(f"`{name}` names no file in a run's folder", "data", "Name it by a relative path.")
        for name in self.outputs:
            if _inside(name) != name:
                raise InputError(f"`{name}` is not in a run's folder", "outputs", "Name it by a plain relative path.")

    @property
    def training(self) -> list[Workload]:
        if not self.workloads:
            raise InputError("there is nothing to run", "workloads", 'Give the arguments of a run, or "" for none.')
        return [self._workload(text, "workloads") for text in self.workloads]

    @property
    def compared(self) -> list[Workload]:
        """Every new build is tried on these. Recorded profiles need no workloads."""
        return [] if self.profiles and not self.workloads else self.training

    @property
    def testing(self) -> Workload:
        if self.held_out is None:
            raise InputError("there is nothing to measure on", "held_out", "Give a workload that is not profiled.")
        return self._workload(self.held_out, "held_out")

    def _workload(self, text: str, place: str) -> Workload:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InputError(f"cannot split `{abridged(text)}`: {error}", place, "Quote it as for a shell.") from None
        standard_input = None
        if words[-2:-1] == ["<"]:
            standard_input, words = Path(self.data.get(words[-1], words[-1])).absolute(), words[:-2]
            require_file(standard_input)
        if operator := next((word for word in words if word in ("<", ">", ">>", "|", "&&", "2>&1")), None):
            remedy = "A workload is only the program's arguments, and may end with `< FILE`."
            raise InputError(f"`{abridged(text)}` has a `{operator}`, but no shell runs it", place, remedy)
        return Workload(
            name=f"the workload `{abridged(text)}`",
            # Bazel names the files of other repositories from beside the working directory.
            arguments=tuple(_inside(word) if word in self.data else word for word in words),
            outputs=(STANDARD_OUTPUT, *self.outputs),
            standard_input=standard_input,
            data=tuple((_inside(name), Path(path).absolute()) for name, path in self.data.items()),
            ignore=self.ignore,
        )


def _inside(name: str) -> str:
    """The path without whatever would lead out of a folder."""
    return "/".join(part for part in PurePath(name).parts if part not in ("/", ".."))


def read(path: Path) -> Declaration:
    given = parse_object(read_source(path), "declaration of a program", shown(path))
    usual = vars(Declaration())
    for key, value in given.items():
        if key not in usual:
            raise InputError(f"there is no attribute `{key}`", shown(path), suggest(key, usual))
        if (
            not _is_like(value, {"held_out": "", "min_gain": 0.0}.get(key, usual[key]))
            and not value is usual[key] is None
        ):
            raise InputError(f"`{key}` cannot be {abridged(repr(value))}", shown(path))
    values: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in given.items()}
    return Declaration(**values)


def _is_like(value: Any, usual: object) -> bool:
    if isinstance(usual, tuple):
        return isinstance(value, list) and all(_is_like(item, "") for item in value)
    if isinstance(usual, dict):
        return isinstance(value, dict) and _is_like([*value, *value.values()], ())
    return isinstance(value, str) and "\0" not in value if usual.__class__ is str else isinstance(value, int | float)
