"""From the command line's files and flags to a Kernel."""

import argparse
import os
from pathlib import Path
from typing import Any

from kernvet.api.pytorch import completed, is_solution
from kernvet.cli.entries import lone_entry, python_language
from kernvet.cli.flags import FLAGS, attributes_of, spelling
from kernvet.frontends.table import FRONT_ENDS
from kernvet.spec.declare import KEYWORDS, REQUIRED, amended, declare
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.serialize import from_spec, read_spec
from kernvet.support.errors import InputError
from kernvet.support.text import require_file, shown

_EXAMPLES = {
    "args": '{flag} "y: out f32[n]" {flag} "x: in f32[n]", one for each parameter, and --size n=1,100',
    "grid": '{flag} "cdiv(n, 128)"',
    "block": "{flag} 128",
}
_REFERENCE = "reference_"


def kernel_from(options: argparse.Namespace) -> Kernel:
    return completed(declared_by(options))


def declared_by(options: argparse.Namespace) -> Kernel:
    """Nothing is run, so a KernelBench solution has no `args` yet."""
    path = Path(options.file)
    kernel = _declared(path, attributes_of(options))
    files = [file for file in (getattr(options, name, None) for name in ("second_file", "reference")) if file]
    if len(files) > 1:
        raise InputError("the reference is given twice", remedy="Give a second FILE or --reference, not both.")
    attributes = attributes_of(options, _REFERENCE)
    changes: dict[str, Any] = {"strict": True} if options.strict else {}
    if files or attributes:
        source = Path(files[0]) if files else kernel.src or path
        changes["reference"] = _declared(
            source, _inherited(kernel, source, attributes.get("entry", "")) | attributes, _REFERENCE
        )
    kernel = amended(kernel, changes)
    if kernel.language is Language.TORCH and kernel.args is None and not is_solution(kernel):
        remedy = (
            f"For example: {_EXAMPLES['args'].format(flag='--arg')}. Or give a KernelBench problem as the reference."
        )
        raise InputError("missing --arg", str(path), remedy)
    return kernel


def _is_spec(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def language_of(path: Path, entry: str) -> Language:
    if os.path.isdir(path):  # As XLA dumps them.
        return Language.HLO
    require_file(path)
    for language, front_end in FRONT_ENDS.items():
        if path.suffix.lower() in front_end.suffixes:
            return python_language(path, entry) if language is Language.JAX else language
    known = " ".join(suffix for front_end in FRONT_ENDS.values() for suffix in front_end.suffixes)
    raise InputError("the file's name does not show its language", str(path), f"Use one of {known} .json")


def _inherited(kernel: Kernel, source: Path, entry: str) -> dict[str, Any]:
    """A JAX, PyTorch or HLO reference takes its shapes from the kernel by itself."""
    if _is_spec(source) or (language := language_of(source, entry)) in (Language.JAX, Language.TORCH, Language.HLO):
        return {}
    shared = {flag.attribute for flag in FLAGS if flag.for_reference} & KEYWORDS[language] - {"entry"}
    if language is not kernel.language:
        shared -= {"copts"}
    return {name: value for name in sorted(shared) if (value := getattr(kernel, name))}


def _declared(path: Path, attributes: dict[str, Any], prefix: str = "") -> Kernel:
    if _is_spec(path):
        spec = read_spec(path)
        try:
            kernel = from_spec(spec, path.parent if os.path.exists(path.parent / spec.src) else Path())
        except InputError as error:
            raise InputError(error.message, f"{shown(path)}: {error.place}".removesuffix(": "), error.remedy) from None
        _check_flags_apply(path, kernel.language, attributes, prefix)
        return amended(kernel, attributes)
    language = language_of(path, attributes.get("entry", ""))
    _check_flags_apply(path, language, attributes, prefix)
    if "entry" in REQUIRED[language] and not attributes.get("entry"):
        attributes["entry"] = lone_entry(path, language, spelling("entry", prefix), attributes)
    required = ("args",) if language is Language.JAX and not prefix else REQUIRED[language]
    missing = [name for name in _EXAMPLES if name in required and name not in attributes]
    if missing:
        flags = [spelling(name, prefix) for name in missing]
        examples = (_EXAMPLES[name].format(flag=flag) for name, flag in zip(missing, flags, strict=True))
        raise InputError(f"missing {', '.join(flags)}", str(path), f"For example: {'; '.join(examples)}.")
    return declare(language, {"src": path, **attributes})


def _check_flags_apply(path: Path, language: Language, attributes: dict[str, Any], prefix: str) -> None:
    for attribute in attributes:
        if attribute not in KEYWORDS[language]:
            raise InputError(
                f"{spelling(attribute, prefix)} does not apply to this kind of file", str(path), "Remove it."
            )
