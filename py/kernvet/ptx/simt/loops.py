"""Tells loops that make progress from those that wait for other lanes, and from those that never end."""

from enum import Enum, auto

import numpy as np

from kernvet.ptx.cfg.flow import Loop
from kernvet.ptx.simt.lanes import Lanes
from kernvet.values.domain import Abstract

_FIRST_LOOK = 32
_LONGEST_CYCLE = 8
# A polling loop that also writes may still be waiting.
_TURN_LENGTH = 64


class Progress(Enum):
    MOVING = auto()
    WAITING = auto()
    STUCK = auto()


class LoopWatch:
    """Notes a loop's state after 32, 64, 128... rounds, and sees whether the next few rounds repeat it."""

    def __init__(self, loop: Loop, live: int) -> None:
        self._loop = loop
        self._registers = [number for number in range(live.bit_length()) if (loop.steering & live) >> number & 1]
        self._rounds = 0
        self._next_look = _FIRST_LOOK
        self._state: list[bytes] | None = None
        self._watched = np.zeros(0, np.intp)
        self._changes = -1
        # The machine's count of changes when the loop was last found stuck.
        self.stuck_at = -1

    def round_done(self, lanes: Lanes) -> Progress:
        self._rounds += 1
        since_look = self._rounds - self._next_look
        if since_look == 0:
            self._state, self._watched = self._observe(lanes), lanes.index
        elif since_look > _LONGEST_CYCLE:
            self._state = None
            self._next_look += _FIRST_LOOK if self._loop.polls else self._rounds
        elif since_look > 0 and self._state is not None and self._state == self._observe(lanes):
            self._next_look = self._rounds + _FIRST_LOOK
            self.stuck_at = lanes.machine.changes
            return Progress.STUCK
        is_idle, self._changes = self._changes == lanes.machine.changes, lanes.machine.changes
        waits = self._loop.polls and (is_idle or self._loop.relays or self._rounds % _TURN_LENGTH == 0)
        return Progress.WAITING if waits else Progress.MOVING

    def notice_departure(self, lanes: Lanes) -> None:
        """Lanes that enter a loop anew may pass through the same states without being stuck."""
        if self._state is not None and np.isin(lanes.index, self._watched).any():
            self._state = None

    def _observe(self, lanes: Lanes) -> list[bytes] | None:
        changes = lanes.machine.changes if self._loop.listens else 0
        state = [lanes.index.tobytes(), str(changes).encode()]
        for number in self._registers:
            value = lanes[number]
            if isinstance(value, Abstract):
                return None
            state.append(np.broadcast_to(value, lanes.count).tobytes())
        return state
