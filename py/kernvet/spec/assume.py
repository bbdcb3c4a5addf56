"""Facts about inputs that a declaration promises.

An assumption's `tree` is made of `Constant`, `Name` and `Apply` (see `expressions`, which lists the operators).
Every `Name` in it is an input, every `Constant` a number, and no part that is constant is left unfolded.
It holds cell by cell, with numpy's broadcasting between inputs, in 64-bit arithmetic.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernvet.spec import dtypes
from kernvet.spec.case import Buffer, Case
from kernvet.spec.dtypes import Array
from kernvet.spec.evaluate import NAMED_NUMBERS, OPERATORS, Scope, evaluate, placed
from kernvet.spec.expressions import COMPARISONS, Apply, Constant, Expression, Name, names_in, parse
from kernvet.spec.kernel import Kernel
from kernvet.spec.type_names import find_type
from kernvet.support.errors import InputError
from kernvet.support.text import suggest

__all__ = ["Apply", "Assumption", "Constant", "Expression", "Name", "assumptions", "broken_by_sizes"]

_ON_ARRAYS: dict[str, Callable[..., Any]] = OPERATORS | {
    "/": np.true_divide,
    "**": np.float_power,
    "<<": np.left_shift,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "if": np.where,
    "min": np.minimum,
    "max": np.maximum,
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "floor", "ceil", "isfinite", "isnan")},
}
_CONDITIONS = (*COMPARISONS, "and", "or", "not", "if", "&", "|", "^", "isfinite", "isnan")


@dataclass(frozen=True)
class Assumption:
    text: str
    names: tuple[str, ...]
    tree: Expression

    def holds(self, inputs: Mapping[str, Any]) -> Array:
        """Cell by cell, in the shape that the inputs mentioned broadcast to."""
        with np.errstate(all="ignore"):
            return np.asarray(_on_arrays(self.tree, {name: _widened(inputs[name]) for name in self.names}), dtype=bool)


def assumptions(kernel: Kernel, case: Case) -> list[Assumption]:
    """Those about inputs. One about sizes alone is true already, or the case would not have been made."""
    return [assumption for assumption in _all(kernel, case) if assumption.names]


def broken_by_sizes(kernel: Kernel, case: Case) -> str | None:
    """An assumption that no inputs can satisfy at these sizes, such as `n % 4 == 0` at n=5."""
    false = (each.text for each in _all(kernel, case) if isinstance(each.tree, Constant) and not each.tree.value)
    return next(false, None)


def _all(kernel: Kernel, case: Case) -> list[Assumption]:
    if kernel.args is None and not case.parameters:
        return []  # An HLO module's inputs are not known until it is read.
    inputs = {each.name: each for each in case.inputs}
    fixed = {scalar.name: scalar.value for scalar in case.scalars if scalar.value is not None}
    scope = {name: value for name, value in {**case.sizes, **fixed}.items() if name not in inputs}
    found = []
    for text in dict.fromkeys(kernel.assume):
        with placed("assume", text):
            written = parse(text)
            _check_names(written, case, scope)
            tree = _folded(written, scope, set(inputs))
            assumption = Assumption(text, tuple(dict.fromkeys(names_in(tree))), tree)
            is_flag = isinstance(written, Name) and (written.name not in inputs or inputs[written.name].dtype == bool)
            if not is_flag and not (isinstance(written, Apply) and written.op in _CONDITIONS):
                raise InputError("not a condition", remedy='Compare something, as in "x > 0".')
            _check_operands(assumption, case)
        found.append(assumption)
    return found


def _check_names(tree: Expression, case: Case, scope: Scope) -> None:
    known = [*(each.name for each in case.inputs), *scope]
    for name in names_in(tree):
        if name in known or name in NAMED_NUMBERS:
            continue
        if any(buffer.name == name for buffer in case.buffers):
            raise InputError(f"`{name}` is not an input", remedy="Assume facts about inputs and sizes only.")
        if find_type(name) is None:
            raise InputError(f"unknown name `{name}`", remedy=suggest(name, known))


def _check_operands(assumption: Assumption, case: Case) -> None:
    mentioned = [each for each in case.inputs if each.name in assumption.names]
    shapes = {each.name: each.shape for each in mentioned if isinstance(each, Buffer)}
    try:
        np.broadcast_shapes(*shapes.values())
    except ValueError:
        listing = " and ".join(f"{name}{list(shape)}" for name, shape in shapes.items())
        raise InputError(f"the shapes of {listing} do not broadcast", remedy="Provide these with `inputs`.") from None
    try:
        assumption.holds({each.name: np.ones(1, each.dtype) for each in mentioned})
    except (TypeError, OverflowError):
        raise InputError(
            "an operator does not suit these types", remedy="Use bit operators on integers only."
        ) from None


def _folded(tree: Expression, scope: Scope, inputs: set[str]) -> Expression:
    if inputs.isdisjoint(names_in(tree)):
        return Constant(evaluate(tree, scope))
    if not isinstance(tree, Apply):
        return tree
    operands = tuple(_folded(operand, scope, inputs) for operand in tree.operands)
    if tree.op not in _ON_ARRAYS:
        raise InputError(f"`{tree.op}` applies to sizes, not to inputs")
    if any(isinstance(operand, Constant) and isinstance(operand.value, str) for operand in operands):
        raise InputError("an input cannot be combined with a type")
    if tree.op == "if" and isinstance(operands[0], Constant):
        return operands[1 if operands[0].value else 2]
    if tree.op in ("and", "or"):
        for one, other in (operands, operands[::-1]):
            if isinstance(one, Constant):
                return other if bool(one.value) == (tree.op == "and") else Constant(bool(one.value))
    return Apply(tree.op, operands)


def _widened(value: Any) -> Array:
    array = np.asarray(value)
    if dtypes.is_float(array.dtype):
        return array.astype(np.float64)
    if dtypes.is_integer(array.dtype) and array.dtype != dtypes.U64:
        return array.astype(np.int64)
    return array


def _on_arrays(tree: Expression, inputs: Mapping[str, Array]) -> Any:
    if isinstance(tree, Constant):
        return tree.value
    if isinstance(tree, Name):
        return inputs[tree.name]
    return _ON_ARRAYS[tree.op](*(_on_arrays(operand, inputs) for operand in tree.operands))
