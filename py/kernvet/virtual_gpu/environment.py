"""The variables that put a command, and all that it starts, on the virtual GPU."""

import os
from pathlib import Path

from kernvet.virtual_gpu.cuda import toolkit
from kernvet.virtual_gpu.settings import Settings

_SITE = str(Path(__file__).with_name("site"))


def environment(settings: Settings) -> dict[str, str]:
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and path != _SITE]
    return settings.as_environment() | toolkit.environment(settings) | {"PYTHONPATH": os.pathsep.join([_SITE, *paths])}


def caches_in(folder: Path) -> dict[str, str]:
    """For a test that may keep nothing in the user's home."""
    return {name: str(folder / name.lower()) for name in ("XDG_CACHE_HOME", "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR")}
