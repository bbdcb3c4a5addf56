"""Runs NVRTC, inside a worker, on copies of the user's files from which host code is removed."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernvet.frontends import line_tables, symbols
from kernvet.frontends.cuda import headers, markers, toolkit
from kernvet.frontends.cuda.device_code import Complaint, DeviceCode
from kernvet.frontends.cuda.scanning import includes_in, words_in
from kernvet.frontends.sources import Sources, alias, number_of
from kernvet.spec.errors import InputError

_MOST_ROUNDS = 12
_PRELUDE = "kernvet_prelude.h"
_ERROR = re.compile(
    r"^(?:(.+?)\((\d+)\): |.*?)(?:catastrophic |command-line )?error(?: #[\w-]+)? ?: (.*)", re.MULTILINE
)
_MISSING = re.compile(r'(?:identifier|has no member) "(\w+)"')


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


@dataclass(frozen=True)
class Compiled:
    # Localized, as `line_tables` has it.
    ptx: str
    symbol: str
    calls_elementary_functions: bool


def compile_ptx(request: Request) -> Compiled:
    with tempfile.TemporaryDirectory(prefix="kernvet-") as folder:
        return _Compilation(request, Path(folder)).run()


class _Compilation:
    def __init__(self, request: Request, folder: Path) -> None:
        self._request, self._folder = request, folder
        self._sources = request.sources
        self._code = DeviceCode(request.sources)

    def run(self) -> Compiled:
        entry, place = self._request.entry, self._sources.names[0]
        # Naming the kernel instantiates a template, and keeps a static kernel that only host code used.
        name = self._qualified(symbols.source_name(entry))
        plain, templates = self._code.kernels(templates=False), self._code.kernels(templates=True)
        self._code.want(words_in(name or " ".join(plain)))
        attempt = self._without_host_code(name)
        name_errors = [error for error in attempt.errors if "__nv_name_map" in error.file]
        if name_errors:
            attempt = self._without_host_code("")
        if attempt.errors:
            raise self._explain(attempt.errors)
        kernels = re.findall(r"\.entry\s+([\w$]+)", attempt.ptx)
        if name_errors and name.partition("<")[0] in templates and not self._names(kernels):
            raise InputError(
                f"`{entry}` is no instance of that template: {name_errors[0].message}",
                place,
                'Give every template argument, as in entry = "scale<float, TILE>". Size names may be used.',
            )
        if attempt.symbol in kernels:
            symbol = attempt.symbol
        elif name in plain and not kernels:
            remedy = "Check `defines` and `arch`."
            raise InputError(f"the kernel `{entry}` lies under an #if that is not taken", place, remedy)
        else:
            others = [*plain, *(f"{template}<...>" for template in templates)]
            symbol = symbols.choose(entry, kernels, place, others)
        return Compiled(line_tables.localize(attempt.ptx), symbol, markers.may_apply(self._code.mentions))

    def _qualified(self, name: str) -> str:
        """The namespace may be left out if only one has such a kernel."""
        stem, bracket, arguments = name.partition("<")
        kernels = {*self._code.kernels(templates=False), *self._code.kernels(templates=True)}
        matches = [kernel for kernel in kernels if f"::{kernel}".endswith(f"::{stem.strip()}")]
        return matches[0] + bracket + arguments if len(matches) == 1 else name

    def _names(self, kernels: Sequence[str]) -> bool:
        return any(self._request.entry in (symbol, symbols.source_name(symbol)) for symbol in kernels)

    def _without_host_code(self, name: str) -> _Attempt:
        for _ in range(_MOST_ROUNDS):
            attempt = self._attempt(name)
            complaints = [
                Complaint(number, error.line, error.message)
                for error in attempt.errors
                if (number := number_of(error.file)) is not None
            ]
            missed = [match[1] for error in attempt.errors if (match := _MISSING.search(error.message))]
            if not (attempt.errors and (self._code.give_up(complaints) or self._code.insist(missed))):
                break
        return attempt

    def _staged(self, path: Path) -> Path:
        return self._folder / "user" / os.path.abspath(path).lstrip("/")

    def _stage(self) -> list[str]:
        """Writes the files, and gives the options by which NVRTC finds them."""
        # The user's code asks for nvcc to tell a CUDA compiler from others. NVIDIA's headers must know the truth.
        texts = [re.sub(r"\b__NVCC__\b", "__CUDACC__", text) for text in self._code.texts]
        files = {
            self._staged(path): f'#line 1 "{alias(number)}"\n{text}\n'
            for number, (path, text) in enumerate(zip(self._sources.paths, texts, strict=True))
        }
        code, ours = self._code.mentions, self._folder / "include"
        stand_ins = headers.stand_ins(includes_in("\n".join(texts)), code)
        stand_ins[_PRELUDE] = headers.prelude(code) + self._request.prelude
        stand_ins |= markers.headers(code, toolkit.include_folders()) if self._request.prelude else {}
        files |= {ours / name: text for name, text in stand_ins.items() if ".." not in name}
        shutil.rmtree(ours, ignore_errors=True)
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
        folders = [*filter(Path.is_dir, map(self._staged, self._sources.folders)), ours, *toolkit.include_folders()]
        return [f"--pre-include={_PRELUDE}", *(f"--include-path={folder}" for folder in folders)]

    def _attempt(self, name: str) -> _Attempt:
        options = [*self._request.options, *self._stage(), "--brief-diagnostics=true", "--disable-warnings"]
        main = self._staged(self._sources.paths[0])
        return _invoke(main.read_bytes(), os.fsencode(main), name.encode(), [os.fsencode(word) for word in options])

    def _explain(self, errors: list[_Error]) -> InputError:
        error = errors[0]
        missing = _MISSING.search(error.message)
        if cause := missing and self._code.why_missing(missing[1]):
            error = _Error(alias(cause.file), cause.line, cause.message)
        elif not error.file and error.message.startswith("expected"):
            file, line = self._code.unfinished()
            error = _Error(alias(file), line, f"{error.message} before the end of the file")
        number = number_of(error.file)
        if number is None:
            where = f"in {Path(error.file).name}:{error.line}: " if error.line else ""
            remedy = "Check `arch`, `copts`, `defines` and the template arguments."
            return InputError(where + error.message, self._sources.names[0], remedy)
        lines = self._sources.texts[number].split("\n")
        line = min(error.line, len(lines))
        message, remedy = error.message, lines[line - 1].strip()[:200]
        if "open source file" in message:
            message = message.partition(" (no dir")[0]
            remedy = "List it in `hdrs`, or its folder in `includes`. If only host code uses it, an empty file will do."
        elif "JIT mode" in message:
            message, remedy = "the kernel needs this host code", "Mark it __device__, or make it constexpr."
        return InputError(message, f"{self._sources.names[number]}:{line}", remedy)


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
