"""Runs pytest on the given files as a Bazel test."""

import os
import sys
from pathlib import Path

import pytest

# Tests of our own test protocol must not answer for this target.
_PROTOCOL = ("XML_OUTPUT_FILE", "TEST_", "TESTBRIDGE_", "KERNVET_STARTED")


def main() -> int:
    bazel = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_PROTOCOL)}
    scratch = bazel["TEST_TMPDIR"]
    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = f"{scratch}/hypothesis"
    options = ["-c", "pyproject.toml", "-p", "no:cacheprovider", f"--basetemp={scratch}/pytest", "--durations=5"]
    options.append(f"--junitxml={bazel['XML_OUTPUT_FILE']}")
    if wanted := bazel.get("TESTBRIDGE_TEST_ONLY"):
        options += ["-k", wanted]
    shard, shards = int(bazel.get("TEST_SHARD_INDEX", 0)), int(bazel.get("TEST_TOTAL_SHARDS", 1))
    if status_file := bazel.get("TEST_SHARD_STATUS_FILE"):
        Path(status_file).touch()
    # Whole files, so that a module's fixtures are made once.
    status = pytest.main([*options, *sys.argv[1:][shard::shards]])
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED and wanted and shards > 1 else status


if __name__ == "__main__":
    sys.exit(main())
