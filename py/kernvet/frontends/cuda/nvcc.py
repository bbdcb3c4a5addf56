"""Runs nvcc on the whole of the user's file, with the user's options. What it makes is cached."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from kernvet.frontends import artifacts, cuda_toolkit
from kernvet.frontends.cuda import diagnostics, libraries, outline
from kernvet.frontends.nvcc_options import VARIABLES, options_of
from kernvet.frontends.ptx import line_tables
from kernvet.frontends.sources import alias, gather
from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel
from kernvet.spec.sizes import substitute
from kernvet.support import budget, workers
from kernvet.support.errors import InputError, Undecided
from kernvet.support.text import read_bytes, shown

_MAIN = "kernvet.cu"
_ALWAYS = (
    "--expt-relaxed-constexpr",
    "--extended-lambda",
    "--forward-unknown-to-host-compiler",
    # Or names in an anonymous namespace would differ at each run.
    "--frandom-seed=1",
    # PyTorch's CPU build lacks one generated header, which matters only on Windows.
    "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
)
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
# A line marker that enters a file. The flag 3 says that it is the system's.
_ENTERED = re.compile(r'^# 1 "(.*)" 1( 3)?', re.MULTILINE)
_FILE = re.compile(r'^([ \t]*\.file\s+(\d+)\s+)"(.*)".*', re.MULTILINE)


class Additions(NamedTuple):
    """What kernvet adds to one run."""

    options: tuple[str, ...] = ()
    prelude: str = ""
    epilogue: str = ""
    # By name. They hide the toolkit's.
    headers: Mapping[str, str] = {}


class Compiled(NamedTuple):
    ptx: str
    # The user's files, as the PTX numbers them.
    files: list[Path]


class Nvcc:
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        self._tool = cuda_toolkit.nvcc()
        self.sources = gather(kernel, sizes)
        self._is_wide, *wide_headers = (b"\0" in read_bytes(path) for path in self.sources.paths)
        if any(wide_headers):
            place = self.sources.names[1 + wide_headers.index(True)]
            raise InputError("nvcc does not read a header in UTF-16 or UTF-32", place, "Save the file as UTF-8.")
        self.options = options_of(kernel, sizes)
        self._host = _host_compiler(self.options.host_compiler)
        self._includes = kernel.includes
        # Headers are also found by their name, or as under Bazel by their path from the working directory.
        self._last_resorts = list(dict.fromkeys([*(header.parent for header in kernel.hdrs), Path()]))
        self._defines = [substitute(define, sizes) if "=" in define else define for define in kernel.defines]
        self._roots = {"<toolkit>": self._tool.resolve().parents[1], "<host>": self._host.resolve().parents[1]}

    def whole(self) -> Compiled:
        """The file as it is. All its kernels share this one run."""
        return self.compile(Additions())

    def compile(self, additions: Additions) -> Compiled:
        """To PTX that is localized, as `line_tables` has it."""

        def localized(folder: Path, files: Sequence[Path]) -> str:
            numbers = {os.path.realpath(file): number for number, file in enumerate(files)}

            def renamed(match: re.Match[str]) -> str:
                number = numbers.get(os.path.realpath(_unescaped(match[3])))
                return f'{match[1]}"{"library" if number is None else alias(number)}"'

            return line_tables.localize(_FILE.sub(renamed, _read(folder / "kernvet.ptx")))

        return Compiled(*self._cached("ptx", "-ptx", additions, localized))

    def with_debug_info(self, epilogue: str) -> str:
        """PTX as it comes, with the debugger's types."""
        additions = Additions(("-G",), epilogue=epilogue)
        return str(self._cached("debug", "-ptx", additions, lambda folder, _: _read(folder / "kernvet.ptx"))[0])

    def kernels(self) -> list[outline.Definition]:
        """Those that the user's files define."""

        def listed(folder: Path, files: Sequence[Path]) -> list[outline.Definition]:
            own = {os.path.realpath(file) for file in files}
            code = _read(folder / "kernvet.cpp1.ii")
            return list(outline.kernels_in(code, lambda file: os.path.realpath(_unescaped(file)) in own))

        return [outline.Definition(*each) for each in self._cached("kernels", "-E", Additions(), listed)[0]]

    def _cached(
        self, name: str, phase: str, additions: Additions, result: Callable[[Path, Sequence[Path]], object]
    ) -> tuple[Any, list[Path]]:
        """The result, and the user's files. It is made again once any file that was read for it has changed."""

        def produce() -> bytes:
            with workers.scratch.folder() as folder:
                self._run(phase, additions, folder)
                read = self._files_read(folder)
                known = {os.path.realpath(path) for path in self.sources.paths}
                # Such as one whose name a macro gives.
                others = [each for each, is_own in read.items() if is_own and os.path.realpath(each) not in known]
                product = result(folder, [*self.sources.paths, *map(Path, others)])
            return json.dumps([product, others, {each: self._digest(each) for each in read}]).encode()

        places = [self.sources.paths[0], *self._includes, *self._last_resorts]
        key = [
            *("cuda 4", name, cuda_toolkit.version(self._tool), _host_version(self._host), repr(additions)),
            repr((self.options.arch, self.options.nvcc, len(self._includes), list(map(os.path.relpath, places)))),
            *(os.environ.get(variable, "") for variable in _SEARCH_VARIABLES),
            *self.sources.key,
        ]
        while True:
            product, others, digests = json.loads(artifacts.cached_between_runs(key, produce))
            now = {each: self._digest(each) for each in digests}
            if now == digests:
                return product, [*self.sources.paths, *map(Path, others)]
            key += now.values()

    def _files_read(self, folder: Path) -> dict[str, bool]:
        """Whether each is the user's, by a name that holds on any machine."""
        read = {}
        last_resorts = tuple(os.path.abspath(each) + "/" for each in self._last_resorts)
        packages = tuple(f"{each}/" for each in libraries.folders_for(self.sources.texts))
        for spelling, is_system in dict.fromkeys(_ENTERED.findall(_read(folder / "kernvet.cpp1.ii"))):
            file = Path(_unescaped(spelling))
            path = file.parent.resolve() / file.name
            if path.is_file() and not path.is_relative_to(folder.resolve()):
                root = next((name for name, root in self._roots.items() if path.is_relative_to(root)), None)
                name = f"{root}/{path.relative_to(self._roots[root])}" if root else os.path.relpath(path)
                is_library = is_system and (str(file).startswith(packages) or not str(file).startswith(last_resorts))
                read[name] = not (root or is_library)
        return read

    def _digest(self, name: str) -> str:
        root, _, rest = name.partition("/")
        with contextlib.suppress(OSError):
            return hashlib.sha256((self._roots.get(root, Path(root)) / rest).read_bytes()).hexdigest()
        return ""

    def _run(self, phase: str, additions: Additions, folder: Path) -> None:
        source, main = os.path.abspath(self.sources.paths[0]), folder / _MAIN
        path = str(self._as_utf_8(source, folder)) if self._is_wide else source
        included = f"<{path}>" if '"' in path else f'"{path}"'
        main.write_bytes(os.fsencode(f"{additions.prelude}\n#include {included}\n{additions.epilogue}\n"))
        (folder / "include").mkdir()
        for name, text in additions.headers.items():
            (folder / "include" / name).write_text(text, encoding="utf-8")
        # In a file, since nvcc would split them at commas and hand them to a shell.
        words = (re.sub(r"""([\s'"\\])""", r"\\\1", word) for word in self._host_options(folder))
        (folder / "options").write_bytes(os.fsencode("\n".join(words)))
        arch = self.options.arch.replace("sm_", "compute_")
        output = folder / ("kernvet.ptx" if phase == "-ptx" else "kernvet.cpp1.ii")
        argv: list[str | Path] = [self._tool, phase, f"-arch={arch}", "-lineinfo", "-ccbin", self._host, *_ALWAYS]
        # That shell expands the folder's name, whatever is in it.
        argv += ["-Xcompiler", r"\"@$TMPDIR/options\"", *self.options.nvcc, *additions.options]
        argv += ["--keep", "--keep-dir", folder, main, "-o", output]
        environment = dict.fromkeys(VARIABLES, "") | {"TMPDIR": str(folder), "LC_ALL": "C"}
        try:
            done = workers.run_tool(argv, budget.SLOW_TOOL_SECONDS, env=environment)
        except workers.TimedOut:
            remedy = "Move the kernel to a file with fewer instances of templates."
            raise Undecided(
                f"nvcc was still compiling after {budget.SLOW_TOOL_SECONDS:.0f} s", shown(source), remedy
            ) from None
        if done.returncode or not output.is_file():
            raise diagnostics.error_from(done.stderr + done.stdout, self.sources, str(main))

    def _as_utf_8(self, source: str, folder: Path) -> Path:
        """A copy of a file in UTF-16 or UTF-32, which nvcc reads only on Windows."""
        name = re.sub(r'["\\]', r"\\\g<0>", source)
        (copy := folder / "source.cu").write_bytes(os.fsencode(f'#line 1 "{name}"\n{self.sources.texts[0]}'))
        return copy

    def _host_options(self, folder: Path) -> list[str]:
        last_resorts = list(map(os.path.abspath, self._last_resorts))
        toolkit = self._roots["<toolkit>"] / "include"
        # As the system's, the toolkit's own folder would come after the folders in `copts`, and change places.
        installed = [each for each in libraries.folders_for(self.sources.texts) if each.resolve() != toolkit]
        return [
            *(f"-D{define}" for define in self._defines),
            *([f"-iquote{os.path.abspath(self.sources.paths[0].parent)}"] if self._is_wide else []),
            *(f"-I{os.path.abspath(each)}" for each in (folder / "include", *self._includes)),
            *(f"-isystem{each}" for each in installed),
            # These come after the system's headers, lest a file called `version` or `math.h` hide one.
            *(f"-idirafter{each}" for each in last_resorts),
            *(f"-iquote{each}" for each in last_resorts),
            f"-fmacro-prefix-map={Path.cwd()}/=",
        ]


def _host_compiler(name: str) -> Path:
    # nvcc's own choice is gcc, which compiles C++ only where g++ is installed.
    if found := shutil.which(name or ("gcc" if shutil.which("g++") else "clang++")):
        return Path(found).absolute()
    remedy = "Install g++, or set NVCC_CCBIN to the path of g++ or clang++."
    raise InputError(f"nvcc needs a C++ compiler for the host, and `{name or 'g++'}` is not there", remedy=remedy)


@cache
def _host_version(compiler: Path) -> str:
    """The first line. Others hold paths."""
    return cuda_toolkit.version(compiler).partition("\n")[0]


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")


def _unescaped(name: str) -> str:
    def meaning(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if match[1] else match[2]

    return os.fsdecode(re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", meaning, os.fsencode(name)))
