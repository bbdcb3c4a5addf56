"""What is sent to the solver's process, and what comes back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kernvet.prove.analysis.ranges import Range


class QueryNode(NamedTuple):
    """An expression whose operands are earlier steps.

    The `data` of an INPUT is the name of its type, or None if it stands for a subterm that was cut off.
    """

    op: int
    width: int
    args: tuple[int, ...]
    data: Any
    range: Range


@dataclass(frozen=True)
class Query:
    """Can all of `truths` hold? A model is preferred in which the reals `apart` are far apart."""

    steps: tuple[QueryNode, ...]
    truths: tuple[int, ...]
    apart: tuple[int, ...] = ()


@dataclass(frozen=True)
class Answer:
    """With neither a proof nor models, the solver gave up. A model has a value of its own type for each input step."""

    impossible: bool = False
    models: tuple[dict[int, int | float], ...] = ()
