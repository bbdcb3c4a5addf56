"""The user's Python files that a kernel is made from, found without running any."""

import ast
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from kernvet.spec.kernel import Kernel
from kernvet.support.text import MAX_CODE_BYTES, read_bytes, read_code

_PROBLEM = re.compile(r"^(?:class|def) (Model|get_inputs|get_init_inputs)\b", re.MULTILINE)


def package_of(file: Path) -> tuple[Path, str]:
    """The folder above the outermost package that holds the file, and the file's package below it."""
    root = file.parent
    while root.name.isidentifier() and (root / "__init__.py").is_file():
        root = root.parent
    return root, ".".join(file.parent.relative_to(root).parts)


def search_path(kernel: Kernel) -> tuple[Path, ...]:
    assert kernel.src is not None
    return tuple(dict.fromkeys([*kernel.imports, package_of(kernel.src)[0], kernel.src.parent]))


def is_problem(file: Path) -> bool:
    """Whether it follows KernelBench's convention."""
    return file.suffix == ".py" and len(set(_PROBLEM.findall(read_code(file)))) == 3


def problem_of(kernel: Kernel) -> Path | None:
    """For a solution its reference's file, and for a problem's `Model` its own."""
    owner = kernel.reference or kernel
    return owner.src if owner.src and owner.entry == "Model" and is_problem(owner.src) else None


def imports_package(file: Path, package: str) -> bool:
    return any(
        not level and name.partition(".")[0] == package for level, name in _imports(read_bytes(file, MAX_CODE_BYTES))
    )


def gather(kernel: Kernel) -> tuple[Path, ...]:
    """`src`, `deps`, and whatever they import from beside them or from `imports`."""
    assert kernel.src is not None
    folders = search_path(kernel)
    files = list(dict.fromkeys(Path(os.path.abspath(file)) for file in (kernel.src, *kernel.deps)))
    for file in files:  # Grows as imports are found.
        files += [found for found in dict.fromkeys(_imported_by(file, folders)) if found not in files]
    return tuple(files)


def _imported_by(file: Path, folders: tuple[Path, ...]) -> Iterator[Path]:
    for level, name in _imports(read_bytes(file, MAX_CODE_BYTES)) if file.suffix == ".py" else ():
        yield from _along(name, tuple(file.parents)[level - 1 : level] if level else folders)
        if level:
            root, package = package_of(file)
            yield from _along(package, (root,))


@lru_cache(maxsize=1024)
def _imports(source: bytes) -> tuple[tuple[int, str], ...]:
    """For each: how many dots lead it, and the name after them."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return tuple(found)


def _along(name: str, folders: tuple[Path, ...]) -> Iterator[Path]:
    for folder in folders:
        stem = os.fspath(folder)
        for part in filter(None, name.split(".")):
            stem = f"{stem}/{part}"
            yield from (
                Path(os.path.abspath(path)) for path in (f"{stem}.py", f"{stem}/__init__.py") if os.path.isfile(path)
            )
            if not os.path.isdir(stem):
                break
