"""Compares an order with a linked binary, since clang and lld ignore what they cannot apply."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from kernvet.layout.binary import Binary, PlacedBlock, PlacedFunction
from kernvet.layout.graph import Order, Piece


def departures(order: Order, binary: Binary) -> list[str]:
    """Each way in which the binary departs from the order."""
    functions = {function.name: function for function in binary.functions}
    found: list[str] = []
    address_of: dict[Piece, int] = {}
    leftovers: dict[str, list[PlacedBlock]] = {}
    for name, pieces in order.by_function().items():
        if name not in functions:
            found.append(f"the binary has no function {name}")
            continue
        blocks = {block.id: block for block in functions[name].blocks}
        wanted = {block for piece in pieces for block in piece.blocks}
        if missing := wanted - blocks.keys():
            found.append(f"{name} has no block {min(missing)}")
            continue
        found += _misplaced_blocks(functions[name], pieces)
        address_of.update((piece, blocks[piece.blocks[0]].address) for piece in pieces)
        # Landing pads that ended up apart are moved by clang to a section of their own.
        leftovers[name] = [block for block in blocks.values() if block.id not in wanted and not block.is_landing_pad]

    stops = [(_label(piece), address_of[piece]) for piece in order.pieces if piece in address_of]
    stops += [(f"the cold part of {name}", leftovers[name][0].address) for name in order.cold if leftovers.get(name)]
    found += [f"{later} lies before {earlier}" for (earlier, a), (later, b) in pairwise(stops) if b < a]
    return found


def _misplaced_blocks(function: PlacedFunction, pieces: Sequence[Piece]) -> Iterator[str]:
    position = {block.id: (section, index) for section in function.sections for index, block in enumerate(section)}
    for piece in pieces:
        section, index = position[piece.blocks[0]]
        actual = [block.id for block in section[index : index + len(piece.blocks)]]
        for step, block in enumerate(piece.blocks):
            if step >= len(actual) or actual[step] != block:
                instead = f"block {actual[step]}" if step < len(actual) else "nothing"
                yield f"in {function.name}, block {piece.blocks[step - 1]} is followed by {instead}, not block {block}"
                break


def _label(piece: Piece) -> str:
    return piece.function if 0 in piece.blocks else f"block {piece.blocks[0]} of {piece.function}"
