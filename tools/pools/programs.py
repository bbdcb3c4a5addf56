"""Installs BuildGrid, the server, and BuildBox, its workers."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import conda

_BUILDBOX_PROGRAMS = ("buildbox-casd", "buildbox-worker", "buildbox-run-hosttools", "buildbox-fuse")
_BUILDBOX_PIN = conda.THIRD_PARTY / "debian" / "buildbox.txt"
_SECONDS_TO_MOUNT = 20
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_BUILDBOX_REMEDY = f"Or install BuildBox yourself, and put {', '.join(_BUILDBOX_PROGRAMS)} on PATH."


def state_folder() -> Path:
    return Path(os.environ.get("KERNVET_POOL_DIR") or conda.tools_directory().with_name("pool")).resolve()


def buildgrid() -> Path:
    """The folder of `bgd` and its Python."""
    pins = conda.THIRD_PARTY / "pip" / "pool.txt"

    def install(prefix: Path) -> None:
        conda.create(prefix, conda.read_pins(conda.THIRD_PARTY / "conda" / "python.txt"))
        conda.install_wheels(pins, prefix / "bin" / "python3")

    return conda.install_once("buildgrid", pins, install) / "bin"


def buildbox() -> dict[str, str]:
    """Each program's path: the machine's own, or else Debian's, unpacked privately."""
    path = None
    if not all(map(shutil.which, _BUILDBOX_PROGRAMS)):
        path = conda.install_once("buildbox", _BUILDBOX_PIN, _unpack_from_debian) / "bin"
    return {name: str(shutil.which(name, path=path)) for name in _BUILDBOX_PROGRAMS}


def can_mount(fuse: str, folder: Path) -> bool:
    """Tries it, since a container may have /dev/fuse and still forbid mounting."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        point = Path(scratch, "point")
        for each in (point, Path(scratch, "objects"), Path(scratch, "tmp")):
            each.mkdir()
        with subprocess.Popen([fuse, f"--local={scratch}", point], stderr=subprocess.DEVNULL) as process:
            end = time.monotonic() + _SECONDS_TO_MOUNT
            while not (is_mounted := point.is_mount()) and process.poll() is None and time.monotonic() < end:
                time.sleep(0.05)
            process.terminate()
    return is_mounted


def _unpack_from_debian(prefix: Path) -> None:
    """No stable release has it, so it comes with the libraries of `unstable`, and starts through their loader."""
    apt, root = prefix / "apt", prefix / "root"
    for folder in (apt / "lists/partial", apt / "archives/partial", prefix / "bin"):
        folder.mkdir(parents=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_debian_mirror()} sid main\n")
    settings = {
        "Acquire::Languages": "none",
        "Dir::Cache": apt,
        "Dir::Etc::SourceList": apt / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": apt / "lists",
        "Dir::State::status": apt / "status",
    }
    apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    remedy = f"Check the network, and that debian-archive-keyring is up to date. {_BUILDBOX_REMEDY}"
    conda.run([*apt_get, "update"], "reading Debian's index", remedy)
    install, (wanted,) = [*apt_get, "install", "--no-install-recommends"], conda.read_pins(_BUILDBOX_PIN)
    if subprocess.run([*install, "--simulate", wanted], capture_output=True).returncode:
        print(f"kernvet: Debian no longer has {wanted}. Taking its newest, which is untested.", file=sys.stderr)
        wanted = "buildbox"
    conda.run([*install, "--download-only", wanted], "downloading BuildBox", remedy)
    for package in apt.glob("archives/*.deb"):
        conda.run(["dpkg-deb", "--extract", str(package), str(root)], f"unpacking {package.name}", _BUILDBOX_REMEDY)
    shutil.rmtree(apt)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    for name in _BUILDBOX_PROGRAMS:
        command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, root / "usr/bin" / name]
        (prefix / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (prefix / "bin" / name).chmod(0o755)


def _debian_mirror() -> str:
    if not shutil.which("apt-get") or not os.path.exists(_KEYRING):
        raise conda.InstallError(
            f"BuildBox comes from Debian: install apt and debian-archive-keyring. {_BUILDBOX_REMEDY}"
        )
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    known = subprocess.run(command, capture_output=True, text=True).stdout.split()
    mirror = os.environ.get("KERNVET_DEBIAN_MIRROR") or next((each for each in known if each.endswith("/debian/")), "")
    if not mirror:
        raise conda.InstallError(f"apt knows no mirror of Debian. Set KERNVET_DEBIAN_MIRROR. {_BUILDBOX_REMEDY}")
    return mirror
