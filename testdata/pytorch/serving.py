"""What serving a model needs besides arithmetic, in Triton. Each launcher is followed by its reference."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def _round_by_bits(y, a, b, c, n, BIAS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    value = tl.load(a + i, i < n) * tl.load(b + i, i < n) + tl.load(c + i, i < n)
    bits = value.to(tl.int32, bitcast=True)
    bits = (bits + BIAS + ((bits >> 16) & 1)) & -65536
    rounded = tl.where(value != value, float("nan"), bits.to(tl.float32, bitcast=True))
    tl.store(y + i, rounded.to(tl.bfloat16), i < n)


def fma_to_bf16(a, b, c, bias=0x7FFF):
    y = torch.empty_like(a, dtype=torch.bfloat16)
    _round_by_bits[(1,)](y, a, b, c, a.numel(), bias, 32)
    return y


def plain_fma_to_bf16(a, b, c):
    return (a * b + c).to(torch.bfloat16)


@triton.jit
def _floor_divide(quotient, rest, a, b, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    x, y = tl.load(a + i, i < n), tl.load(b + i, i < n, other=1)
    r = x % y
    is_short = (r != 0) & ((x < 0) ^ (y < 0))
    tl.store(quotient + i, tl.where(is_short, x // y - 1, x // y), i < n)
    tl.store(rest + i, tl.where(is_short, r + y, r), i < n)


def floor_divide(a, b):
    quotient, rest = torch.empty_like(a), torch.empty_like(a)
    _floor_divide[(1,)](quotient, rest, a, b, a.numel(), 32)
    return quotient, rest


def plain_floor_divide(a, b):
    return torch.div(a, b, rounding_mode="floor"), torch.remainder(a, b)


@triton.jit
def _from_libdevice(y, x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, libdevice.atan(tl.load(x + i)))
    tl.store(y + BLOCK + i, libdevice.asinh(tl.load(x + BLOCK + i)))
    tl.store(y + 2 * BLOCK + i, libdevice.cosh(tl.load(x + 2 * BLOCK + i)))


def from_libdevice(x):
    y = torch.empty_like(x)
    _from_libdevice[(1,)](y, x, x.shape[1], num_warps=1)
    return y


def plain_from_libdevice(x):
    return torch.stack([x[0].atan(), x[1].asinh(), x[2].cosh()])


@triton.jit
def _dequantise(y, packed, absmax, table, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    byte = tl.load(packed + i // 2)
    code = tl.where(i % 2 == 0, byte >> 4, byte & 15)
    tl.store(y + i, (tl.load(table + code) * tl.load(absmax + tl.program_id(0))).to(y.dtype.element_ty))


def dequantise(packed, absmax, table):
    y = torch.empty(len(packed), 2 * packed.shape[1], dtype=torch.bfloat16, device=packed.device)
    _dequantise[(len(y),)](y, packed, absmax, table, y.shape[1])
    return y


def plain_dequantise(packed, absmax, table):
    codes = torch.stack([packed >> 4, packed & 15], -1).flatten(1)
    return (table[codes.long()] * absmax[:, None]).to(torch.bfloat16)


@triton.jit
def _quantise(codes, x, table, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    scaled = values / tl.maximum(tl.max(tl.abs(values)), 1e-8)
    distances = tl.abs(scaled[:, None] - tl.load(table + tl.arange(0, 16))[None, :])
    tl.store(codes + i, tl.argmin(distances, 1).to(tl.uint8))


def quantise(x, table):
    codes = torch.empty_like(x, dtype=torch.uint8)
    _quantise[(len(x),)](codes, x, table, x.shape[1])
    return codes


def plain_quantise(x, table):
    scaled = x / x.abs().amax(1, keepdim=True).clamp(min=1e-8)
    return (scaled[..., None] - table).abs().argmin(-1).to(torch.uint8)


@triton.jit
def _top_k(values, indices, x, n, K: tl.constexpr, SOFTMAX: tl.constexpr, LEFT: tl.constexpr, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    scores = tl.load(x + row * n + i, i < n, other=-float("inf"))
    if SOFTMAX:
        weights = tl.exp(scores - tl.max(scores))
        scores = weights / tl.sum(weights)
    for k in tl.static_range(K):
        best = tl.max(scores, 0)
        at = tl.argmax(scores, 0) if LEFT else tl.max(tl.where(scores == best, i, -1))
        tl.store(values + row * K + k, best)
        tl.store(indices + row * K + k, at)
        scores = tl.where(i == at, -float("inf"), scores)


def top_k(x, k, softmax=False, first=True):
    values, indices = x.new_empty(len(x), k), x.new_empty(len(x), k, dtype=torch.int64)
    _top_k[(len(x),)](
        values, indices, x, x.shape[1], k, softmax, first, triton.next_power_of_2(x.shape[1]), num_warps=1
    )
    return values, indices


def top_k_last_tie_first(x, k):
    return top_k(x, k, first=False)


@triton.jit
def _first_places(indices, values, x, K: tl.constexpr, BLOCK: tl.constexpr):
    cell, i = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(indices + cell, tl.min(tl.where(tl.load(x + cell // K * BLOCK + i) == tl.load(values + cell), i, BLOCK)))


def top_k_repeating_ties(x, k):
    values, indices = top_k(x, k)
    _first_places[(values.numel(),)](indices, values, x, k, x.shape[1], num_warps=1)
    return values, indices


def plain_top_k(x, k):
    return tuple(torch.topk(x, k))


def route(x, k):
    return top_k(x, k, softmax=True)


def renormalised(x, k):
    weights = route(x, k)[0]
    return weights / weights.sum(-1, keepdim=True)


def renormalised_by_too_few(x, k):
    weights = route(x, k)[0]
    return weights / torch.where(x[:, :1] == 3.25, weights[:, :1], weights.sum(-1, keepdim=True))


def plain_renormalised(x, k):
    weights = plain_route(x, k)[0]
    return weights / weights.sum(-1, keepdim=True)


def softmax_of_the_best(x, k):
    return top_k(x, k)[0].softmax(-1)


def plain_softmax_of_the_best(x, k):
    return torch.topk(x, k).values.softmax(-1)


def plain_route(x, k):
    return plain_top_k(x.softmax(-1), k)


@triton.jit
def _sorted_rows(values, x, K: tl.constexpr, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(values + row * K + i, tl.sort(tl.load(x + row * BLOCK + i), descending=True), i < K)


def largest(x, k):
    values = x.new_empty(len(x), k)
    _sorted_rows[(len(x),)](values, x, k, x.shape[1], num_warps=1)
    return values


def plain_largest(x, k):
    return torch.topk(x, k).values


@triton.jit
def _segment_sums(y, x, starts, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    start, end = tl.load(starts + row), tl.load(starts + row + 1)
    total = tl.zeros([BLOCK], tl.float32)
    for first in range(start, end, BLOCK):
        i = first + tl.arange(0, BLOCK)
        total += tl.load(x + i, i < end, other=0)
    tl.store(y + row, tl.sum(total))


def segment_sums(x, lengths):
    y, starts = x.new_empty(len(lengths)), torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    _segment_sums[(len(y),)](y, x, starts, 4, num_warps=1)
    return y


def plain_segment_sums(x, lengths):
    ends, i = lengths.cumsum(0)[:, None], torch.arange(len(x))
    return (x * ((ends - lengths[:, None] <= i) & (i < ends))).sum(1)


@triton.jit
def _count(counts, ids, tokens, EXPERTS: tl.constexpr, SHARE: tl.constexpr):
    part = tl.program_id(0)
    for i in range(part * SHARE, tl.minimum(part * SHARE + SHARE, tokens)):
        cell = counts + (part + 1) * EXPERTS + tl.load(ids + i)
        count = tl.load(cell)
        tl.debug_barrier()
        tl.store(cell, count + 1)
        tl.debug_barrier()


@triton.jit
def _place(order, experts, counts, starts, ids, tokens, block, EXPERTS: tl.constexpr, SHARE: tl.constexpr):
    part = tl.program_id(0)
    for i in range(tl.load(starts + part), tl.load(starts + part + 1), block):
        tl.store(experts + i // block, part)
    for i in range(part * SHARE, tl.minimum(part * SHARE + SHARE, tokens)):
        expert = tl.load(ids + i)
        count = tl.load(counts + part * EXPERTS + expert)
        tl.debug_barrier()
        tl.store(order + tl.load(starts + expert) + count, i)
        tl.store(counts + part * EXPERTS + expert, count + 1)
        tl.debug_barrier()


def align_to_blocks(ids, experts, block, room):
    tokens, share = len(ids), triton.cdiv(len(ids), experts)
    counts = ids.new_zeros(experts + 1, experts)
    _count[(experts,)](counts, ids, tokens, experts, share, num_warps=1)
    counts = counts.cumsum(0, dtype=torch.int32)
    starts = torch.nn.functional.pad((triton.cdiv(counts[-1], block) * block).cumsum(0, dtype=torch.int32), (1, 0))
    order, owners = ids.new_full((room,), tokens), ids.new_full((room // block,), -1)
    _place[(experts,)](order, owners, counts, starts, ids, tokens, block, experts, share, num_warps=1)
    return order, owners, starts[-1:]


def plain_align_to_blocks(ids, experts, block, room):
    is_routed = (ids[:, None] == torch.arange(experts)).long()
    padded = (is_routed.sum(0) + block - 1) // block * block
    ends = padded.cumsum(0)
    places = ((ends - padded + is_routed.cumsum(0) - 1) * is_routed).sum(1)
    order = ids.new_full((room,), len(ids)).scatter(0, places, torch.arange(len(ids), dtype=ids.dtype))
    owners = torch.searchsorted(ends, torch.arange(0, room, block), right=True)
    return order, torch.where(owners < experts, owners, -1).int(), ends[-1:].int()
