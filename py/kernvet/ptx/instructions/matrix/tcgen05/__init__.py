"""`tcgen05`: Blackwell's tensor memory, and the products that a block or a pair of them makes in it."""

from collections.abc import Callable

from kernvet.ptx.instructions import mbarriers
from kernvet.ptx.instructions.copies import GroupEvents
from kernvet.ptx.instructions.decoder import Decoder, Step, decodes, do_nothing
from kernvet.ptx.instructions.matrix.tcgen05 import allocation, copies, moves, products
from kernvet.ptx.sync import order

_WAITS = {"wait::ld": order.TENSOR_LOADS, "wait::st": order.TENSOR_STORES}
_ACTIONS: dict[str, Callable[[Decoder], Step]] = {
    "alloc": allocation.allocate,
    "dealloc": allocation.free,
    "relinquish_alloc_permit": allocation.relinquish,
    "ld": moves.load,
    "st": moves.store,
    "cp": copies.copy,
    "mma": products.Multiply,
    "commit": mbarriers.arrive_after_products,
}


@decodes("tcgen05")
def _tcgen05(decoder: Decoder) -> Step:
    decoder.drop(lambda modifier: modifier in ("cta_group::1", "cta_group::2", "sync", "aligned"))
    # Triton leaves these out, and they only keep ptxas from moving code.
    if decoder.take("fence::before_thread_sync", "fence::after_thread_sync"):
        return do_nothing
    if wait := decoder.take(*_WAITS):
        return GroupEvents(decoder, (_WAITS[wait], -1)).__call__
    return decoder.choose(_ACTIONS)(decoder)
