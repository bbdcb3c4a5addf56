"""Reads C++ as far as can be done without a preprocessor. Blanking keeps every character in its place."""

import re
from collections.abc import Iterable

from kernvet.spec import graphs

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|.)*)", re.MULTILINE)
_COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|(?P<never_closed>(?:/\*|R"\w*\().*)"""
    r"""|(?<!\\)"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F\\])'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\([^)]*\))?((?:\\\n|.)*)", re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_DEVICE_WORDS = frozenset({"__global__", "__device__", "__constant__", "__shared__", "__managed__"})


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", text))


def includes_in(text: str) -> set[str]:
    return set(_INCLUDE.findall(text))


def without_comments(text: str, *, keep_strings: bool = False) -> str:
    """One that is never closed stays, for the compiler to name."""

    def replacement(match: re.Match[str]) -> str:
        stays = match["never_closed"] or (keep_strings and not match[0].startswith("/"))
        return match[0] if stays else blank(match[0])

    return _COMMENT_OR_LITERAL.sub(replacement, text)


def without_directives(text: str) -> str:
    """For text without comments. Where the branches of an #if each open a bracket, only the first one counts."""
    pieces, position = [], 0
    # The file, then each open #if: the depth of brackets at its start, and whether its present branch is passed over.
    conditionals = [(0, False)]
    depth = 0
    for match in _DIRECTIVE.finditer(text):
        code = text[position : match.start()]
        start_depth, is_passed_over = conditionals[-1]
        if is_passed_over:
            code = re.sub(r"[{}();]", " ", code)
        depth += code.count("{") + code.count("(") - code.count("}") - code.count(")")
        pieces += [code, blank(match[0])]
        position = match.end()
        if match[1].startswith("if"):
            conditionals.append((depth, is_passed_over or (match[1] == "if" and match[2].strip() == "0")))
        elif match[1].startswith("el") and len(conditionals) > 1:
            conditionals[-1] = (start_depth, conditionals[-2][1] or depth != start_depth)
        elif match[1] == "endif" and len(conditionals) > 1:
            conditionals.pop()
    return "".join(pieces) + text[position:]


def only_directives(text: str) -> str:
    """A #pragma goes too, since it belongs to the statement after it."""
    pieces, position = [], 0
    for match in _DIRECTIVE.finditer(without_comments(text)):
        if match[1] != "pragma" or re.match(r"\s*(once|pack|(push|pop)_macro)\b", match[2]):
            directive = text[match.start() : match.end()]
            # The rest of a comment that starts here is about to be blanked.
            pieces += [blank(text[position : match.start()]), re.sub(r"/\*(?!.*\*/).*", _blanked, directive)]
            position = match.end()
    return "".join(pieces) + blank(text[position:])


def _blanked(match: re.Match[str]) -> str:
    return blank(match[0])


class Macros:
    """Every definition of every macro, whichever #if it lies under."""

    def __init__(self, texts: Iterable[str], options: Iterable[str]) -> None:
        found = [definition for text in texts for definition in _DEFINE.findall(text)]
        found += [match.groups() for word in options if (match := re.match(r"-D(\w+)(?:\([^)]*\))?=?(.*)", word))]
        self.bodies: dict[str, list[str]] = {}
        for name, body in found:
            self.bodies.setdefault(name, []).append(body.replace("\\\n", " ").strip())
        self.words = {name: words_in(" ".join(bodies)) for name, bodies in self.bodies.items()}
        # One that mentions itself wraps a function of the same name, which is declared like any other.
        self.names = {name for name, used in self.words.items() if name not in used}
        self.device = self.leading_to(_DEVICE_WORDS)
        self.kernel = self.leading_to({"__global__"})
        self.constexpr = self.leading_to({"constexpr", "consteval"})
        # These finish a declaration or open a namespace, with no semicolon after them.
        self.closing = self._ending_in(r"[;}]$|\bnamespace\b[\w\s:]*\{$")

    def leading_to(self, keywords: Iterable[str]) -> set[str]:
        return graphs.ancestors(keywords, ((name, word) for name, used in self.words.items() for word in used))

    def _ending_in(self, pattern: str) -> set[str]:
        names = {name for name, bodies in self.bodies.items() if any(re.search(pattern, body) for body in bodies)}
        last_calls = {
            (name, call[1])
            for name, bodies in self.bodies.items()
            for body in bodies
            if (call := re.search(r"\b(\w+)\s*(\([^()]*\))?$", body))
        }
        return graphs.ancestors(names, last_calls)
