"""The ways to declare a kernel. They take the keywords of the Bazel macros of the same names."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict, Unpack

from kernvet.spec.attributes import CONVERTERS
from kernvet.spec.evaluate import placed
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.sizes import derived_constants
from kernvet.support.errors import InputError
from kernvet.support.text import MAX_TEXT_BYTES, did_you_mean, require_file, suggest

PathLike: TypeAlias = str | os.PathLike[str]
Dimensions: TypeAlias = Sequence[int | str] | int | str
Reference: TypeAlias = Kernel | Callable[..., Any]

EXECUTORS = ("x86", "gpu", "tpu")
# What `kernvet init` leaves for the author. It would pass for a word.
_UNFINISHED = re.compile(r"\bTODO\b")


class Checked(TypedDict, total=False):
    """The keywords that every kernel takes."""

    name: str
    assume: Sequence[str]
    inputs: str | Callable[..., Mapping[str, Any]]
    ensure: str | Callable[..., Any]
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
    cluster: Dimensions


class Compiled(Sized, total=False):
    hdrs: Sequence[PathLike]
    includes: Sequence[PathLike]
    defines: Sequence[str] | Mapping[str, int | str]
    copts: Sequence[str]


class Cuda(Launched, Compiled, total=False):
    arch: str


class Cc(Compiled, total=False):
    min_gain: float | str


class Imported(Sized, total=False):
    deps: Sequence[PathLike]
    imports: Sequence[PathLike]


class OnXla(Checked, total=False):
    jaxlib: str | Sequence[str]
    validate: Sequence[str]


class Jax(Imported, OnXla, total=False):
    pass


class Hlo(OnXla, total=False):
    srcs: Sequence[PathLike]


class Triton(Imported, total=False):
    grid: Dimensions
    constants: Mapping[str, Any]
    num_warps: int | str
    num_stages: int | str
    configs: Sequence[Any]
    arch: str


class Torch(Imported, total=False):
    grad: Sequence[str]
    arch: str


KEYWORDS: dict[Language, frozenset[str]] = {
    Language.CUDA: Cuda.__optional_keys__ | {"src", "entry", "args"},
    Language.PTX: Launched.__optional_keys__ | {"src", "entry", "args"},
    Language.CC: Cc.__optional_keys__ | {"src", "entry", "args"},
    Language.JAX: Jax.__optional_keys__ | {"src", "entry", "args"},
    Language.HLO: Hlo.__optional_keys__ | {"src"},
    Language.TRITON: Triton.__optional_keys__ | {"src", "entry", "args"},
    Language.TORCH: Torch.__optional_keys__ | {"src", "entry", "args"},
    Language.SEQUENCE: Sized.__optional_keys__ | {"steps", "args"},
}
REQUIRED = {
    Language.CUDA: ("src", "entry", "args", "grid", "block"),
    Language.PTX: ("src", "entry", "args", "grid", "block"),
    Language.CC: ("src", "entry", "args"),
    Language.JAX: ("src", "entry"),
    Language.HLO: ("src",),
    Language.TRITON: ("src", "entry", "args", "grid"),
    Language.TORCH: ("src", "entry"),
    Language.SEQUENCE: ("steps", "args"),
}
_EXAMPLES = {
    "src": '"path/to/file"',
    "entry": '"name_of_the_function"',
    "args": '["y: out f32[n]", "x: in f32[n]", "n: s32 = n"]',
    "grid": '["cdiv(n, 128)"]',
    "block": "[128]",
    "steps": '[first, {"kernel": second, "bind": {"its_name": "name_here"}}]',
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


def hlo_module(src: PathLike | None = None, **more: Unpack[Hlo]) -> Kernel:
    """HLO text or proto, or StableHLO text or bytecode. Its inputs are `in0`, `in1`, ... and its outputs `out0`, ..."""
    return declare(Language.HLO, {"src": src, **more})


def triton_kernel(src: Any, entry: str = "", args: Sequence[str] | None = None, **more: Unpack[Triton]) -> Kernel:
    """A `@triton.jit` function: `src` is the function itself, or a file with `entry` in it. `grid` is required."""
    return declare(Language.TRITON, {"src": src, "entry": entry, "args": args, **more})


def kernel_sequence(
    steps: Sequence[Kernel | Mapping[str, Any]], args: Sequence[str] | None = None, **more: Unpack[Sized]
) -> Kernel:
    """Kernels launched in order over the buffers in `args`. A step is a kernel or `{"kernel": k, "bind": {...}}`."""
    return declare(Language.SEQUENCE, {"steps": steps, "args": args, **more})


def constructor_name(language: Language) -> str:
    return {Language.HLO: "hlo_module", Language.SEQUENCE: "kernel_sequence"}.get(language, f"{language}_kernel")


def as_kernel(reference: Reference, of: Language) -> Kernel:
    """A plain function is PyTorch for a kernel of PyTorch, and JAX for any other."""
    if isinstance(reference, Kernel):
        return reference
    if not callable(reference):
        remedy = "Pass what cuda_kernel, jax_kernel or a sibling returns, or a JAX function."
        raise InputError(f"expected a kernel, not a {type(reference).__name__}", "reference", remedy)
    return declare(of if of is Language.TORCH else Language.JAX, {"src": reference})


def check_executor(executor: str) -> None:
    if executor not in EXECUTORS:
        raise InputError(f"there is no executor `{executor}`", "executor", suggest(str(executor), EXECUTORS))


def _check_executor_names(names: Sequence[str]) -> None:
    """`executors` chooses which targets Bazel makes. In Python each call names its own."""
    for name in names:
        check_executor(name)


def declare(language: Language, attributes: Mapping[str, Any]) -> Kernel:
    """An attribute that is None or an empty string counts as not given."""
    for key in ("args", "sizes", "constants", "grid", "block", "shared_bytes"):
        if _UNFINISHED.search(repr(attributes.get(key))):
            raise InputError("the draft still says TODO here", key, "Replace it.")
    given: dict[str, Any] = {
        key: value for key, value in attributes.items() if not isinstance(value, str | None) or value
    }
    function = given.pop("src") if _is_function(language, given.get("src")) else None
    kernel = amended(Kernel(language, name="", function=function), given)
    if kernel.srcs and kernel.src:
        raise InputError("both `src` and `srcs` are given", constructor_name(language), "Remove one of the two.")
    for key in REQUIRED[language]:
        if key not in given and not (key in ("src", "entry") and (function is not None or kernel.srcs)):
            raise InputError(f"`{key}` is missing", constructor_name(language), f"Add {key} = {_EXAMPLES[key]}.")
    for file in (kernel.src,) if kernel.src else kernel.srcs:
        if not (language is Language.HLO and os.path.isdir(file)):  # A folder that XLA dumped.
            require_file(file, MAX_TEXT_BYTES)
    return replace(kernel, name=kernel.name or _default_name(kernel))


def _is_function(language: Language, src: object) -> bool:
    if language is Language.TRITON:
        return hasattr(src, "fn")  # The wrappers that autotune and heuristics make are not callable.
    return language in (Language.JAX, Language.TORCH) and callable(src)


def plain_function(function: Any) -> Any:
    """The Python function under Triton's decorators."""
    while hasattr(function, "fn"):
        function = function.fn
    return function


