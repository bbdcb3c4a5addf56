"""The x86-64 object files of a C kernel. They are linked when needed, since a linker writes paths into its output."""

from pathlib import Path

from kernvet.frontends import artifacts
from kernvet.frontends.cc import sanitizers
from kernvet.frontends.cc.build import Build, clang_version
from kernvet.support import workers
from kernvet.support.errors import InputError

# Undefined behaviour often shows as a difference between optimisation levels.
VARIANTS = {"": (), "O0": ("-O0",)}

_OBJECT = (
    "-c",
    "-fPIC",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-lto",
    "-gline-tables-only",
    "-fasynchronous-unwind-tables",
)
# The sanitizer's instrumentation without its library: each access calls accesses.c.
_INSTRUMENTATION = (
    "instrumentation-with-call-threshold=0",
    "kernel-mem-intrinsic-prefix",
    "force-dynamic-shadow",
    "use-after-return=never",
    "use-after-scope",
    "opt=0",
)
_CHECKED = (
    *("-fsanitize=kernel-address", "-Xclang", "-fsanitize-address-use-after-scope", "-U_FORTIFY_SOURCE"),
    # Where the compiler can see the size, this finds an overrun that jumps the red zone.
    *("-Xclang", "-fsanitize=local-bounds", "-Xclang", "-fsanitize-recover=local-bounds"),
    *("-mllvm", "-disable-loop-idiom-all"),  # A loop that became a memcpy would escape that check.
    *(word for option in _INSTRUMENTATION for word in ("-mllvm", f"-asan-{option}")),
)
_RUNTIME = ("watch", "shadow", "heap", "accesses", "undefined")


def plain(build: Build, variant: str = "") -> bytes:
    return build.compile((*_OBJECT, *VARIANTS[variant]))


def checked(build: Build, locals_start_as: str = "pattern") -> bytes:
    """Every access is checked, and local variables start as a "pattern" or as "zero"."""
    return build.compile_sanitized((*_OBJECT, *_CHECKED, f"-ftrivial-auto-var-init={locals_start_as}"))


def runtime() -> bytes:
    source = b"".join((Path(__file__).with_name("runtime") / f"{name}.c").read_bytes() for name in _RUNTIME)
    source += "".join(f"HANDLER({name})\n" for name in sanitizers.MEANINGS).encode()

    def produce() -> bytes:
        argv = [str(workers.tools.find("clang")), "-O2", "-fPIC", "-c", "-x", "c", "-", "-o", "-"]
        done = workers.run_tool(argv, 120, input=source, text=False)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().splitlines()[:3]
            raise InputError("clang cannot compile C for x86-64 Linux here", remedy="\n  ".join(reason))
        return bytes(done.stdout)

    return artifacts.cached(("runtime", clang_version(), source), produce)


def precompile(build: Build) -> None:
    for variant in VARIANTS:
        plain(build, variant)
    checked(build)
    runtime()
