"""Reads C++ as far as can be done without a preprocessor. Blanking keeps every character in its place."""

import re

_COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|(?P<never_closed>(?:/\*|R"\w*\().*)"""
    r"""|(?<!\\)"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F\\])'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", text))


def without_comments(text: str, *, keep_strings: bool = False) -> str:
    """One that is never closed stays, for the compiler to name."""

    def replacement(match: re.Match[str]) -> str:
        stays = match["never_closed"] or (keep_strings and not match[0].startswith("/"))
        return match[0] if stays else blank(match[0])

    return _COMMENT_OR_LITERAL.sub(replacement, text)
