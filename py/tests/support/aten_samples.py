"""Calls of PyTorch that between them use every rule of the lowering, and the decompositions that models need.

Each takes a [2, 4, 6] tensor. Its gradient is taken too, where it has one.
"""

import torch
import torch.nn.functional as F

aten, prims = torch.ops.aten, torch.ops.prims

_ROWS = torch.tensor([3, 0, 3])
_CELLS = torch.tensor([[[1, 0, 1], [3, 2, 0]]])
_LABELS = torch.tensor([1, -100, 5, 0])


def _each(names, call=lambda function, x: function(x), owner=torch):
    return {name: lambda x, name=name: call(getattr(owner, name), x) for name in names.split()}


def _with_other(function, x):
    other = x.flip(2)[0]
    return function(x, other if x.is_floating_point() else other.where(other != 0, 70))


def _overwritten(x):
    y = x.detach().clone()
    return y.add_(2, alpha=3), y.copy_(x[0]), y.fill_(3), y.fill_(x.detach()[0, 0, 0]), y.zero_()


def _into_out(x):
    x = x.detach()
    torch.arange(2, 9, 3, out=torch.empty(3, dtype=x.dtype))
    torch.sum(x, 1, out=torch.empty(2, 6, dtype=torch.float64))
    torch.max(x, 1, out=(x.new_zeros(2, 6), torch.zeros(2, 6, dtype=torch.int64)))
    torch.mm(x[0], x[1].T, out=x.new_zeros(4, 4))


def _prims(x):
    """Only the decompositions of rare operators use these."""
    prims.eq(x, x.flip(0)), prims.ge(x, x.flip(0)), prims.le(x, x.flip(0)), prims.isfinite(x.float())
    prims.clone(x), prims.fill(x, 2), prims.reshape(x, [8, 6]), prims.transpose(x, [1, 2, 0]), prims.view_of(x)
    prims.copy_to(x.clone(), x.flip(0)), prims.item(x[0, 0, 0]), aten.lift_fresh(x), x[0, 0, 0].item()
    prims.gt(x, x.flip(0)), prims.lt(x, x.flip(0)), prims.ne(x, x.flip(0))
    torch.empty_permuted((2, 0), (1, 0))


def _batch_norm(x):
    mean, variance, weight = x.new_zeros(4), x.new_ones(4), x[0, :, 0]
    aten._native_batch_norm_legit(x, weight, weight, mean.clone(), variance.clone(), True, 0.1, 1e-5)
    return [F.batch_norm(x, mean.clone(), variance.clone(), weight, weight, training) for training in (True, False)]


def _pooled(rank, x):
    x = x.reshape(1, 1, *[(6, 8), (3, 4, 4)][rank - 2])
    return [
        getattr(F, f"max_pool{rank}d")(x, 2, 2, 1, 2, ceil_mode=True),
        getattr(F, f"avg_pool{rank}d")(x.float(), 3, 2, 1, True, False),
        getattr(F, f"avg_pool{rank}d")(x.float(), 3, 2, 1, True, True),
        getattr(F, f"adaptive_max_pool{rank}d")(x, 3),
        getattr(F, f"adaptive_avg_pool{rank}d")(x, 3),
    ]


def _resampled(x):
    images = [x, x[None], x[None, None]]
    padded = [F.pad(image, (1, 2) * (image.ndim - 2), "replicate") for image in images]
    modes = ("nearest", "nearest-exact")
    return padded + [F.interpolate(image, scale_factor=1.5, mode=mode) for image in images for mode in modes]


ANY_TYPE = {
    **_each("abs neg sign signbit ceil floor round trunc sigmoid clone zeros_like ones_like relu"),
    **_each("add sub mul div maximum minimum fmax fmin fmod remainder pow", _with_other),
    "floor_divide": lambda x: _with_other(torch.floor_divide, x.detach()),
    **_each("eq ne lt le gt ge", lambda function, x: (_with_other(function, x), function(x, 0.1))),
    **_each("add sub rsub", lambda packet, x: packet.Scalar(x, 2, 3), aten),
    **_each("sum prod amax amin argmax argmin any cumsum cumprod cummax cummin", lambda function, x: function(x, 1)),
    **_each("max min", lambda function, x: (function(x), function(x, -1, keepdim=True))),
    "overwritten": _overwritten,
    "out": _into_out,
    "foreach": lambda x: torch._foreach_add_([x.detach().clone(), x.detach()[0].clone()], 2),
    "factories": lambda x: (torch.full((2,), 1.5), torch.full_like(x, 2), torch.arange(3), torch.arange(1, 3)),
    "views": lambda x: (x.permute(2, 0, 1)[1:5:2, -1, None].expand(2, 3, 4), x.view(-1, 3).T, aten.alias(x)),
    "more views": lambda x: (*x.split([1, 5], 2), x[:1].squeeze(0), x.unfold(2, 3, 2), x.diagonal(1, 1, 2)),
    "bits": lambda x: x.detach().view(torch.uint8).view(torch.int16),
    "joined": lambda x: (torch.cat([x, x[:, :0], x.float()], 1), x.repeat(2, 1, 2, 1), x.roll(2, 1), x.tril()),
    "padded": lambda x: F.pad(x, (2, -1, 0, 1), value=3),
    "chosen": lambda x: (torch.where(x > 0, x, 2), x.masked_fill(x > 0, 1), x.clamp(0, 2)),
    "masked": lambda x: x.masked_scatter(x > 0, x.detach()),
    "backend's put": lambda x: aten._index_put_impl_(x.detach().clone(), [_ROWS[:2] % 2], x.detach().flip(1)),
    "prims": lambda x: _prims(x.detach()),
    "subscripts": lambda x: (x[:, _ROWS - 2], x[_ROWS[:, None] % 2, :, -_ROWS], x.take(-_ROWS)),
    "put": lambda x: (x.index_put([_ROWS % 2], x[0], True), x.index_put([x > 0], x.new_ones(()))),
    "digamma": lambda x: x.detach().digamma(),
    "rows": lambda x: (x.index_select(1, _ROWS), F.embedding(_CELLS, x[0]), x.index_add(1, _ROWS, x[:, :3])),
    "gather": lambda x: (x.gather(2, _CELLS), x.scatter(2, _CELLS, 5), x.scatter(1, _CELLS, x[:1, :2, :3])),
    "scatter": lambda x: (x.scatter_add(2, _CELLS, x[:1, :2, :3]), x.index_reduce(1, _ROWS, x[:, :3], "amax")),
    "scatter mean": lambda x: x.scatter_reduce(2, _CELLS, x[:1, :2, :3], "mean", include_self=False),
    "sorted": lambda x: (x.sort(stable=True, dim=1, descending=True), x.sort(), x.topk(2), x.kthvalue(2)),
    "searched": lambda x: (torch.searchsorted(_ROWS.sort()[0], x), torch.bucketize(x, _ROWS.sort()[0], right=True)),
    "products": lambda x: (x @ x.mT, x[0] @ x[1].T, x[0] @ x[1, 0], x[0, 0] @ x[0, 1], x[0, 0].vdot(x[0, 1])),
    "biased": lambda x: (F.linear(x[0], x[1], x[0, :, 0]), x[0, :, 0].addmv(x[0], x[1, 0], beta=2, alpha=3)),
    "batches": lambda x: (x[..., :4].baddbmm(x, x.mT, beta=0), x[0, :, :4].addbmm(x, x.mT)),
    "empty": lambda x: (x[:0].sum(0), x[..., :0] @ x[..., :0].mT, x[:, _ROWS[:0]], x[:0].cumsum(0)),
}

