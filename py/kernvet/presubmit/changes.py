"""Asks git what a change touches."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kernvet.support.errors import InputError

_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")


@dataclass(frozen=True)
class Change:
    repository: Path
    base: str
    # Absolute. Committed, staged, edited and untracked files alike, and both names of one that moved.
    files: tuple[Path, ...]


def change_since(base: str | None, folder: Path) -> Change:
    """The change starts where HEAD left `base`, so later commits on that branch are no part of it."""
    top = _git(folder, "rev-parse", "--show-toplevel")
    if top is None:
        raise InputError("this is not in a git repository", str(folder), "Run presubmit in a checkout.")
    repository = Path(top).resolve()
    start = _git(repository, "merge-base", "--end-of-options", base, "HEAD") if base else _likely_base(repository)
    if start is None:
        message = f"`{base}` is no commit that shares history with HEAD" if base else "HEAD has no earlier commit"
        raise InputError(message, "--base", "Name the branch to merge into. In a shallow clone, fetch it first.")
    tracked = _git(repository, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", start, "--")
    untracked = _git(repository, "ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        raise InputError("git cannot list the changed files", str(repository), "See what `git status` says.")
    names = sorted({*tracked.split("\0"), *untracked.split("\0")} - {""})
    return Change(repository, start, tuple(repository / name for name in names if not _is_bazel_link(repository, name)))


def _is_bazel_link(repository: Path, name: str) -> bool:
    return Path(name).name.startswith("bazel-") and (repository / name).is_symlink()


def _likely_base(repository: Path) -> str | None:
    """Where this branch left the main one. On the main branch itself: the uncommitted edits, or the last commit."""
    head = _git(repository, "rev-parse", "--verify", "HEAD")
    start = next(filter(None, (_git(repository, "merge-base", branch, "HEAD") for branch in _MAIN_BRANCHES)), head)
    if start != head or _git(repository, "status", "--porcelain", "--untracked-files=no"):
        return start
    return _git(repository, "rev-parse", "--verify", "HEAD~1")


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        result = subprocess.run(["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise InputError("git is not on PATH", remedy="Install git.") from None
    return None if result.returncode else os.fsdecode(result.stdout).removesuffix("\n")
