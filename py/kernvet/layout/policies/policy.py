"""A policy and its parameters. Whatever a policy returns is checked before a compiler sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from kernvet.layout.graph import Graph, Order
from kernvet.layout.propeller import MOST_GAP
from kernvet.support.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A whole number from `low` to `high`. A switch is 0 or 1."""

    name: str
    value: int
    low: int
    high: int
    meaning: str


@dataclass(frozen=True)
class Policy:
    """`function(graph, **values)` takes one keyword for each parameter."""

    name: str
    function: Callable[..., Order]
    parameters: tuple[Parameter, ...] = ()

    @property
    def values(self) -> Mapping[str, int]:
        return {parameter.name: parameter.value for parameter in self.parameters}

    def using(self, /, **values: int) -> "Policy":
        """The same policy with some parameters changed."""
        declared = {parameter.name: parameter for parameter in self.parameters}
        for name, value in values.items():
            if name not in declared:
                raise InputError(f"there is no parameter {name}", self.name, f"It has: {', '.join(declared)}.")
            low, high = declared[name].low, declared[name].high
            if not isinstance(value, int) or not low <= value <= high:
                raise InputError(f"{name} is {value!r}", self.name, f"Give a whole number from {low} to {high}.")
            declared[name] = replace(declared[name], value=int(value))
        return replace(self, parameters=tuple(declared.values()))

    def order(self, graph: Graph) -> Order:
        order = self.function(graph, **self.values)
        if not isinstance(order, Order):
            remedy = "Return an Order, as `order_of(graph, blocks)` makes."
            raise InputError(f"the policy returned a {type(order).__name__}", self.name, remedy)
        if fault := _fault(graph, order):
            remedy = "Place each block at most once, and begin one piece of every placed function with block 0."
            raise InputError(f"the policy's order {fault}", self.name, remedy)
        return order


def _fault(graph: Graph, order: Order) -> str:
    functions = {function.name: function for function in graph.functions}
    for name, pieces in order.by_function().items():
        if name not in functions:
            return f"names {name}, which is not a function of the program"
        placed = [block for piece in pieces for block in piece.blocks]
        if unknown := set(placed) - {graph.blocks[index].id for index in functions[name].blocks}:
            return f"names block {min(unknown)} of {name}, which does not exist"
        if len(set(placed)) < len(placed):
            return f"places a block of {name} twice"
        if not all(piece.blocks for piece in pieces):
            return f"has an empty piece of {name}"
        if any(piece.gap is not None and piece.gap not in range(MOST_GAP + 1) for piece in pieces):
            return f"has a gap before {name} that is not from 0 to {MOST_GAP} lines"
        if placed[0] != 0:
            return f"begins no piece of {name} with its entry"
    return ""
