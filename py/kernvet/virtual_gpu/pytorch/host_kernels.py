"""How the CPU computes what an operator gives on a GPU. All tensors here are on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from kernvet.virtual_gpu.pytorch import recurrent
from kernvet.virtual_gpu.pytorch.tensors import mapped, within

Kernel = Callable[..., Any]

_NARROW = (torch.float16, torch.bfloat16)
_PRODUCTS = "mm bmm addmm baddbmm addbmm mv addmv dot vdot _addmm_activation _int_mm _scaled_mm"
PRODUCTS = frozenset(_PRODUCTS.split())
_SUMMING = """convolution _convolution convolution_backward native_layer_norm_backward native_batch_norm_backward
    batch_norm_backward native_group_norm native_group_norm_backward _softmax _log_softmax _softmax_backward_data
    _log_softmax_backward_data embedding_dense_backward nll_loss_forward nll_loss2d_forward sum nansum mean prod var
    std var_mean std_mean norm linalg_vector_norm trace avg_pool2d avg_pool3d avg_pool2d_backward avg_pool3d_backward
    _adaptive_avg_pool2d _adaptive_avg_pool3d max_pool2d_with_indices_backward _fft_r2c _cdist_forward grid_sampler_2d
    grid_sampler_3d upsample_nearest2d_backward"""
# A GPU sums these in f32 and rounds once. For each, the results that it leaves in f32.
_ACCUMULATING: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        ("native_layer_norm", "native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"), (1, 2)
    ),
    **dict.fromkeys(PRODUCTS, ()),
    **dict.fromkeys(_SUMMING.split(), ()),
}
# The CPU sums these one term after another, and a GPU as a tree. In f64 they are no less accurate than there.
_SUMMING_IN_A_ROW = ("native_layer_norm", "native_group_norm", "native_batch_norm", "embedding_dense_backward")
# These take their statistics and parameters in f32 beside narrower inputs. Others refuse a mixture.
_MIXING = ("_norm", "_softmax_backward")


def host_kernel(op: Any) -> Kernel | None:
    name = op.overloadpacket.__name__
    kernel: Kernel | None = _SUBSTITUTES.get(f"{name}.{op._overloadname}")
    if kernel:
        return kernel
    if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"):
        return _decomposition(op)
    if name.removesuffix("_") in ("div", "floor_divide", "remainder", "fmod"):
        return partial(_dividing, op)
    if name.removesuffix("_") in _ACCUMULATING:
        return partial(_widened, op, name.removesuffix("_"))
    return op  # type: ignore[no-any-return]


def _decomposition(op: Any) -> Kernel | None:
    from torch._decomp import decomposition_table

    return decomposition_table.get(op)  # type: ignore[no-any-return]


def _dividing(op: Any, dividend: Any, divisor: Any, *others: Any, **keywords: Any) -> Any:
    """A GPU gives some number for an integer divided by zero."""
    try:
        return op(dividend, divisor, *others, **keywords)
    except RuntimeError as error:
        if "ZeroDivisionError" not in str(error) or op._schema.arguments[0].alias_info:
            raise
    return op(dividend, divisor + (divisor == 0), *others, **keywords)


def _widened(op: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
    if name in ("mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot") and not (
        arguments[1].is_floating_point() or arguments[1].is_complex()
    ):
        raise NotImplementedError(f'"{name}_cuda" not implemented for {arguments[1].dtype}')
    floats = [each for each in within(arguments) if each.is_floating_point()]
    narrow = next((each.dtype for each in floats if each.dtype in _NARROW), None)
    wider = torch.float64 if name.startswith(_SUMMING_IN_A_ROW) else torch.float32
    narrow = narrow or (torch.float32 if wider is torch.float64 and floats[0].dtype is torch.float32 else None)
    is_mixed = any(each.dtype != narrow for each in floats) and not any(word in name for word in _MIXING)
    if narrow is None or is_mixed or any(each.dtype != narrow for each in within(list(keywords.values()))):
        return op(*arguments, **keywords)
    formals = op._schema.arguments
    given = dict(zip((formal.name for formal in formals), arguments, strict=False)) | keywords
    # The type of the result, where an argument says it.
    asked = [key for key, value in given.items() if isinstance(value, torch.dtype)]
    result_type = torch.float32 if given.get("half_to_float") else given[asked[0]] if asked else narrow
    if result_type not in (*_NARROW, torch.float32):
        return op(*arguments, **keywords)
    wide = {key: mapped(partial(_as, wider), value) for key, value in given.items()}
    wide |= dict.fromkeys(asked, wider) | ({"half_to_float": False} if "half_to_float" in wide else {})
    results = op(*(wide[formal.name] for formal in formals[: len(arguments)]), **{key: wide[key] for key in keywords})
    originals = {}
    for formal in formals:
        is_written = (formal.alias_info and formal.alias_info.is_write) or formal.name.startswith("running_")
        if is_written and isinstance(tensor := given.get(formal.name), torch.Tensor):
            originals[id(wide[formal.name])] = tensor.resize_(wide[formal.name].shape).copy_(wide[formal.name])

    def rounded(position: int, result: Any) -> Any:
        if id(result) in originals:
            return originals[id(result)]
        if result is None or result.dtype != wider:
            return result
        return result.to(torch.float32 if position in _ACCUMULATING[name] else result_type)

    return tuple(map(rounded, range(len(results)), results)) if isinstance(results, tuple) else rounded(0, results)


def _as(dtype: torch.dtype, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


def _product_into(product: Kernel, count: int) -> Kernel:
    """For the overloads that take the result's type after `count` tensors."""

    def kernel(*arguments: Any, out: torch.Tensor | None = None, **keywords: Any) -> torch.Tensor:
        result: torch.Tensor = product(*map(partial(_as, torch.float32), arguments[:count]), **keywords).to(
            arguments[count]
        )
        return result if out is None else out.resize_(result.shape).copy_(result)

    return kernel


_SUBSTITUTES: dict[str, Kernel] = {
    f"{name}.{overload}": _product_into(getattr(torch, name), count)
    for name, count in (("mm", 2), ("bmm", 2), ("addmm", 3), ("baddbmm", 3))
    for overload in ("dtype", "dtype_out")
}
_SUBSTITUTES |= dict.fromkeys(("_use_cudnn_ctc_loss.default", "_use_cudnn_ctc_loss.Tensor"), lambda *arguments: False)
_SUBSTITUTES |= recurrent.CELLS
