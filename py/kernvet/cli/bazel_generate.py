"""xla_fuzz_test, as a Bazel test."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernvet.api.generating import generate
from kernvet.cli import bazel_protocol as bazel
from kernvet.cli.bazel_test import add_test_flags, as_bazel_test
from kernvet.cli.exits import guarded
from kernvet.report.model import Report
from kernvet.spec.settings import Settings
from kernvet.support.deadlines import Deadline


def _check(options: argparse.Namespace, settings: Settings) -> Report:
    spec = json.loads(options.spec.read_bytes())
    settings = replace(settings, seed=settings.seed + spec.get("seed", 0))
    if "seconds" in spec:
        settings = replace(settings, deadline=Deadline.after(min(spec["seconds"], bazel.time_limits()[0])))
    selection = bazel.selection()
    return generate(
        settings,
        programs=spec.get("programs"),
        shard=selection.shard,
        shards=selection.shards,
        jobs=1,  # Bazel gives a test one core. Shards take more.
        ops=spec.get("ops", ()),
        corpus=[Path(path) for path in spec["corpus"]],
        known_findings=spec.get("known_findings"),
        allow_unknown=spec.get("allow_unknown"),
        strict=bool(spec.get("strict")),
        label=options.label,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spec", type=Path, required=True)
    add_test_flags(parser)
    options = parser.parse_args(arguments)
    return guarded(lambda: as_bazel_test(options, lambda settings: _check(options, settings)))


if __name__ == "__main__":
    sys.exit(main())
