"""Builds the virtual GPU's native libraries as a Bazel action, so that no test has to."""

import argparse
import importlib.util
import os
import sys
import tarfile
from pathlib import Path

from kernvet.cli.exits import Status, guarded
from kernvet.support.errors import InputError
from kernvet.support.workers import scratch
from kernvet.virtual_gpu.cuda import toolkit
from kernvet.virtual_gpu.pytorch import native
from kernvet.virtual_gpu.settings import Settings


def _build_for_cuda(out: Path) -> None:
    """An archive, since a folder of Bazel's would lose the links between the libraries' names."""
    with scratch.folder() as cache, tarfile.open(out, "w") as archive:
        os.environ["XDG_CACHE_HOME"] = str(cache)
        if not (home := toolkit.environment(Settings()).get("CUDA_HOME")):
            raise InputError("the toolchains have no nvcc or no C++ compiler", remedy="Check each local_toolchain.")
        for path in sorted(Path(home, "lib64").glob("lib*")):
            # The others are links to NVIDIA's own.
            if path.resolve().parent == path.parent.resolve():
                archive.add(path, path.name, filter=_undated)


def _undated(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mtime = 0
    return entry


def _build_for_pytorch(out: Path) -> None:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise InputError("the toolchain `pytorch` has no torch", remedy="Check the `path` of its local_toolchain.")
    native.build(Path(spec.origin).parent, out)


def main() -> int:
    builders = {"cuda": _build_for_cuda, "pytorch": _build_for_pytorch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=builders)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    builders[options.part](options.out)
    return Status.OK


if __name__ == "__main__":
    sys.exit(guarded(main))
