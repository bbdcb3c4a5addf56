"""Tensor maps that a kernel builds with `tensormap.replace`, and the boxes that they describe."""

from typing import NamedTuple

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder, Step, decodes, known
from kernvet.ptx.instructions.moves import SCOPES, take_space
from kernvet.ptx.instructions.runs import load_runs, store_runs
from kernvet.ptx.memory.access import store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.memory.tensor_map import ELEMENT_TYPES, MAP, WORDS
from kernvet.ptx.parse.syntax import TYPES, Group, Operand
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.sync.order import OF_WARP
from kernvet.spec.dtypes import S32, S64, Array
from kernvet.spec.verdicts import Kind

CHUNK = 16

_ALIGNMENT = 64
_MAX_BOX_SIDE = 256
_MAX_BOX_BYTES = 1 << 18


class Chunks(NamedTuple):
    """The 16-byte pieces of some boxes. Only the first `present` bytes of each lie inside its tensor."""

    owners: Array
    in_tensor: Array
    in_shared: Array
    present: Array
    # The `elemtype` of each.
    types: Array


class Boxes:
    """The operands of a tensor copy, in tile mode."""

    def __init__(self, decoder: Decoder, rank: int, tensor: Operand, shared: Operand) -> None:
        if not isinstance(tensor, Group):
            raise decoder.malformed("expected a tensor map and coordinates")
        pointer, coordinates = decoder.items(tensor, 2)
        self._decoder = decoder
        self._rank = rank
        self._maps, self._shared = decoder.addresses(pointer), decoder.addresses(shared)
        self._coordinates = [decoder.reader(item, S32) for item in decoder.items(coordinates, rank)]

    def __call__(self, lanes: Lanes) -> Chunks:
        decoder = self._decoder
        access = Access(decoder.instruction, "", 4, WORDS, alignment=_ALIGNMENT)
        words = known(lanes, load_runs(decoder, lanes, access, self._maps(lanes)), "a tensor map")
        starts = [np.broadcast_to(known(lanes, read(lanes), "a coordinate"), lanes.count) for read in self._coordinates]
        boxes = zip(np.ascontiguousarray(words).view(MAP)[:, 0], np.stack(starts, 1), self._shared(lanes), strict=True)
        parts = [self._chunks(lanes, lane, *box) for lane, box in enumerate(boxes)]
        return Chunks(*map(np.concatenate, zip(*parts, strict=True)))

    def _chunks(self, lanes: Lanes, lane: int, fields: np.void, start: Array, shared: int) -> Chunks:
        rank, dtype = self._rank, ELEMENT_TYPES.get(int(fields["elemtype"]))
        span = CHUNK << int(fields["swizzle_mode"] % 4)
        is_plain = not (fields["interleave_layout"] or fields["swizzle_atomicity"] or fields["fill_mode"])
        if dtype is None or not is_plain or fields["swizzle_mode"] > 3 or (fields["element_stride"][:rank] > 1).any():
            raise self._decoder.unsupported("a tensor map that converts, pads, interleaves or skips elements")
        # The innermost dimension is counted in bytes.
        units = np.array([dtype.itemsize, *[1] * (rank - 1)])
        box, extent = (fields[name][:rank].astype(S64) * units for name in ("box_dim", "global_dim"))
        start = start * units
        faulty = np.arange(lanes.count) == lane
        sides_fit = (box > 0).all() and (box <= _MAX_BOX_SIDE * units).all() and box.prod() <= _MAX_BOX_BYTES
        if fields["rank"] != rank - 1 or not sides_fit or box[0] % CHUNK:
            raise self._decoder.refuse(lanes, faulty, Kind.UNDEFINED_VALUE, "a copy uses an invalid tensor map")
        if start[0] % CHUNK:
            message = f"a tensor copy starts {start[0]} bytes into a row, which is not a multiple of {CHUNK}"
            raise self._decoder.refuse(lanes, faulty, Kind.MISALIGNED_ACCESS, message)
        if span not in (CHUNK, box[0]):
            raise self._decoder.unsupported("a box that is not as wide as its swizzle")
        cells = (
            np.indices([*box[:0:-1], box[0] // CHUNK]).reshape(rank, -1)[::-1].T * [CHUNK, *[1] * (rank - 1)] + start
        )
        is_inside = ((cells >= 0) & (cells < extent)).all(axis=1)
        present = np.where(is_inside, np.minimum(extent[0] - cells[:, 0], CHUNK), 0)
        in_tensor = fields["global_address"] + (cells * is_inside[:, None]) @ [1, *fields["global_stride"][: rank - 1]]
        plain = shared + CHUNK * np.arange(len(cells))
        owners, types = np.full(len(cells), lane), np.full(len(cells), fields["elemtype"])
        return Chunks(owners, in_tensor, plain ^ plain >> 3 & span - CHUNK, present, types)


def _replace(decoder: Decoder) -> Step:
    decoder.require("tile")
    decoder.require("b1024")
    assert MAP.fields is not None
    (field, offset, *_), space = decoder.choose(MAP.fields), take_space(decoder)
    dtype = TYPES[decoder.require(f"b{8 * field.base.itemsize}")]
    pointer, *ordinal, value = decoder.operands(3 if field.shape else 2)
    offset += dtype.itemsize * (position := decoder.integer(ordinal[0]) if ordinal else 0)
    if not 0 <= position < field.itemsize // dtype.itemsize:
        raise decoder.malformed("a dimension that no tensor has")
    address, read = decoder.addresses(pointer), decoder.reader(value, dtype)
    access = Access(decoder.instruction, space, dtype.itemsize)

    def step(lanes: Lanes) -> None:
        store(lanes, access, address(lanes), offset, [read(lanes)])

    return step


def _publish(decoder: Decoder) -> Step:
    decoder.drop(lambda modifier: modifier in ("tensormap::generic", "release", "sync", "aligned", *SCOPES))
    target, source = (Access(decoder.instruction, take_space(decoder), 4, WORDS, OF_WARP, _ALIGNMENT) for _ in "ts")
    to, start = (decoder.addresses(operand) for operand in decoder.operands(3)[:2])

    def step(lanes: Lanes) -> None:
        leaders = lanes.subset(np.flatnonzero(np.diff(lanes.warps, prepend=-1)))
        store_runs(decoder, leaders, target, to(leaders), load_runs(decoder, leaders, source, start(leaders)))

    return step


@decodes("tensormap")
def _tensor_map(decoder: Decoder) -> Step:
    return decoder.choose({"replace": _replace, "cp_fenceproxy": _publish})(decoder)
