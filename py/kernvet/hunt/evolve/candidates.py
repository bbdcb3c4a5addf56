"""A policy's source as a Policy whose code runs only in the sandbox."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernvet.hunt.evolve import inside
from kernvet.hunt.patches import Rejected
from kernvet.hunt.sandbox import Confinement, Sandbox, Stopped
from kernvet.hunt.state import TimeUp
from kernvet.layout.graph import Graph, Order, Piece
from kernvet.layout.policies import Parameter, Policy
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError

_MOST_PARAMETERS = 64
_LARGEST_VALUE = 1 << 53
_CROSSING = "across_functions"


class _Untrusted(Policy):
    def order(self, graph: Graph) -> Order:
        """An invalid order costs the candidate its place, and not the user their run."""
        try:
            return replace(super().order(graph), imports=graph.imports)
        except InputError as error:
            raise Rejected(error.message) from None


@dataclass(frozen=True)
class Enclosure:
    """Each candidate gets a sandbox of its own, which reads the profile from the file `graph`."""

    confinement: Confinement
    memory: int
    # For one order.
    seconds: float
    graph: Path

    @contextlib.contextmanager
    def policy(self, name: str, source: str, values: Mapping[str, int], deadline: Deadline) -> Iterator[Policy]:
        """It starts from those of `values` that fit it. Raises Rejected or TimeUp, as its orders do."""
        with Sandbox(self.confinement, [self.graph], self.memory) as sandbox:

            def call(function: Callable[..., Any], argument: object, seconds: float = self.seconds) -> Any:
                left = deadline.seconds_left
                try:
                    return sandbox.call(function, argument, seconds=min(seconds, left))
                except Stopped as error:
                    raise TimeUp if error.timed_out and left <= seconds else Rejected(error.message) from None

            call(inside.prepare, str(self.graph), deadline.seconds_left + 1)
            parameters = _parameters(call(inside.load, source))
            policy = _Untrusted(name, lambda _, /, **chosen: _order(call(inside.order, chosen)), parameters)
            yield starting_from(policy, values)


def starting_from(policy: Policy, values: Mapping[str, int]) -> Policy:
    fitting = (each.name for each in policy.parameters if each.low <= values.get(each.name, each.low - 1) <= each.high)
    return policy.using(**{name: values[name] for name in fitting})


def within_functions(policy: Policy, graph: Graph) -> Order:
    """With its own switch off, if it has one. Whatever it then does, each function's pieces are put back together."""
    order = starting_from(policy, {_CROSSING: 0}).order(graph)
    grouped = order.by_function()
    whole = (
        replace(entry, blocks=tuple(block for piece in grouped[entry.function] for block in piece.blocks))
        for entry in order.pieces
        if 0 in entry.blocks
    )
    return replace(order, pieces=tuple(whole))


def _parameters(answer: Any) -> tuple[Parameter, ...]:
    """Nothing that comes out of the sandbox is taken on trust."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        found = tuple(Parameter(str(name), int(v), int(low), int(high), str(why)) for name, v, low, high, why in answer)
        are_sound = all(
            each.name.isidentifier() and -_LARGEST_VALUE < each.low <= each.value <= each.high < _LARGEST_VALUE
            for each in found
        )
        if are_sound and len({each.name for each in found}) == len(found) <= _MOST_PARAMETERS:
            return found
    raise Rejected(f"its PARAMETERS are not up to {_MOST_PARAMETERS} distinct names, each with a value in its range")


def _order(answer: Any) -> Order:
    try:
        pieces, cold = answer
        order = Order(
            tuple(
                Piece(str(name), tuple(map(int, blocks)), None if gap is None else int(gap))
                for name, blocks, gap in pieces
            ),
            tuple(map(str, cold)),
        )
    except (TypeError, ValueError, OverflowError):
        raise Rejected("it gives no order") from None
    if len(set(order.cold)) < len(order.cold) or not order.by_function().keys() >= set(order.cold):
        raise Rejected("its order leaves blocks over from a function that it does not place, or does so twice")
    return order
