"""From a program's sources to the optimised bitcode that every build of it starts from."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from kernvet.layout.build import CODE_FLAGS, Target, clang, link
from kernvet.layout.programs.declaration import Declaration
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.files import write_atomically
from kernvet.support.stored import check_version, parse_object
from kernvet.support.text import read_bytes, read_source, require_file, shown
from kernvet.support.workers import Crashed, run_tool, tools

PLAIN = "plain"
_MANIFEST = "target.json"
_VERSION = 1
_CPP, _ASSEMBLY, _LINKED = (".cc", ".cpp", ".cxx", ".c++", ".C"), (".s", ".S"), (".o", ".a")
# Two static functions of one name could not be told apart in Propeller's files.
_FLAGS = ("-O2", "-funique-internal-linkage-names", "-fdata-sections", "-fdebug-compilation-dir=.")
# The program should run where this compiler's C++ library is not installed.
_CPP_LINK_FLAGS = ("--driver-mode=g++", "-static-libstdc++", "-static-libgcc")
# Padding before functions and loops would fill a twentieth of the cache lines that run.
_NO_PADDING = ("-falign-loops=1", "-mllvm", "-align-all-functions=1")
_NOT_FOR_THE_BACK_END = ("-mllvm", "-fprofile", "-fsanitize", "-flto", "-fbasic-block", "-fsplit-machine-functions")


def compile_program(declared: Declaration, scratch: Path, deadline: Deadline) -> Target:
    sources = [Path(source) for source in declared.srcs]
    for source in sources:
        require_file(source)
        if source.suffix not in (".c", *_CPP, *_ASSEMBLY, *_LINKED):
            remedy = "Sources are C, C++, assembly, object files and archives. Headers go in `hdrs`."
            raise InputError("this is no kind of source that can be compiled", shown(source), remedy)
    if not any(source.suffix in (".c", *_CPP) for source in sources):
        raise InputError("there is no C or C++ source to lay out", "srcs")
    compiler = _Compiler(declared, sources, scratch.absolute(), deadline)
    return compiler.target(compiler.train() if declared.pgo else ())


def save(target: Target, plain: Path, folder: Path) -> None:
    for kind, contents in (("module", target.modules), ("object", target.objects)):
        for number, content in enumerate(contents):
            write_atomically(folder / f"{kind}{number}", content)
    shutil.copy(plain, folder / PLAIN)
    counts = {"modules": len(target.modules), "objects": len(target.objects)}
    write_atomically(folder / _MANIFEST, json.dumps({"version": _VERSION, **vars(target), **counts}))


def load(folder: Path) -> Target:
    stored = parse_object(read_source(folder / _MANIFEST), "compiled program", shown(folder))
    check_version(stored.get("version"), _VERSION, shown(folder))
    if stored.get("version") != _VERSION:
        raise InputError("another version of kernvet compiled this", shown(folder), "Compile it again.")
    modules, objects = (
        tuple(read_bytes(folder / f"{kind}{number}") for number in range(stored[f"{kind}s"]))
        for kind in ("module", "object")
    )
    flags = (tuple(stored[f"{kind}_flags"]) for kind in ("backend", "link", "ordering"))
    return Target(stored["name"], modules, objects, *flags)


@dataclasses.dataclass
class _Compiler:
    declared: Declaration
    sources: Sequence[Path]
    scratch: Path
    deadline: Deadline

    def train(self) -> list[str]:
        """Runs an instrumented build on the workloads, and gives the flags that use its counts."""
        instrumented = self.target(["-fprofile-generate"], thin_lto=False)
        flags = (*instrumented.link_flags, "-fprofile-generate")
        built = dataclasses.replace(instrumented, link_flags=flags).build(None, self.scratch / "pgo", self.deadline)
        counts = self.scratch / "counts"
        for workload in self.declared.training:
            with workload.folder(built.path) as folder:
                try:
                    env = {"LLVM_PROFILE_FILE": str(counts / "%m.profraw")}
                    workload.start(folder, self.declared.name, self.deadline.seconds_left, env=env)
                except Crashed as crash:
                    raise InputError(f"{crash.message} on {workload.name}", "workloads", crash.remedy) from None
        merged = self.scratch / "counts.profdata"
        merge: list[Path | str] = [
            tools.find("llvm-profdata"),
            "merge",
            "-o",
            merged,
            *sorted(counts.glob("*.profraw")),
        ]
        if run_tool(merge, self.deadline.seconds_left).returncode:
            raise InputError("the workloads left no counts for PGO", "pgo", "The program must end by `exit` or return.")
        return [f"-fprofile-use={merged}"]

    def target(self, extra: Sequence[str], thin_lto: bool = True) -> Target:
        declared, thin_lto = self.declared, thin_lto and self.declared.thin_lto
        self.scratch.mkdir(parents=True, exist_ok=True)
        modules, objects = [], []
        for number, source in enumerate(self.sources):
            if source.suffix in _LINKED:
                objects.append(read_bytes(source))
            elif source.suffix in _ASSEMBLY:
                objects.append(self._compile(source, number, []).read_bytes())
            else:
                kind = ["-flto=thin"] if thin_lto else ["-fno-lto", "-emit-llvm"]
                modules.append(self._compile(source, number, [*extra, *kind]))
        is_cpp = any(source.suffix in _CPP for source in self.sources)
        link_flags = (*(_CPP_LINK_FLAGS if is_cpp else ()), *declared.linkopts, "-lm", "-pthread")
        options = [each for each in declared.copts if each.startswith(("-O", "-m", "-f"))]
        backend = ("-O2", "-fdata-sections", *(each for each in options if not each.startswith(_NOT_FOR_THE_BACK_END)))
        backend += ("-g",) if any(each.startswith("-g") for each in declared.copts) else ()
        if thin_lto:
            # The linker imports and optimises. What it would hand to the back end is kept.
            levels = [each for each in options if each.startswith("-O")]
            flags = [*link_flags, "-O2", *levels, "-flto=thin", "-Wl,--save-temps=precodegen", "-Wl,--thinlto-jobs=1"]
            link(declared.name, modules, objects, flags, None, self.scratch, self.deadline)
            modules = [path for module in modules for path in self.scratch.glob(f"{module.name}.*.precodegen.bc")]
        packing = () if any(each.startswith("-falign") for each in options) else _NO_PADDING
        bitcode = tuple(path.read_bytes() for path in modules)
        return Target(declared.name, bitcode, tuple(objects), backend, link_flags, packing)

    def _compile(self, source: Path, number: int, extra: Sequence[str]) -> Path:
        declared, product = self.declared, self.scratch / f"source{number}.o"
        # One list of `copts` serves both languages.
        options = [
            each for each in declared.copts if not each.startswith("-std=") or ("++" in each) == (source.suffix in _CPP)
        ]
        folders = dict.fromkeys([*declared.includes, *(str(Path(header).parent) for header in declared.hdrs), "."])
        flags = [*_FLAGS, *(f"-iquote{folder}" for folder in folders), *(f"-I{each}" for each in declared.includes)]
        flags += [*(f"-D{define}" for define in declared.defines), *options, *CODE_FLAGS, *extra, "-Qunused-arguments"]
        path = f"./{source}" if str(source).startswith(("-", "@")) else str(source)
        clang([*flags, "-c", path, "-o", str(product)], f"compile {shown(source)}", self.deadline)
        return product
