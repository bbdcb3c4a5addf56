"""Fills a Bazel repository with a conda environment or a set of Python packages, the same on every machine."""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import conda

# Stands for the real prefix inside files, so that they do not depend on where the checkout is.
_WRITTEN_PREFIX = "/nonexistent/kernvet"
_CONDA_LEFTOVERS = ["CACHEDIR.TAG", "conda-meta", "etc/conda", "man", "share/doc", "share/man", "**/__pycache__"]


def install_wheels(root: Path, requirements: Path, python: Path) -> None:
    conda.install_wheels(requirements, python, "--target", str(root))
    # Scripts name the interpreter by its absolute path, and the records hold their hashes.
    for script in root.glob("bin/*"):
        with script.open("rb") as file:
            if file.read(2) == b"#!":
                script.unlink()
    prune(root, ["*.dist-info/RECORD", ".lock"])


def move(root: Path, pattern: str, folder: str) -> None:
    (root / folder).mkdir(parents=True, exist_ok=True)
    paths = list(root.glob(pattern))
    if not paths:
        raise conda.InstallError(f"the packages have no {pattern}. Change `moves` in rules/repositories.bzl.")
    for path in paths:
        path.rename(root / folder / path.name)


def prune(root: Path, patterns: list[str]) -> None:
    for pattern in patterns:
        for path in list(root.glob(pattern)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    for path in list(root.rglob("*")):
        if not path.exists():  # Bazel refuses a dangling link.
            path.unlink()


def unshare(root: Path) -> None:
    """Installers make hard links to their caches. Bazel would take each later link for an edit, and fetch again."""
    for path in list(root.rglob("*")):
        if path.is_file() and not path.is_symlink() and path.stat().st_nlink > 1:
            copy = path.with_name(".copy")
            shutil.copy2(path, copy)
            copy.replace(path)


def compile_bytecode(root: Path, python: Path) -> None:
    """Sandboxes are read-only, so without this every test would compile jax again.

    The status is ignored: packages hold templates that are not valid Python, and bytecode is only a cache.
    """
    command = [str(python), "-B", "-s", "-m", "compileall", "-qq", "-f", "-j0", "--invalidation-mode=unchecked-hash"]
    subprocess.call([*command, root.name], cwd=root.parent, env={"PYTHONHASHSEED": "0"})


def fingerprint(pins: Path, root: Path) -> str:
    digest = hashlib.sha256(pins.read_bytes())
    for path in sorted(root.rglob("*")):
        digest.update(os.fsencode(path.relative_to(root)) + b"\0")
    return digest.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pins", type=Path, required=True)
    parser.add_argument("--python", type=Path, help="the interpreter that will import the packages")
    parser.add_argument("--move", action="append", default=[], metavar="PATTERN=FOLDER")
    parser.add_argument("--prune", action="append", default=[], help="a pattern of files that nothing needs")
    options = parser.parse_args()
    root = Path("root").absolute()
    if options.pins.parent.name != "conda":
        install_wheels(root, options.pins, options.python)
    else:
        conda.create(root, conda.read_pins(options.pins), _WRITTEN_PREFIX)
        prune(root, _CONDA_LEFTOVERS)
    for pair in options.move:
        move(root, *pair.split("="))
    prune(root, options.prune)
    unshare(root)
    python = options.python or root / "bin" / "python3"
    if python.exists():
        compile_bytecode(root, python)
    Path("fingerprint").write_text(fingerprint(options.pins, root) + "\n")


if __name__ == "__main__":
    try:
        main()
    except conda.InstallError as error:
        sys.exit(f"kernvet: {error}")
