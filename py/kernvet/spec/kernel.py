"""A kernel as its author declared it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias

SizeChoices: TypeAlias = tuple[int | float | str, ...] | range


class Language(StrEnum):
    CUDA = "cuda"
    PTX = "ptx"
    JAX = "jax"
    HLO = "hlo"
    CC = "cc"


@dataclass(frozen=True)
class Kernel:
    """Made by `kernvet.cuda_kernel` and its siblings, which check every attribute."""

    language: Language
    name: str
    src: Path | None = None
    entry: str = ""
    # A JAX function given directly, in place of `src` and `entry`.
    function: Callable[..., Any] | None = None
    args: tuple[str, ...] | None = None
    grid: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    shared_bytes: str = "0"
    hdrs: tuple[Path, ...] = ()
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    copts: tuple[str, ...] = ()
    arch: str = ""
    deps: tuple[Path, ...] = ()
    imports: tuple[Path, ...] = ()
    sizes: tuple[Mapping[str, SizeChoices], ...] = ()
    let: Mapping[str, str] = field(default_factory=dict)
    assume: tuple[str, ...] = ()
    inputs: str | Callable[..., Mapping[str, Any]] | None = None
    corpus: tuple[Path, ...] = ()
    reference: "Kernel | None" = None
    # The reference's name for a buffer or scalar -> this kernel's name for it.
    bind: Mapping[str, str] = field(default_factory=dict)
    known_findings: Mapping[str, str] = field(default_factory=dict)
    allow_unknown: Mapping[str, str] = field(default_factory=dict)
    skip: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    min_gain: float | None = None
