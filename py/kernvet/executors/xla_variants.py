"""The settings of XLA:CPU that an autotuner, or somebody avoiding a fault, would try."""

from typing import TypeAlias

from kernvet.support.errors import InputError
from kernvet.support.text import suggest

Options: TypeAlias = tuple[tuple[str, str | int | bool], ...]

DISABLE_PASSES = "xla_disable_hlo_passes"
# The same executable is run many times, and the result is the one that differs most from the usual one.
REPEATED = "repeated"
BRIEFLY_REPEATED = "briefly_repeated"

# XLA's debug options for each variant. Not every release has every option.
VARIANTS: dict[str, Options] = {
    "": (),
    "no_fusion": ((DISABLE_PASSES, "fusion"),),
    "no_libraries": (("xla_cpu_experimental_ynn_fusion_type", ""),),
    "no_simplifier": ((DISABLE_PASSES, "algsimp"),),
    "old_emitters": (("xla_cpu_use_fusion_emitters", False),),
    "unoptimized_code": (("xla_backend_optimization_level", 0),),
    "narrow_vectors": (("xla_cpu_prefer_vector_width", 128),),
    "wide_vectors": (("xla_cpu_prefer_vector_width", 512),),
    "memory_schedule": (("xla_cpu_scheduler_type", "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"),),
    REPEATED: (),
}
# Nobody ships with this, but it is the usual way round a faulty rewrite. A fault that needs it is only a warning.
ADVISORY = "no_simplifier"
# The variants that still mean something once the passes have run.
OF_CODE_GENERATION = ("unoptimized_code", "narrow_vectors", "wide_vectors")


def options_of(variant: str) -> Options:
    """A variant is a name, or flags as in XLA_FLAGS, or a name and then flags. Disabled passes add up."""
    options: dict[str, str | int | bool] = {}
    for word in variant.replace(BRIEFLY_REPEATED, "").split():
        if not word.startswith("--xla_") and word not in VARIANTS:
            raise InputError(f"XLA has no variant `{word}`", remedy=suggest(word, filter(None, VARIANTS)))
        for name, value in VARIANTS[word] if word in VARIANTS else [_option(word)]:
            options[name] = f"{options[name]},{value}" if name == DISABLE_PASSES and name in options else value
    return tuple(options.items())


def flags_of(variant: str) -> str:
    """As XLA_FLAGS takes it."""
    spelt = ((name, str(value).lower() if isinstance(value, bool) else value) for name, value in options_of(variant))
    return " ".join(f"--{name}={value}" for name, value in spelt)


def without_pass(name: str) -> str:
    return f"--{DISABLE_PASSES}={name}"


def _option(flag: str) -> tuple[str, str | int | bool]:
    name, _, value = flag.removeprefix("--").partition("=")
    return name, value == "true" if value in ("true", "false") else int(value) if value.isdecimal() else value
