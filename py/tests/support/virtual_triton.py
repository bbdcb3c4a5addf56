"""Runs the programs of testdata/triton/virtual, each of which saves what it saw."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from support.virtual import execute

PROGRAMS = Path(__file__).parents[3] / "testdata" / "triton" / "virtual"


class Run(NamedTuple):
    status: int
    report: dict
    seen: dict
    folder: Path

    def findings(self, kernel):
        return [each for each in self.report.get("findings", []) if each["case"] == kernel]

    def launches(self, which):
        return int(self.report["launches"].get(which, 0))


def run(folder, program, *flags, cache=None, **variables):
    variables = {"TRITON_CACHE_DIR": cache or folder / "cache", **variables}
    settings = [f"{name}={value}" for name, value in variables.items()]
    status, report, printed = execute(folder, "env", *settings, sys.executable, str(PROGRAMS / program), flags=flags)
    assert (folder / "seen.json").exists(), printed[-3000:]
    return Run(status, report, json.loads((folder / "seen.json").read_text()), folder)
