"""What Bazel tells a test through the environment, and the files in which it expects answers."""

import os
import time
from pathlib import Path

from kernvet.api.selection import Selection
from kernvet.support import budget
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically


def path_in(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value) if value else None


def write(variable: str, text: str) -> None:
    if path := path_in(variable):
        write_atomically(path, text)


def remove(variable: str) -> None:
    if path := path_in(variable):
        path.unlink(missing_ok=True)


def selection() -> Selection:
    shard, shards = _whole("TEST_SHARD_INDEX", 0), max(1, _whole("TEST_TOTAL_SHARDS", 1))
    if shard >= shards:
        raise InputError(f"there is no shard {shard} among {shards}", "TEST_SHARD_INDEX")
    return Selection(os.environ.get("TESTBRIDGE_TEST_ONLY", "").strip(), shard, shards)


def seed() -> int:
    """Bazel sets one only for repeated runs, so an ordinary run is always the same."""
    return _whole("TEST_RANDOM_SEED", 0)


def time_limits() -> tuple[float, float]:
    """Seconds until checks should stop, and until they are cut off. Both leave time to report before Bazel's kill."""
    limit = _whole("TEST_TIMEOUT", 0) or budget.CHECK_SECONDS
    margin = min(limit / 2, max(4.0, limit / 10), 30.0)
    # Starting Python counts against the limit, and takes seconds on a busy machine. The launcher notes when it began.
    now = int(time.time())
    spent = min(max(now - _whole("KERNVET_STARTED", now), 0), (limit - margin) * 0.9)
    return limit - margin - spent, limit - margin / 2 - spent


def outputs_as_seen(label: str) -> Path:
    """Where undeclared outputs lie once the test is over. While it runs they are in a sandbox or on another machine."""
    _, found, inside = os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR", "").rpartition("/testlogs/")
    if found:
        return Path("bazel-testlogs", inside)
    repository, _, target = label.lstrip("@").partition("//")
    shards = selection()
    return Path(
        "bazel-testlogs",
        f"external/{repository}" if repository else "",
        *target.split(":"),
        f"shard_{shards.shard + 1}_of_{shards.shards}" if shards.shards > 1 else "",
        "test.outputs",
    )


def _whole(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise InputError(f"expected a whole number, not `{text}`", variable)
    return int(text)
