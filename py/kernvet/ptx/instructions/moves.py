"""Moving data between registers and memory."""

from dataclasses import replace

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, constant, decodes, do_nothing, known
from kernvet.ptx.instructions.registers import has_clusters
from kernvet.ptx.memory import shadow
from kernvet.ptx.memory.access import Access, load, store
from kernvet.ptx.parse.syntax import TYPES, Group, Operand
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import PRED, S64, U32, U64, DType

_VECTORS = {"": 1, "v2": 2, "v4": 4, "v8": 8}
_SPACES = (
    "global",
    "shared",
    "shared::cta",
    "shared::cluster",
    "local",
    "const",
    "param",
    "param::entry",
    "param::func",
)
_CACHE_HINTS = ("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak")
SCOPES = ("cta", "cluster", "gpu", "sys")


def take_space(decoder: Decoder) -> str:
    return decoder.take(*_SPACES).partition("::")[0]


def take_hints(decoder: Decoder) -> int:
    """Drops cache hints, and returns how many operands they add."""
    policies = int("L2::cache_hint" in decoder.modifiers)
    decoder.drop(lambda modifier: modifier in _CACHE_HINTS or modifier.startswith(("L1::", "L2::")))
    return policies


def take_vector(decoder: Decoder) -> int:
    return _VECTORS[decoder.take(*_VECTORS)]


def _memory_type(decoder: Decoder) -> DType:
    return TYPES[decoder.require(*(name for name in TYPES if name != "pred"))]


def _strength(decoder: Decoder) -> int:
    """A volatile load that a loop waits on is a flag, as legacy code writes them."""
    semantics = decoder.take("volatile", "relaxed", "acquire", "release")
    decoder.take(*SCOPES)
    decoder.take("mmio")
    if semantics == "volatile" and decoder.instruction not in decoder.flow.polls:
        return shadow.VOLATILE
    return shadow.ATOMIC if semantics else shadow.PLAIN


@decodes("mov")
def _move(decoder: Decoder) -> Step:
    count, dtype = take_vector(decoder), TYPES[decoder.require(*TYPES)]
    target, source = decoder.operands(2)
    if count > 1:
        writers = [decoder.writer(item, dtype) for item in decoder.items(target, count)]
        readers = [decoder.reader(item, dtype) for item in decoder.items(source, count)]

        def move_vector(lanes: Lanes) -> None:
            for write, value in zip(writers, [read(lanes) for read in readers], strict=True):
                write(lanes, value)

        return move_vector
    if isinstance(source, Group) and len(source.items) > 1:
        write, part = decoder.writer(target, dtype), _part_of(decoder, dtype, source)
        readers = [decoder.reader(item, part) for item in source.items]
        return lambda lanes: write(lanes, decoder.pack([read(lanes) for read in readers]))
    read = decoder.reader(source, dtype)
    if isinstance(target, Group) and len(target.items) > 1:
        writers = [decoder.writer(item, _part_of(decoder, dtype, target)) for item in target.items]

        def unpack(lanes: Lanes) -> None:
            for write, value in zip(writers, decoder.unpack(read(lanes), len(writers)), strict=True):
                write(lanes, value)

        return unpack
    write = decoder.writer(target, dtype)
    return lambda lanes: write(lanes, read(lanes))


def _part_of(decoder: Decoder, dtype: DType, vector: Group) -> DType:
    if len(vector.items) not in (2, 4) or dtype.itemsize < len(vector.items):
        raise decoder.malformed("a vector that does not fit")
    return np.dtype(f"u{dtype.itemsize // len(vector.items)}")


def _access(decoder: Decoder) -> tuple[Access, DType, tuple[Operand, ...]]:
    policies, space, count = take_hints(decoder), take_space(decoder), take_vector(decoder)
    strength, dtype = _strength(decoder), _memory_type(decoder)
    access = Access(decoder.instruction, space, dtype.itemsize, count, strength)
    return (
        replace(access, alignment=dtype.itemsize) if space == "param" else access,
        dtype,
        decoder.operands(2 + policies),
    )


@decodes("ld", "ldu")
def _load(decoder: Decoder) -> Step:
    access, dtype, operands = _access(decoder)
    writers = [decoder.writer(item, dtype) for item in decoder.items(operands[0], access.count)]
    address, offset = decoder.address(operands[1])

    def step(lanes: Lanes) -> None:
        words = load(lanes, access, known(lanes, address(lanes), "an address"), offset).view(dtype)
        if access.strength != shadow.PLAIN:
            lanes.machine.ordering.read_flag(lanes.index)
        for position, write in enumerate(writers):
            write(lanes, words[position])

    return step


@decodes("st")
def _store(decoder: Decoder) -> Step:
    if "async" in decoder.modifiers:
        raise decoder.unsupported()
    releases, block_only = "release" in decoder.modifiers, "cta" in decoder.modifiers
    access, dtype, operands = _access(decoder)
    address, offset = decoder.address(operands[0])
    readers = [decoder.reader(item, dtype) for item in decoder.items(operands[1], access.count)]

    def step(lanes: Lanes) -> None:
        if releases:
            lanes.machine.ordering.fence(lanes.index, block_only)
        store(lanes, access, known(lanes, address(lanes), "an address"), offset, [read(lanes) for read in readers])
        if access.strength != shadow.PLAIN:
            lanes.machine.ordering.raise_flag(lanes.index)

    return step


@decodes("cvta")
def _convert_address(decoder: Decoder) -> Step:
    decoder.take("to")
    space, dtype = take_space(decoder), TYPES[decoder.require("u32", "u64")]
    if dtype != U64 and space not in ("shared", "local", "const"):
        raise decoder.unsupported("a 32-bit address")
    return decoder.computes(lambda address: address, dtype, dtype)


@decodes("mapa")
def _map_address(decoder: Decoder) -> Step:
    """In a cluster of one block, an address maps to itself."""
    take_space(decoder)
    dtype, (target, source, rank) = TYPES[decoder.require("u32", "u64")], decoder.operands(3)
    write, read, read_rank = decoder.writer(target, dtype), decoder.reader(source, dtype), decoder.reader(rank, U32)

    def step(lanes: Lanes) -> None:
        if has_clusters(lanes) or known(lanes, read_rank(lanes), "a block's rank").any():
            raise decoder.unsupported("a cluster of several blocks")
        write(lanes, read(lanes))

    return step


@decodes("isspacep")
def _is_in_space(decoder: Decoder) -> Step:
    space, (target, source) = take_space(decoder), decoder.operands(2)
    write, read = decoder.writer(target, PRED), decoder.reader(source, S64)

    def step(lanes: Lanes) -> None:
        addresses = known(lanes, read(lanes), "an address")
        result = np.zeros(len(addresses), PRED)
        for region, selection in lanes.machine.addresses.group(addresses):
            result[selection] = region is not None and region.space == space
        write(lanes, result)

    return step


@decodes("createpolicy")
def _create_cache_policy(decoder: Decoder) -> Step:
    decoder.modifiers.clear()

    write, policy = decoder.writer(decoder.operands(1, 2, 3, 4)[0], U64), constant(0, U64)
    return lambda lanes: write(lanes, policy)


@decodes("prefetch", "prefetchu", "applypriority", "nanosleep", "griddepcontrol", "setmaxnreg", "pmevent")
def _hint(decoder: Decoder) -> Step:
    """These change how fast a kernel runs, and nothing else."""
    decoder.modifiers.clear()
    return do_nothing
