"""Runs of adjacent elements, along the last axis of a value: in memory, and packed into words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernvet.ptx.instructions.decoder import Decoder
from kernvet.ptx.memory.access import load, store
from kernvet.ptx.memory.targets import Access
from kernvet.ptx.simt.lanes import Lanes
from kernvet.spec.dtypes import Array
from kernvet.values.domain import Abstract, Domain, Value

_WIDEST_WORD = 8


def interleave(domain: Domain, parts: Sequence[Value]) -> Value:
    """The first element of each part, then the second of each, and so on."""
    return domain.rearrange(lambda *cells: np.stack(cells, -1).reshape(*cells[0].shape[:-1], -1), *parts)


def transpose(domain: Domain, value: Value) -> Value:
    """Swaps the last two axes."""
    return domain.rearrange(lambda cells: np.ascontiguousarray(np.swapaxes(cells, -1, -2)), value)


def regroup(decoder: Decoder, value: Value, size: int) -> Value:
    """The same bytes as unsigned words of another size."""
    own, word = value.dtype.itemsize, np.dtype(f"u{size}")
    if size == own:
        return value.view(word)
    if not isinstance(value, Abstract):
        return np.ascontiguousarray(value).view(word)
    if size < own:
        return interleave(decoder.domain, decoder.unpack(value, own // size))
    return decoder.pack([value[..., part :: size // own] for part in range(size // own)])


def _in_words(domain: Domain, access: Access) -> Access:
    """Bits move fastest in wide words. Abstract values stay whole."""
    if not domain.is_real:
        return access
    length = access.size * access.count
    size = min(_WIDEST_WORD, length & -length)
    return replace(access, size=size, count=length // size)


def load_runs(decoder: Decoder, lanes: Lanes, access: Access, addresses: Array) -> Value:
    """[lane, element], from one address for each lane."""
    words = transpose(decoder.domain, load(lanes, _in_words(decoder.domain, access), addresses))
    if words.shape[0] != lanes.count:
        words = words[np.zeros(lanes.count, np.intp)]
    return regroup(decoder, words, access.size)


def store_runs(decoder: Decoder, lanes: Lanes, access: Access, addresses: Array, runs: Value) -> None:
    access = _in_words(decoder.domain, access)
    words = regroup(decoder, runs, access.size)
    store(lanes, access, addresses, 0, [words[:, position] for position in range(access.count)])
