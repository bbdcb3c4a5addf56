"""Makes `load_inline` quick, and safe for many processes and for sources that share a name."""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from kernvet.support import budget, disk_cache, workers
from kernvet.support.files import write_atomically
from kernvet.virtual_gpu.pytorch import lean_headers

# A source that spells out its module's name, or registers operators under it, must keep it.
_USES_ITS_NAME = re.compile(r"PYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME)\w|PyInit_|TORCH_LIBRARY")
_FIRST_ERROR = re.compile(r"^.*(?:\b(?:error|fatal)\s*:|cannot find -l|Killed).*", re.M)


def install() -> None:
    module: Any = sys.modules["torch.utils.cpp_extension"]
    original = module.load_inline

    @functools.wraps(original)
    def load_inline(*arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(original).bind(*arguments, **keywords).arguments
        return original(**given) if given.get("build_directory") else _load(module, original, given)

    module.load_inline = load_inline


def _load(module: Any, original: Callable[..., Any], given: dict[str, Any]) -> Any:
    sources = {name: _lines(given.get(name)) for name in ("cpp_sources", "cuda_sources")}
    source, digest = "\n".join(sources["cpp_sources"] + sources["cuda_sources"]), _digest(given | {"verbose": False})
    name = given["name"] if _USES_ITS_NAME.search(source) else f"{given['name']}_{digest}"
    folder = Path(module._get_build_directory(f"{given['name']}_{digest}", False))

    def build(part: str, flags: Mapping[str, list[str]]) -> Any:
        (folder / part).mkdir(exist_ok=True)
        # Only a build that was killed can have left PyTorch's own lock.
        (folder / part / "lock").unlink(missing_ok=True)
        copies = {key: list(lines) for key, lines in sources.items()}
        ours = {"name": name, "build_directory": str(folder / part), "verbose": False}
        return original(**{**given, **copies, **flags, **ours})

    is_plain = sources["cuda_sources"] and not (given.get("extra_include_paths") or given.get("no_implicit_headers"))
    with disk_cache.claim(folder, "build", waits=True):
        if is_plain and lean_headers.suit(source) and not (folder / "full").exists():
            versions = dict(module.JIT_EXTENSION_VERSIONER.entries)
            with contextlib.suppress(RuntimeError, ImportError, OSError):
                return build("lean", _lean_flags(module, folder, source, given))
            # Or PyTorch would rename the second attempt.
            module.JIT_EXTENSION_VERSIONER.entries = versions
        try:
            return build("full", {})
        except RuntimeError as error:
            # PyTorch's message begins with the compilers' long command lines.
            if (first := _FIRST_ERROR.search(str(error).replace(f"{folder}/full/", ""))) is None:
                raise
            raise RuntimeError(f"Error building extension '{given['name']}': {first[0]}") from error


def _lines(sources: str | list[str] | None) -> list[str]:
    return [sources] if isinstance(sources, str) else list(sources or [])


def _digest(value: object) -> str:
    return hashlib.sha256(repr((value, torch.__version__, torch.__file__)).encode()).hexdigest()[:16]


def _lean_flags(module: Any, folder: Path, source: str, given: Mapping[str, Any]) -> dict[str, list[str]]:
    include = Path(torch.__file__).with_name("include")
    both = _written(folder / "headers", lean_headers.for_both_compilers(include, source))
    device = _written(folder / "nvcc_headers", lean_headers.for_nvcc(include, source))
    bindings = _precompiled(module, folder.parent)
    return {
        # The precompiled header serves only one level of optimisation.
        "extra_cflags": [*(given.get("extra_cflags") or []), "-O0", f"-I{both}", f"-include {bindings}"],
        "extra_cuda_cflags": [*(given.get("extra_cuda_cflags") or []), f"-I{both}", f"-I{device}"],
    }


def _written(folder: Path, headers: Mapping[str, str]) -> Path:
    """A file that is right keeps its time, so that ninja does not build again."""
    for name, text in headers.items():
        if not (path := folder / name).is_file() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return folder


def _precompiled(module: Any, root: Path) -> Path:
    """Where the compiler cannot make or use the precompiled form, it reads the header itself."""
    standard = re.findall(r"-std=c\+\+\d+", inspect.getsource(module._write_ninja_file_to_build_library))[:1]
    includes = [f"-isystem{each}" for each in (*module.include_paths(), sysconfig.get_path("include"))]
    command = [*module.get_cxx_compiler().split(), *standard, "-fPIC", "-DTORCH_API_INCLUDE_EXTENSION_H", *includes]
    header = root / f"bindings_{_digest((command, lean_headers.BINDINGS))}.h"
    with disk_cache.claim(root, header.name, waits=True):
        if not header.exists():
            write_atomically(draft := header.with_suffix(".draft"), lean_headers.BINDINGS.encode())
            workers.run_tool(
                [*command, "-x", "c++-header", str(draft), "-o", f"{header}.gch"], budget.SLOW_TOOL_SECONDS
            )
            write_atomically(header, lean_headers.BINDINGS.encode())
    return header
