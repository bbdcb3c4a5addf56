"""Benchmarks launch a kernel a thousand times. A launch that changes nothing need not run again until memory does."""

from collections.abc import Iterable
from typing import NamedTuple

from kernvet.virtual_gpu.allocations import Access, Allocation, Space
from kernvet.virtual_gpu.operations import Launch

_MOST_KEPT = 256


class _Idle(NamedTuple):
    versions: list[tuple[Allocation, int]]
    accesses: list[tuple[Allocation, Access]]


class Repeats:
    def __init__(self) -> None:
        self._idle: dict[object, _Idle] = {}

    def accesses_of(self, launch: Launch, is_exact: bool) -> list[tuple[Allocation, Access]] | None:
        """Those that it made before, if it would do just the same now. `is_exact` asks for every byte that it read."""
        idle = self._idle.get(_key(launch, is_exact))
        is_same = idle and all(each.version == version and not each.freed for each, version in idle.versions)
        return idle.accesses if idle and is_same else None

    def note(
        self, launch: Launch, is_exact: bool, used: Iterable[Allocation], accesses: list[tuple[Allocation, Access]]
    ) -> None:
        """It has changed nothing. The host may write unseen to any memory but the device's own."""
        versions = [(each, each.version) for each in used]
        if all(each.space is Space.DEVICE for each, _ in versions):
            if len(self._idle) >= _MOST_KEPT:
                self._idle.clear()
            self._idle[_key(launch, is_exact)] = _Idle(versions, accesses)


def _key(launch: Launch, is_exact: bool) -> object:
    shape = launch.grid, launch.block, launch.shared_bytes, launch.is_cooperative
    return launch.module, launch.entry, shape, tuple(launch.parameters), is_exact
