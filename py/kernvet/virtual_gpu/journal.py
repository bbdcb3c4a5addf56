"""A file to which every process on the virtual GPU adds a line for each launch and finding."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from google.protobuf import json_format

from kernvet.spec.proto.finding_pb2 import Finding


class Event(StrEnum):
    RAN = "ran"
    FINDING = "finding"
    SKIPPED = "skipped"
    UNSUPPORTED = "unsupported"
    CONFIG_LEFT_OUT = "config_left_out"


class Writer:
    """A line is one write, so that processes do not mix theirs, and none is lost in a crash."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path or os.devnull, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def add(self, event: Event, name: str, detail: str | Finding = "") -> None:
        text = detail if isinstance(detail, str) else json_format.MessageToJson(detail, indent=None)
        os.write(self._file, json.dumps([event, name, text]).encode() + b"\n")


@dataclass
class Entries:
    counts: Counter[Event] = field(default_factory=Counter)
    # By kernel.
    launches: Counter[str] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    # What was not run: the event, the name of the kernel or call, and why.
    refusals: list[tuple[Event, str, str]] = field(default_factory=list)
    latest: str = ""

    def add(self, other: "Entries") -> None:
        self.counts += other.counts
        self.launches += other.launches
        self.findings += other.findings
        self.refusals += other.refusals
        self.latest = other.latest or self.latest


class Reader:
    def __init__(self, path: Path) -> None:
        path.touch()
        self._path, self._position = path, 0

    def read(self) -> Entries:
        """What has been added since the last call."""
        with self._path.open("rb") as file:
            file.seek(self._position)
            data = file.read()
        entries, end = Entries(), data.rfind(b"\n") + 1
        self._position += end
        for word, name, detail in map(json.loads, data[:end].splitlines()):
            entries.counts[event := Event(word)] += 1
            if event is Event.RAN:
                entries.launches[name] += 1
                entries.latest = name
            elif event is Event.FINDING:
                entries.findings.append(json_format.Parse(detail, Finding()))
            elif event is not Event.CONFIG_LEFT_OUT:
                entries.refusals.append((event, name, detail))
        return entries
