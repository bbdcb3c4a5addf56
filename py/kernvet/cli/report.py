"""`kernvet report`: the pages of a whole run, with an index."""

import argparse
import os
import re
from collections.abc import Iterator
from pathlib import Path

from kernvet.api.checks import REPORT_FILE
from kernvet.cli.exits import Status
from kernvet.report import pages, text
from kernvet.report.model import Report
from kernvet.support.archives import read_members
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import parse_object
from kernvet.support.text import MAX_TEXT_BYTES, counted, decode, read_source, shown

_BAZELS_ARCHIVE = "outputs.zip"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a report, or a folder such as bazel-testlogs"
    )
    parser.add_argument("--out", type=Path, default=Path("kernvet-report"), metavar="DIR", help="default %(default)s")


def run(options: argparse.Namespace) -> Status:
    reports = {}
    for number, report in enumerate((each for path in options.paths for each in _reports_in(path)), 1):
        stem = re.sub(r"[^\w.]+", "-", text.title(report.message), flags=re.ASCII).strip("-")[-100:]
        reports[f"{number}-{stem}.html"] = report.message
    if not reports:
        remedy = "Run the tests first, or a check with --out."
        raise InputError(f"found no {REPORT_FILE}", ", ".join(map(str, options.paths)), remedy)
    for name, message in reports.items():
        write_atomically(options.out / name, pages.render(message))
    write_atomically(options.out / "index.html", pages.render_index(reports))
    print(f"{counted(len(reports), 'report')}: {options.out / 'index.html'}")
    return Status.OK


def _reports_in(path: Path) -> Iterator[Report]:
    if not os.path.isdir(path):
        yield Report.from_json(read_source(path), shown(path))
    for folder, folders, files in os.walk(path):
        folders.sort()
        if REPORT_FILE in files:
            yield from _of_a_check(read_source(file := Path(folder, REPORT_FILE)), file)
        elif _BAZELS_ARCHIVE in files:
            file = Path(folder, _BAZELS_ARCHIVE)
            for data in read_members(file, REPORT_FILE.__eq__, MAX_TEXT_BYTES).values():
                yield from _of_a_check(decode(data), file)


def _of_a_check(source: str, file: Path) -> Iterator[Report]:
    """A hunt, or another project's test, may have left a file of the same name."""
    if {"format_version", "check"} <= parse_object(source, "report", shown(file)).keys():
        yield Report.from_json(source, shown(file))
