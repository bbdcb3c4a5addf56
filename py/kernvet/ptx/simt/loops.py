"""Tells loops that make progress from those that wait for other lanes, and from those that never end."""

from enum import Enum, auto

import numpy as np

from kernvet.ptx.cfg.flow import Block
from kernvet.ptx.simt.lanes import Lanes
from kernvet.ptx.simt.registers import numbers_in
from kernvet.values.domain import Abstract

FIRST_LOOK = 64
_LONGEST_CYCLE = 8
# Between two looks at a polling loop.
_POLLS = 4
# A polling loop that also writes may still be waiting.
_TURN_LENGTH = 64


class Progress(Enum):
    MOVING = auto()
    WAITING = auto()
    STUCK = auto()


class LoopWatch:
    """Notes a loop's state after 64, 256, 1,024... rounds, and sees whether the next few rounds repeat it."""

    def __init__(self, latch: Block) -> None:
        assert latch.latch_of is not None
        self._loop = latch.latch_of
        self._registers = self._loop.steering & latch.live
        self._look = _POLLS if self._loop.polls else FIRST_LOOK
        self._state: list[object] | None = None
        self._changes = -1
        # The count of changes when the loop was last found stuck.
        self.stuck_at = -1

    def next_round(self, rounds: int) -> int:
        """The next one that it must see."""
        return 0 if self._loop.polls or rounds >= self._look else self._look

    def round_done(self, lanes: Lanes, rounds: int, visit: object) -> Progress:
        """Lanes that enter a loop anew may pass through the same states, so `visit` must then differ."""
        since_look, changes = rounds - self._look, lanes.machine.table.changes
        if since_look == 0:
            self._state = self._observe(lanes, visit)
        elif since_look > _LONGEST_CYCLE:
            self._state, self._look = None, rounds + (_POLLS if self._loop.polls else 3 * rounds)
        elif since_look > 0 and self._state is not None and self._state == self._observe(lanes, visit):
            self._look, self.stuck_at = rounds + _POLLS, changes
            return Progress.STUCK
        is_idle, self._changes = self._changes == changes, changes
        waits = self._loop.polls and (is_idle or self._loop.relays or rounds % _TURN_LENGTH == 0)
        return Progress.WAITING if waits else Progress.MOVING

    def _observe(self, lanes: Lanes, visit: object) -> list[object] | None:
        state = [visit, lanes.index.tobytes(), lanes.machine.table.changes if self._loop.listens else 0]
        for number in numbers_in(self._registers):
            if isinstance(value := lanes[number], Abstract):
                return None
            state.append(np.broadcast_to(value, lanes.count).tobytes())
        return state
