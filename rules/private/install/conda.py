"""Installs conda-forge environments and wheels, for `tools/bazel` and the repository rules.

This runs on the machine's own Python before anything is installed, so it uses the standard library alone.
"""

from __future__ import annotations

import configparser
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

THIRD_PARTY = Path(__file__).resolve().parents[3] / "third_party"

# Children inherit these, so that one which outlives a killed parent still keeps other installers out.
_held_locks: list[int] = []


class InstallError(Exception):
    """Says what failed and what to do about it."""


def tools_directory() -> Path:
    chosen = os.environ.get("KERNVET_TOOLS_DIR")
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(chosen or f"{cache}/kernvet/tools").expanduser().resolve()


def read_pins(path: Path) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in path.read_text(encoding="utf-8").splitlines())
    return [line for line in lines if line]


def shared_environment(name: str) -> Path:
    """The environment that third_party/conda/NAME.txt pins, installed once for all checkouts."""
    pins = THIRD_PARTY / "conda" / f"{name}.txt"
    return install_once(name, pins, lambda prefix: create(prefix, read_pins(pins)))


def create(prefix: Path, specs: list[str], written_prefix: str | None = None) -> None:
    """Installs into `prefix`. Files that name their own prefix get `written_prefix`, if that is given."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise InstallError(f"the pinned tools are for Linux on x86-64, and this is {sys.platform} {platform.machine()}")
    channel = os.environ.get("KERNVET_CONDA_CHANNEL") or "conda-forge"
    micromamba = shutil.which("micromamba")
    if micromamba:
        packages = tools_directory() / "micromamba"
        command = [micromamba, "create", "--yes", "--no-pyc", "--override-channels", "--root-prefix", str(packages)]
        environment = {"CONDA_PKGS_DIRS": str(packages / "pkgs")}
    else:
        python = install_once("rattler", THIRD_PARTY / "pip" / "rattler.txt", _install_rattler) / "bin" / "python"
        command = [str(python), "-I", str(Path(__file__).with_name("rattler_create.py"))]
        command += ["--cache", str(tools_directory() / "packages")]
        environment = {}
    command += ["--prefix", str(prefix), "--channel", channel]
    if written_prefix:
        command += ["--relocate-prefix", written_prefix]
    remedy = "Check the network and the free disk space, and try again. KERNVET_CONDA_CHANNEL names a mirror."
    with _locked("packages"):
        run([*command, *specs], f"installing from {channel}", remedy, environment)


def install_wheels(requirements: Path, python: Path, *options: str) -> None:
    command = [str(shared_environment("uv") / "bin" / "uv"), "pip", "install", "--python", str(python), *options]
    command += ["--require-hashes", "--no-deps", "--only-binary=:all:", "-r", str(requirements)]
    environment = {}
    if not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & os.environ.keys() and (index := _pip_index()):
        environment["UV_DEFAULT_INDEX"] = index
    remedy = "Check the network and the free disk space, and try again. UV_DEFAULT_INDEX names a mirror."
    run(command, f"installing {requirements.name}", remedy, environment)


def _pip_index() -> str:
    """uv reads none of pip's settings, and that is where most machines name their mirror."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    user = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "pip/pip.conf")
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", user, os.environ.get("PIP_CONFIG_FILE", "")]
    with suppress(configparser.Error, UnicodeError):
        settings.read(map(os.path.expanduser, files))
    return os.environ.get("PIP_INDEX_URL") or settings.get("global", "index-url", fallback="")


def run(command: list[str], doing: str, remedy: str, environment: dict[str, str] | None = None) -> None:
    """Progress goes to standard error, since standard output is Bazel's."""
    status = subprocess.call(
        command,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        env={**os.environ, **(environment or {})},
        pass_fds=_held_locks,
    )
    if status != 0:
        raise InstallError(f"{doing} failed with status {status}. {remedy}")


def _install_rattler(prefix: Path) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        raise InstallError(f"python3 is {platform.python_version()}. Install Python 3.11 or newer, or micromamba.")
    remedy = "Install Python's venv module (python3-venv on Debian and Ubuntu), or micromamba."
    run([sys.executable, "-m", "venv", str(prefix)], "making a virtual environment", remedy)
    pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "install", "--require-hashes", "--only-binary=:all:"]
    remedy = "Check the network and pip's settings, or install micromamba."
    run([*pip, "-r", str(THIRD_PARTY / "pip" / "rattler.txt")], "installing py-rattler", remedy)


def install_once(name: str, pins: Path, install: Callable[[Path], None]) -> Path:
    prefix = tools_directory() / f"{name}-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    finished = prefix / ".installed"
    if not finished.exists():
        with _locked(name):
            if not finished.exists():
                print(f"kernvet: installing {name} in {prefix} (once)", file=sys.stderr, flush=True)
                shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted attempt left.
                install(prefix)
                finished.touch()
    return prefix


@contextmanager
def _locked(name: str) -> Iterator[None]:
    directory = tools_directory()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = os.open(directory / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise InstallError(f"cannot write to {directory}: {error.strerror}. Set KERNVET_TOOLS_DIR.") from None
    _held_locks.append(lock)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"kernvet: waiting for another process to install {name}", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        _held_locks.remove(lock)
        os.close(lock)
