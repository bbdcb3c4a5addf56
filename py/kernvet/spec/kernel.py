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
    TRITON = "triton"
    TORCH = "torch"
    SEQUENCE = "sequence"


@dataclass(frozen=True)
class Step:
    """One launch of a sequence."""

    kernel: "Kernel"
    # The step's name for an argument -> the sequence's; or for a size -> an expression over the sequence's sizes.
    bind: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Kernel:
    """Made by `kernvet.cuda_kernel` and its siblings, which check every attribute."""

    language: Language
    name: str
    src: Path | None = None
    # Several HLO modules, in place of `src`. Each is a case, and checks see it as a kernel with that `src`.
    srcs: tuple[Path, ...] = ()
    entry: str = ""
    # A JAX, Triton or PyTorch function given directly, in place of `src` and `entry`.
    function: Callable[..., Any] | None = None
    args: tuple[str, ...] | None = None
    grid: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    shared_bytes: str = "0"
    cluster: tuple[str, ...] = ()
    hdrs: tuple[Path, ...] = ()
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    copts: tuple[str, ...] = ()
    arch: str = ""
    deps: tuple[Path, ...] = ()
    imports: tuple[Path, ...] = ()
    # Triton's compile-time parameters, as expressions.
    constants: Mapping[str, str] = field(default_factory=dict)
    num_warps: str = ""
    num_stages: str = ""
    # Each is tried at every choice of sizes, among which its names then count.
    configs: tuple[Mapping[str, str], ...] = ()
    # For PyTorch, the inputs whose gradients are checked too.
    grad: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    # Releases such as "0.10.2". With none, the one that is installed.
    jaxlib: tuple[str, ...] = ()
    # The devices whose compilers Bazel makes an `equiv` test for.
    validate: tuple[str, ...] = ()
    sizes: tuple[Mapping[str, SizeChoices], ...] = ()
    let: Mapping[str, str] = field(default_factory=dict)
    assume: tuple[str, ...] = ()
    inputs: str | Callable[..., Mapping[str, Any]] | None = None
    # A property of the outputs, which every fuzz run must have.
    ensure: str | Callable[..., Any] | None = None
    corpus: tuple[Path, ...] = ()
    reference: "Kernel | None" = None
    # The reference's name for a buffer or scalar -> this kernel's name for it.
    bind: Mapping[str, str] = field(default_factory=dict)
    known_findings: Mapping[str, str] = field(default_factory=dict)
    allow_unknown: Mapping[str, str] = field(default_factory=dict)
    skip: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    min_gain: float | None = None
