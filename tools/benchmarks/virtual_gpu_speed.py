"""Times Liger-Kernel's operators on the virtual GPU and under Triton's interpreter, and a tiny launch.

Give it a checkout of linkedin/Liger-Kernel. Each side runs in a process of its own, forward and backward, in f32, and
the best of several calls after the first counts.
"""

import argparse
import contextlib
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime.errors import InterpreterError

_SHAPES = ((32, 512), (512, 2048))
_LAUNCHES = 500


@triton.jit  # type: ignore[untyped-decorator]
def _add(x, y, out, n):  # type: ignore[no-untyped-def]
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def _operators(device: str, rows: int, width: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    from liger_kernel.transformers import functional as liger

    x, other = (torch.randn(rows, width, device=device, requires_grad=True) for _ in range(2))
    weight, bias = (torch.randn(width, device=device, requires_grad=True) for _ in range(2))
    labels, target = torch.randint(width, (rows,), device=device), other.detach().softmax(1)
    q, k = (each.view(1, rows, -1, 64).transpose(1, 2) for each in (x, other))
    angles = torch.randn(1, rows, 64, device=device)
    yield "rms_norm", lambda: liger.liger_rms_norm(x, weight, 1e-6, in_place=False)
    yield "layer_norm", lambda: liger.liger_layer_norm(x, weight, bias, 1e-6)
    yield "softmax", lambda: liger.liger_softmax(x)
    yield "swiglu", lambda: liger.liger_swiglu(x.clone(), other.clone())
    yield "rope", lambda: liger.liger_rope(q.clone(), k.clone(), angles, angles)[0]
    yield "cross_entropy", lambda: liger.liger_cross_entropy(x.clone(), labels)
    yield "kl_div", lambda: liger.liger_kl_div(x, target, reduction="batchmean")


def _best(call: Callable[[], object], repeats: int) -> float:
    call()
    times = []
    for _ in range(repeats):
        started = time.process_time()
        call()
        times.append(time.process_time() - started)
    return min(times)


def _measure(device: str) -> dict[str, float]:
    seconds = {}
    for rows, width in _SHAPES:
        for name, forward in _operators(device, rows, width):

            def step(forward: Callable[[], Any] = forward) -> None:
                result = forward()
                result.backward(torch.ones_like(result))

            # The interpreter cannot run every kernel.
            with contextlib.suppress(InterpreterError):
                seconds[f"{name} {rows}x{width}"] = _best(step, 5 if device == "cuda" or rows < 100 else 1)
    x, y, out = (torch.ones(100, device=device) for _ in range(3))
    seconds["launch"] = _best(lambda: [_add[(1,)](x, y, out, 100) for _ in range(_LAUNCHES)], 3) / _LAUNCHES
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("liger", type=Path)
    parser.add_argument("--on", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.on:
        sys.path.append(str(options.liger / "src"))
        torch.set_num_threads(1)
        print(json.dumps(_measure(options.on)))
        return
    own = [sys.executable, __file__, str(options.liger), "--on"]
    ours = json.loads(subprocess.check_output([sys.executable, "-m", "kernvet", "exec", "--", *own, "cuda"]))
    theirs = json.loads(subprocess.check_output([*own, "cpu"], env={**os.environ, "TRITON_INTERPRET": "1"}))
    print(f"{'':24}{'kernvet, ms':>12}{'interpreter, ms':>17}{'ratio':>8}")
    for name, seconds in ours.items():
        other = f"{1e3 * theirs[name]:17.2f}{theirs[name] / seconds:8.1f}" if name in theirs else f"{'fails':>17}"
        print(f"{name:24}{1e3 * seconds:12.2f}{other}")
    ratios = [seconds / ours[name] for name, seconds in theirs.items() if name != "launch"]
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"operators: {min(ratios):.1f} times as fast at least, and {mean:.1f} on average")


if __name__ == "__main__":
    main()
