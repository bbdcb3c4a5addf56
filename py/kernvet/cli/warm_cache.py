"""Compiles kernvet's inner loops into the folder that KERNVET_NUMBA_CACHE names, so that no test has to.

`--extract DIR` first copies out just the modules that the loops need. The build compiles that copy, and so does
nothing when any other module changes.
"""

import argparse
import ast
import importlib
import multiprocessing
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from kernvet.support import cores

_PACKAGE = Path(__file__).parents[1]
_HAS_LOOPS = re.compile(r"^from kernvet\.values\.compiled import (?!store$)", re.M)


def compiled_modules() -> list[str]:
    """Read from the source, since importing every module would need every optional dependency."""
    paths = (path for path in sorted(_PACKAGE.rglob("*.py")) if _HAS_LOOPS.search(path.read_text("utf-8")))
    return [
        ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]


def extract(out: Path) -> None:
    """A package's own `__init__`, which may import all the rest, is left empty unless a name is taken from it."""
    pending, copied = [*compiled_modules(), "kernvet.cli.warm_cache"], set()
    while pending:
        source = _source_of(pending.pop())
        if source is None or source in copied:
            continue
        copied.add(source)
        relative = source.relative_to(_PACKAGE)
        (out / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, out / relative)
        for package in relative.parents:
            (out / package / "__init__.py").touch()
        pending += _imported_by(source)


def _source_of(module: str) -> Path | None:
    top, *parts = module.split(".")
    path = _PACKAGE.joinpath(*parts)
    candidates = (path / "__init__.py", path.with_suffix(".py")) if top == "kernvet" else ()
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _imported_by(source: Path) -> Iterator[str]:
    for node in ast.parse(source.read_bytes()).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            for inner in (f"{node.module}.{alias.name}" for alias in node.names):
                yield inner if _source_of(inner) else node.module


def warm(modules: Sequence[str]) -> None:
    """One loop goes first, so that the children inherit a compiler that is ready. A module's loops share helpers."""
    # Imported late, since `extract` runs without numpy.
    from kernvet.values.compiled import MOST_COMPILERS, declared, store_all

    for module in modules:
        importlib.import_module(module)
    declared[0].store()
    with ProcessPoolExecutor(min(cores.count(), MOST_COMPILERS), multiprocessing.get_context("fork")) as pool:
        list(pool.map(store_all, dict.fromkeys(code.module for code in declared)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extract", type=Path, metavar="DIR")
    parser.add_argument("--for-wheel", action="store_true", help="compile those of `fuzz` and `equiv` into the package")
    options = parser.parse_args()
    if options.extract:
        extract(options.extract)
    elif options.for_wheel:
        from kernvet.values.compiled import store

        shutil.rmtree(store.IN_WHEEL, ignore_errors=True)
        # As the user's cache too, or what is already there would be left out.
        os.environ[store.SHARED_CACHE] = os.environ["XDG_CACHE_HOME"] = str(store.IN_WHEEL)
        warm([module for module in compiled_modules() if not module.startswith("kernvet.layout.")])
    else:
        warm(compiled_modules())


if __name__ == "__main__":
    main()
