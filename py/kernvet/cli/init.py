"""`kernvet init`: a draft of a kernel's declaration, from its signature."""

import argparse
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernvet.cli import flags, signatures
from kernvet.cli.entries import COMPILER_SETTINGS, lone_entry, to_compile
from kernvet.cli.exits import Status
from kernvet.cli.kernels import language_of
from kernvet.cli.signatures import TODO, Draft
from kernvet.spec.declare import REQUIRED, constructor_name
from kernvet.spec.kernel import Language
from kernvet.support.errors import InputError

_HINTS = {
    "args": '"NAME: ROLE TYPE[SHAPE]" for a buffer, where ROLE is in, out, inout or scratch. Check the guesses too.',
    "sizes": "Every combination is a case. Include sizes beside the tile's edges, such as [1, 127, 128, 1000].",
    "grid": 'As the host launches it, such as "cdiv(n, 128)".',
    "block": "Threads along x, and perhaps y and z.",
    "shared_bytes": "The third number between <<< and >>>.",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CUDA (.cu), PTX (.ptx), Triton or PyTorch (.py)")
    parser.add_argument(
        "--entry", action="append", metavar="NAME", help="may be left out if the file has just one kernel"
    )
    parser.add_argument("--python", action="store_true", help="draft a pytest file, not a BUILD file")
    group = parser.add_argument_group("compiling CUDA")
    for flag in flags.FLAGS:
        if flag.attribute in COMPILER_SETTINGS:
            flag.add_to(group)


def run(options: argparse.Namespace) -> Status:
    language = language_of(options.file, options.entry[-1] if options.entry else "")
    if language not in (Language.CUDA, Language.PTX, Language.TRITON, Language.TORCH):
        raise InputError(
            "not a CUDA, PTX or Triton kernel, or a PyTorch function", str(options.file), "Declare it by hand."
        )
    settings = flags.attributes_of(options)
    entry = settings.pop("entry", "") or lone_entry(options.file, language, "--entry", settings)
    signature = _signature(options.file, language, entry, settings)
    macro, name = constructor_name(language), re.sub(r"\W+", "_", signature.entry.partition("<")[0])
    attributes = _attributes(language, signature) | settings
    print(f"# Replace each {TODO}.")
    if options.python:
        print(f"import kernvet\n\ntest_{name} = kernvet.{macro}(")
        attributes = {"src": os.fspath(options.file), **attributes}
    else:
        print(f'load("@rules_kernvet//rules:defs.bzl", "{macro}")\n\n{macro}(')
        attributes = {"name": name, "src": options.file.name, **attributes}
    for key, value in attributes.items():
        if key in _HINTS:
            print(f"    # {_HINTS[key]}")
        literal = _literal(value, one_a_line=key in ("args", "sizes", "constants"))
        print(f"    {key}{'=' if options.python else ' = '}{literal},")
    example = "reference=lambda x: 2 * x" if options.python else 'reference = ":plain"'
    library = "PyTorch" if language is Language.TORCH else "JAX"
    print(f"    # To check values as well as races and memory faults, name another kernel or a {library} function.")
    print(f"    # {example},\n)")
    return Status.OK


def _signature(path: Path, language: Language, entry: str, settings: dict[str, Any]) -> Draft:
    if language is Language.CUDA:
        from kernvet.cli.cuda_signatures import of_cuda

        return of_cuda(replace(to_compile(path, language, settings), entry=entry))
    if settings:
        raise InputError(f"{flags.spelling(next(iter(settings)))} is only for CUDA", str(path), "Remove it.")
    readers = {
        Language.PTX: signatures.of_ptx,
        Language.TRITON: signatures.of_triton,
        Language.TORCH: signatures.of_torch,
    }
    return readers[language](path, entry)


def _attributes(language: Language, signature: Draft) -> dict[str, Any]:
    attributes = {
        "entry": signature.entry,
        "args": signature.args,
        "sizes": signature.sizes,
        "constants": dict.fromkeys(signature.constants, TODO),
        "grid": [TODO] if "grid" in REQUIRED[language] else [],
        "block": [*(signature.block or (TODO,))] if "block" in REQUIRED[language] else [],
        "shared_bytes": TODO if signature.has_dynamic_shared else "",
    }
    return {key: value for key, value in attributes.items() if value or key == "args"}


def _literal(value: Any, one_a_line: bool = False) -> str:
    """Strings, numbers, lists and dicts read the same in JSON, Python and Starlark."""
    if not (one_a_line and value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return "{\n" + "".join(f"        {_literal(key)}: {_literal(item)},\n" for key, item in value.items()) + "    }"
    return "[\n" + "".join(f"        {_literal(item)},\n" for item in value) + "    ]"
