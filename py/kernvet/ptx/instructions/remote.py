"""Another block's shared memory: `mapa`, `getctarank` and `st.async`."""

import numpy as np

from kernvet.ptx.instructions import mbarriers
from kernvet.ptx.instructions.decoder import Decoder, Step, decodes, known
from kernvet.ptx.instructions.moves import SCOPES, take_space, take_vector
from kernvet.ptx.memory.access import store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.parse.syntax import TYPES, Immediate, Instruction
from kernvet.ptx.simt import clusters
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync import order
from kernvet.spec.dtypes import S64, U32
from kernvet.spec.verdicts import Kind

TO_EVEN_BLOCK = "and.peer"
# The hardware keeps a block's rank in its shared addresses, from bit 24 up. CUTLASS and Triton rely on that.
_WITHOUT_PEER_BIT = 0xFEFFFFFF
# A compiler also clears the low bits that it knows to be zero.
_ALIGNMENT = 1024


def clears_peer_bit(instruction: Instruction) -> bool:
    mask = instruction.operands[-1] if instruction.name == "and.b32" and instruction.operands else None
    value = mask.value if isinstance(mask, Immediate) else None
    return isinstance(value, int) and value % (1 << 32) | _ALIGNMENT - 1 == _WITHOUT_PEER_BIT


@decodes(TO_EVEN_BLOCK)
def _to_even_block(decoder: Decoder) -> Step:
    decoder.require("b32")
    target, source, mask = decoder.operands(3)
    low_bits = decoder.integer(mask) | -_ALIGNMENT
    write, read = decoder.writer(target, U32), decoder.reader(source, U32)

    def step(lanes: Lanes) -> None:
        own = lanes.machine.clusters
        owners, addresses = own.owners(lanes.blocks, known(lanes, read(lanes), "an address").astype(S64))
        write(lanes, clusters.mapped(addresses & low_bits, own.ranks[owners] & ~1).astype(U32))

    return step


@decodes("mapa")
def _map_address(decoder: Decoder) -> Step:
    take_space(decoder)
    dtype, (target, source, rank) = TYPES[decoder.require("u32", "u64")], decoder.operands(3)
    write, read, read_rank = decoder.writer(target, dtype), decoder.reader(source, dtype), decoder.reader(rank, U32)

    def step(lanes: Lanes) -> None:
        ranks, size = known(lanes, read_rank(lanes), "a block's rank"), lanes.machine.cluster_size
        # An address that is never used may name any rank.
        ranks = np.minimum(ranks, clusters.MOST_BLOCKS - 1) if size < clusters.MOST_BLOCKS else ranks
        if (ranks >= clusters.MOST_BLOCKS).any() or (size == 1 and ranks.any()):
            message = f"a cluster of {size} has no block of rank {ranks.max()}"
            raise decoder.refuse(lanes, np.broadcast_to(ranks >= size, lanes.count), Kind.OUT_OF_BOUNDS_READ, message)
        if size == 1:
            write(lanes, read(lanes))
        else:
            write(lanes, clusters.mapped(known(lanes, read(lanes), "an address").astype(S64), ranks).astype(dtype))

    return step


@decodes("getctarank")
def _rank_of_address(decoder: Decoder) -> Step:
    take_space(decoder)
    dtype, (target, source) = TYPES[decoder.require("u32", "u64")], decoder.operands(2)
    write, read = decoder.writer(target, U32), decoder.reader(source, dtype)

    def step(lanes: Lanes) -> None:
        own = lanes.machine.clusters
        owners, _ = own.owners(lanes.blocks, known(lanes, read(lanes), "an address").astype(S64))
        write(lanes, own.ranks[owners].astype(U32))

    return step


@decodes("st.async")
def _store_and_signal(decoder: Decoder) -> Step:
    if not decoder.take("mbarrier::complete_tx::bytes"):
        raise decoder.unsupported()
    decoder.drop(lambda modifier: modifier in ("async", "weak", "shared::cluster", *SCOPES))
    count, dtype = take_vector(decoder), TYPES[decoder.require(*TYPES)]
    pointer, values, barrier = decoder.operands(3)
    addresses, signal = decoder.addresses(pointer), mbarriers.deliver_bytes(decoder, barrier, order.REMOTE_STORES)
    readers = [decoder.reader(item, dtype) for item in decoder.items(values, count)]
    access = Access(decoder.instruction, "shared", dtype.itemsize, count, order.REMOTE_STORES)

    def step(lanes: Lanes) -> None:
        start = lanes.machine.ordering.synchronize()
        store(lanes, access, addresses(lanes), 0, [read(lanes) for read in readers])
        signal(lanes, np.full(lanes.count, access.length), start, None)

    return step


@decodes("red.async")
def _reduce_and_signal(decoder: Decoder) -> Step:
    raise decoder.unsupported()