def _default_name(kernel: Kernel) -> str:
    if kernel.steps:
        return "+".join(step.kernel.name for step in kernel.steps)
    if kernel.function is not None:
        return kernel.entry or getattr(plain_function(kernel.function), "__name__", "function")
    return kernel.entry or (kernel.src.stem if kernel.src else "modules")


def amended(kernel: Kernel, attributes: Mapping[str, Any]) -> Kernel:
    """The same kernel with other values for some attributes."""
    allowed = sorted(KEYWORDS[kernel.language])
    fields: dict[str, Any] = {}
    for key, value in attributes.items():
        if key not in allowed:
            remedy = did_you_mean(key, allowed) or f"It takes {', '.join(allowed)}."
            raise InputError(f"there is no attribute `{key}`", constructor_name(kernel.language), remedy)
        if key == "reference":
            fields[key] = as_kernel(value, kernel.language)
        elif key == "executors":
            _check_executor_names([value] if isinstance(value, str) else value)
        else:
            with placed(key):
                fields[key] = CONVERTERS[key](value)
    kernel = replace(kernel, **fields)
    check_names_differ(kernel)
    return kernel


def check_names_differ(kernel: Kernel, configs_come_from: str = "configs") -> None:
    homes = {name: "sizes" for grid in kernel.sizes for name in grid}
    tuned = dict.fromkeys(name for config in kernel.configs for name in config)
    for attribute, names in (("let", kernel.let), ("constants", derived_constants(kernel)), (configs_come_from, tuned)):
        for name in names:
            if homes.setdefault(name, attribute) != attribute:
                remedy = "Remove one of the two." if attribute in CONVERTERS else "To choose its values, use `configs`."
                raise InputError(f"`{name}` is in both `{homes[name]}` and `{attribute}`", attribute, remedy)
