"""Runs clang on a C or C++ kernel. Everything built from the kernel takes its flags from here."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from kernvet.frontends import artifacts, symbols
from kernvet.frontends.cc import debug_info, sanitizers
from kernvet.frontends.cc.signature import Signature
from kernvet.frontends.sources import alias, entry_at, gather
from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel
from kernvet.support import budget, workers
from kernvet.support.errors import InputError
from kernvet.support.text import shown

# A constant that points to the entry. It reaches static functions, and instantiates templates.
ENTRY_POINTER = "kernvet_entry"

_ERROR = re.compile(r"^(?:(.+?):(\d+):\d+: |[\w+-]+: )(?:fatal )?error: (.*)(?:\n\s*\d+ \| (.*))?", re.MULTILINE)
# LLVM IR for x86-64 with the debugger's types, before any pass has run.
_BEFORE_PASSES = ("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
_IR_FLAGS = (*_BEFORE_PASSES, "-g", "-fstandalone-debug", "-fno-lto")
# The optimiser would give a variable that is never set whichever value suits it, which may be the right one.
_FOR_INTERPRETING = (*_IR_FLAGS, "-ffp-contract=off", "-ftrivial-auto-var-init=pattern")


class ClangError(InputError):
    """`in_epilogue` says that the fault lies in the text put after the user's file."""

    in_epilogue = False


@cache
def _version(clang: Path) -> str:
    return str(workers.run_tool([clang, "-dumpversion"], 60).stdout)


def clang_version() -> str:
    return _version(workers.tools.find("clang"))


