"""Sorts the user's nvcc options into the target, those for the compiler and those for ptxas."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel
from kernvet.support.errors import InputError

DEFAULT_ARCH = "sm_80"
# The size that tells cases apart where `copts` names several targets.
TARGET_SIZE = "gencode"
# nvcc would add these to its command line unseen.
VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")

_TARGETS = ("-arch", "--gpu-architecture", "-gencode", "--gencode", "--generate-code")
_MACHINES = ("-code", "--gpu-code")
_FOR_PTXAS = ("-Xptxas", "--ptxas-options")
_REGISTERS = ("-maxrregcount", "--maxrregcount")
_RELOCATABLE = ("-rdc", "--relocatable-device-code")
_HOST_COMPILER = ("-ccbin", "--compiler-bindir")
_OPTION_FILES = ("-optf", "--options-file")
# These choose what nvcc writes, and where. None of them changes the PTX.
_OUTPUT = (
    *("-c", "--compile", "-dw", "--device-w", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin"),
    *("-shared", "--shared", "-lib", "--lib", "-dlto", "--dlink-time-opt", "-MD", "-MMD", "-MP"),
)
_OUTPUT_WITH_VALUE = ("-o", "--output-file", "-odir", "--output-directory", "-keep-dir", "--keep-dir", "-MF", "-MT")
_PASSED_ON = ("-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options", "-Xcudafe", "-Xfatbin", "-Xnvlink")
_WITH_VALUE = frozenset(
    (_TARGETS + _MACHINES + _FOR_PTXAS + _REGISTERS + _RELOCATABLE)
    + (_HOST_COMPILER + _OPTION_FILES + _OUTPUT_WITH_VALUE + _PASSED_ON)
)


@dataclass(frozen=True)
class Options:
    # Each is to be checked, and `arch` is the one at these sizes.
    targets: tuple[str, ...]
    arch: str
    # The GPUs that the PTX is assembled for, which `code=` may name apart from `arch`.
    machines: tuple[str, ...]
    # Empty if none is named.
    host_compiler: str
    is_relocatable: bool
    nvcc: tuple[str, ...]
    ptxas: tuple[str, ...]


def options_of(kernel: Kernel, sizes: Sizes) -> Options:
    before, after = (shlex.split(os.environ.get(name, "")) for name in VARIABLES)
    host, is_relocatable = os.environ.get("NVCC_CCBIN", ""), False
    targets, codes, nvcc, ptxas = [], [], [], []
    for name, value in _named([*before, *kernel.copts, *after]):
        if name in _OPTION_FILES:
            raise InputError(f"`{name}` hides options from kernvet", "copts", "List the file's options in `copts`.")
        if name in _TARGETS:
            targets.append(match[1] if (match := re.search(r"arch=(\w+)", value)) else value)
            codes.append((_as_sm(targets[-1]), value.partition("code=")[2]))
        elif name in _MACHINES:
            codes.append(("", value))
        elif name in _HOST_COMPILER:
            host = os.path.join(value, "gcc") if os.path.isdir(value) else value
        elif name in (*_RELOCATABLE, "-dc", "--device-c"):
            is_relocatable = value != "false"
        elif name in _FOR_PTXAS:
            ptxas += re.findall(r"[^\s,]+", value)
        elif name not in (*_OUTPUT, *_OUTPUT_WITH_VALUE):
            nvcc += [name, value] if name in _WITH_VALUE else [name]
            ptxas += [f"{name}={value}"] if name in _REGISTERS else []
    if is_relocatable:
        nvcc.append("-rdc=true")
        ptxas.append("--compile-only")
    checked = _checked(kernel.arch, targets)
    arch = next(each for each in (str(sizes.get(TARGET_SIZE)), DEFAULT_ARCH, *checked) if each in checked)
    machines = re.findall(r"sm_\w+", " ".join(code for target, code in codes if target in (arch, "")))
    return Options(
        checked, arch, tuple(dict.fromkeys(machines or [arch])), host, is_relocatable, tuple(nvcc), tuple(ptxas)
    )


def _named(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value, if it is one that we read. Any other word comes whole."""
    rest = iter(words)
    for word in rest:
        name, value = re.fullmatch(r"([^= ]*)(?:[= ](.*))?", word, re.DOTALL).groups()  # type: ignore[union-attr]
        if name in _WITH_VALUE:
            yield name, next(rest, "") if value is None else value
        else:
            yield word, ""


def _as_sm(target: str) -> str:
    return re.sub(r"^(compute|lto)_", "sm_", target)


def _checked(declared: str, targets: list[str]) -> tuple[str, ...]:
    """All that the options build, unless the declaration picks one of them."""
    declared, *named = map(_as_sm, (declared, *targets))
    vague = [each for each in named if each in ("native", "all", "all-major")]
    built = tuple(dict.fromkeys(each for each in named if each not in vague))
    if declared and built and declared not in built:
        remedy = "Set `arch` to one of those, or leave the option out."
        raise InputError(f"`arch` is {declared}, but `copts` compiles for {', '.join(built)}", "copts", remedy)
    if vague and not declared:
        raise InputError(f"`-arch={vague[0]}` names no one GPU", "copts", "Set `arch` to the one to check.")
    return (declared,) if declared else built or (DEFAULT_ARCH,)


def names_a_target(copts: Sequence[str]) -> bool:
    return any(word.partition("=")[0] in _TARGETS for option in copts for word in option.split())
