"""C++ symbols, and finding the one that a user's `entry` means."""

import ctypes
import difflib
import re
from collections.abc import Sequence

from kernvet.support.errors import InputError

# In an `entry`, it stands for any template arguments.
GAP = "..."
_MOST_LISTED = 12
_LONGEST_NAME = 80


def demangle(symbol: str) -> str:
    """Such as `void scale<4>(float*)`; the symbol itself if it is not mangled."""
    # With separate compilation, nvcc puts the file's name before that of a static kernel.
    symbol = re.sub(r"^__nv_static_\d+_\w*?_(?=_Z)", "", symbol)
    if not symbol.startswith("_Z"):
        return symbol
    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return symbol
    function.restype = ctypes.c_void_p
    address = function(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def readable(text: str) -> str:
    """With each mangled symbol as the source names it."""
    # PTX names a parameter after its function.
    return re.sub(r"\b_Z[\w$]+?(?=(_param_\d+)?(?![\w$]))", lambda symbol: short_name(symbol[0]), text)


def short_name(symbol: str) -> str:
    """`source_name`, less template arguments that are too long to read."""
    name = source_name(symbol)
    return name if len(name) <= _LONGEST_NAME or "<" not in name else f"{name.partition('<')[0]}<...>"


def source_name(symbol: str) -> str:
    """Such as `ops::scale<4>`: no return type and no parameters."""
    return _parts(symbol)[0]


def parameters(symbol: str) -> str:
    """Such as `(float*, int)`. Empty if the symbol is not mangled."""
    return _parts(symbol)[1]


def template_arguments(name: str) -> list[str]:
    """Those of a `source_name`."""
    inner = name.partition("<")[2].rpartition(">")[0]
    arguments, depth, start = [], 0, 0
    for position, letter in enumerate(f"{inner},"):
        depth += (letter in "(<{") - (letter in ")>}")
        if letter == "," and depth == 0:
            arguments.append(inner[start:position].strip())
            start = position + 1
    return [each for each in arguments if each]


def _parts(symbol: str) -> tuple[str, str]:
    text = demangle(symbol).replace("(anonymous namespace)::", "")
    if text == symbol or not text.endswith(")"):
        return text, ""
    # From the end, since a return type may hold an expression whose brackets do not pair up.
    depth, end = 0, len(text)
    for position in reversed(range(len(text))):
        depth += (text[position] in ")>") - (text[position] in "(<")
        if depth == 0 and text[position] == "(" and end == len(text):
            end = position
        elif depth == 0 and text[position] == " ":
            return text[position + 1 : end], text[end:]
    return text[:end], text[end:]


def _plain(name: str) -> str:
    return re.sub(r"(?<=\d)[ul]+\b", "", name).replace(" ", "")


def _fits(pattern: str, name: str) -> bool:
    """Whether `name` is `pattern` with any number of template arguments in the place of each gap."""
    stem, _, _ = pattern.partition("<")
    wanted = "".join("(.*\n)*" if each == GAP else f"{re.escape(each)}\n" for each in template_arguments(pattern))
    arguments = "".join(f"{each}\n" for each in template_arguments(name))
    return f"::{name.partition('<')[0]}".endswith(f"::{stem}") and bool(re.fullmatch(wanted, arguments))


def _shortest_entry(name: str, names: Sequence[str]) -> str:
    """One that fits no other of `names`. A long name is cut to an argument that only it has."""
    stem = name.partition("<")[0]
    patterns = (f"{stem}<{GAP}, {each}, {GAP}>" for each in sorted(template_arguments(name), key=len))
    unique = (each for each in patterns if sum(_fits(_plain(each), _plain(other)) for other in names) == 1)
    return next(unique, name) if len(name) > _LONGEST_NAME else name


def matching(entry: str, symbols: Sequence[str]) -> list[str]:
    """The symbols that `entry` may mean: those that it names most fully."""
    if entry in symbols or not entry:
        return [entry] if entry else list(symbols)
    if entry.startswith("_Z"):
        # Each compilation has its own name for an anonymous namespace, and `int64_t` may be `long long` or `long`.
        same = [symbol for symbol in symbols if demangle(symbol) == demangle(entry)]
        return same or [each for each in symbols if demangle(each) == demangle(entry).replace("long long", "long")]
    wanted = _plain(entry)
    names = {symbol: _plain(source_name(symbol)) for symbol in symbols}
    if GAP in wanted:
        return [symbol for symbol in symbols if _fits(wanted, names[symbol])]
    stems = {symbol: name.partition("<")[0] for symbol, name in names.items()}
    return (
        [symbol for symbol in symbols if names[symbol] == wanted]
        or [symbol for symbol in symbols if stems[symbol] == wanted]
        or [s for s in symbols if any(f"::{name}".endswith(f"::{wanted}") for name in (names[s], stems[s]))]
    )


def choose(entry: str, symbols: Sequence[str], place: str, others: Sequence[str] = (), noun: str = "kernel") -> str:
    """The symbol that `entry` names. `others` are further names to offer if there is none."""
    matches = matching(entry, symbols)
    if len(matches) == 1:
        return matches[0]
    if matches:
        # Only overloads need their mangled symbols.
        names = [source_name(symbol) for symbol in matches]
        choices = [
            _shortest_entry(name, names) if names.count(name) == 1 else f"{symbol}  for {demangle(symbol)}"
            for symbol, name in zip(matches[:_MOST_LISTED], names, strict=False)
        ]
        remedy = "\n    ".join(["Set `entry` to one of:", *choices])
        raise InputError(f"`{entry}` names {len(matches)} {noun}s", place, remedy)
    offered = list(dict.fromkeys([*map(short_name, symbols), *others]))
    if not offered:
        raise InputError(f"there is no {noun} `{entry}`, nor any other", place, "Check `src` and `defines`.")
    if len(offered) > _MOST_LISTED:
        offered = [*difflib.get_close_matches(entry, offered, _MOST_LISTED, cutoff=0), "..."]
    raise InputError(f"there is no {noun} `{entry}`", place, f"Set `entry` to one of: {', '.join(offered)}.")
