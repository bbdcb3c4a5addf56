"""Compiles kernvet's inner loops into the folder that KERNVET_NUMBA_CACHE names, so that no test has to."""

import importlib
import re
import sys
from pathlib import Path

from kernvet.cli.exits import Status, guarded

_PACKAGE = Path(__file__).parents[1]
_USES_NUMBA = re.compile(
    r"^(?:from|import) (?:numba|kernvet\.values\.compiled|kernvet\.values import .*\bcompiled)\b", re.M
)


def compiled_modules() -> list[str]:
    """Read from the source, since importing every module would need every optional dependency."""
    paths = (path for path in sorted(_PACKAGE.rglob("*.py")) if _USES_NUMBA.search(path.read_text("utf-8")))
    return [
        ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]


def warm() -> Status:
    for module in compiled_modules():
        importlib.import_module(module)
    return Status.OK


if __name__ == "__main__":
    sys.exit(guarded(warm))
