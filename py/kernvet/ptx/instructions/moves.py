"""Moving data between registers and memory."""

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Lowered, Step, constant, decodes, do_nothing, known
from kernvet.ptx.loop import accesses
from kernvet.ptx.loop.traces import NotLowered, Trace
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.region import SPACE_CODES
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import TYPES, Address, Group, Immediate, Register
from kernvet.ptx.simt.clusters import cluster_of
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.ptx.sync.history import Source
from kernvet.spec.dtypes import PRED, S32, S64, U64, DType
from kernvet.values.domain import Value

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


def is_narrow_scope(decoder: Decoder, scope: str) -> bool:
    """Whether it holds only the thread's own block. In a cluster of several, that scope counts as the device's."""
    return scope == "cta" or (scope == "cluster" and cluster_of(decoder.flow.function) == (1, 1, 1))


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


@decodes("mov", is_pure=True)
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


class _Transfer(Lowered):
    """`ld` or `st`."""

    def __init__(self, decoder: Decoder, is_store: bool) -> None:
        instruction, is_cached = decoder.instruction, "nc" in decoder.modifiers
        policies, space, count = take_hints(decoder), take_space(decoder), take_vector(decoder)
        semantics, is_narrow = (
            decoder.take("volatile", "relaxed", "acquire", "release"),
            is_narrow_scope(decoder, decoder.take(*SCOPES)),
        )
        decoder.take("mmio")
        self._dtype = dtype = _memory_type(decoder)
        pointer, held = decoder.operands(2 + policies)[:2][:: 1 if is_store else -1]
        self._address, self._offset = decoder.address(pointer)
        base = pointer.base if isinstance(pointer, Address) else None
        is_short = isinstance(base, Register) and base.dtype.itemsize == 4
        self._base = decoder.reader(base, S32) if is_short and base else self._address
        self._items = decoder.items(held, count)
        kind, source = order.NON_COHERENT * is_cached, None
        if semantics:
            # A volatile load that a loop waits on is a flag, as older code writes them.
            is_flag = instruction in decoder.flow.polls or decoder.analyses.uses.is_peeled(instruction)
            kind = (
                order.VOLATILE if semantics == "volatile" and not is_flag else order.ATOMIC | order.NARROW * is_narrow
            )
            kind |= order.OBSERVES * (not is_store and decoder.result_is_used)
            operation = "volatile" if semantics == "volatile" else f"= {held}" * isinstance(held, Immediate)
            source = Source(instruction, decoder.analyses.uses, operation, is_narrow=is_narrow)
        elif instruction in decoder.flow.guesses:
            kind = order.VOLATILE
        alignment, synchronizes = dtype.itemsize if space == "param" else 0, semantics in ("acquire", "release")
        self._access = Access(instruction, space, dtype.itemsize, count, kind, alignment, source, synchronizes)

    def _fields(self, address: Value) -> dict[str, int]:
        access = self._access
        if access.kind & order.ATOMIC:
            raise NotLowered
        fields = {"immediate": self._offset, "size": access.size, "count": access.count, "access": access.kind}
        return fields | {
            "head": address.dtype.itemsize,
            "space": SPACE_CODES.get(access.space, 0),
            "extra": access.alignment or access.length,
        }


@decodes("ld", "ldu")
class _Load(_Transfer):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder, is_store=False)
        self._writers = [decoder.writer(item, self._dtype) for item in self._items]

    def __call__(self, lanes: Lanes) -> None:
        addresses = known(lanes, self._address(lanes), "an address")
        words = load(lanes, self._access, addresses, self._offset).view(self._dtype)
        for position, write in enumerate(self._writers):
            write(lanes, words[position])

    def lower(self, trace: Trace, registers: Lanes) -> None:
        handlers, address = (accesses.load, accesses.load_terms), trace.in_a_row(self._base(registers))
        words = trace.emit(handlers, [address], [self._dtype] * len(self._writers), [], True, **self._fields(address))
        for write, word in zip(self._writers, words, strict=True):
            write(registers, word)


@decodes("st")
class _Store(_Transfer):
    def __init__(self, decoder: Decoder) -> None:
        if "async" in decoder.modifiers:
            raise decoder.unsupported()
        super().__init__(decoder, is_store=True)
        self._readers = [decoder.reader(item, self._dtype) for item in self._items]

    def __call__(self, lanes: Lanes) -> None:
        addresses = known(lanes, self._address(lanes), "an address")
        store(lanes, self._access, addresses, self._offset, [read(lanes) for read in self._readers])

    def lower(self, trace: Trace, registers: Lanes) -> None:
        address, words = trace.in_a_row(self._base(registers)), [read(registers) for read in self._readers]
        trace.emit((accesses.store, accesses.store_terms), [address], [], words, True, **self._fields(address))


@decodes("cvta", is_pure=True)
def _convert_address(decoder: Decoder) -> Step:
    decoder.take("to")
    space, dtype = take_space(decoder), TYPES[decoder.require("u32", "u64")]
    if dtype != U64 and space not in ("shared", "local", "const"):
        raise decoder.unsupported("a 32-bit address")
    return decoder.computes(lambda address: address, dtype, dtype)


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


@decodes("createpolicy", is_pure=True)
def _create_cache_policy(decoder: Decoder) -> Step:
    decoder.modifiers.clear()

    write, policy = decoder.writer(decoder.operands(1, 2, 3, 4)[0], U64), constant(0, U64)
    return lambda lanes: write(lanes, policy)


@decodes("prefetch", "prefetchu", "applypriority", "nanosleep", "griddepcontrol", "setmaxnreg", "pmevent")
def _hint(decoder: Decoder) -> Step:
    """These change how fast a kernel runs, and nothing else."""
    decoder.modifiers.clear()
    return do_nothing
