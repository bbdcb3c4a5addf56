"""Counts by address, from any profiler, and the graph that they make of a binary."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from kernvet.layout import jumps
from kernvet.layout.binary import Binary
from kernvet.layout.elf import Elf
from kernvet.layout.graph import Block, Edge, Function, Graph, Transfer
from kernvet.support.errors import InputError


@dataclass
class Profile:
    name: str
    executions: Counter[int] = field(default_factory=Counter)
    # Taken jumps and calls, by the addresses of their source and target.
    transfers: Counter[tuple[int, int]] = field(default_factory=Counter)
    # In place of `executions`, from branch records: the first and last address of code that ran straight through.
    # `transfers` then has returns too.
    stretches: Counter[tuple[int, int]] = field(default_factory=Counter)
    # An address that ran in each function.
    seen_at: dict[str, int] = field(default_factory=dict)
    # Where code ran, in the program and its libraries: a file's name and a page's number.
    pages: set[tuple[str, int]] = field(default_factory=set)
    instructions: int = 0
    taken_branches: int = 0
    instruction_cache_misses: int = 0


def graph_of(binary: Binary, profiles: Sequence[Profile]) -> Graph:
    """Adds up the profiles. One that is empty, or was not taken from this binary, is an InputError."""
    code = _Code(binary)
    counts = [0] * len(code.blocks)
    edges: Counter[tuple[int, int, Transfer]] = Counter()
    for profile in profiles:
        code.check_names(profile)
        taken = code.taken_edges(profile)
        ran = code.sampled(profile, taken) if profile.stretches else code.counted(profile)
        if not any(ran):
            remedy = "Check that the workload reaches the code, and that no section attribute takes it out of .text."
            raise InputError("the profile is empty: no block with an address map ran", profile.name, remedy)
        counts = [total + count for total, count in zip(counts, ran, strict=True)]
        edges.update(taken)
    edges.update(dict(code.fall_throughs(counts, edges)))
    edges.update(code.returns(counts, edges))

    names = Counter(function.name for function in code.functions)
    for function in code.functions:
        if names[function.name] > 1 and any(counts[index] for index in function.blocks):
            remedy = "Compile with -funique-internal-linkage-names."
            raise InputError(f"several functions are called {function.name}", str(binary.path), remedy)
    blocks = [
        Block(owner, block.id, block.size, count, block.is_landing_pad, *ending)
        for owner, block, count, ending in zip(code.owner, code.blocks, counts, jumps.endings(binary), strict=True)
    ]
    return Graph(code.functions, blocks, [Edge(source, target, n, kind) for (source, target, kind), n in edges.items()])


def imports_of(program: Path, profiles: Sequence[Profile]) -> tuple[str, ...]:
    """The functions of shared libraries that the program called, the most often called first."""
    stubs, calls = Elf(program.read_bytes()).stubs, Counter[str]()
    for profile in profiles:
        for (_, target), count in profile.transfers.items():
            if target in stubs:
                calls[stubs[target]] += count
    return tuple(sorted(calls, key=lambda name: (-calls[name], name)))


class _Code:
    """A binary's blocks, numbered as the graph's will be."""

    def __init__(self, binary: Binary) -> None:
        self.blocks = [block for function in binary.functions for block in function.blocks]
        self.functions: list[Function] = []
        self.owner: list[int] = []
        for number, function in enumerate(binary.functions):
            first = len(self.owner)
            self.owner += [number] * len(function.blocks)
            self.functions.append(Function(function.name, range(first, len(self.owner))))
        solid = (index for index, block in enumerate(self.blocks) if block.size)
        self.by_address = sorted(solid, key=lambda index: self.blocks[index].address)
        self.addresses = [self.blocks[index].address for index in self.by_address]
        # An empty block shares its address with the next, and is taken to be passed through.
        self.starting_at = {
            block.address: index
            for index, block in reversed(list(enumerate(self.blocks)))
            if block.size or block.falls_through
        }

    def holding(self, address: int) -> int | None:
        position = bisect_right(self.addresses, address) - 1
        if position < 0:
            return None
        index = self.by_address[position]
        return index if address < self.blocks[index].address + self.blocks[index].size else None

    def counted(self, profile: Profile) -> list[int]:
        return [profile.executions[block.address] if block.size or block.falls_through else 0 for block in self.blocks]

    def sampled(self, profile: Profile, taken: Counter[tuple[int, int, Transfer]]) -> list[int]:
        """A block ran each time that a branch led to it, and each time that a stretch ran into it."""
        ran, left = [0] * len(self.blocks), Counter[int]()
        for (_, target, _), count in taken.items():
            ran[target] += count
        for (first, last), count in profile.stretches.items():
            start, end = self.holding(first), self.holding(last)
            # An interrupt between two records makes a stretch that cannot have run.
            if start is not None and end is not None and self.owner[start] == self.owner[end]:
                start = self.starting_at.get(first, start)
                if all(self.blocks[index].falls_through for index in range(start, end)):
                    left.update(dict.fromkeys(range(start, end), count))
                    for index in range(start + 1, end + 1):
                        ran[index] += count
        # A sample may begin in the middle of a block, so one ran at least as often as it was left.
        for (source, _, kind), count in taken.items():
            left[source] += count if kind is Transfer.BRANCH else 0
            ran[source] = ran[source] or 1
        return [max(count, left[index]) for index, count in enumerate(ran)]

    def check_names(self, profile: Profile) -> None:
        names = {function.name for function in self.functions}
        for name, address in profile.seen_at.items():
            block = self.holding(address)
            if name in names and (block is None or self.functions[self.owner[block]].name != name):
                raise _stale(profile, f"it has {name} at {address:#x}, and the binary does not")

    def taken_edges(self, profile: Profile) -> Counter[tuple[int, int, Transfer]]:
        edges: Counter[tuple[int, int, Transfer]] = Counter()
        for (origin, destination), count in profile.transfers.items():
            source, target = self.holding(origin), self.starting_at.get(destination)
            if source is None:
                continue
            block = self.blocks[source]
            if block.returns and origin == block.address + block.size - 1:
                continue
            if target is not None:
                is_call = self.functions[self.owner[target]].blocks.start == target
                if is_call or self.owner[source] == self.owner[target]:
                    edges[source, target, Transfer.CALL if is_call else Transfer.BRANCH] += count
            # Inline assembly may jump within its block.
            elif self.holding(destination) not in (None, source):
                raise _stale(profile, f"it has a jump to {destination:#x}, where no block begins")
        return edges

    def fall_throughs(
        self, counts: Sequence[int], taken: Counter[tuple[int, int, Transfer]]
    ) -> Iterator[tuple[tuple[int, int, Transfer], int]]:
        """The executions of a block that no jump explains came from the block before it."""
        jumps_into: Counter[int] = Counter()
        for (_, target, _), count in taken.items():
            jumps_into[target] += count
        for function in self.functions:
            for before, block in pairwise(function.blocks):
                count = min(counts[before], counts[block] - jumps_into[block])
                if count > 0 and self.blocks[before].falls_through and not self.blocks[block].is_landing_pad:
                    yield (before, block, Transfer.BRANCH), count

    def returns(
        self, counts: Sequence[int], edges: Counter[tuple[int, int, Transfer]]
    ) -> Counter[tuple[int, int, Transfer]]:
        """Returns are not recorded, so each call is taken to end at its callee's exits in the usual proportions."""
        exits: dict[int, list[int]] = defaultdict(list)
        for index, block in enumerate(self.blocks):
            if block.returns and counts[index]:
                exits[self.owner[index]].append(index)
        returns: Counter[tuple[int, int, Transfer]] = Counter()
        for (caller, entry, kind), count in edges.items():
            if kind is Transfer.CALL and counts[entry]:
                for block_index in exits[self.owner[entry]]:
                    returns[block_index, caller, Transfer.RETURN] += count * counts[block_index] // counts[entry]
        return +returns


def _stale(profile: Profile, evidence: str) -> InputError:
    return InputError(f"the profile is stale: {evidence}", profile.name, "Profile this build of the program.")
