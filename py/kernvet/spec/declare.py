"""The five ways to declare a kernel. They take the keywords of the Bazel macros of the same names."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict, Unpack

from kernvet.spec.attributes import CONVERTERS
from kernvet.spec.errors import InputError
from kernvet.spec.evaluate import placed
from kernvet.spec.expectations import TESTS
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.text import did_you_mean, require_file, suggest

PathLike: TypeAlias = str | os.PathLike[str]
Dimensions: TypeAlias = Sequence[int | str] | int | str
Reference: TypeAlias = Kernel | Callable[..., Any]

EXECUTORS = ("x86",)


class Checked(TypedDict, total=False):
    """The keywords that every kernel takes."""

    name: str
    assume: Sequence[str]
    inputs: str | Callable[..., Mapping[str, Any]]
    corpus: Sequence[PathLike]
    reference: Reference | None
    bind: Mapping[str, str]
    known_findings: Mapping[str, str]
    allow_unknown: Mapping[str, str]
    skip: Mapping[str, str]
    strict: bool
    executors: Sequence[str]


class Sized(Checked, total=False):
    sizes: Mapping[str, Any] | Sequence[Mapping[str, Any]]
    let: Mapping[str, str | int]


class Launched(Sized, total=False):
    grid: Dimensions
    block: Dimensions
    shared_bytes: int | str


class Compiled(Sized, total=False):
    hdrs: Sequence[PathLike]
    includes: Sequence[PathLike]
    defines: Sequence[str] | Mapping[str, int | str]
    copts: Sequence[str]


class Cuda(Launched, Compiled, total=False):
    arch: str


class Cc(Compiled, total=False):
    min_gain: float | str


class Jax(Sized, total=False):
    deps: Sequence[PathLike]
    imports: Sequence[PathLike]


KEYWORDS: dict[Language, frozenset[str]] = {
    Language.CUDA: Cuda.__optional_keys__ | {"src", "entry", "args"},
    Language.PTX: Launched.__optional_keys__ | {"src", "entry", "args"},
    Language.CC: Cc.__optional_keys__ | {"src", "entry", "args"},
    Language.JAX: Jax.__optional_keys__ | {"src", "entry", "args"},
    Language.HLO: Checked.__optional_keys__ | {"src"},
}
REQUIRED = {
    Language.CUDA: ("src", "entry", "args", "grid", "block"),
    Language.PTX: ("src", "entry", "args", "grid", "block"),
    Language.CC: ("src", "entry", "args"),
    Language.JAX: ("src", "entry"),
    Language.HLO: ("src",),
}
_EXAMPLES = {
    "src": '"path/to/file"',
    "entry": '"name_of_the_function"',
    "args": '["y: out f32[n]", "x: in f32[n]", "n: s32 = n"]',
    "grid": '["cdiv(n, 128)"]',
    "block": "[128]",
}


def cuda_kernel(src: PathLike, entry: str = "", args: Sequence[str] | None = None, **more: Unpack[Cuda]) -> Kernel:
    """A `__global__` function in CUDA C++. `entry`, `args`, `grid` and `block` are required."""
    return declare(Language.CUDA, {"src": src, "entry": entry, "args": args, **more})


def ptx_kernel(src: PathLike, entry: str = "", args: Sequence[str] | None = None, **more: Unpack[Launched]) -> Kernel:
    """An `.entry` in PTX text. `entry`, `args`, `grid` and `block` are required."""
    return declare(Language.PTX, {"src": src, "entry": entry, "args": args, **more})


def cc_kernel(src: PathLike, entry: str = "", args: Sequence[str] | None = None, **more: Unpack[Cc]) -> Kernel:
    """A C or C++ function. `entry` and `args` are required."""
    return declare(Language.CC, {"src": src, "entry": entry, "args": args, **more})


def jax_kernel(
    src: PathLike | Callable[..., Any], entry: str = "", args: Sequence[str] | None = None, **more: Unpack[Jax]
) -> Kernel:
    """A JAX function: `src` is the function itself, or a file with `entry` in it. Without `args` it is a reference."""
    return declare(Language.JAX, {"src": src, "entry": entry, "args": args, **more})


def hlo_module(src: PathLike, **more: Unpack[Checked]) -> Kernel:
    """HLO text or proto, or StableHLO text or bytecode. Its inputs are `in0`, `in1`, ... and its outputs `out0`, ..."""
    return declare(Language.HLO, {"src": src, **more})


def constructor_name(language: Language) -> str:
    return "hlo_module" if language is Language.HLO else f"{language}_kernel"


def as_kernel(reference: Reference) -> Kernel:
    if isinstance(reference, Kernel):
        return reference
    if not callable(reference):
        remedy = "Pass what cuda_kernel, jax_kernel or a sibling returns, or a JAX function."
        raise InputError(f"expected a kernel, not a {type(reference).__name__}", "reference", remedy)
    return jax_kernel(reference)


def check_executor(executor: str) -> None:
    if executor not in EXECUTORS:
        raise InputError(f"there is no executor `{executor}`", "executor", suggest(str(executor), EXECUTORS))


def _check_executor_names(names: Sequence[str]) -> None:
    """`executors` chooses which targets Bazel makes. In Python each call names its own."""
    for name in names:
        if f"fuzz_{name}" not in TESTS:
            check_executor(name)


def declare(language: Language, attributes: Mapping[str, Any]) -> Kernel:
    """An attribute that is None or an empty string counts as not given."""
    given: dict[str, Any] = {
        key: value for key, value in attributes.items() if not isinstance(value, str | None) or value
    }
    function = given.pop("src") if language is Language.JAX and callable(given.get("src")) else None
    kernel = amended(Kernel(language, name="", function=function), given)
    for key in REQUIRED[language] if function is None else ():
        if key not in given:
            raise InputError(f"`{key}` is missing", constructor_name(language), f"Add {key} = {_EXAMPLES[key]}.")
    if kernel.src is not None:
        require_file(kernel.src)
    name = kernel.entry or (kernel.src.stem if kernel.src else getattr(function, "__name__", "function"))
    return replace(kernel, name=kernel.name or name)


def amended(kernel: Kernel, attributes: Mapping[str, Any]) -> Kernel:
    """The same kernel with other values for some attributes."""
    allowed = sorted(KEYWORDS[kernel.language])
    fields: dict[str, Any] = {}
    for key, value in attributes.items():
        if key not in allowed:
            remedy = did_you_mean(key, allowed) or f"It takes {', '.join(allowed)}."
            raise InputError(f"there is no attribute `{key}`", constructor_name(kernel.language), remedy)
        if key == "reference":
            fields[key] = as_kernel(value)
        elif key == "executors":
            _check_executor_names([value] if isinstance(value, str) else value)
        else:
            with placed(key):
                fields[key] = CONVERTERS[key](value)
    kernel = replace(kernel, **fields)
    for name in kernel.let:
        if any(name in grid for grid in kernel.sizes):
            raise InputError(f"`{name}` is in both `sizes` and `let`", "let", "Remove one of the two.")
    return kernel
