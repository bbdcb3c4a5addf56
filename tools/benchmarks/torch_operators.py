"""Times `fuzz` and `equiv` on Liger-Kernel's operators: as a `torch_kernel`, and as a declaration of the one launch.

Give it a checkout of linkedin/Liger-Kernel. Each check runs twice, so that the second finds its compiles cached. The
figures are that run's CPU-seconds, in this process and its workers.
"""

import argparse
import contextlib
import importlib
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from torch.nn import functional

import kernvet
from kernvet.spec.kernel import Kernel

_SHAPES = ((4, 100), (32, 1000))
_MATRIX, _ROW, _EPSILON = "f32[rows, d]", "f32[d]", 1e-6


class Operator(NamedTuple):
    name: str
    inputs: dict[str, str]
    scalars: tuple[float, ...]
    in_torch: Callable[..., Any]
    # For the declaration by hand.
    entry: str
    args: str
    constants: dict[str, Any]
    in_jax: Callable[..., Any]


def _strided(*names: str) -> str:
    roles = {"y": f"out {_MATRIX}", "x": f"in {_MATRIX}", "w": f"in {_ROW}", "b": f"in {_ROW}"}
    strides = {"y": "d", "x": "d"}
    return "; ".join(
        f"{name}: {roles.get(name, 'scratch f32[rows]')}; {name}_step: s32 = {strides.get(name, 1)}" for name in names
    )


_GATED = f"a: in {_MATRIX}; b: in {_MATRIX}; y: out {_MATRIX}; step: s32 = d"
_OPERATORS = (
    Operator(
        "rms_norm",
        {"x": _MATRIX, "w": _ROW},
        (_EPSILON,),
        lambda x, w, *_: functional.rms_norm(x, w.shape, w, _EPSILON),
        "_rms_norm_forward_kernel",
        f"{_strided('y', 'x', 'w', 'r')}; n: s32 = d; eps: f32 = {_EPSILON}; offset: f32 = 0",
        {"casting_mode": 0, "elementwise_affine": True},
        lambda x, w: x * jax.lax.rsqrt((x * x).mean(1, keepdims=True) + _EPSILON) * w,
    ),
    Operator(
        "layer_norm",
        {"x": _MATRIX, "w": _ROW, "b": _ROW},
        (_EPSILON,),
        lambda x, w, b, *_: functional.layer_norm(x, w.shape, w, b, _EPSILON),
        "_layer_norm_forward_kernel",
        f"{_strided('y', 'x', 'w', 'b', 'm', 'r')}; n: s32 = d; eps: f32 = {_EPSILON}",
        {},
        lambda x, w, b: (x - x.mean(1, keepdims=True)) * jax.lax.rsqrt(x.var(1, keepdims=True) + _EPSILON) * w + b,
    ),
    Operator(
        "softmax",
        {"x": _MATRIX},
        (),
        lambda x: x.softmax(1),
        "_softmax_single_block_forward_kernel",
        f"{_strided('y', 'x')}; n: s32 = d",
        {},
        lambda x: jax.nn.softmax(x),
    ),
    Operator(
        "swiglu",
        {"a": _MATRIX, "b": _MATRIX},
        (),
        lambda a, b: functional.silu(a) * b,
        "_swiglu_forward_kernel",
        f"{_GATED}; gate: f32 = 1",
        {"n_cols": "d"},
        lambda a, b: jax.nn.silu(a) * b,
    ),
    Operator(
        "geglu",
        {"a": _MATRIX, "b": _MATRIX},
        (),
        lambda a, b: functional.gelu(a, approximate="tanh") * b,
        "_geglu_tanh_forward_kernel",
        _GATED,
        {"n_cols": "d"},
        lambda a, b: jax.nn.gelu(a) * b,
    ),
    Operator(
        "relu_squared",
        {"x": _MATRIX},
        (),
        lambda x: x.relu().square(),
        "_relu_squared_forward_kernel",
        _strided("y", "x"),
        {"n_cols": "d"},
        lambda x: jnp.maximum(x, 0) ** 2,
    ),
)


def _kernels(operator: Operator, checkout: Path, sizes: dict[str, int]) -> tuple[Kernel, Kernel, Kernel]:
    """By hand, as a function, and as a function with its gradients."""
    name, scalars = operator.name, operator.scalars

    def call(*tensors: Any) -> Any:
        liger = importlib.import_module("liger_kernel.transformers.functional")
        # The gated ones overwrite their inputs with the gradients.
        given = [each.clone() for each in tensors] if name.endswith("glu") else tensors
        return getattr(liger, f"liger_{name}")(*given, *scalars)

    by_hand = kernvet.triton_kernel(
        checkout / f"src/liger_kernel/ops/{name}.py",
        operator.entry,
        operator.args.split("; "),
        grid="rows",
        constants={"BLOCK_SIZE": 1 << (sizes["d"] - 1).bit_length(), **operator.constants},
        imports=[checkout / "src"],
        sizes=sizes,
        reference=operator.in_jax,
    )
    args = [*(f"{name}: in {kind}" for name, kind in operator.inputs.items()), f"y: out {_MATRIX}"]
    forward, both = (
        kernvet.torch_kernel(call, args=args, sizes=sizes, grad=grad, reference=operator.in_torch)
        for grad in ([], list(operator.inputs))
    )
    return by_hand, forward, both


def _cpu_seconds(process: int) -> float:
    """With its descendants, ended or not."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        ticks = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = " ".join(each.read_text() for each in Path(f"/proc/{process}/task").glob("*/children")).split()
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(_cpu_seconds(int(each)) for each in children)
    return 0.0


def _timed(kernel: Kernel) -> tuple[float, str]:
    for _ in range(2):
        started = _cpu_seconds(os.getpid())
        verdicts = kernvet.fuzz(kernel).verdict, kernvet.equiv(kernel).verdict
    return _cpu_seconds(os.getpid()) - started, "/".join(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liger", type=Path)
    checkout = parser.parse_args().liger.absolute()
    sys.path.append(str(checkout / "src"))
    os.environ["KERNVET_CORES"] = "1"
    print(f"{'':24}{'by hand':>22}{'torch_kernel':>22}{'with gradients':>22}")
    for rows, width in _SHAPES:
        seconds = []
        for operator in _OPERATORS:
            results = list(map(_timed, _kernels(operator, checkout, {"rows": rows, "d": width})))
            seconds.append([each for each, _ in results])
            cells = (f"{verdicts:>16}{each:6.1f}" for each, verdicts in results)
            print(f"{f'{operator.name} {rows}x{width}':24}{''.join(cells)}", flush=True)
        medians = (f"{statistics.median(column):22.1f}" for column in zip(*seconds, strict=True))
        ratio = statistics.median(forward / by_hand for by_hand, forward, _ in seconds)
        print(f"{'median':24}{''.join(medians)}   torch_kernel takes {ratio:.1f} times as long as by hand")


if __name__ == "__main__":
    main()
