import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _attend(state, queries, k, v, rows, first, last, length, scale, BLOCK_N: tl.constexpr, MASKED: tl.constexpr):
    """Folds the keys from `first` to `last` into the running maximum, the sum of weights and the weighted values."""
    peak, total, mixed = state
    width: tl.constexpr = queries.shape[1]
    features = tl.arange(0, width)
    for start in range(first, last, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        tile = cols[:, None] * width + features[None, :]
        if MASKED:
            keys = tl.load(k + tile, mask=cols[:, None] < length, other=0.0)
            values = tl.load(v + tile, mask=cols[:, None] < length, other=0.0)
        else:
            keys, values = tl.load(k + tile), tl.load(v + tile)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        if MASKED:
            scores = tl.where(cols[None, :] <= rows[:, None], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - higher[:, None])
        decay = tl.exp2(peak - higher)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay[:, None])
        peak = higher
    return peak, total, mixed


@triton.jit
def causal_attention(out, q, k, v, length, scale, WIDTH: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """FlashAttention-2's forward pass: one program for each head and block of queries, and no matrix of scores."""
    tl.static_assert(BLOCK_M % BLOCK_N == 0)
    head = tl.program_id(1).to(tl.int64) * length * WIDTH
    top = tl.program_id(0) * BLOCK_M
    rows = top + tl.arange(0, BLOCK_M)
    tile = head + rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + tile, mask=rows[:, None] < length, other=0.0)
    state = (
        tl.full((BLOCK_M,), -float("inf"), tl.float32),
        tl.zeros((BLOCK_M,), tl.float32),
        tl.zeros((BLOCK_M, WIDTH), tl.float32),
    )
    k += head
    v += head
    scale *= LOG2_E
    # Only the keys beside the diagonal need a mask, and those beyond it are never read.
    state = _attend(state, queries, k, v, rows, 0, top, length, scale, BLOCK_N, False)
    last = tl.minimum(top + BLOCK_M, length)
    _, total, mixed = _attend(state, queries, k, v, rows, top, last, length, scale, BLOCK_N, True)
    tl.store(out + tile, (mixed / total[:, None]).to(out.dtype.element_ty), mask=rows[:, None] < length)
