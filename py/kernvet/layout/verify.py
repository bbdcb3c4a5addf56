"""Compares an order with a linked binary, since clang and lld ignore what they cannot apply."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from kernvet.layout.binary import Binary, PlacedBlock
from kernvet.layout.graph import LINE_BYTES, Order, Piece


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
        sections = [[each.id for each in section if not each.is_landing_pad] for section in functions[name].sections]
        position = {block: (section, index) for section in sections for index, block in enumerate(section)}
        wanted = {block for piece in pieces for block in piece.blocks}
        if missing := wanted - blocks.keys():
            found.append(f"{name} has no block {min(missing)}")
            continue
        # Landing pads that end up apart are moved by clang to a section of their own.
        for piece in pieces:
            if ids := [block for block in piece.blocks if not blocks[block].is_landing_pad]:
                found += _misplaced_blocks(name, ids, position)
                address_of[piece] = blocks[ids[0]].address
                if piece.gap is not None and ids[0] == piece.blocks[0] and address_of[piece] % LINE_BYTES:
                    found.append(f"{_label(piece)} does not begin a cache line")
        leftovers[name] = [block for block in blocks.values() if block.id not in wanted and not block.is_landing_pad]

    stops = [(_label(piece), address_of[piece]) for piece in order.pieces if piece in address_of]
    stops += [(f"the cold part of {name}", leftovers[name][0].address) for name in order.cold if leftovers.get(name)]
    found += [f"{later} lies before {earlier}" for (earlier, a), (later, b) in pairwise(stops) if b < a]
    return found


def _misplaced_blocks(name: str, ids: Sequence[int], position: Mapping[int, tuple[list[int], int]]) -> Iterator[str]:
    section, index = position[ids[0]]
    actual = section[index : index + len(ids)]
    for step, block in enumerate(ids):
        if step >= len(actual) or actual[step] != block:
            instead = f"block {actual[step]}" if step < len(actual) else "nothing"
            yield f"in {name}, block {ids[step - 1]} is followed by {instead}, not block {block}"
            break


def _label(piece: Piece) -> str:
    return piece.function if 0 in piece.blocks else f"block {piece.blocks[0]} of {piece.function}"
