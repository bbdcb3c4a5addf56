"""What is sent to the process that has Triton loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernvet.spec.case import Parameter, Sizes
from kernvet.spec.constants import ConstantValue


@dataclass(frozen=True)
class Source:
    entry: str
    capability: int
    # The user's files, `src` first, and a digest of them.
    files: tuple[Path, ...] = ()
    digest: str = ""
    search_path: tuple[Path, ...] = ()
    # The files are run again for each check, since they may read others.
    check_number: int = 0
    # Given directly, in place of files.
    function: Any = None


@dataclass(frozen=True)
class Call:
    """One launch."""

    parameters: tuple[Parameter, ...]
    # `constants`, `num_warps` and `num_stages`.
    keywords: Mapping[str, ConstantValue] = field(default_factory=dict)
    config: Mapping[str, ConstantValue] = field(default_factory=dict)
    # A `tl.constexpr` parameter that nothing else sets takes the size of its name.
    sizes: Sizes = field(default_factory=dict)
    # For each free integer, a value of the class to compile for.
    examples: Mapping[str, int] = field(default_factory=dict)
