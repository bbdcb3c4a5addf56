"""Copies the files that a kernel is made from, so that it loads from anywhere."""

import dataclasses
import os
from pathlib import Path

from kernvet.frontends import python_files
from kernvet.frontends.sources import gather
from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.proto.kernel_pb2 import KernelSpec
from kernvet.spec.serialize import to_spec
from kernvet.support.files import write_atomically
from kernvet.support.text import read_bytes


def copy_kernel(kernel: Kernel, sizes: Sizes, folder: Path) -> KernelSpec:
    """The declaration, with paths relative to `folder`. Files keep their positions relative to one another."""
    kernel = _self_contained(kernel, sizes)
    paths: list[Path] = []

    def note(path: Path) -> str:
        paths.append(_absolute(path))
        return ""

    to_spec(kernel, note)
    folders = [path for path in paths if path.is_dir()]
    files = list(dict.fromkeys(path for path in paths if not path.is_dir()))
    root = os.path.commonpath([*folders, *(file.parent for file in files)] or [Path()])
    for path in folders:
        (folder / path.relative_to(root)).mkdir(parents=True, exist_ok=True)
    for file in files:
        write_atomically(folder / file.relative_to(root), read_bytes(file))
    return to_spec(kernel, lambda path: _absolute(path).relative_to(root).as_posix())


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _self_contained(kernel: Kernel, sizes: Sizes) -> Kernel:
    """Names every header and module that the source uses. A replay is to show the finding, so nothing excuses it."""
    reference = kernel.reference and _self_contained(kernel.reference, sizes)
    steps = tuple(dataclasses.replace(step, kernel=_self_contained(step.kernel, sizes)) for step in kernel.steps)
    kernel = dataclasses.replace(
        kernel, reference=reference, steps=steps, corpus=(), known_findings={}, allow_unknown={}, skip={}
    )
    if kernel.src and kernel.language in (Language.TRITON, Language.JAX, Language.TORCH):
        return dataclasses.replace(kernel, deps=python_files.gather(kernel)[1:])
    if kernel.language not in (Language.CUDA, Language.CC):
        return kernel
    sources = gather(dataclasses.replace(kernel, defines=()), sizes)
    headers = sources.paths[1:]
    searched = [folder for folder in sources.folders if any(_absolute(folder) in _absolute(h).parents for h in headers)]
    return dataclasses.replace(kernel, hdrs=headers, includes=tuple(searched), copts=sources.options)
