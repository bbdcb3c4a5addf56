"""Has `torch.compile` launch its Triton kernels through Triton, and so on the virtual GPU.

Each function here is called right after the import of the module that it changes.
"""

import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from kernvet.virtual_gpu.triton.patching import replaces, uncharged

_FOLDER = "kernvet"
_SETTINGS = {
    # The static launcher hands a cubin to the real driver.
    "use_static_cuda_launcher": False,
    # Workers would compile for a real GPU, or time their choices on one.
    "compile_threads": 1,
    "autotune_in_subproc": False,
    # A winner that is remembered would spare the next run the other configs.
    "autotune_local_cache": False,
    "autotune_remote_cache": False,
    "bundled_autotune_remote_cache": False,
    "fx_graph_remote_cache": False,
}


def configure() -> None:
    config = sys.modules["torch._inductor.config"]
    for name, value in _SETTINGS.items():
        if hasattr(config, name):
            setattr(config, name, value)
    # Generated code allocates through this, which goes straight to CUDA's allocator.
    sys.modules["torch._C"]._dynamo.guards._empty_strided_cuda = _empty_strided


def _empty_strided(size: Sequence[int], stride: Sequence[int], dtype: object) -> object:
    return sys.modules["torch"].empty_strided(size, stride, dtype=dtype, device="cuda")


def hide_from_dynamo() -> None:
    """After a graph break it would compile the device's own Python, as it does any function that gets a tensor."""
    replaces(sys.modules["torch._dynamo.convert_frame"].CatchErrorsWrapper, "__call__")(_converted)


def _converted(original: Callable[..., Any], wrapper: object, frame: Any, *more: Any, **keywords: Any) -> Any:
    if not frame.f_globals.get("__name__", "").startswith("kernvet."):
        return original(wrapper, frame, *more, **keywords)
    types = sys.modules["torch._dynamo.types"]
    return types.ConvertFrameReturn(types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP))


def separate_caches() -> None:
    """They hold choices that were made by timing, which must not pass for a real GPU's, nor those for ours."""
    folder = sys.modules["torch._inductor.runtime.cache_dir_utils"].cache_dir()
    if os.path.basename(folder) != _FOLDER:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, _FOLDER)


def replace_benchmarks() -> None:
    module = sys.modules["torch._inductor.runtime.benchmarking"]
    for kind in vars(module).values():
        if isinstance(kind, type) and issubclass(kind, module.Benchmarker):
            for name in ("benchmark_gpu", "benchmark_gpu_with_cuda_graph"):
                setattr(kind, name, _benchmark)


def _benchmark(_: object, call: Callable[[], object], **options: Any) -> float | list[float]:
    from kernvet.virtual_gpu.triton.driver import do_bench

    known = ("grad_to_none", "quantiles", "return_mode")
    return do_bench(call, **{name: options[name] for name in known if name in options})


def check_configs() -> None:
    autotuner = sys.modules["torch._inductor.runtime.triton_heuristics"].CachingAutotuner
    replaces(autotuner, "benchmark_all_configs")(_all)
    replaces(autotuner, "_precompile_config")(uncharged)


def _all(original: Callable[..., Any], tuner: Any, *args: Any, **keywords: Any) -> Any:
    """Inductor itself gives each trial a copy of what the kernel updates."""
    from kernvet.virtual_gpu.triton.tuning import Tuning

    launchers = {id(launcher.config): launcher for launcher in tuner.launchers}
    named = {**dict(zip(tuner.fn.arg_names, args, strict=False)), **keywords}
    tuning = Tuning(tuner.fn, named, lambda config: tuner.bench(launchers[id(config)], *args, **keywords) < math.inf)
    timings = dict(zip(launchers, tuning.timings([each.config for each in launchers.values()]), strict=True))
    tuner.bench = lambda launcher, *_, **__: timings[id(launcher.config)]
    try:
        return original(tuner, *args, **keywords)
    finally:
        del tuner.bench
