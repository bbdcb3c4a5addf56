"""Leaves out of a file's PTX the functions that one kernel cannot reach. Real files have hundreds."""

import re
from collections.abc import Iterator
from functools import lru_cache

from kernvet.frontends.cuda.entries import POINTER
from kernvet.support import graphs

_HEAD = re.compile(r"^(?:\.\w+ +)*\.(?:entry|func)\s+(?:\([^()]*\)\s*)?([\w$]+)[^;{]*[;{]", re.MULTILINE)
_BRACE = re.compile(r"//.*|/\*(?s:.*?)\*/|[{}]")
_NOISE = re.compile(rf"^[ \t]*//.*\n|^\..*\b{POINTER} = .*\n|(?<=^\.target )(?:(\w+), debug)", re.MULTILINE)


@lru_cache(maxsize=16)
def only(symbol: str, ptx: str) -> str:
    """Every variable stays, and so does each function whose address one holds."""
    pieces = list(_pieces(_NOISE.sub(lambda match: match[1] or "", ptx)))
    texts: dict[str, list[str]] = {}
    for name, text in pieces:
        texts.setdefault(name, []).append(text)

    def mentioned(name: str) -> set[str]:
        return {word for text in texts.get(name, ()) for word in re.findall(r"[\w$]+", text) if word in texts}

    reached = graphs.reached([symbol, ""], mentioned)
    return "".join(text for name, text in pieces if name in reached)


def _pieces(ptx: str) -> Iterator[tuple[str, str]]:
    """Each function with its name, and the text between them with none."""
    position = 0
    while head := _HEAD.search(ptx, position):
        end, depth = head.end(), int(head[0].endswith("{"))
        while depth and (brace := _BRACE.search(ptx, end)):
            end, depth = brace.end(), depth + (brace[0] == "{") - (brace[0] == "}")
        yield "", ptx[position : head.start()].rstrip() + "\n" if ptx[position : head.start()].strip() else ""
        yield head[1], ptx[head.start() : end] + "\n"
        position = end
    yield "", ptx[position:]
