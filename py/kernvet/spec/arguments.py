"""The syntax of `args`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from kernvet.spec.case import Role
from kernvet.spec.evaluate import placed
from kernvet.spec.expressions import NAME, Constant, Expression, Tokens, read_expression, read_list
from kernvet.spec.tensor_maps import TENSOR_MAP
from kernvet.support.errors import InputError
from kernvet.support.text import did_you_mean, suggest

_EXAMPLES = 'Write "x: in f32[rows, cols]", "y: out f32[n]" or "n: s32 = cols".'
_ROLES = tuple(role.value for role in Role)
_MODIFIERS = ("strides", "offset", "partial", "aliases")
_MAX_STRUCT_DEPTH = 16


class ArgumentKind(Enum):
    BUFFER = auto()
    SCALAR = auto()
    NULL = auto()
    STRUCT = auto()


@dataclass(frozen=True)
class Argument:
    """One argument or field, its expressions not yet worked out. `text` is the item of `args` that holds it."""

    name: str
    text: str
    form: ArgumentKind
    type: Expression = Constant("")
    # A fixed scalar's value, or what a buffer is filled with.
    value: Expression | None = None
    role: Role = Role.IN
    shape: tuple[Expression, ...] = ()
    strides: tuple[Expression, ...] | None = None
    offset: Expression = Constant(0)
    partial: bool = False
    aliases: str | None = None
    fields: tuple["Argument", ...] = ()
    # For a tensor map.
    box: tuple[Expression, ...] | None = None
    swizzle: Expression = Constant(0)


@lru_cache(maxsize=256)
def parse_arguments(texts: tuple[str, ...]) -> tuple[Argument, ...]:
    arguments = []
    for text in texts:
        with placed("args", text):
            tokens = Tokens(text)
            arguments.append(_argument(tokens, text, prefix="", depth=0))
            tokens.expect("", "Give each argument a string of its own." if tokens.peek() == "," else _EXAMPLES)
    _check_names(list(walk(arguments)))
    return tuple(arguments)


def walk(arguments: Sequence[Argument]) -> Iterator[Argument]:
    for argument in arguments:
        yield argument
        yield from walk(argument.fields)


def _argument(tokens: Tokens, text: str, prefix: str, depth: int) -> Argument:
    name = prefix + tokens.name(_EXAMPLES)
    tokens.expect(":", _EXAMPLES)
    if tokens.accept("null"):
        return Argument(name, text, ArgumentKind.NULL)
    if tokens.accept("{"):
        return Argument(name, text, ArgumentKind.STRUCT, fields=_fields(tokens, text, name, depth + 1))
    is_mapped = tokens.accept(TENSOR_MAP)
    if is_mapped or tokens.peek() in _ROLES:
        role = Role(tokens.take()) if tokens.peek() in _ROLES else Role.IN
        box = () if is_mapped or tokens.accept(TENSOR_MAP) else None
        return _buffer(tokens, Argument(name, text, ArgumentKind.BUFFER, role=role, box=box))
    if NAME.fullmatch(tokens.peek(1)) and tokens.peek(2) == "[":
        raise InputError(f"unknown role `{tokens.peek()}`", remedy=suggest(tokens.peek(), _ROLES))
    spelling = tokens.peek()
    if tokens.peek(1) in ("[", "*"):
        remedy = f'Write "{name}: in {spelling}[...]", or out, inout or scratch in place of in.'
        raise InputError("a buffer needs a role and a shape", remedy=remedy)
    scalar_type = _type(tokens)
    return Argument(
        name, text, ArgumentKind.SCALAR, scalar_type, read_expression(tokens) if tokens.accept("=") else None
    )


def _type(tokens: Tokens) -> Expression:
    if not NAME.fullmatch(tokens.peek()) and tokens.peek() != "(":
        tokens.fail("a type", _EXAMPLES)
    return read_expression(tokens)


def _fields(tokens: Tokens, text: str, name: str, depth: int) -> tuple[Argument, ...]:
    if depth > _MAX_STRUCT_DEPTH:
        raise InputError(f"structs are nested deeper than the limit of {_MAX_STRUCT_DEPTH}")
    fields = [_argument(tokens, text, f"{name}.", depth)]
    while tokens.accept(",") and tokens.peek() != "}":
        fields.append(_argument(tokens, text, f"{name}.", depth))
    tokens.expect("}", 'Write "p: {cols: s64 = c, x: in f32[c]}".')
    # Inside a struct, `aliases x` means the field of that name if there is one.
    names = {field.name for field in fields}
    return tuple(
        replace(field, aliases=f"{name}.{field.aliases}") if f"{name}.{field.aliases}" in names else field
        for field in fields
    )


def _buffer(tokens: Tokens, buffer: Argument) -> Argument:
    if tokens.peek(1) == "*":
        raise InputError("a buffer needs a shape", remedy=f'Write "{buffer.name}: {buffer.role} {tokens.peek()}[n]".')
    element = _type(tokens)
    tokens.expect("[", f'Give a buffer a shape, as in "{buffer.name}: {buffer.role} f32[n]", and a scalar no role.')
    buffer = replace(buffer, type=element, shape=read_list(tokens, "]"))
    seen = set()
    while tokens.peek() not in ("", ",", "}"):
        if tokens.peek() in seen:
            raise InputError(f"`{tokens.peek()}` is given twice")
        seen.add(tokens.peek())
        buffer = _modified(tokens, buffer)
    _check_modifiers(buffer)
    return buffer


def _modified(tokens: Tokens, buffer: Argument) -> Argument:
    if tokens.accept("="):
        return replace(buffer, value=read_expression(tokens))
    if tokens.accept("partial"):
        return replace(buffer, partial=True)
    if tokens.accept("aliases"):
        return replace(buffer, aliases=tokens.name("Write `aliases x`, where x is an input buffer."))
    if tokens.accept("strides"):
        tokens.expect("(", "Write `strides(ld, 1)`.")
        return replace(buffer, strides=read_list(tokens, ")"))
    if tokens.accept("offset"):
        tokens.expect("(", "Write `offset(1)`.")
        offset = read_expression(tokens)
        tokens.expect(")", "Write `offset(1)`.")
        return replace(buffer, offset=offset)
    if buffer.box is not None and tokens.accept("box"):
        tokens.expect("(", "Write `box(64, 64)`.")
        return replace(buffer, box=read_list(tokens, ")"))
    if buffer.box is not None and tokens.accept("swizzle"):
        tokens.expect("(", "Write `swizzle(128)`.")
        swizzle = read_expression(tokens)
        tokens.expect(")", "Write `swizzle(128)`.")
        return replace(buffer, swizzle=swizzle)
    if tokens.peek() == "[":
        raise InputError("a shape has one pair of brackets", remedy="Write `f32[rows, cols]`.")
    advice = "After a shape may come `= VALUE`, `partial`, `aliases NAME`, `strides(...)` and `offset(...)`."
    raise InputError(f"unexpected `{tokens.peek()}`", remedy=did_you_mean(tokens.peek(), _MODIFIERS) or advice)


def _check_modifiers(buffer: Argument) -> None:
    if buffer.box == ():
        raise InputError("a tensor map needs a box", remedy="After the shape, write `box(64, 64)`.")
    if buffer.strides is not None and len(buffer.strides) != len(buffer.shape):
        raise InputError(
            f"the shape has {len(buffer.shape)} dimensions but `strides` has {len(buffer.strides)}",
            remedy="Give one stride, in elements, for each dimension.",
        )
    if buffer.value is not None and buffer.role in (Role.IN, Role.INOUT):
        raise InputError(
            f"an `{buffer.role}` buffer is generated, so it cannot be filled",
            remedy=f'Fill an `out` or `scratch` buffer, or write assume = ["{buffer.name} == VALUE"].',
        )
    if buffer.partial and buffer.role not in (Role.OUT, Role.INOUT):
        raise InputError("only an output can be `partial`", remedy="Remove `partial`, or make the buffer `out`.")
    if buffer.aliases is not None and (buffer.role != Role.OUT or buffer.value is not None):
        remedy = 'Write "y: out f32[n] aliases x", where x is an input buffer.'
        raise InputError("only an `out` buffer with no fill can alias another", remedy=remedy)


def _check_names(arguments: list[Argument]) -> None:
    inputs = [
        each.name for each in arguments if each.form is ArgumentKind.BUFFER and each.role in (Role.IN, Role.INOUT)
    ]
    seen = set()
    for argument in arguments:
        with placed("args", argument.text):
            if argument.name in seen:
                raise InputError(f"two arguments are named `{argument.name}`", remedy="Rename one of them.")
            seen.add(argument.name)
            if argument.aliases is not None and argument.aliases not in inputs:
                raise InputError(
                    f"`{argument.aliases}` is not an input buffer", remedy=suggest(argument.aliases, inputs)
                )