class Build:
    def __init__(self, kernel: Kernel, sizes: Sizes) -> None:
        self.sources = gather(kernel, sizes)
        self.entry = entry_at(kernel, sizes)
        standards = [option for option in self.sources.options if option.startswith("-std=")]
        self.is_cpp = "++" in standards[-1] if standards else self.sources.paths[0].suffix not in (".c", ".h")

    @property
    def compiler(self) -> Path:
        return workers.tools.find("clang++" if self.is_cpp else "clang")

    @cached_property
    def key(self) -> tuple[str, ...]:
        """With the contents of every file that clang reads, however it comes to."""
        rule = os.fsdecode(self._run(("-M", "-MT", "kernel"), "")).replace("\\\n", " ").replace("$$", "$")
        files = [re.sub(r"\\([ #])", r"\1", word) for word in re.findall(r"(?:\\[ #]|\S)+", rule)[1:]]
        files += [option[1:] for option in self.sources.options if option.startswith("@")]
        contents = artifacts.digest([Path(file).read_bytes() for file in files if os.path.isfile(file)])
        return ("cc 3", clang_version(), self.entry, *self.sources.key, contents)

    @property
    def flags(self) -> list[str]:
        """They put the user's file before whatever is compiled with them. Flags that follow win."""
        paths = [os.path.abspath(path) for path in self.sources.paths]
        # clang takes the last prefix that fits, and `k.h` is a prefix of `k.hpp`.
        by_length = sorted(range(len(paths)), key=lambda number: len(paths[number]))
        return [
            *("-x", "c++" if self.is_cpp else "c", "-O2", "-w", "-Qunused-arguments", "-fno-color-diagnostics"),
            "-fno-finite-loops",  # Or a loop that never ends may simply be deleted.
            "-fdebug-compilation-dir=.",
            f"-ffile-prefix-map={self.compiler.resolve().parents[1]}=llvm",
            *(f"-ffile-prefix-map={paths[number]}={alias(number)}" for number in by_length),
            *(f"-I{os.path.abspath(folder)}" for folder in self.sources.folders),
            *self.sources.options,
            *("-include", paths[0]),
        ]

    def compile(self, flags: Sequence[str], epilogue: str | None = None) -> bytes:
        """What clang writes for the user's file followed by `epilogue`, which defaults to ENTRY_POINTER. Cached."""
        text = self.entry_pointer if epilogue is None else epilogue
        return artifacts.cached((*self.key, text, *flags), lambda: self._run(flags, text))

    def exported_functions(self) -> list[str]:
        """The names of those that are neither static nor inline."""
        ir = self.compile(_IR_FLAGS, "").decode(errors="replace")
        exported = re.findall(r'^define (?!internal|linkonce|available)[^@]*@"?([\w$.]+)', ir, re.MULTILINE)
        return [symbols.source_name(symbol) for symbol in exported]

    def compile_sanitized(self, flags: Sequence[str]) -> bytes:
        """With checks for undefined behaviour. Cached."""
        flags = (*flags, *sanitizers.flags(self.sources.options))

        def produce() -> bytes:
            ir = self._run((*flags, *_BEFORE_PASSES, "-Xclang", "-disable-O0-optnone"), self.entry_pointer)
            # The source has seen the user's -O. The passes run at -O1, which keeps accesses apart.
            second = (*self.sources.options, *flags, "-O1", "-w", "-Qunused-arguments", "-x", "ir")
            return self._clang(second, sanitizers.with_overlap_checks(ir.decode(errors="replace")))

        return artifacts.cached((*self.key, "sanitized", *flags), produce)

    @property
    def sanitized_ir(self) -> str:
        flags = (*_FOR_INTERPRETING, *sanitizers.flags(self.sources.options), sanitizers.NOT_FOR_PROOFS)
        return sanitizers.with_overlap_checks(self.compile(flags).decode(errors="replace"))

    @property
    def entry_pointer(self) -> str:
        return self._resolved[0]

    @property
    def ir(self) -> str:
        return self._resolved[1]

    @cached_property
    def signature(self) -> Signature:
        pointer = re.search(rf'^@{ENTRY_POINTER} = .*? ptr @("[^"]+"|[\w$.]+)', self.ir, re.MULTILINE)
        found = debug_info.signature(self.ir, pointer[1]) if pointer else None
        if found is None:
            remedy = "Set `src` to the file with its body, and `entry` to a function."
            raise InputError(f"no function `{self.entry}` is defined here", self.sources.names[0], remedy)
        return found

    @property
    def place(self) -> str:
        return f"{self.sources.names[self.signature.file]}:{self.signature.line}"

    @cached_property
    def _resolved(self) -> tuple[str, str]:
        """The epilogue that names the entry, and the IR."""
        name = symbols.source_name(self.entry)
        # In C an inline function has no symbol until it is declared again.
        declaration = "" if self.is_cpp else f"extern __typeof__({name}) {name};\n"
        try:
            return self._pointing_to(name, declaration)
        except ClangError as error:
            if not error.in_epilogue:
                raise
            complaint = error.message
        defined = debug_info.user_functions(self.compile((*_IR_FLAGS, "-femit-all-decls"), "").decode(errors="replace"))
        if "<" in self.entry and not any(symbols.source_name(symbol) == self.entry for symbol in defined):
            remedy = 'Give every template argument, as in entry = "scale<float, TILE>". Size names may be used.'
            raise InputError(f"cannot instantiate `{self.entry}`: {complaint}", self.sources.names[0], remedy)
        symbol = symbols.choose(self.entry, defined, self.sources.names[0], noun="function")
        return self._pointing_to("kernvet_target", f'void kernvet_target(void) __asm__("{symbol}");\n')

    def _pointing_to(self, name: str, declaration: str) -> tuple[str, str]:
        linkage = 'extern "C" ' if self.is_cpp else ""
        epilogue = f"{declaration}{linkage}void *const {ENTRY_POINTER} = (void *)&{name};\n"
        return epilogue, self.compile(_FOR_INTERPRETING, epilogue).decode(errors="replace")

    def _run(self, flags: Sequence[str], epilogue: str) -> bytes:
        return self._clang((*self.flags, *flags), epilogue)

    def _clang(self, flags: Sequence[str], text: str) -> bytes:
        argv = [str(self.compiler), *flags, "-fno-crash-diagnostics", "-", "-o", "-"]
        try:
            done = workers.run_tool(argv, budget.TOOL_SECONDS, input=text, text=False)
        except workers.TimedOut:
            raise InputError(f"clang ran for over {budget.TOOL_SECONDS:.0f} s", self.sources.names[0]) from None
        if done.returncode:
            raise self._explain(done.stderr.decode(errors="replace"))
        return bytes(done.stdout)

    def _explain(self, log: str) -> ClangError:
        match = _ERROR.search(log)
        if match is None or "frontend command failed" in match[3]:
            return ClangError("clang crashed on this file", self.sources.names[0], "Simplify it, or try other `copts`.")
        file, line, message, source = match.groups()
        if file is None or file.startswith("<"):
            # An unclosed brace in the user's file also surfaces in the epilogue, but then does so without one.
            error = ClangError(message, self.sources.names[0], "Check `copts`, `defines` and the end of the file.")
            error.in_epilogue = file == "<stdin>"
            return error
        remedy = (source or "").strip()[:200]
        if message.endswith("file not found"):
            remedy = "List the header in `hdrs`, or its folder in `includes`."
        return ClangError(message, f"{shown(os.path.normpath(file))}:{line}", remedy)
