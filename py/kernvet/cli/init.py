"""`kernvet init`: a draft of a kernel's declaration, from its signature."""

import argparse
import json
import os
import re
from pathlib import Path
from typing import Any

from kernvet.cli import signatures
from kernvet.cli.entries import lone_entry
from kernvet.cli.exits import Status
from kernvet.cli.kernels import language_of
from kernvet.cli.signatures import TODO, Signature
from kernvet.spec.declare import constructor_name
from kernvet.spec.errors import InputError
from kernvet.spec.kernel import Language

_READERS = {Language.CUDA: signatures.of_cuda, Language.PTX: signatures.of_ptx, Language.TRITON: signatures.of_triton}
_HINTS = {
    "args": '"NAME: ROLE TYPE[SHAPE]" for a buffer, where ROLE is in, out, inout or scratch. Check the guesses too.',
    "sizes": "Every combination is a case. Include sizes beside the tile's edges, such as [1, 127, 128, 1000].",
    "grid": 'As the host launches it, such as "cdiv(n, 128)".',
    "block": "Threads along x, and perhaps y and z.",
    "shared_bytes": "The third number between <<< and >>>.",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CUDA (.cu), PTX (.ptx) or Triton (.py)")
    parser.add_argument("--entry", default="", metavar="NAME", help="may be left out if the file has just one kernel")
    parser.add_argument("--python", action="store_true", help="draft a pytest file, not a BUILD file")


def run(options: argparse.Namespace) -> Status:
    language = language_of(options.file, options.entry)
    if language not in _READERS:
        raise InputError("not a CUDA, PTX or Triton kernel", str(options.file), "Declare it by hand.")
    signature = _READERS[language](options.file, options.entry or lone_entry(options.file, language, "--entry"))
    macro, name = constructor_name(language), re.sub(r"\W+", "_", signature.entry.partition("<")[0])
    attributes = _attributes(language, signature)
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
    print("    # To check values as well as races and memory faults, name another kernel or a JAX function.")
    print(f"    # {example},\n)")
    return Status.OK


def _attributes(language: Language, signature: Signature) -> dict[str, Any]:
    attributes = {
        "entry": signature.entry,
        "args": signature.args,
        "sizes": signature.sizes,
        "constants": dict.fromkeys(signature.constants, TODO),
        "grid": [TODO],
        "block": [] if language is Language.TRITON else [*(signature.block or (TODO,))],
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
