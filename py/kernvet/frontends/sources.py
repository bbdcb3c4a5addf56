"""The user's files that make up a C, C++ or CUDA kernel, and what the compiler is told about them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernvet.spec.case import Sizes
from kernvet.spec.kernel import Kernel, Language
from kernvet.spec.sizes import substitute
from kernvet.support.text import read_code, shown

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
# A macro that `#include NAME` may use.
_HEADER_MACRO = re.compile(
    r'^[ \t]*#[ \t]*define[ \t]+\w+[ \t]+(?:"(.+?\.(?:cu)?h\w*)"|<(.+?\.(?:cu)?h\w*)>)', re.MULTILINE
)
_PRE_INCLUDE = re.compile(r"(?:-include|--pre-include)(?:=(.+))?")
_FOLDER_OPTIONS = ("--include-path=", "-isystem", "-iquote", "-I")


@dataclass(frozen=True)
class Sources:
    # The first is `src`.
    paths: tuple[Path, ...]
    texts: tuple[str, ...]
    folders: tuple[Path, ...]
    # `defines` and `copts`, less the include folders.
    options: tuple[str, ...]
    # Which file each #include found, so that the key needs no path.
    links: str

    @property
    def key(self) -> tuple[str, ...]:
        return (self.paths[0].name, self.links, "\0".join(self.options), *self.texts)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(shown, self.paths))


def alias(number: int) -> str:
    """What compilers are told to call a file, so that their products hold no path."""
    return f"kernvet_source_{number}"


def number_of(file: str) -> int | None:
    """Undoes `alias`. None for a file that is not the user's."""
    match = re.search(r"kernvet_source_(\d+)$", file)
    return int(match[1]) if match else None


def entry_at(kernel: Kernel, sizes: Sizes) -> str:
    """`entry`, with sizes filled into its template arguments."""
    return substitute(kernel.entry, sizes, kernel.language != Language.CC) if "<" in kernel.entry else kernel.entry


def gather(kernel: Kernel, sizes: Sizes) -> Sources:
    """Follows every #include that leads to a user's file, whether or not its #if is taken."""
    assert kernel.src is not None
    options, extra_folders = _split_options(kernel.copts)
    # Headers are found by their name, or as under Bazel by their path from the working directory.
    header_folders = [*(header.parent for header in kernel.hdrs), Path()]
    folders = tuple(dict.fromkeys([*kernel.includes, *extra_folders, *header_folders]))
    cuda = kernel.language == Language.CUDA
    options, forced = _split_pre_includes(options, folders) if cuda else (options, [])
    paths = list({os.path.abspath(path): path for path in (kernel.src, *kernel.hdrs, *forced)}.values())
    numbers = {os.path.abspath(path): number for number, path in enumerate(paths)}
    texts, links = [], []
    for path in paths:  # Grows as headers are found.
        texts.append(read_code(path))
        for header in _included(texts[-1], path.parent, folders):
            number = numbers.setdefault(os.path.abspath(header), len(paths))
            if number == len(paths):
                paths.append(header)
            links.append(f"{len(texts) - 1}>{number}")
    defines = [f"-D{substitute(define, sizes, cuda) if '=' in define else define}" for define in kernel.defines]
    return Sources(tuple(paths), tuple(texts), folders, (*defines, *options), " ".join(links))


def _included(text: str, beside: Path, folders: tuple[Path, ...]) -> Iterator[Path]:
    for quoted, angled in (*_INCLUDE.findall(text), *_HEADER_MACRO.findall(text)):
        for folder in (beside, *folders) if quoted else folders:
            candidate = Path(os.path.normpath(folder / (quoted or angled)))
            if os.path.isfile(candidate):
                yield candidate
                break


def _split_options(copts: tuple[str, ...]) -> tuple[list[str], list[Path]]:
    options, folders = [], []
    words = iter(copts)
    for word in words:
        prefix = next((prefix for prefix in _FOLDER_OPTIONS if word.startswith(prefix)), None)
        if prefix is None:
            options.append(word)
        else:
            folders.append(Path(word.removeprefix(prefix) or next(words, ".")))
    return options, folders


def _split_pre_includes(options: list[str], folders: tuple[Path, ...]) -> tuple[list[str], list[Path]]:
    """The options keep only the name of each such header, by which it is found among `hdrs` on any machine."""
    kept, headers = list[str](), list[Path]()
    words = iter(options)
    for word in words:
        if match := _PRE_INCLUDE.fullmatch(word):
            name = match[1] or next(words, "")
            found = list(_included(f'#include "{name}"', Path(), folders))
            kept += ["-include", found[0].name if found else name]
            headers += found
        else:
            kept.append(word)
    return kept, headers
