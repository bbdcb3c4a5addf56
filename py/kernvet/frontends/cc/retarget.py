"""C as PTX: the LLVM IR that clang made for x86-64, handed to the NVPTX back end.

Compiling the source for NVPTX would give another program, with other headers, macros and types.
This way `char`, `long`, `#ifdef __SSE2__` and the standard library are those of the native build.
"""

import re
from collections.abc import Sequence

from kernvet.frontends import artifacts
from kernvet.frontends.cc import debug_info, stand_ins
from kernvet.frontends.cc.build import ENTRY_POINTER, Build
from kernvet.frontends.ptx import line_tables
from kernvet.support import budget, workers
from kernvet.support.errors import Unsupported

ENTRY = "kernvet_function"

_MOST_CALLERS = 8
_TARGET = ("--no-default-config", "--target=nvptx64-nvidia-cuda", "-march=sm_80", "-nogpulib", "-w")
_OPTIONS = ("-O2", "-fno-vectorize", "-fno-slp-vectorize", "-ffp-contract=off", "-fno-crash-diagnostics")
# All local arrays share one region in the interpreter, so the code has to trap when it overruns one.
_PASSES = (
    "-emit-llvm",
    "-mllvm",
    "-inline-threshold=2000",
    "-Xclang",
    "-fsanitize=local-bounds",
    "-Xclang",
    "-fsanitize-trap=local-bounds",
)
_REMEDY = "Give it a portable `reference`: fuzzing then runs it natively, but it cannot be proved."

_X86_ONLY = re.compile(r"@(llvm\.x86\.[\w.]+)|\b(x86_fp80|fp128)\b|\bcall\b[^\n@]*\b(asm)\b|\b(thread_local)\b")
_NAMES = {"x86_fp80": "long double", "fp128": "a 128-bit float", "asm": "inline assembly"}
_NOT_FOR_NVPTX = re.compile(
    r"^(?:target (?:datalayout|triple)|module asm|\$\S+ = comdat|@llvm\.(?:compiler\.)?used).*\n|,? comdat(?:\(\S+\))?"
    r'| "(?:target-cpu|target-features|tune-cpu|min-legal-vector-width)"="[^"]*"'
    r"| (?:optnone|noinline|sspstrong|sspreq|ssp)\b",
    re.MULTILINE,
)
_LINKAGE = re.compile(
    r"^define ((?:internal|private|weak\w*|linkonce\w*|available_externally|dso_local|hidden) )*", re.M
)
# The interpreter knows these by their libm names, and NVPTX has no instruction for them.
_LIBM = re.compile(r"@llvm\.(exp|exp2|exp10|log|log2|log10|pow|a?sin|a?cos|a?tan|atan2|sinh|cosh|tanh)\.f(32|64)\b")
_DECLARATION = re.compile(r"^declare [^@]*@([\w.]+)\(.*\n", re.MULTILINE)


def to_ptx(build: Build, sanitized: bool = False) -> str:
    """Raises Unsupported for code that only x86 can run."""
    key = ("nvptx 4", str(sanitized), *build.key)
    text = artifacts.cached(
        key, lambda: _produce(build, build.sanitized_ir if sanitized else build.ir).encode()
    ).decode()
    if text.startswith("!"):  # A refusal, cached like any product.
        file, line, what = text[1:].split(":", 2)
        place = f"{build.sources.names[int(file)]}:{line}"
        raise Unsupported(f"{what} cannot be interpreted", place, _REMEDY)
    return line_tables.with_files(text, build.sources.names)


def _produce(build: Build, ir: str) -> str:
    start = f"{build.signature.file}:{build.signature.line}"
    if "@llvm.global_ctors" in ir:
        return f"!{start}:a global with a constructor"
    ir = _portable(ir, build.signature.symbol)
    reached = _reached(ir)
    if foreign := _X86_ONLY.search(reached):
        name = next(group for group in foreign.groups() if group)
        what = _NAMES.get(name, f"`{name}`")
        return f"!{_place_of(ir, reached, foreign.start()) or start}:{what}"
    optimized = _clang(ir, _PASSES)
    ptx = optimized and _clang(stand_ins.after_passes(optimized), ("-Xclang", "-disable-llvm-passes"))
    return line_tables.localize(ptx) if ptx else f"!{start}:this function, which LLVM's NVPTX back end refuses,"


def _portable(ir: str, symbol: str) -> str:
    ir = _NOT_FOR_NVPTX.sub("", ir)
    ir = re.sub(rf"^@{ENTRY_POINTER} = .*\n", "", ir, flags=re.MULTILINE)
    ir = re.sub(rf"@{re.escape(symbol)}(?![\w$.])", f"@{ENTRY}", ir)
    ir = _LINKAGE.sub("define internal ", ir)
    ir = re.sub(rf"^define internal ([^@]*@{ENTRY}\()", r"define \1", ir, flags=re.MULTILINE)
    # With no other file to write them, variables that are never written become constants.
    ir = re.sub(r"^(@[\w$.]+ = )(?:dso_local )?(global|constant) ", r"\1internal \2 ", ir, flags=re.MULTILINE)
    ir = ir.replace("emissionKind: FullDebug", "emissionKind: DebugDirectivesOnly")
    ir = re.sub(r"^\s*#dbg_\w+\(.*\n", "", ir, flags=re.MULTILINE)
    ir = _LIBM.sub(lambda match: f"@{match[1]}{'f' if match[2] == '32' else ''}", ir)
    ir = stand_ins.before_passes(ir)
    declared: set[str] = set()

    def once(match: re.Match[str]) -> str:
        is_new = match[1] not in declared
        declared.add(match[1])
        return match[0] if is_new else ""

    return _DECLARATION.sub(once, ir)


def _reached(ir: str) -> str:
    """The bodies of the entry and of all that it may call, so that a `main` beside it does not count."""
    pattern = r'^(?:define [^@]*@("[^"]+"|[\w$.]+)\(.*\n(?:.*\n)*?\}|@("[^"]+"|[\w$.]+) = .*)$'
    bodies = {match[1] or match[2]: match[0] for match in re.finditer(pattern, ir, re.MULTILINE)}
    names = [ENTRY]
    for name in names:  # Grows as callees are found.
        mentioned = dict.fromkeys(re.findall(r'@("[^"]+"|[\w$.]+)', bodies[name]))
        names += [other for other in mentioned if other in bodies and other not in names]
    return "\n".join(bodies[name] for name in names)


def _place_of(ir: str, code: str, position: int) -> str | None:
    """The user's `file:line` for an instruction, going up through the callers of library functions."""
    for _ in range(_MOST_CALLERS):
        tag = re.compile(r"!dbg (!\d+)").search(code, position)
        if tag and (place := debug_info.user_line(ir, tag[1])):
            return "{}:{}".format(*place)
        owner = re.compile(r"define [^@]*(@\S+?\()").match(code, max(0, code.rfind("define ", 0, position)))
        if owner is None:
            break
        position = code.find(owner[1])  # Callers come first.
    return None


def _clang(ir: str, flags: Sequence[str]) -> str:
    """Empty if it fails."""
    argv = [str(workers.tools.find("clang")), *_TARGET, *_OPTIONS, *flags, "-S", "-x", "ir", "-", "-o", "-"]
    done = workers.run_tool(argv, budget.TOOL_SECONDS, input=ir)
    return "" if done.returncode else str(done.stdout)
