"""Takes the place of the clock in Triton's autotuner, and in the classes that libraries derive from it."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from triton.runtime import Autotuner

from kernvet.frontends.triton.wrappers import layers
from kernvet.virtual_gpu.triton.driver import do_bench
from kernvet.virtual_gpu.triton.patching import replaces
from kernvet.virtual_gpu.triton.tuning import Tuning

# The autotuner asks about its configs one by one, and all are tried when it asks about the first.
_candidates: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()
_timings: WeakKeyDictionary[Any, dict[int, float]] = WeakKeyDictionary()
_choosers: list[Callable[[Any, list[Any]], list[Any]]] = []
_narrowed: set[Any] = set()


@contextmanager
def choosing(choose: Callable[[Any, list[Any]], list[Any]]) -> Iterator[None]:
    """Autotuners try only the configs that `choose` leaves, and forget the winner afterwards."""
    _choosers.append(choose)
    try:
        yield
    finally:
        _choosers.pop()
        while _narrowed:
            _narrowed.pop().cache.clear()


def install() -> None:
    replaces(Autotuner, "prune_configs")(_prune)
    replaces(Autotuner, "_bench")(_bench)
    # Timings that are kept on disk would spare the next run its checks, and mislead a real GPU.
    replaces(Autotuner, "check_disk_cache")(_without_disk)
    os.environ["FLAGGEMS_DB_URL"] = "sqlite:///:memory:"


def _without_disk(_: object, tuner: Any, key: object, configs: object, benchmark: Callable[[], None]) -> bool:
    benchmark()
    return False


def _prune(original: Callable[..., Any], tuner: Any, keywords: Any) -> Any:
    configs = original_configs = original(tuner, keywords)
    if _choosers:
        _narrowed.add(tuner)
        configs = _choosers[-1](tuner, list(configs))
    _candidates[tuner], _timings[tuner] = list(configs), {}
    # Triton would not benchmark a lone config, and so would hide that it applies a kernel more than once.
    return configs * 2 if _choosers and len(original_configs) > 1 else configs


def _bench(original: Callable[..., Any], tuner: Any, *args: Any, config: Any, **keywords: Any) -> list[float]:
    arguments, timings = tuner.nargs, _timings.setdefault(tuner, {})

    def attempt(config: Any) -> bool:
        own, tuner.do_bench = tuner.do_bench, do_bench
        try:
            return bool(original(tuner, *args, config=config, **keywords)[0] < math.inf)
        finally:
            tuner.do_bench = own

    def warm_up(config: Any) -> None:
        # A hook may yet set the blocks of the descriptors, for which Triton compiles.
        if not (config.pre_hook and any(hasattr(each, "block_shape") for each in (*args, *keywords.values()))):
            tuner.fn.run(*args, **{**keywords, **config.all_kwargs(), "warmup": True})

    if id(config) not in timings:
        candidates = _candidates.pop(tuner, [])
        # A policy of a library's own may ask about configs that it makes up.
        configs = candidates if any(each is config for each in candidates) else [config]
        tuning = Tuning(layers(tuner)[-1], {**arguments, **keywords}, attempt, warm_up)
        timings |= zip(map(id, configs), tuning.timings(configs), strict=True)
        tuning.await_real_launch(lambda: tuner.nargs is arguments)
    return [timings[id(config)] if _choosers else timings.pop(id(config))] * 3
