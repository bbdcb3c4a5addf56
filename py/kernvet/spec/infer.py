"""Working out a kernel's sizes from the arrays that it is given."""

import bisect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.arguments import Argument, ArgumentKind, parse_arguments, walk
from kernvet.spec.case import Sizes
from kernvet.spec.evaluate import NAMED_NUMBERS, SizeValue, evaluate, number
from kernvet.spec.expressions import Apply, Expression, Name, names_in, parse
from kernvet.spec.kernel import Kernel
from kernvet.spec.type_names import find_type
from kernvet.support.errors import InputError

_SEARCHED = range(1 << 40)
_MOST_EXPANSIONS = 1000


def infer_sizes(kernel: Kernel, inputs: Mapping[str, Any], given: Sizes) -> dict[str, SizeValue]:
    """`given`, then what the inputs' shapes and types imply, then what the declared sizes leave no choice in.

    The result may still lack names, or disagree with an input; making the case and checking the inputs shows that.
    """
    arguments = list(walk(parse_arguments(kernel.args or ())))
    definitions = _definitions(kernel, arguments)
    facts = [(_expanded(tree, definitions, itertools.count()), value) for tree, value in _facts(arguments, inputs)]
    known = dict(given)
    for _ in facts:
        for tree, value in sorted(facts, key=lambda fact: not isinstance(fact[0], Name)):
            known |= _solved(tree, value, known)
    declared = dict.fromkeys(name for grid in kernel.sizes for name in grid)
    for name in declared:
        if name not in known:
            known[name] = _only_choice(kernel, name, known)
    return {name: known[name] for name in (*declared, *known)}


def _definitions(kernel: Kernel, arguments: list[Argument]) -> dict[str, Expression]:
    sizes = {name for grid in kernel.sizes for name in grid}
    scalars = {
        each.name: each.value
        for each in arguments
        if each.form is ArgumentKind.SCALAR
        and each.value is not None
        and each.name not in (*sizes, *names_in(each.value))
    }
    return scalars | {name: parse(text) for name, text in kernel.let.items()}


def _expanded(tree: Expression, definitions: Mapping[str, Expression], steps: Iterator[int]) -> Expression:
    if next(steps) > _MOST_EXPANSIONS:
        return tree
    if isinstance(tree, Name) and tree.name in definitions:
        others = {name: definition for name, definition in definitions.items() if name != tree.name}
        return _expanded(definitions[tree.name], others, steps)
    if isinstance(tree, Apply):
        return Apply(tree.op, tuple(_expanded(operand, definitions, steps) for operand in tree.operands))
    return tree


def _facts(arguments: list[Argument], inputs: Mapping[str, Any]) -> Iterator[tuple[Expression, SizeValue]]:
    for argument in arguments:
        if argument.name not in inputs:
            continue
        array = np.asarray(inputs[argument.name])
        if hasattr(inputs[argument.name], "dtype") and array.dtype in dtypes.BY_NAME.values():
            yield argument.type, dtypes.name_of(array.dtype)
        if argument.form is ArgumentKind.BUFFER:
            if array.ndim != len(argument.shape):
                message = f"the array has shape {list(array.shape)}, but it is declared as `{argument.text}`"
                raise InputError(message, argument.name, "Reshape it.")
            yield from zip(argument.shape, array.shape, strict=True)
        elif argument.value is not None and array.ndim == 0 and array.dtype.kind in "iuf":
            yield argument.value, array.item()


def _solved(tree: Expression, value: SizeValue, known: Sizes) -> dict[str, SizeValue]:
    unknown = {name for name in names_in(tree) if name not in (*known, *NAMED_NUMBERS) and find_type(name) is None}
    if len(unknown) != 1:
        return {}
    (name,) = unknown
    if isinstance(tree, Name):
        return {name: value}
    if isinstance(value, str):
        return {}
    # Dimensions grow with sizes. One that two sizes give, as `cdiv(n, 32)` does, settles nothing.
    try:
        least = bisect.bisect_left(_SEARCHED, value, key=lambda guess: number(tree, {**known, name: guess}))
        is_unique = [evaluate(tree, {**known, name: guess}) == value for guess in (least, least + 1)] == [True, False]
    except InputError:
        return {}
    return {name: least} if is_unique else {}


def _only_choice(kernel: Kernel, name: str, known: Sizes) -> SizeValue:
    fitting = [grid for grid in kernel.sizes if all(known[each] in grid[each] for each in known if each in grid)]
    choices = {value for grid in fitting or kernel.sizes for value in grid.get(name, ())[:2]}
    if len(choices) != 1:
        raise InputError(f"the inputs do not show the size `{name}`", kernel.name, f'Pass sizes={{"{name}": ...}}.')
    return choices.pop()
