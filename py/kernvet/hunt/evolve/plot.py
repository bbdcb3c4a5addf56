"""A run's progress as a picture: each candidate's reward, and the best so far."""

import itertools
from html import escape

from kernvet.spec.proto.hunt_pb2 import Evolution
from kernvet.support.text import printable

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 360, 80, 620, 50, 280
_REJECTED_AT = _BOTTOM + 22
_TICKS = 4


def svg(run: Evolution) -> str:
    judged = [each for each in run.candidates if each.is_judged]
    rewards = {number: each.reward for number, each in enumerate(judged) if not each.rejection}
    low, high = min(rewards.values()), max(rewards.values())
    margin, last = (high - low) / 10 or 1e-4, max(1, len(judged) - 1)
    low, high = low - margin, high + margin

    def x(number: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * number / last, 1)

    def y(reward: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (reward - low) / (high - low), 1)

    parts = [
        _label(_LEFT, 26, f"{run.subject}: each candidate's reward on the profiled workloads, and the best so far")
    ]
    for reward in (low + (high - low) * tick / _TICKS for tick in range(_TICKS + 1)):
        parts += [f'<path d="M{_LEFT} {y(reward)}H{_RIGHT}" stroke="#ddd"/>']
        parts += [_label(_LEFT - 10, y(reward) + 4, f"{reward:+.3%}", "end")]
    parts += [_label(x(number), _HEIGHT - 34, str(number), "middle") for number in range(0, last + 1, -(-last // 10))]
    parts += [
        _label(_LEFT - 10, _REJECTED_AT + 4, "rejected", "end"),
        _label(x(last / 2), _HEIGHT - 12, "candidate", "middle"),
    ]
    steps = zip(rewards, itertools.accumulate(rewards.values(), max), strict=True)
    line = "".join(f"H{x(number)}V{y(best)}" for number, best in steps)
    parts.append(f'<path d="M{_LEFT} {y(rewards[0])}{line}H{_RIGHT}" fill="none" stroke="#1f6feb" stroke-width="2"/>')
    for number, each in enumerate(judged):
        height, colour = (_REJECTED_AT, "#c62828") if each.rejection else (y(each.reward), "#1f6feb")
        title = escape(printable(each.rejection or f"{each.reward:+.3%}"))
        parts.append(f'<circle cx="{x(number)}" cy="{height}" r="4" fill="{colour}"><title>{title}</title></circle>')
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12"'
    )
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def _label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(printable(text))}</text>'
