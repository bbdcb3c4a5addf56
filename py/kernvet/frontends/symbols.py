"""C++ symbols, and finding the one that a user's `entry` means."""

import ctypes
import difflib
import re
from collections.abc import Sequence

from kernvet.spec.errors import InputError

_MOST_LISTED = 12


def demangle(symbol: str) -> str:
    """Such as `void scale<4>(float*)`; the symbol itself if it is not mangled."""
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


def source_name(symbol: str) -> str:
    """Such as `ops::scale<4>`: no return type and no parameters."""
    text = demangle(symbol).replace("(anonymous namespace)::", "")
    depth, start = 0, 0
    for position, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if depth == 0 and character == " ":
            start = position + 1
        elif depth == 0 and character == "(":
            return text[start:position]
    return text


def _plain(name: str) -> str:
    return re.sub(r"(?<=\d)[ul]+\b", "", name).replace(" ", "")


def choose(entry: str, symbols: Sequence[str], place: str, others: Sequence[str] = (), noun: str = "kernel") -> str:
    """The symbol that `entry` names. `others` are further names to offer if there is none."""
    if entry in symbols:
        return entry
    if not entry and len(symbols) == 1:
        return symbols[0]
    names = {symbol: source_name(symbol) for symbol in symbols}
    wanted = _plain(entry)
    matches = [symbol for symbol in symbols if _plain(names[symbol]) == wanted] or [
        symbol
        for symbol in symbols
        if f"::{_plain(names[symbol])}".endswith(f"::{wanted}") or names[symbol].partition("<")[0] == wanted
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        choices = "".join(f"\n    {symbol}  for {demangle(symbol)}" for symbol in matches[:_MOST_LISTED])
        raise InputError(f"`{entry}` names {len(matches)} {noun}s", place, f"Set `entry` to one of:{choices}")
    offered = list(dict.fromkeys([*names.values(), *others]))
    if not offered:
        raise InputError(f"there is no {noun} `{entry}`, nor any other", place, "Check `src` and `defines`.")
    if len(offered) > _MOST_LISTED:
        offered = [*difflib.get_close_matches(entry, offered, _MOST_LISTED, cutoff=0), "..."]
    raise InputError(f"there is no {noun} `{entry}`", place, f"Set `entry` to one of: {', '.join(offered)}.")
