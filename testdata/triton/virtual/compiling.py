"""Functions under `torch.compile`, and kernels of the user's inside them."""

import torch
import triton
import triton.language as tl
from arrays import error_of, save


def normalised(x, weight):
    return torch.softmax(x * weight, dim=-1).sum(dim=0).sin()


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[])
@triton.jit
def unmasked(y, x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at), at < n)  # the stray read


def doubled(x):
    y = torch.empty_like(x)
    unmasked[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](y, x, x.numel())
    return y + 1


def broken(x):
    return (x + 1).sum().item()


def with_gradient(function, x, weight):
    weight = weight.clone().requires_grad_()
    result = function(x, weight)
    result.sum().backward()
    return torch.cat([result.detach(), weight.grad]).tolist()


torch.manual_seed(0)
x, weight = torch.randn(24, 200), torch.randn(200)
seen = {
    "eager": with_gradient(normalised, x, weight),
    "compiled": with_gradient(torch.compile(normalised), x.cuda(), weight.cuda()),
    "cpu tensor": error_of(lambda: doubled(torch.ones(96))),
    "doubled": torch.compile(doubled, fullgraph=True)(torch.ones(96, device="cuda")).tolist(),
}
frames = torch._dynamo.utils.counters["frames"]
frames.clear()
seen["broken"], seen["frames"] = torch.compile(broken, backend="eager")(torch.ones(4, device="cuda")), frames["total"]
save(seen)
