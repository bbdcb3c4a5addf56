"""The user's Python files that a kernel is made from, found without running any."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from kernvet.spec.kernel import Kernel
from kernvet.spec.text import read_bytes


def package_of(file: Path) -> tuple[Path, str]:
    """The folder above the outermost package that holds the file, and the file's package below it."""
    root = file.parent
    while root.name.isidentifier() and (root / "__init__.py").is_file():
        root = root.parent
    return root, ".".join(file.parent.relative_to(root).parts)


def search_path(kernel: Kernel) -> tuple[Path, ...]:
    assert kernel.src is not None
    return tuple(dict.fromkeys([*kernel.imports, package_of(kernel.src)[0], kernel.src.parent]))


def gather(kernel: Kernel) -> tuple[Path, ...]:
    """`src`, `deps`, and whatever they import from beside them or from `imports`."""
    assert kernel.src is not None
    folders = search_path(kernel)
    files = list(dict.fromkeys(Path(os.path.abspath(file)) for file in (kernel.src, *kernel.deps)))
    for file in files:  # Grows as imports are found.
        files += [found for found in dict.fromkeys(_imported_by(file, folders)) if found not in files]
    return tuple(files)


def _imported_by(file: Path, folders: tuple[Path, ...]) -> Iterator[Path]:
    try:
        tree = ast.parse(read_bytes(file) if file.suffix == ".py" else b"")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _along(alias.name, folders)
        elif isinstance(node, ast.ImportFrom):
            bases = tuple(file.parents)[node.level - 1 : node.level] if node.level else folders
            for alias in node.names:
                yield from _along(f"{node.module or ''}.{alias.name}", bases)
            if node.level:
                root, package = package_of(file)
                yield from _along(package, (root,))


def _along(name: str, folders: tuple[Path, ...]) -> Iterator[Path]:
    parts = [part for part in name.split(".") if part]
    for folder in folders:
        for stem in (folder.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)):
            candidates = (stem.with_suffix(".py"), stem / "__init__.py")
            yield from (Path(os.path.abspath(path)) for path in candidates if os.path.isfile(path))
