"""Replaces a method of a library's class with one that may call the original."""

import functools
from collections.abc import Callable
from typing import Any

from kernvet.support import deadlines


def replaces(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The replacement gets the original first, and then the call's own arguments."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, method)

    return replace


def uncharged(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A replacement for a compiler. Whether a test fits its budget must not depend on what the cache holds."""
    with deadlines.uncharged():
        return original(*arguments, **keywords)
