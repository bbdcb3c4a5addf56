"""One tile of FlashAttention's backward pass."""

import triton
import triton.language as tl


@triton.jit
def backward(dq, dk, dv, q, k, v, do):
    i = tl.arange(0, 16)
    at = i[:, None] * 16 + i[None, :]
    query, key, value, upstream = tl.load(q + at), tl.load(k + at), tl.load(v + at), tl.load(do + at)
    scores = tl.dot(query, tl.trans(key)) * 0.25
    p = tl.exp(scores - tl.max(scores, 1)[:, None])
    p = p / tl.sum(p, 1)[:, None]
    out = tl.dot(p.to(tl.bfloat16), value).to(tl.bfloat16)
    delta = tl.sum(out.to(tl.float32) * upstream.to(tl.float32), 1)
    ds = (p * (tl.dot(upstream, tl.trans(value)) - delta[:, None]) * 0.25).to(tl.bfloat16)
    tl.store(dv + at, tl.dot(tl.trans(p.to(tl.bfloat16)), upstream).to(tl.bfloat16))
    tl.store(dq + at, tl.dot(ds, key).to(tl.bfloat16))
    tl.store(dk + at, tl.dot(tl.trans(ds), query).to(tl.bfloat16))