FLOATS = {
    **_each("acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh erf erfc exp exp2 expm1 lgamma"),
    **_each("log log2 log10 log1p sqrt rsqrt reciprocal"),
    **_each("atan2 hypot logaddexp", _with_other),
    **_each("silu gelu elu softplus mish leaky_relu hardshrink softshrink logsigmoid glu normalize", owner=F),
    **_each("mean var std logsumexp logcumsumexp softmax log_softmax", lambda function, x: function(x, 1)),
    **_each("mse_loss smooth_l1_loss binary_cross_entropy_with_logits", lambda f, x: f(x[0], x[1].detach()), F),
    "powers": lambda x: [x**exponent for exponent in (3, -0.5, -1, -2, 1.5)],
    "ranges": lambda x: (torch.arange(0.5, 3, 0.7), torch.linspace(0, 1, 5), torch.logspace(0, 1, 5)),
    "8 bits": lambda x: [(x.detach() * 200).to(each).float() for each in (torch.float8_e4m3fn, torch.float8_e5m2)],
    "linear upsampling": lambda x: [
        F.interpolate(x.nan_to_num(0, 1, -1), scale_factor=1.5, mode="linear"),
        F.interpolate(x[None].nan_to_num(0, 1, -1), (3, 9), mode="bilinear", align_corners=True),
        F.interpolate(x[None, None].nan_to_num(0, 1, -1), (3, 5, 6), mode="trilinear"),
    ],
    "distances": lambda x: [torch.cdist(x[0].detach().float(), x[1].detach().float(), p) for p in (1, 2, 3)],
    "weight norm": lambda x: torch._weight_norm(x[0], x[1, :, :1]),
    "remainders": lambda x: (x % 0.1, x.fmod(0.1), 7 % x.detach()),
    "in place": lambda x: F.elu(x.clone(), inplace=True),
    "layer norm": lambda x: F.layer_norm(x, (6,), x[0, 0], x[0, 1]),
    "rms norm": lambda x: F.rms_norm(x, (6,), x[0, 0]),
    "group norm": lambda x: F.group_norm(x, 2, x[0, :, 0], x[0, :, 1]),
    "batch norm": _batch_norm,
    "cross entropy": lambda x: F.cross_entropy(x[0], _LABELS, label_smoothing=0.1),
    "attention": lambda x: aten._scaled_dot_product_attention_math(x, x, x, is_causal=True)[0],
    "convolution": lambda x: F.conv1d(x, x.view(8, 2, 3), x[0, :2, :4].flatten(), 2, 2, 2, groups=2),
    "backend's convolution": lambda x: aten._convolution(x, x, None, [1], [1], [1], False, [0], 1, *[False] * 4),
    "backend's scan": lambda x: aten._logcumsumexp(x.detach(), 2),
    "transposed": lambda x: F.conv_transpose2d(x.view(2, 4, 2, 3), x.view(4, 3, 2, 2), None, 2, 1, 1, groups=2),
    "triangular": lambda x: torch.linalg.solve_triangular(x[0, :, :4].float(), x.float(), upper=False),
    "pooled in 2": lambda x: _pooled(2, x),
    "pooled in 3": lambda x: _pooled(3, x),
    "resampled": _resampled,
}

INTEGERS = {
    **_each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", _with_other),
    "interleaved": lambda x: x.repeat_interleave(_ROWS[:2], 0, output_size=3),
    "shifts": lambda x: (~x, x << 2, x >> 1, x.to(torch.uint8) >> 1),
    "narrow product": lambda x: torch._int_mm(x[0].to(torch.int8), x[1].T.to(torch.int8)),
}
