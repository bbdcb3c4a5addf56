"""The syntax of expressions in declarations: Python's operators and precedence, and C's `&&`, `||`, `!` and `?:`.

The parser is our own because arguments are often named `in` or `lambda`, which Python's parser refuses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NoReturn, TypeAlias

from kernvet.support.errors import InputError
from kernvet.support.text import suggest

MAX_TOKENS = 2000
MAX_DEPTH = 100


@dataclass(frozen=True)
class Constant:
    """A number, or a word such as a type's name. Truth values are bools."""

    value: int | float | str


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Apply:
    """`op` is one of

    - two operands: `+ - * / // % ** << >> & | ^ < <= > >= == != and or min max cdiv`
    - one operand: `neg not ~ abs sqrt exp log log2 floor ceil next_pow2 sizeof isfinite isnan`
    - three operands: `if`, with the condition first

    `a < b < c` becomes an `and` of two comparisons. `/` is real division; `//` and `%` round down, as in Python.
    """

    op: str
    operands: tuple["Expression", ...]


Expression: TypeAlias = Constant | Name | Apply

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_UNARY_FUNCTIONS = ("abs", "sqrt", "exp", "log", "log2", "floor", "ceil", "next_pow2", "sizeof", "isfinite", "isnan")
FUNCTIONS = ("min", "max", "cdiv", *_UNARY_FUNCTIONS)

_CONDITIONAL, _OR, _AND, _NOT, _COMPARE, _BIT_OR, _BIT_XOR, _BIT_AND, _SHIFT, _SUM, _PRODUCT, _SIGN, _POWER = range(13)
_PRECEDENCE = {
    **dict.fromkeys(("if", "?"), _CONDITIONAL),
    **dict.fromkeys(("or", "||"), _OR),
    **dict.fromkeys(("and", "&&"), _AND),
    **dict.fromkeys(COMPARISONS, _COMPARE),
    "|": _BIT_OR,
    "^": _BIT_XOR,
    "&": _BIT_AND,
    **dict.fromkeys(("<<", ">>"), _SHIFT),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
    "**": _POWER,
}
_SYNONYMS = {"||": "or", "&&": "and"}
_TRUTHS = {"true": True, "True": True, "false": False, "False": False}
_KEYWORDS = ("if", "else", "and", "or", "not")

NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]+|(?:[0-9]++(?:_[0-9]++)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?f?")
_TOKEN = re.compile(rf"""{_NUMBER.pattern}|{NAME.pattern}|"[^"]*"|'[^']*'|\*\*|//|<<|>>|[<>=!]=|&&|\|\||\S""")


class Tokens:
    """A cursor over a declaration's text. The empty string stands for its end."""

    def __init__(self, text: str) -> None:
        self._tokens = [match[0] for match in islice(_TOKEN.finditer(text), MAX_TOKENS + 1)]
        self._position = 0
        if len(self._tokens) > MAX_TOKENS:
            raise InputError(f"longer than the limit of {MAX_TOKENS} words", remedy="Name parts of it with `let`.")

    def peek(self, ahead: int = 0) -> str:
        position = self._position + ahead
        return self._tokens[position] if position < len(self._tokens) else ""

    def take(self) -> str:
        token = self.peek()
        self._position += 1
        return token

    def accept(self, token: str) -> bool:
        if self.peek() != token:
            return False
        self._position += 1
        return True

    def expect(self, token: str, remedy: str = "") -> None:
        if not self.accept(token):
            self.fail(f"`{token}`" if token else "nothing more", remedy)

    def name(self, remedy: str = "") -> str:
        if not NAME.fullmatch(self.peek()):
            self.fail("a name", remedy)
        return self.take()

    def fail(self, wanted: str, remedy: str = "") -> NoReturn:
        found = f"`{self.peek()}`" if self.peek() else "the end"
        raise InputError(f"expected {wanted} but found {found}", remedy=remedy)


@lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    tokens = Tokens(text)
    tree = read_expression(tokens)
    tokens.expect("", "Compare with `==`." if tokens.peek() == "=" else "")
    return tree


def names_in(tree: Expression) -> Iterator[str]:
    if isinstance(tree, Name):
        yield tree.name
    elif isinstance(tree, Apply):
        for operand in tree.operands:
            yield from names_in(operand)


def read_expression(tokens: Tokens) -> Expression:
    tree = _expression(tokens, _CONDITIONAL, 0)
    # Chained comparisons share their middle operands, so a short text can spell a huge tree.
    pending, visited = [(tree, 0)], 0
    while pending:
        node, depth = pending.pop()
        visited += 1
        if depth > MAX_DEPTH or visited > 4 * MAX_TOKENS:
            _too_deep()
        if isinstance(node, Apply):
            pending.extend((operand, depth + 1) for operand in node.operands)
    return tree


def read_list(tokens: Tokens, closer: str, depth: int = 0) -> tuple[Expression, ...]:
    """Expressions with commas between them, up to and including `closer`."""
    items = []
    while not tokens.accept(closer):
        items.append(_expression(tokens, _CONDITIONAL, depth) if depth else read_expression(tokens))
        if tokens.peek() != closer and not tokens.accept(","):
            tokens.fail(f"`,` or `{closer}`")
    return tuple(items)


def _too_deep() -> NoReturn:
    raise InputError(f"nested deeper than the limit of {MAX_DEPTH}", remedy="Name parts of it with `let`.")


def _expression(tokens: Tokens, weakest: int, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        _too_deep()
    depth += 1
    left = _operand(tokens, depth)
    while (level := _PRECEDENCE.get(tokens.peek(), -1)) >= weakest:
        if level == _COMPARE:
            left = _comparisons(tokens, left, depth)
        elif level == _CONDITIONAL:
            left = _conditional(tokens, left, depth)
        else:
            op = tokens.take()
            right = _expression(tokens, _SIGN if level == _POWER else level + 1, depth)
            left = Apply(_SYNONYMS.get(op, op), (left, right))
    return left


def _conditional(tokens: Tokens, first: Expression, depth: int) -> Expression:
    as_in_c = tokens.take() == "?"
    second = _expression(tokens, _CONDITIONAL, depth)
    tokens.expect(":" if as_in_c else "else", "Write `a if condition else b`.")
    third = _expression(tokens, _CONDITIONAL, depth)
    return Apply("if", (first, second, third) if as_in_c else (second, first, third))


def _comparisons(tokens: Tokens, left: Expression, depth: int) -> Expression:
    links: list[Expression] = []
    while tokens.peek() in COMPARISONS:
        op = tokens.take()
        right = _expression(tokens, _COMPARE + 1, depth)
        links.append(Apply(op, (left, right)))
        left = right
    return _joined("and", links)


def _joined(op: str, operands: list[Expression]) -> Expression:
    tree = operands[0]
    for operand in operands[1:]:
        tree = Apply(op, (tree, operand))
    return tree


def _operand(tokens: Tokens, depth: int) -> Expression:
    if tokens.accept("("):
        inner = _expression(tokens, _CONDITIONAL, depth)
        tokens.expect(")")
        return inner
    if tokens.accept("+"):
        return _expression(tokens, _SIGN, depth)
    for prefix, op, level in (("-", "neg", _SIGN), ("~", "~", _SIGN), ("!", "not", _SIGN), ("not", "not", _NOT)):
        if tokens.accept(prefix):
            return Apply(op, (_expression(tokens, level, depth),))
    token = tokens.peek()
    if _NUMBER.fullmatch(token):
        return Constant(_number(tokens.take()))
    if len(token) > 1 and token[0] in "'\"":
        return Constant(tokens.take()[1:-1])
    if token in _TRUTHS:
        return Constant(_TRUTHS[tokens.take()])
    if token in _KEYWORDS or not NAME.fullmatch(token):
        tokens.fail("a number or a name")
    tokens.take()
    return _call(token, tokens, depth) if tokens.accept("(") else Name(token)


def _call(function: str, tokens: Tokens, depth: int) -> Expression:
    if function not in FUNCTIONS:
        raise InputError(f"unknown function `{function}`", remedy=suggest(function, FUNCTIONS))
    operands = read_list(tokens, ")", depth)
    if function in ("min", "max") and len(operands) >= 2:
        return _joined(function, list(operands))
    if len(operands) != (1 if function in _UNARY_FUNCTIONS else 2):
        wanted = "one operand" if function in _UNARY_FUNCTIONS else "two operands"
        raise InputError(f"`{function}` takes {wanted}, not {len(operands)}")
    return Apply(function, operands)


def _number(token: str) -> int | float:
    if len(token) > 400:
        raise InputError("the number is too long")
    if token[:2] in ("0x", "0X"):
        return int(token, 16)
    return int(token) if token.replace("_", "").isdigit() else float(token.removesuffix("f"))
