"""Ranges of sizes, and the order in which their values are worth trying."""

import bisect
import itertools
import random
import re
from collections.abc import Iterator

from kernvet.spec.evaluate import integer
from kernvet.spec.expressions import parse
from kernvet.support.errors import InputError

_RANGE = re.compile(r"(.*?)\.\.(.*?)(?:\bstep\b(.*))?", re.DOTALL)
_VECTORS, _WARPS, _TILES = (2, 4, 8), (32,), (16, 64, 128, 256, 512, 1024)
_LARGEST = 1 << 62


def parse_range(text: str) -> range:
    """`1..4096` or `4..4096 step 4`, both ends included."""
    match = _RANGE.fullmatch(text)
    if match is None:
        raise InputError("not a range", remedy='Write "1..4096" or "4..4096 step 4".')
    first, last = (integer(parse(end), {}, "an end of a range") for end in match.group(1, 2))
    return checked(range(first, last + 1, integer(parse(match[3] or "1"), {}, "the step", least=1)))


def checked(values: range) -> range:
    if not values:
        raise InputError("the range is empty", remedy='Put the smaller end first, as in "1..4096".')
    if max(abs(values.start), abs(values.stop)) >= _LARGEST:
        raise InputError("the range is too large", remedy="Keep its ends below 2**62.")
    return values if values.step > 0 else values[::-1]


def format_range(values: range) -> str:
    return f"{values[0]}..{values[-1]}" + (f" step {values.step}" if values.step != 1 else "")


def telling_values(values: range, rng: random.Random) -> Iterator[int]:
    """Without end: the two ends, then values on and beside the edges of warps, tiles and vectors, and some others."""
    seen: set[int] = set()
    repeats = 0
    for wanted in _wanted(values, rng):
        value = values[min(bisect.bisect_left(values, wanted), len(values) - 1)]
        if value in seen and repeats < 50:
            repeats += 1
            continue
        repeats = 0
        seen.add(value)
        yield value


def _wanted(values: range, rng: random.Random) -> Iterator[int]:
    first, last = values[0], values[-1]
    yield first
    yield last
    # Only `random()` gives the same numbers in every version of Python.
    warp = _multiple(_WARPS, first, min(last, first + 64), rng)
    yield from (warp + values.step, warp - values.step)
    for units, beside in itertools.cycle(
        [(_TILES, 0), (_TILES, 1), (_VECTORS, -1), ((1,), 0), (_TILES, -1), (_WARPS, 0), (_VECTORS, 1), (_VECTORS, 0)]
    ):
        yield _multiple(units, first, last, rng) + beside * values.step


def _multiple(units: tuple[int, ...], first: int, last: int, rng: random.Random) -> int:
    """A multiple of one of `units` inside the range, more likely a small one, since those are cheap to check."""
    fitting = [unit for unit in units if last // unit * unit >= max(first, 1)]
    if not fitting:
        return first + int(rng.random() * (last - first + 1))
    unit = fitting[int(rng.random() * len(fitting))]
    least, most = -(-max(first, 1) // unit), last // unit
    return unit * (least - 1 + int((most - least + 2) ** rng.random()))
