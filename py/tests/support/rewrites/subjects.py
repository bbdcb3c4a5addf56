"""The kernels to rewrite, each at one size, from BUILD files and from Python files that define `KERNELS`."""

import math
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import kernvet
from kernvet import frontends
from kernvet.frontends.program import Program
from kernvet.spec import sizes
from kernvet.spec.case import Case
from kernvet.spec.kernel import Kernel, Language
from support.rewrites import c_source, python_source
from support.rewrites.mutant import Mutant

_MACROS = ("cc_kernel", "cuda_kernel", "jax_kernel", "triton_kernel")


@dataclass(frozen=True)
class Subject:
    name: str
    declared: Kernel

    @cached_property
    def case(self) -> Case:
        """The largest, since rounding errors grow with length."""
        cases = frontends.cases(self.declared)
        return max(cases, key=lambda case: sum(math.prod(buffer.shape) for buffer in case.buffers))

    @cached_property
    def sizes(self) -> dict[str, Any]:
        return {name: self.case.sizes[name] for grid in self.declared.sizes[:1] for name in grid}

    @cached_property
    def kernel(self) -> Kernel:
        """With only that case."""
        kernel = frontends.configured(self.declared)
        configs = (sizes.config_at(kernel, self.case.sizes),) if kernel.configs else ()
        return replace(kernel, sizes=({name: (value,) for name, value in self.sizes.items()},), configs=configs)

    @cached_property
    def text(self) -> str:
        return self.declared.src.read_text()

    def mutants(self) -> list[Mutant]:
        language, entry = self.declared.language, self.declared.entry
        narrow = next((each.dtype.name for each in self.case.outputs if each.dtype.name.endswith("float16")), None)
        if language in (Language.CUDA, Language.CC):
            found = c_source.mutants(self.text, entry, language == Language.CUDA, narrow)
        else:
            found = python_source.mutants(self.text, entry, language == Language.TRITON, narrow)
        # Two rules may give one text. A `right` rule comes later, and is the one kept.
        return list({mutant.text: mutant for mutant in found}.values())

    def loaded(self, kernel: Kernel) -> Program:
        """This kernel or a rewrite of it, compiled."""
        return frontends.load(kernel, self.case, fold=False)

    def with_text(self, text: str, folder: Path) -> Kernel:
        return with_text(self.kernel, text, folder)


def with_text(kernel: Kernel, text: str, folder: Path) -> Kernel:
    """The same declaration over another source, which is saved in `folder` and still finds the old one's neighbours."""
    folder.mkdir(parents=True, exist_ok=True)
    (src := folder / kernel.src.name).write_text(text)
    if kernel.language in (Language.CUDA, Language.CC):
        return replace(kernel, src=src, includes=(*kernel.includes, kernel.src.parent))
    return replace(kernel, src=src, imports=(*kernel.imports, kernel.src.parent))


def subjects(path: Path) -> Iterator[Subject]:
    """Those in this file or under this folder that have a source file and a reference."""
    files = sorted([*path.rglob("BUILD.bazel"), *path.rglob("*.py")]) if path.is_dir() else [path]
    for file in files:
        if file.name == "BUILD.bazel":
            kernels = _from_build_file(file)
        elif "\nKERNELS = " in file.read_text():
            sys.path.append(str(file.parent))
            kernels = runpy.run_path(str(file))["KERNELS"]
        else:
            continue
        yield from (Subject(name, kernel) for name, kernel in kernels.items() if kernel.src and kernel.reference)


def _from_build_file(file: Path) -> dict[str, Kernel]:
    """Our BUILD files are also Python, and the macros take what the constructors of the same names do."""
    package = file.parent
    root = next(folder for folder in file.parents if (folder / "MODULE.bazel").exists())
    kernels: dict[str, Kernel] = {}

    def path(label: str) -> Path:
        return root / label[2:].replace(":", os.sep) if label.startswith("//") else package / label

    def macro(name: str) -> Callable[..., None]:
        def declare(*, src: str, tags: object = (), **attributes: Any) -> None:
            if "hdrs" in attributes:
                attributes |= {"hdrs": list(map(path, attributes["hdrs"])), "includes": [root]}
            if "inputs" in attributes:
                attributes["inputs"] = str(path(attributes["inputs"]))
            if "reference" in attributes:
                attributes["reference"] = kernels[attributes["reference"].removeprefix(":")]
            kernels[attributes["name"]] = getattr(kernvet, name)(src=path(src), **attributes)

        return declare if name in _MACROS else lambda *_, **__: None

    text = file.read_text()
    exec(compile(text, str(file), "exec"), {name: macro(name) for name in re.findall(r"(\w+)\(", text)})
    return {f"{package.name}.{name}": kernel for name, kernel in kernels.items()}
