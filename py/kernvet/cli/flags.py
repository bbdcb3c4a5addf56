"""The flags that declare a kernel. Each is named after the attribute that it sets."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernvet.spec.evaluate import placed
from kernvet.spec.sizes import split_list
from kernvet.support.errors import InputError


def _last(values: list[str]) -> str:
    return values[-1]


def _split(text: str) -> list[str]:
    return [item.strip() for item in split_list(text)]


def _dimensions(values: list[str]) -> list[str]:
    return _split(values[-1])


def _pairs(values: list[str]) -> dict[str, str]:
    pairs = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals or not name.strip():
            raise InputError(f"expected NAME=VALUE, not `{value}`")
        if name.strip() in pairs:
            raise InputError(f"`{name.strip()}` is given twice", remedy="List several sizes as n=1,32,100.")
        pairs[name.strip()] = text.strip()
    return pairs


def _sizes(values: list[str]) -> dict[str, list[str]]:
    return {name: _split(text) for name, text in _pairs(values).items()}


def _configs(values: list[str]) -> list[dict[str, str]]:
    return [_pairs(_split(value)) for value in values]


def _known(values: list[str]) -> dict[str, str]:
    return dict.fromkeys(values, "given on the command line")


@dataclass(frozen=True)
class Flag:
    name: str
    attribute: str
    metavar: str
    help: str
    convert: Callable[[list[str]], Any] = list
    short: str = ""
    for_reference: bool = True

    def add_to(self, group: argparse._ArgumentGroup) -> None:
        names = [f"--{self.name}", *([self.short] if self.short else [])]
        group.add_argument(*names, dest=self.attribute, action="append", metavar=self.metavar, help=self.help)


FLAGS = (
    Flag("entry", "entry", "NAME", "the function; may be left out if the file has just one", _last),
    Flag("arg", "args", "ARG", 'one for each parameter, in order, such as "x: in f32[n]"'),
    Flag("grid", "grid", "X[,Y[,Z]]", 'blocks to launch, such as "cdiv(n, 128)"', _dimensions),
    Flag("block", "block", "X[,Y[,Z]]", "threads in a block", _dimensions),
    Flag("cluster", "cluster", "X[,Y[,Z]]", "blocks in a cluster, if the source does not say", _dimensions),
    Flag("shared-bytes", "shared_bytes", "N", "dynamic shared memory", _last),
    Flag("size", "sizes", "NAME=VALUES", "such as n=1,32,100 or n=1..4096 or T=f32,f16", _sizes, for_reference=False),
    Flag("let", "let", "NAME=EXPR", "a name derived from sizes", _pairs),
    Flag("assume", "assume", "FACT", 'a fact about inputs, such as "x > 0"', for_reference=False),
    Flag("grad", "grad", "NAME", "an argument of a PyTorch function whose gradient is checked", for_reference=False),
    Flag("ensure", "ensure", "FILE:FN", "a function that checks a property of the outputs", _last, for_reference=False),
    Flag("inputs", "inputs", "FILE:FN", "a function that gives inputs with structure", _last, for_reference=False),
    Flag("corpus", "corpus", "PATH", "saved inputs, tried first", for_reference=False),
    Flag("hdr", "hdrs", "FILE", "a header that the source includes"),
    Flag("include", "includes", "DIR", "a folder to search for headers", short="-I"),
    Flag("define", "defines", "NAME[=VALUE]", "a macro, whose value may use sizes", short="-D"),
    Flag("copt", "copts", "OPTION", "a compiler option; write it as --copt=-O3"),
    Flag("arch", "arch", "SM", "the GPU to compile for, such as sm_90", _last),
    Flag("constant", "constants", "NAME=EXPR", "a tl.constexpr parameter of a Triton kernel", _pairs),
    Flag("num-warps", "num_warps", "N", "warps in a Triton block", _last),
    Flag("num-stages", "num_stages", "N", "stages of Triton's pipelines", _last),
    Flag("config", "configs", "NAME=VALUE,...", "one Triton config, in place of @triton.autotune's", _configs),
    Flag("jaxlib", "jaxlib", "RELEASE", "a release of jaxlib to try, such as 0.10.2", for_reference=False),
    Flag("import", "imports", "DIR", "a folder to search for Python modules"),
    Flag("bind", "bind", "THEIRS=OURS", "pairs a name of the reference with the kernel's", _pairs, for_reference=False),
    Flag("known-finding", "known_findings", "KEY", 'excuses one, such as "fuzz: race"', _known, for_reference=False),
    Flag("min-gain", "min_gain", "FRACTION", "layout fails below this gain", _last, for_reference=False),
)


def add_declaration_flags(parser: argparse.ArgumentParser, check: str) -> None:
    group = parser.add_argument_group("declaring the kernel", "An HLO module or a KernelSpec needs none of these.")
    for flag in FLAGS:
        if flag.attribute != ("bind" if check == "layout" else "min_gain"):
            flag.add_to(group)
    if check == "layout":
        return
    twins = [flag for flag in FLAGS if flag.for_reference]
    group = parser.add_argument_group(
        "declaring the reference",
        f"{', '.join(f'--reference-{flag.name}' for flag in twins)} are as above. What is left out is taken from the "
        "kernel, so --reference-entry alone names another function in the same file.",
    )
    group.add_argument("--reference", metavar="FILE", help="the reference's source")
    for flag in twins:
        dest = f"reference_{flag.attribute}"
        group.add_argument(f"--reference-{flag.name}", dest=dest, action="append", help=argparse.SUPPRESS)


def spelling(attribute: str, prefix: str = "") -> str:
    name = next(flag.name for flag in FLAGS if flag.attribute == attribute)
    return f"--{prefix.replace('_', '-')}{name}"


def attributes_of(options: argparse.Namespace, prefix: str = "") -> dict[str, Any]:
    attributes = {}
    for flag in FLAGS:
        if values := getattr(options, prefix + flag.attribute, None):
            with placed(spelling(flag.attribute, prefix)):
                attributes[flag.attribute] = flag.convert(values)
    return attributes
