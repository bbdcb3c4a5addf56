"""The jumps that end x86-64 blocks. Their lengths change with the order, and nothing else in a block does."""

from collections.abc import Sequence

from kernvet.layout.binary import Binary
from kernvet.layout.elf import Elf
from kernvet.layout.graph import Graph

_SHORT, _LONG_JUMP, _LONG_BRANCH = 2, 5, 6
# Each form's length, and the values of the byte before its displacement.
_JUMP = ((_LONG_JUMP, range(0xE9, 0xEA)), (_SHORT, range(0xEB, 0xEC)))
_BRANCH = ((_LONG_BRANCH, range(0x80, 0x90)), (_SHORT, range(0x70, 0x80)))
_ON_PARITY, _SHORT_IF_UNEQUAL = (0x7A, 0x7B, 0x8A, 0x8B), 0x75


def endings(binary: Binary) -> list[tuple[int, tuple[int, ...]]]:
    """For each block, the bytes of its final jumps, and the ids of the blocks that those or a fall-through lead to."""
    data = binary.path.read_bytes()
    segments, found = Elf(data).segments, []
    for function in binary.functions:
        blocks = function.blocks
        starts = {block.address: block.id for block in reversed(blocks[1:]) if block.size or block.falls_through}
        shift = next((span.start - at for span, at in segments if 0 <= blocks[0].address - at < len(span)), 0)
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            end, growth = block.address + block.size, 0
            ways = [following.id] if following and block.falls_through else []
            for forms in (_BRANCH,) if ways else (_JUMP, _BRANCH):
                for length, opcodes in forms:
                    at = end + shift - (1 if length == _SHORT else 4)
                    target = starts.get(end + int.from_bytes(data[at : end + shift], "little", signed=True))
                    if end - length >= block.address and data[at - 1] in opcodes and target is not None:
                        ways.insert(0, target)
                        end -= length
                        # A comparison of floats branches twice. The first branch is taken to grow, which is safest.
                        if data[at - 1] in _ON_PARITY and data[end + shift - _SHORT] == _SHORT_IF_UNEQUAL:
                            growth = _LONG_BRANCH - _SHORT
                        break
                else:
                    break
            found.append((block.address + block.size - end - growth, tuple(ways)))
    return found


def offsets(graph: Graph, piece: Sequence[int]) -> list[int]:
    """Where each block of a piece will start, and then its end, if nothing is aligned."""
    blocks = [graph.blocks[index] for index in piece]
    position = {block.id: number for number, block in enumerate(blocks)}
    # Each is its block, its target's place here, and the length that it has if it cannot be short.
    jumps = []
    for number, block in enumerate(blocks):
        targets = [place for way in block.ways if (place := position.get(way)) != number + 1]
        longest = (_LONG_BRANCH, _LONG_JUMP) if len(block.ways) == 2 else (_LONG_JUMP,)
        jumps += [(number, target, length) for target, length in zip(targets, longest, strict=False)]
    lengths = [length if target is None else _SHORT for _, target, length in jumps]
    while True:
        sizes, ends = [block.size - block.jump_bytes for block in blocks], []
        for (number, _, _), length in zip(jumps, lengths, strict=True):
            sizes[number] += length
            ends.append(sizes[number])
        starts = [0]
        for size in sizes:
            starts.append(starts[-1] + size)
        grown = [
            length if target is not None and -128 <= starts[target] - starts[number] - end < 128 else longest
            for (number, target, longest), length, end in zip(jumps, lengths, ends, strict=True)
        ]
        if grown == lengths:
            return starts
        lengths = grown
