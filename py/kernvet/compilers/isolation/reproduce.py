"""Shows a fault in XLA. It needs only jax, and the files named `small.*` that lie beside it.

python reproduce.py                                  # exit status 1 while XLA is wrong
XLA_FLAGS="$(cat avoid.txt)" python reproduce.py     # exit status 0
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import jax.extend.xla
import numpy as np
from jaxlib import _hlo, _jax, xla_client  # type: ignore[attr-defined]

HERE = Path(__file__).parent


def compile_module(text: str, stub: str, options: dict[str, Any], platform: str) -> Any:
    """An optimised module is swapped in for a stub of the same signature, once the passes have run."""

    def proto(source: str) -> Any:
        return _hlo.hlo_module_from_text(source).as_serialized_hlo_module_proto()

    backend, settings = jax.extend.backend.get_backend(platform), xla_client.CompileOptions()
    settings.env_option_overrides = list(options.items())
    stage = jax.extend.xla.PipelineStage.POST_SCHEDULER
    if stub:
        jax.extend.xla.register_hlo_module_transformation(lambda _: proto(text), name="swap", stage=stage)
    try:
        devices = xla_client.DeviceList((backend.devices()[0],))
        return backend.compile_and_load(_jax.mlir.hlo_to_stablehlo(proto(stub or text)), devices, settings)
    finally:
        if stub:
            jax.extend.xla.clear_hlo_module_transformation("swap", stage=stage)


def wrong_cells() -> list[str]:
    """A line for each of the first few."""
    about, stored = json.loads((HERE / "small.json").read_text()), np.load(HERE / "small.npz")
    inputs = [
        np.frombuffer(stored[f"in{number}"].tobytes(), jax.numpy.dtype(dtype)).reshape(shape)
        for number, (dtype, shape) in enumerate(about["inputs"])
    ]
    executable = compile_module((HERE / "small.hlo").read_text(), about["stub"], about["options"], about["platform"])
    for _ in range(about["runs"]):
        with jax.enable_x64(True):
            results = executable.execute([jax.device_put(array, jax.devices(about["platform"])[0]) for array in inputs])
            got = np.asarray(results[about["output"]])
        if "expected" not in stored:
            continue
        expected, radius = stored["expected"], stored["radius"]
        got = (np.stack([got.real, got.imag], -1) if got.dtype.kind == "c" else got).astype(expected.dtype)
        with np.errstate(all="ignore"):
            near = (radius > 0) & (np.abs(got.astype(float) - expected.astype(float)) <= radius)
        right = (got == expected) | near | np.isinf(radius) | (got != got) & (expected != expected)
        if not right.all():
            cells = (tuple(map(int, cell)) for cell in np.argwhere(~right)[:8])
            return [f"{list(cell)} is {got[cell]}, expected {expected[cell]} +- {radius[cell]:.3g}" for cell in cells]
    return []


if __name__ == "__main__":
    lines = wrong_cells()
    print("\n".join(lines) or "the result is right")
    sys.exit(1 if lines else 0)
