"""The toolkit's `nvcc`: the real one, told to embed readable PTX with line information, for the virtual GPU alone.

It runs as a script at each compilation, so it imports nothing of kernvet.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence

_OLDEST = 75
_TARGETS = ("-arch", "--gpu-architecture", "-gencode", "--generate-code")
_DROPPED_WITH_VALUE = ("-code", "--gpu-code", "-compress-mode", "--compress-mode", "-Xfatbin", "--fatbin-options")
# Link-time optimisation leaves no PTX. Code for the debugger is many times slower, and is not what ships.
_DROPPED = ("-G", "--device-debug", "-dlto", "--dlink-time-opt", "-lto", "--lto", "-gen-opt-lto", "--gen-opt-lto")
_ADDED = ("-lineinfo", "--generate-line-info", "-no-compress", "--no-compress")
_PASSED_ON = re.compile(r"-X\w+|--(compiler|linker|archive|ptxas|nvlink)-options|-o|--output-file")
_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def rewritten(arguments: Sequence[str], capability: int) -> list[str]:
    kept: list[str] = []
    wanted: list[str] = []
    words: Iterator[str] = iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if option in _TARGETS or option in _DROPPED_WITH_VALUE:
            value = value if equals else next(words, "")
            wanted += re.findall(r"(?:sm|compute)_(\d+[a-z]?)", value)[: option in _TARGETS]
        elif _PASSED_ON.fullmatch(word):
            kept += [word, next(words, "")]
        elif word in ("-cubin", "--cubin"):
            # The driver loads either, and only this one holds PTX.
            kept.append("-fatbin")
            if not any(each.partition("=")[0] in ("-o", "--output-file") for each in arguments):
                kept += [f"-o={os.path.basename(each)[:-3]}.cubin" for each in arguments if each.endswith(".cu")][:1]
        elif word not in _DROPPED + _ADDED:
            kept.append(word)
    # The host's line tables give the line of a launch. The user's own -g comes later, and wins.
    return [f"-arch=compute_{target(wanted, capability)}", "-lineinfo", "--no-compress", "-Xcompiler=-g1", *kept]


def target(wanted: Sequence[str], capability: int) -> str:
    """The one that the driver would choose. If none suits, a launch fails as it would on that GPU."""

    def number(arch: str) -> int:
        return int(arch.rstrip("af"))

    def suits(arch: str) -> bool:
        if arch.endswith("a"):
            return number(arch) == capability
        return number(arch) <= capability and not (arch.endswith("f") and number(arch) // 10 != capability // 10)

    if not wanted:
        return str(max(capability, _OLDEST))
    chosen = max(filter(suits, wanted), key=lambda arch: (number(arch), arch), default=min(wanted, key=number))
    return chosen if number(chosen) >= _OLDEST else str(_OLDEST)


def main(real: str, capability: str, *arguments: str) -> None:
    before, after = (shlex.split(os.environ.pop(name, "")) for name in _VARIABLES)
    os.execv(real, [real, *rewritten([*before, *arguments, *after], int(capability))])


if __name__ == "__main__":
    main(*sys.argv[1:])
