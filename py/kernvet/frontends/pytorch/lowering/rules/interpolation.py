"""The gradient of linear upsampling, which is a scatter along each axis in turn."""

from torch import Tensor

from kernvet.frontends.pytorch.lowering.rules.indexing import scatter
from kernvet.frontends.pytorch.lowering.rules.table import aten, rule
from kernvet.frontends.pytorch.lowering.traced import Dims, convert, full, iota, widened


@rule(aten.upsample_linear1d_backward, aten.upsample_bilinear2d_backward, aten.upsample_trilinear3d_backward)
def _linear_backward(grad: Tensor, size: Dims, dims: Dims, aligns_corners: bool, *scales: float | None) -> Tensor:
    result = widened(grad)
    for axis, scale in enumerate(scales, 2):
        source, target = dims[axis], size[axis - 2]
        positions = convert(iota([target]), result.dtype)
        if aligns_corners:
            positions = positions * ((source - 1) / max(target - 1, 1))
        else:
            positions = ((positions + 0.5) * (1 / scale if scale else source / target) - 0.5).clamp(min=0)
        low = positions.long().clamp(max=source - 1)
        share, moved = (positions - low).clamp(0, 1), result.movedim(axis, -1)
        total, batch = full((*moved.shape[:-1], source), 0, moved.dtype), [None] * (moved.ndim - 1)
        total = scatter(total, [*batch, low], moved * (1 - share), "add")
        result = scatter(total, [*batch, (low + 1).clamp(max=source - 1)], moved * share, "add").movedim(-1, axis)
    return convert(result, grad.dtype)
