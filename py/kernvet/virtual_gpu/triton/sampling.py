"""The order in which an autotuner's configs are tried, where there may not be time for all."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

# What they choose, Triton does by itself. A kernel's own parameters are far likelier to expose a bug.
_LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_USUAL_WARPS = 4


class Coverage:
    """How often each config of one kernel has been tried, and each value in one."""

    def __init__(self) -> None:
        self._counts: Counter[object] = Counter()

    def note(self, config: Any) -> None:
        self._counts.update(_features(config))

    def order(self, configs: Sequence[Any]) -> Iterator[Any]:
        """Each is the one with the most that is new, so another launch goes on where this one had to stop."""
        counts, left = self._counts.copy(), [(config, _features(config)) for config in configs]
        while left:
            best = min(range(len(left)), key=lambda at: _familiarity(left[at][1], counts))
            config, features = left.pop(best)
            counts.update(features)
            yield config


# By the `id` of a kernel.
_coverage: defaultdict[int, Coverage] = defaultdict(Coverage)


def by_preference(configs: Sequence[Any]) -> list[Any]:
    """The first of these that runs is the winner. Few warps seldom win on a GPU, and take longest to compile."""
    return sorted(configs, key=lambda each: (getattr(each, "num_ctas", 1) > 1, max(0, _USUAL_WARPS - each.num_warps)))


def coverage_of(kernel: Any) -> Coverage:
    return _coverage[id(kernel)]


def _values_of(config: Any) -> dict[str, Any]:
    options = {name: getattr(config, name, None) for name in _LAUNCH_OPTIONS}
    usual = {("num_ctas", 1), ("maxnreg", None)}
    return {**config.kwargs, **{name: value for name, value in options.items() if (name, value) not in usual}}


def name_of(config: Any) -> str:
    return " ".join(f"{name}={value}" for name, value in _values_of(config).items())


def _features(config: Any) -> list[object]:
    """The kernel's own parameters together, then the whole config, then each value."""
    values = [f"{name}={value}" for name, value in _values_of(config).items()]
    return [("own", *values[: len(config.kwargs)]), ("all", *values), *values]


def _familiarity(features: list[object], counts: Counter[object]) -> tuple[int, ...]:
    own, whole, *values = (counts[each] for each in features)
    return whole, own, sum(values)
