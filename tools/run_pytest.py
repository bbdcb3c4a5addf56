"""Runs pytest on the given files as a Bazel test."""

import os
import sys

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
    return pytest.main([*options, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
