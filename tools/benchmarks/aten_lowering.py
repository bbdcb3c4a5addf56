"""Runs PyTorch's OpInfo samples forward and backward, and compares each ATen call with its lowering to HLO.

OpInfo needs the package `expecttest`.
"""

import argparse
import contextlib
import itertools
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

sys.path.append(str(Path(__file__).parents[2] / "py" / "tests"))

from support.aten_comparison import Comparison, tensors_in  # noqa: E402

_EXTREMES = (float("nan"), float("inf"), float("-inf"), 0.0, -0.0, 1.0)
# Extremes would unsort their boundaries, or crash CPU kernels that compute addresses from values.
_FINITE_ONLY = re.compile("bucketize|searchsorted|grid_sample|fractional_max_pool|max_unpool|ctc_loss")


def _with_extremes(x: torch.Tensor) -> torch.Tensor:
    """Whole numbers, which tie, and a few that are special."""
    if not x.is_floating_point() or x.layout != torch.strided:
        return x
    special = torch.tensor(_EXTREMES, dtype=x.dtype)[torch.randint(len(_EXTREMES), x.shape)]
    return torch.where(torch.rand(x.shape) < 0.15, special, x.detach().round()).requires_grad_(x.requires_grad)


def _samples(info: Any, dtype: torch.dtype, options: argparse.Namespace) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    grad = info.supports_autograd and dtype.is_floating_point and dtype in info.supported_backward_dtypes("cpu")
    samples = list(itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=grad), 500))
    for sample in samples[:: -(-len(samples) // options.samples) or 1]:
        arguments = [sample.input, *sample.args]
        yield tree_map_only(torch.Tensor, _with_extremes, arguments) if options.extremes else arguments, sample.kwargs


def _run(info: Any, arguments: list[Any], keywords: dict[str, Any], comparison: Comparison) -> None:
    try:
        plain = info.op(*arguments, **keywords)
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return  # PyTorch refuses some extremes, and a few entries need a GPU.
    grads = [torch.randn(x.shape, dtype=x.dtype) for x in tensors_in(plain) if x.requires_grad]
    with comparison:
        outputs = [x for x in tensors_in(info.op(*arguments, **keywords)) if x.requires_grad]
        with contextlib.suppress(RuntimeError):
            torch.autograd.backward(outputs, grads)
    # Only some samples suit the other variants.
    arguments, plain = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (arguments, plain))
    with comparison, torch.no_grad():
        if info.supports_out:
            with contextlib.suppress(RuntimeError, TypeError):
                info.op(*arguments, **keywords, out=plain)
        if info.inplace_variant:
            with contextlib.suppress(RuntimeError, TypeError):
                info.inplace_variant(*arguments, **keywords)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names of OpInfo entries")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16", "int64"])
    parser.add_argument("--samples", type=int, default=20, help="at most, for each entry and type")
    parser.add_argument("--extremes", action="store_true", help="put ties, NaN and infinities into the samples")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    comparison = Comparison()
    for info, dtype in itertools.product(op_db, (getattr(torch, name) for name in options.dtypes)):
        if options.extremes and _FINITE_ONLY.search(info.name):
            continue
        if re.search(options.pattern, info.name) and dtype in info.supported_dtypes("cpu"):
            torch.manual_seed(0)
            for arguments, keywords in _samples(info, dtype, options):
                _run(info, arguments, keywords, comparison)
    agreed, unsupported, differed = comparison.agreed, comparison.unsupported, comparison.differed
    for op in sorted(unsupported, key=str):
        print(f"unsupported in {len(unsupported[op])} calls, agreed in {agreed.get(op, 0)}: {unsupported[op][0]}")
    for op in sorted(differed, key=str):
        print(f"{op} DIFFERS in {len(differed[op])} calls: {min(differed[op], key=len)[:1000]}")
    print(
        f"operators: {len(agreed.keys() - differed.keys())} agree "
        f"({len(agreed.keys() & unsupported.keys())} with some calls unsupported), {len(differed)} differ, "
        f"{len(unsupported.keys() - agreed.keys() - differed.keys())} unsupported\n"
        f"calls: {sum(agreed.values())} agree, {sum(map(len, differed.values()))} differ, "
        f"{sum(map(len, unsupported.values()))} unsupported"
    )
    return int(bool(differed))


if __name__ == "__main__":
    raise SystemExit(main())
