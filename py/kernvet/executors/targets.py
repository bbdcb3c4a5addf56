"""What sets one executor apart from another, and which of them is in force."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from kernvet.executors.xla_variants import REPEATED, Options
from kernvet.frontends.jax import platforms
from kernvet.frontends.jax import worker as jax_worker

# Tells a worker which of the targets below it serves.
TARGET_VARIABLE = "KERNVET_TARGET"


@dataclass(frozen=True)
class Target:
    name: str
    # The executor that it is, or stands in for: x86, gpu or tpu.
    device: str
    compiler: str
    environment: Mapping[str, str] = field(default_factory=dict)
    # XLA's debug options for every compilation, and the flags to try on top of them.
    options: Options = ()
    variants: tuple[str, ...] = ()
    # With no device, a run interprets what the compiler made: its optimised HLO, and with `runs_ptx` its kernels.
    is_absent: bool = False
    runs_ptx: bool = False

    def call(self, function: str, *args: object, seconds: float) -> Any:
        """Calls `"module:function"` in the worker in which XLA compiles for this target."""
        if self.device == "x86":
            return jax_worker.run(function, *args, seconds=seconds)
        entry = "kernvet.executors.devices.offline:call"
        function, args = (entry, (function, args)) if self.is_absent and self.device == "tpu" else (function, args)
        return jax_worker.run(function, *args, seconds=seconds, environment=self.worker_environment)

    @property
    def worker_environment(self) -> dict[str, str]:
        return {**self.environment, TARGET_VARIABLE: self.device + ("_compiler" if self.is_absent else "")}


X86 = Target("x86", "x86", "XLA:CPU")
GPU = Target(
    "gpu",
    "gpu",
    "XLA:GPU",
    {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    # The autotuner compares its candidates with each other, and by default only logs a difference.
    options=(("xla_gpu_crash_on_verification_failures", True),),
    variants=(
        "--xla_gpu_autotune_level=0",
        "--xla_gpu_enable_triton_gemm=false",
        "--xla_gpu_cublas_fallback=false",
        "--xla_gpu_deterministic_ops=true",
        "no_simplifier",
        REPEATED,
    ),
)
TPU = Target("tpu", "tpu", "XLA:TPU", {"JAX_PLATFORMS": "tpu"}, variants=("no_simplifier", REPEATED))

GPU_COMPILER = Target(
    "gpu_compiler",
    "gpu",
    GPU.compiler,
    {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "CUDA_VISIBLE_DEVICES": ""},
    options=(("xla_gpu_autotune_level", 0),),
    is_absent=True,
)
GPU_KERNELS = replace(GPU_COMPILER, name="gpu_kernels", runs_ptx=True)
TPU_COMPILER = Target(
    "tpu_compiler",
    "tpu",
    TPU.compiler,
    # Told all this, libtpu has nothing to ask of a cloud's metadata server.
    {
        "TPU_SKIP_MDS_QUERY": "1",
        "TPU_ACCELERATOR_TYPE": "v5litepod-4",
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_LOG_DIR": "disabled",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
        # A process with threads cannot leave the network.
        "OPENBLAS_NUM_THREADS": "1",
    },
    is_absent=True,
)

BY_NAME = {target.name: target for target in (X86, GPU, TPU, GPU_COMPILER, GPU_KERNELS, TPU_COMPILER)}

_current = ContextVar("target", default=X86)


def current() -> Target:
    return _current.get()


@contextlib.contextmanager
def in_force(target: Target) -> Iterator[None]:
    token = _current.set(target)
    try:
        with platforms.of_executor(target.device):
            yield
    finally:
        _current.reset(token)
