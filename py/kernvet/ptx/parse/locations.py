"""Source lines, from the `.file` and `.loc` directives."""

import re

# Code inlined from these is blamed on the line that called it.
_LIBRARY = re.compile(
    r"site-packages/|(^|/)(usr|cuda[^/]*|cu\d+)/.*include/|(^|/)(cub|cuda|thrust|crt|cooperative_groups|nv|shims?)/"
    r"|(^|/)(sm_\d+\w*|cuda_\w+|device_\w+|math_functions|mma|cooperative_groups|__nv\w+|__clang\w+)\.h(pp)?$"
)
_FILE = re.compile(r'^[ \t]*\.file\s+(\d{1,9})\s+"([^"\n]*)"(?:\s+"([^"\n]*)")?', re.MULTILINE)
_LONGEST_PATH = 500

_Position = tuple[str, str, str]


class Locations:
    """Follows the directives in order. `current` is the innermost line that the user wrote."""

    def __init__(self, text: str) -> None:
        self._files = {number: _path(first, second) for number, first, second in _FILE.findall(text)}
        self._blamed: dict[_Position, tuple[str, int]] = {}
        self.current: tuple[str, int] | None = None

    def follow(self, words: list[str]) -> None:
        """Takes the tokens after `.loc`: file, line and column, and perhaps `inlined_at` and three more."""
        own = self._line(words)
        if own is None:
            return
        self.current = own
        if "inlined_at" in words and _LIBRARY.search(own[0][-_LONGEST_PATH:]):
            caller = words[words.index("inlined_at") + 1 :]
            if line := self._line(caller):
                self.current = self._blamed.get((caller[0], caller[1], caller[2]), line)
        self._blamed[words[0], words[1], words[2]] = self.current

    def _line(self, words: list[str]) -> tuple[str, int] | None:
        if len(words) < 3 or words[0] not in self._files or not re.fullmatch(r"[1-9][0-9]{0,8}", words[1]):
            return None
        return self._files[words[0]], int(words[1])


def _path(first: str, second: str) -> str:
    """LLVM may give a folder and a name, and writes bytes outside ASCII as octal escapes."""
    path = first if not second else second if second.startswith("/") or first in ("", ".") else f"{first}/{second}"
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), path.encode(errors="replace"))
    return raw.decode(errors="replace").removeprefix("./")
