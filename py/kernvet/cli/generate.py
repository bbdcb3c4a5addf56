"""`kernvet fuzz --generate`."""

import argparse
import re
from pathlib import Path

from kernvet.api.generating import generate
from kernvet.cli.progress import progress_line
from kernvet.report.model import Report
from kernvet.spec.settings import Settings
from kernvet.support.errors import InputError


def add_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("--generate", action="store_true", help="check XLA on generated programs, for --seconds")
    command.add_argument("--programs", type=int, metavar="N", help="stop after so many; the run then repeats exactly")
    command.add_argument("--shard", default="0/1", metavar="I/N", help="be shard I, from 0, of N")
    command.add_argument("--jobs", type=int, metavar="N", help="processes (default: one for each core)")
    command.add_argument("--resume", action="store_true", help="go on from what --out holds")
    command.add_argument("--op", action="append", default=[], metavar="OPCODE", help="only programs that hold one")
    command.add_argument("--corpus", action="append", default=[], metavar="PATH", help="modules to check first")
    example = 'excuses a cause, such as "fuzz: wrong_value at algsimp dynamic-slice"'
    command.add_argument("--known-finding", action="append", default=[], metavar="KEY", help=example)


def report(options: argparse.Namespace, settings: Settings) -> Report:
    if not (shard := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", options.shard)):
        raise InputError(f"expected I/N, such as 0/4, not `{options.shard}`", "--shard")
    if options.resume and not options.out:
        raise InputError("there is no folder to resume from", "--resume", "Give --out too.")
    with progress_line("generating programs") as show:
        return generate(
            settings,
            programs=options.programs,
            shard=int(shard[1]),
            shards=int(shard[2]),
            jobs=options.jobs,
            ops=options.op,
            corpus=[Path(path) for path in options.corpus],
            known_findings=dict.fromkeys(options.known_finding, "given on the command line"),
            strict=options.strict,
            resume=options.resume,
            progress=show,
        )
