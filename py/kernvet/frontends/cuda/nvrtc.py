"""Runs NVRTC, inside a worker, on copies of the user's files from which host code is removed."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.frontends import line_tables, symbols
from kernvet.frontends.cuda import headers, host_code, toolkit
from kernvet.frontends.sources import Sources, alias, number_of
from kernvet.spec.errors import InputError

_MOST_ROUNDS = 12
_PRELUDE = "kernvet_prelude.h"
_ERROR = re.compile(r"^(?:(.+?)\((\d+)\): |.*?)(?:catastrophic |command-line )?error(?: #[\w-]+)? ?: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Request:
    sources: Sources
    entry: str
    options: tuple[str, ...]
    prelude: str


@dataclass(frozen=True)
class _Error:
    file: str
    line: int
    message: str


@dataclass(frozen=True)
class _Attempt:
    errors: list[_Error]
    ptx: str = ""
    symbol: str = ""


def compile_ptx(request: Request) -> tuple[str, str]:
    """Localized PTX, and the entry's symbol."""
    with tempfile.TemporaryDirectory(prefix="kernvet-") as folder:
        return _Compilation(request, Path(folder)).run()


class _Compilation:
    def __init__(self, request: Request, folder: Path) -> None:
        self._request, self._folder = request, folder
        self._sources = request.sources
        self._texts = list(request.sources.texts)
        self._prelude = headers.MACROS + request.prelude
        self._earlier_errors: list[_Error] = []

    def run(self) -> tuple[str, str]:
        entry, place = self._request.entry, self._sources.names[0]
        # Naming the kernel instantiates a template, and keeps a static kernel that only host code used.
        name = symbols.source_name(entry)
        attempt = self._without_host_code(name)
        name_errors = [error for error in attempt.errors if "__nv_name_map" in error.file]
        if name_errors:
            attempt = self._without_host_code("")
        if attempt.errors:
            raise self._explain(attempt.errors)
        kernels = re.findall(r"\.entry\s+([\w$]+)", attempt.ptx)
        templates = self._templates()
        if name_errors and name.partition("<")[0].rpartition("::")[2] in templates and not self._names(kernels):
            raise InputError(
                f"`{entry}` is no instance of that template: {name_errors[0].message}",
                place,
                'Give every template argument, as in entry = "scale<float, TILE>". Size names may be used.',
            )
        named = attempt.symbol in kernels and name == entry
        symbol = attempt.symbol if named else symbols.choose(entry, kernels, place, templates)
        return line_tables.localize(attempt.ptx), symbol

    def _names(self, kernels: Sequence[str]) -> bool:
        return any(self._request.entry in (symbol, symbols.source_name(symbol)) for symbol in kernels)

    def _templates(self) -> list[str]:
        pattern = r"\btemplate\b[^;{}]*?__global__[^;{}]*?\b(?!__launch_bounds__|__cluster_dims__)(\w+)\s*\("
        return [name for text in self._texts for name in re.findall(pattern, host_code.code_of(text))]

    def _without_host_code(self, name: str) -> _Attempt:
        device = host_code.device_words(self._texts)
        for _ in range(_MOST_ROUNDS):
            attempt = self._attempt(name)
            before = (self._prelude, *self._texts)
            undefined = any("is undefined" in error.message or '"std"' in error.message for error in attempt.errors)
            if undefined and headers.BASE not in self._prelude and not self._defines_integer_types():
                self._prelude += f"#include <{headers.BASE}>\n"
                continue
            for number, text in enumerate(self._texts):
                complaints = [
                    host_code.Complaint(error.line, "function" in error.message and "JIT mode" in error.message)
                    for error in attempt.errors
                    if number_of(error.file) == number
                ]
                if complaints:
                    self._texts[number] = host_code.remove(text, complaints, device)
            if before == (self._prelude, *self._texts):
                break
            self._earlier_errors += attempt.errors
        return attempt

    def _defines_integer_types(self) -> bool:
        return any(re.search(r"typedef[^;]*long long[^;]*\bu?int64_t\s*;", text) for text in self._texts)

    def _staged(self, path: Path) -> Path:
        return self._folder / "user" / os.path.abspath(path).lstrip("/")

    def _stage(self) -> list[str]:
        """Writes the files, and gives the options by which NVRTC finds them."""
        files = {
            self._staged(path): f'#line 1 "{alias(number)}"\n{text}\n'
            for number, (path, text) in enumerate(zip(self._sources.paths, self._texts, strict=True))
        }
        included = set(re.findall(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)', "\n".join(self._texts)))
        stand_ins = headers.stand_ins_for(included) | {_PRELUDE: self._prelude}
        files |= {self._folder / "include" / name: text for name, text in stand_ins.items() if ".." not in name}
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
        folders = [*map(self._staged, self._sources.folders), self._folder / "include", *toolkit.include_folders()]
        return [f"--pre-include={_PRELUDE}", *(f"--include-path={folder}" for folder in folders)]

    def _attempt(self, name: str) -> _Attempt:
        options = [*self._request.options, *self._stage(), "--brief-diagnostics=true", "--disable-warnings"]
        main = self._staged(self._sources.paths[0])
        return _invoke(main.read_bytes(), os.fsencode(main), name.encode(), [os.fsencode(word) for word in options])

    def _explain(self, errors: list[_Error]) -> InputError:
        error = errors[0]
        if undefined := re.search(r'identifier "(\w+)" is undefined', error.message):
            error = self._why_removed(undefined[1]) or error
        number = number_of(error.file)
        if number is None:
            where = f"in {Path(error.file).name}:{error.line}: " if error.line else ""
            remedy = "Check `arch`, `copts`, `defines` and the template arguments."
            return InputError(where + error.message, self._sources.names[0], remedy)
        lines = self._sources.texts[number].split("\n")
        line = min(error.line, len(lines))
        message, remedy = error.message, lines[line - 1].strip()[:200]
        if "open source file" in message:
            message, remedy = message.partition(" (no dir")[0], "List the header in `hdrs`, or its folder in `includes`."
        elif "JIT mode" in message:
            message, remedy = "device code needs this host code", "Mark it __device__, or move it to another file."
        return InputError(message, f"{self._sources.names[number]}:{line}", remedy)

    def _why_removed(self, identifier: str) -> _Error | None:
        """The complaint about a declaration that was taken for host code, and is now missed."""
        for error in self._earlier_errors:
            number = number_of(error.file)
            if number is not None:
                was, now = ("".join(t[number].split("\n")[error.line - 1 : error.line]) for t in self._versions())
                if re.search(rf"\b{identifier}\b", was) and not now.strip():
                    return error
        return None

    def _versions(self) -> tuple[Sequence[str], Sequence[str]]:
        return self._sources.texts, self._texts


def _invoke(source: bytes, path: bytes, name: bytes, options: list[bytes]) -> _Attempt:
    try:
        from cuda.bindings import nvrtc

        toolkit.load_nvrtc()
        _, program = nvrtc.nvrtcCreateProgram(source, path, 0, [], [])
    except (ImportError, OSError, RuntimeError):
        raise toolkit.not_installed() from None
    try:
        if name:
            nvrtc.nvrtcAddNameExpression(program, name)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            text = log.rstrip(b"\0").decode(errors="replace")
            errors = [_Error(file, int(line or 0), message) for file, line, message in _ERROR.findall(text)]
            return _Attempt(errors or [_Error("", 0, text.strip()[:300] or status.name)])
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        symbol = nvrtc.nvrtcGetLoweredName(program, name)[1] if name else None
        return _Attempt([], ptx.rstrip(b"\0").decode(errors="replace"), (symbol or b"").decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)
