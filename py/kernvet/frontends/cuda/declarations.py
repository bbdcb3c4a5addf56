"""Splits a C++ file into its declarations, and tells what each of them declares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from kernvet.frontends.cuda.scanning import Macros, blank, words_in
from kernvet.spec.errors import InputError
from kernvet.spec.text import LineCounter

_DEEPEST = 100
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b([\w\s:]*)|extern\s*)")
_ATTRIBUTE = re.compile(
    r"\b(__launch_bounds__|__cluster_dims__|__maxnreg__|__attribute__|__declspec|__align__|alignas|decltype|_Pragma)"
    r"\s*\(\s*\)|\btemplate\s*<\s*>"
)
_CLASS = re.compile(r"\s*(?:typedef\s+)?(?:struct|class|union|enum)\b[^=]*(?<![\s)])\s*")
_ACCESS = re.compile(r"\s*((public|private|protected)\s*:\s*)*")
_NAME = re.compile(r"\b([A-Za-z_]\w*)\s*(?=[(\[=,;{<]|:(?!:))")
_POINTER_NAME = re.compile(r"\(\s*(?:\w+\s*)?[*&]+\s*(\w++)[\w\s\[\]]*\)\s*[(\[]")
_KEYWORDS = frozenset({"struct", "class", "union", "enum", "const", "noexcept", "final", "void", "int", "float"})
# These may stand for __device__.
_LIBRARY_MACRO = re.compile(r"\b_*(CCCL|CUB|THRUST|LIBCUDACXX|CG|CUDA)_\w+")


@dataclass(frozen=True, eq=False)
class Declaration:
    # The whole file, without comments and directives.
    code: str
    start: int
    # Where its braces open, or its end if it has none.
    body: int
    end: int
    macros: Macros
    classes_around: int
    # Such as `ops::`.
    namespace: str = ""

    @cached_property
    def head(self) -> str:
        return self.code[self.start : self.body]

    @cached_property
    def _outline(self) -> str:
        return _outline(self.head)

    @cached_property
    def is_class(self) -> bool:
        # `struct S f(int) const {` is a function, but in `struct ALIGNED(8) S {` the call is a macro's.
        call = re.search(r"\b(\w+)\s*\(", self._outline)
        return self.has_body and bool(_CLASS.fullmatch(self._outline)) and (not call or call[1] in self.macros.names)

    @property
    def is_member(self) -> bool:
        return self.classes_around > 0

    @property
    def has_body(self) -> bool:
        return self.body < self.end

    @property
    def inside(self) -> tuple[int, int]:
        """The span between its braces. It is empty if another bracket closes them."""
        return self.body + 1, max(self.body + 1, self.code.rfind("}", self.body, self.end))

    @cached_property
    def is_function(self) -> bool:
        if self.is_class or re.search(r"\b(typedef|using|static_assert)\b", self._outline):
            return False
        if re.search(r"\boperator\b", self._outline):
            return True
        call = re.match(r"[^=(]*?\b(\w+)\s*(<\s*>\s*)?\(", self._outline)
        if not call or call[1] in self.macros.names or re.match(r"\s*(\w+::)*[*&]", self.head[call.end() :]):
            return False
        # `const dim3 block(32);` is a variable.
        return self.has_body or self.is_member or not re.search(r"\bconst(expr)?\b[^*&]*$", call[0])

    @cached_property
    def is_for_device(self) -> bool:
        return bool(self.macros.device & words_in(self.head))

    @property
    def is_kernel(self) -> bool:
        return bool(self.macros.kernel & words_in(self.head))

    @property
    def is_template(self) -> bool:
        return bool(re.match(r"\s*template\s*<\s*[^\s>]", self.head))

    @property
    def is_specialization(self) -> bool:
        """Of a class or a variable. Without it, the primary template would quietly take its place."""
        return bool(
            re.match(r"\s*template\s*<", self.head) and re.match(r"([^=(:]|::)*<\s*>\s*(:(?!:)|=|$)", self._outline)
        )

    @cached_property
    def is_host_function(self) -> bool:
        may_be_for_device = self.is_for_device or any(
            macro[0] not in self.macros.names for macro in _LIBRARY_MACRO.finditer(self._outline)
        )
        return self.is_function and not may_be_for_device and not self.macros.constexpr & words_in(self._outline)

    @cached_property
    def bare_constexpr(self) -> int | None:
        """Where a function with no __device__ says `constexpr`."""
        word = re.search(r"\b(constexpr|consteval)\b", self._outline)
        if not word or not self.is_function or self.is_for_device or _LIBRARY_MACRO.search(self._outline):
            return None
        return self.start + word.start()

    @cached_property
    def names(self) -> frozenset[str]:
        """All that it declares, and perhaps more. None at all if it may take effect without being named."""
        if re.search(r"\b(operator|static_assert|using\s+namespace)\b", self._outline):
            return frozenset()
        whole = self.code[self.start : self.end]
        outline = _outline(whole)
        if self.is_function:
            outline = outline[: outline.find("(") + 1]
        names = {*_NAME.findall(outline), *_POINTER_NAME.findall(self.head)}
        if re.search(r"\benum\b", outline):
            names |= set(re.findall(r"[{,]\s*([A-Za-z_]\w*)", whole))
        if self.is_class:
            names = {name for name in names if name not in self.macros.names}
        elif any(name in self.macros.names for name in names) or self.macros.closing & words_in(outline):
            return frozenset()
        return frozenset(names - _KEYWORDS)

    @cached_property
    def members(self) -> list["Declaration"]:
        """Those of nested classes too, each class after its own. A class too deep to split stays whole."""
        if not self.is_class or self.classes_around >= _DEEPEST or re.search(r"\benum\b", self._outline):
            return []
        own = _split(self.code, *self.inside, self.macros, self.classes_around + 1)
        return [each for member in own for each in (*member.members, member)]


def declarations_in(code: str, macros: Macros, file: str) -> Iterator[Declaration]:
    """Looks inside namespaces."""

    def between(start: int, stop: int, namespace: str, depth: int) -> Iterator[Declaration]:
        if depth > _DEEPEST:
            line = LineCounter(code).line_at(start)
            raise InputError(f"namespaces are nested too deeply: the limit is {_DEEPEST}", f"{file}:{line}")
        for declaration in _split(code, start, stop, macros, classes_around=0):
            if declaration.has_body and (scope := _SCOPE.fullmatch(declaration.head)):
                prefix = "".join(f"{name}::" for name in re.findall(r"\w+", scope[1] or ""))
                yield from between(*declaration.inside, namespace + prefix, depth + 1)
            else:
                yield replace(declaration, namespace=namespace)

    return between(0, len(code), "", 0)


def _split(code: str, start: int, stop: int, macros: Macros, classes_around: int) -> Iterator[Declaration]:
    depth, body, in_closing_macro = 0, None, False
    goes_on = cache(lambda start, body: _goes_on_after_braces(_outline(code[start:body])))
    for token in re.compile(r"[{}();]|\b[A-Z_]\w*").finditer(code, start, stop):
        mark = token[0]
        if mark == "{" and depth == 0 and body is None:
            body = token.start()
        depth += (mark in "{(") - (mark in "})")
        if depth < 0:
            # A namespace that a macro opened ends here.
            depth, start, body = 0, token.end(), None
            continue
        if depth:
            continue
        following = code[token.end() : token.end() + 200].lstrip()[:1]
        if mark in macros.closing and following == "(":
            in_closing_macro = True
            continue
        if mark == "}":
            if following in tuple(";,{>") or (body is not None and goes_on(start, body)):
                continue
        elif mark != ";" and (following == ";" or not (mark in macros.closing or (mark == ")" and in_closing_macro))):
            continue
        lead = _ACCESS.match(code, start)
        end = token.end()
        start = lead.end() if lead else start
        yield Declaration(code, start, end if body is None else body, end, macros, classes_around)
        start, body, in_closing_macro = end, None, False


def _goes_on_after_braces(outline: str) -> bool:
    """A type does, and so does a variable with a value."""
    is_type = _CLASS.fullmatch(outline) and "(" not in outline or re.match(r"\s*typedef\b", outline)
    return bool(is_type or re.match(r"(?!.*\boperator\b)[^(]*=", outline, re.DOTALL))


def _outline(text: str) -> str:
    """Blanks attributes, and what lies inside brackets of any kind."""
    pieces, position, depth, angles = [], 0, 0, 0
    in_value = False
    for token in re.finditer(r"\boperator\s*[^\w\s(]+|<<|->|[<>=!]=|[(){}\[\]<>=,]", text):
        mark, was_inside = token[0], depth + angles > 0
        if mark in ("(", "[", "{", ")", "]", "}"):
            depth += 1 if mark in "([{" else -1
        elif depth == 0 and mark in ("=", ",") and not angles:
            in_value = mark == "="
        elif depth == 0 and not in_value:
            angles = max(0, angles + (mark == "<") - (mark == ">"))
        if was_inside != (depth + angles > 0):
            edge = token.start() if was_inside else token.end()
            pieces.append(blank(text[position:edge]) if was_inside else text[position:edge])
            position = edge
    rest = text[position:]
    outline = "".join(pieces) + (blank(rest) if depth + angles > 0 else rest)
    return _ATTRIBUTE.sub(lambda match: blank(match[0]), outline)
