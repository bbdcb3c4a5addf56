"""Runs PyTorch code on the CPU, and compares each ATen call in it with its lowering."""

import re
from collections import defaultdict

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from kernvet import hlo
from kernvet.frontends.pytorch.lowering import lower, written_tensors
from kernvet.frontends.pytorch.lowering.traced import array_shape
from kernvet.support.errors import Unsupported
from kernvet.values.exact import EXACT

aten = torch.ops.aten

# Relative to each element, and to the largest, since sums cancel.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
_LARGEST = 200_000
# The CPU gives the statistics of a norm in another type than a GPU.
_WITH_STATISTICS = ("batch_norm", "layer_norm", "group_norm", "weight_norm")
# Compared on finite operands only. Elsewhere PyTorch's own kernels disagree: the CPU's vectorised loop with its
# scalar one or with CUDA's, or one order of the same arithmetic with another, so that an infinity may be NaN.
_FINITE_ONLY = re.compile(
    r"(elu|hardshrink|softshrink|hardtanh|hardswish|soft_margin_loss)_backward|_softmax_backward_data"
    r"|native_group_norm|upsample_(bi|tri)?linear\dd"
)
# Wider arithmetic gives these another result, and no better one.
_NEVER_ROUND = (aten.fmod, aten.remainder)
# Which of several equal elements they name is left open.
_WITH_TIES = (aten.topk, aten.sort, aten.kthvalue)


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def to_array(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return flat.view(torch.uint8).numpy().view(array_shape(tensor.dtype).dtype).reshape(tensor.shape)


def lowered(op, arguments, keywords):
    on_meta = tree_map_only(torch.Tensor, lambda x: torch.empty_like(x, device="meta"), (arguments, keywords))
    return hlo.parse(lower(op, *on_meta), f"{op}.hlo")


def _results(op, arguments, keywords, returned):
    written = written_tensors(op, arguments, keywords)
    return [*written, *(x for x in tensors_in(returned) if not any(x is each for each in written))]


def _largest(array):
    return np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0)


def _is_close(actual, expected, tolerance, operand_scale):
    if not tolerance:
        return np.array_equal(actual, expected, equal_nan=actual.dtype.kind not in "biu")
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    slack = tolerance * _largest(expected) / 4 + min(tolerance, 2e-6) * operand_scale
    return np.allclose(actual, expected, rtol=tolerance, atol=slack, equal_nan=True)


def _difference(op, arguments, keywords, actual, expected, exact_types=True):
    name = op.overloadpacket.__name__
    scale = max([1, *(_largest(to_array(x)) for x in tensors_in(arguments) if x.is_floating_point())])
    if len(actual) != len(expected):
        return f"{len(actual)} results, not {len(expected)}"
    for number, (ours, tensor) in enumerate(zip(actual, expected, strict=True)):
        theirs, has_statistics = to_array(tensor), len(actual) > 1 and any(part in name for part in _WITH_STATISTICS)
        if ours.shape != theirs.shape or (ours.dtype != theirs.dtype and exact_types and not has_statistics):
            return f"result {number} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        if op.overloadpacket in _WITH_TIES and number == 1 and not keywords.get("stable"):
            ours, theirs = (_picked(op, arguments, keywords, positions) for positions in (ours, theirs))
        if has_statistics and number:
            # Welford's algorithm makes the mean of an infinity NaN, unless that comes last.
            ours, theirs = (np.where(np.isinf(each), np.nan, each).astype(each.dtype) for each in (ours, theirs))
        tolerance = max(t if array_shape(d).dtype in (ours.dtype, theirs.dtype) else 0 for d, t in _TOLERANCES.items())
        with np.errstate(all="ignore"):
            if not _is_close(ours, theirs if exact_types else theirs.astype(ours.dtype), tolerance, scale):
                return f"result {number} is\n{ours}\nnot\n{theirs}"
    return None


def _picked(op, arguments, keywords, positions):
    x, names = to_array(arguments[0]), [each.name for each in op._schema.arguments]
    dim = {**dict(zip(names, arguments, strict=False)), **keywords}.get("dim", -1)
    if not x.ndim:
        return positions
    return np.take_along_axis(x, positions if positions.ndim == x.ndim else np.expand_dims(positions, dim), dim)


def _in_f64(op, arguments, keywords):
    """The CPU's kernels round narrow floats more often than a GPU's, so this result is as good as theirs."""
    arguments, keywords = tree_map_only(
        torch.Tensor, lambda x: x.double() if x.is_floating_point() else x.clone(), (arguments, keywords)
    )
    return _results(op, arguments, keywords, op(*arguments, **keywords))


def _needs_finite(op, keywords):
    # C leaves it undefined which integer NaN or an infinity converts to.
    is_cast = op is aten._to_copy.default and "int" in str(keywords.get("dtype"))
    return is_cast or _FINITE_ONLY.fullmatch(op.overloadpacket.__name__)


class Comparison(TorchDispatchMode):
    """For each operator: how many calls agreed, why some were unsupported, and how the others differed."""

    def __init__(self):
        super().__init__()
        self.agreed, self.unsupported, self.differed = defaultdict(int), defaultdict(list), defaultdict(list)
        # The last for each operator.
        self.modules = {}

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        keywords = keywords or {}
        operands = tensors_in((arguments, keywords))
        if any(x.layout != torch.strided or x.numel() > _LARGEST for x in operands):
            return op(*arguments, **keywords)
        if _needs_finite(op, keywords) and not all(x.isfinite().all() for x in operands):
            finite = tree_map_only(torch.Tensor, lambda x: x.nan_to_num(0, 1, -1), (arguments, keywords))
            self.__torch_dispatch__(op, types, *finite)
            return op(*arguments, **keywords)
        before = tree_map_only(torch.Tensor, torch.clone, (arguments, keywords))
        returned = op(*arguments, **keywords)
        expected = _results(op, arguments, keywords, returned)
        if all(x.layout == torch.strided and x.numel() <= _LARGEST for x in expected):
            # A backend resizes `out=` arguments before it lowers the call. What they held must not matter.
            outs = {each.name: keywords[each.name] for each in op._schema.arguments if each.is_out}
            outs = tree_map_only(torch.Tensor, lambda x: torch.full_like(x, 7), outs)
            self._compare(op, before[0], before[1] | outs, expected)
        return returned

    def _compare(self, op, arguments, keywords, expected):
        try:
            module = self.modules[op] = lowered(op, arguments, keywords)
        except Unsupported as error:
            self.unsupported[op].append(error.message)
            return
        actual = hlo.evaluate(module, EXACT, [to_array(x) for x in tensors_in((arguments, keywords))])
        difference = _difference(op, arguments, keywords, actual, expected)
        may_round = op.overloadpacket not in _NEVER_ROUND and all(x.is_floating_point() for x in expected)
        if difference and " is\n" in difference and may_round:
            try:
                precise = _in_f64(op, arguments, keywords)
            except RuntimeError:
                precise = expected
            difference = _difference(op, arguments, keywords, actual, precise, exact_types=False) and difference
        if difference:
            self.differed[op].append(f"{difference}\nfor {arguments} {keywords}")
        else:
            self.agreed[op] += 1
