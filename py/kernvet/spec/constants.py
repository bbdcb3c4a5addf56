"""The values of a Triton kernel's `constants` and `configs`."""

from dataclasses import dataclass
from typing import TypeAlias

from kernvet.spec.dtypes import name_of
from kernvet.spec.evaluate import NAMED_NUMBERS, Scope, SizeValue, evaluate
from kernvet.spec.expressions import NAME, Constant, parse
from kernvet.spec.type_names import find_type

_WORDS: Scope = {"None": "None", "True": True, "true": True, "False": False, "false": False}


@dataclass(frozen=True)
class TypeName:
    name: str


ConstantValue: TypeAlias = int | float | str | TypeName | None


def constant_value(text: str, scope: Scope) -> ConstantValue:
    """A word that names no size or type is a string, as is anything in quotes."""
    known: Scope = {**_WORDS, **NAMED_NUMBERS, **scope}
    if NAME.fullmatch(text):
        value = known.get(text, text)
    elif isinstance(tree := parse(text), Constant):
        return tree.value
    else:
        value = evaluate(tree, known)
    if not isinstance(value, str):
        return value
    dtype = find_type(value.removeprefix("tl."))
    return None if value == "None" else value if dtype is None else TypeName(name_of(dtype))


def as_size(value: ConstantValue) -> SizeValue:
    if isinstance(value, TypeName):
        return value.name
    return "None" if value is None else int(value) if isinstance(value, bool) else value
