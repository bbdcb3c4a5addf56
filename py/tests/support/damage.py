"""Seeded damage to a valid file: by words and lines for text, by values for JSON, and by bytes for the rest."""

import json
import re

_WORD = re.compile(rb"[A-Za-z_]+|[0-9]+|\s+|.", re.DOTALL)
_NUMBERS = (0, 1, 2, 3, 7, 33, 64, 255, 65_536, 2**31 - 1, 2**31, 2**32, 2**40, 2**63 - 1, 2**63, 2**64 - 1)
_WORDS = (
    *(str(number).encode() for number in (*_NUMBERS, -1, 2**64, 10**400)),
    *(b"9" * 5000, b"1e999", b"nan", b"inf", b"0.5", b"-", b"...", b"/*", b"*/", b"//", b"\\", b"\\\n", b"\n", b"\r"),
    *(bytes([mark]) for mark in b"\0\x1b\xff\"'(){}[]<>,;:=#%~*. "),
    *(letter.encode() for letter in "²٣é\u2028\ufeff"),
)
_VALUES = (None, True, "", "\ud800", "\0", "x" * 300, "..", -1, 0.5, 1e308, float("nan"), float("inf"), *_NUMBERS)
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}", b"<": b">"}


def damaged(data, seeds, rng):
    for _ in range(rng.choice((1, 1, 1, 2, 3, 6))):
        if data[:1] == b"{" and rng.random() < 0.8:
            data = _json(data, rng) or _words(data, seeds, rng)
        elif data.count(0) > len(data) // 20 or rng.random() < 0.05:
            data = _bytes(data, rng)
        else:
            data = (_lines if rng.random() < 0.25 else _words)(data, seeds, rng)
    return data


def pumped(data, rng, length):
    """A few words repeated to fill `length` bytes, which shows up deep recursion and patterns that backtrack."""
    words = _WORD.findall(data) or [b" "]
    start = rng.randrange(len(words))
    piece = b"".join(words[start : start + rng.choice((1, 1, 2, 2, 3, 4, 6, 10, 30))])
    piece = rng.choice(_WORDS) + rng.choice((b"", b" ")) if rng.random() < 0.15 else piece
    times = max(1, length // len(piece) // rng.choice((1, 1, 1, 30)))
    closers = b"".join(_CLOSERS.get(word, b"") for word in reversed(_WORD.findall(piece))) * rng.randrange(2)
    rest = b"".join(words[start:]) if rng.random() < 0.7 else b""
    return b"".join(words[:start]) + piece * times + closers * times + rest


def _words(data, seeds, rng):
    words, others = _WORD.findall(data) or [b""], _WORD.findall(rng.choice((data, rng.choice(seeds)))) or [b""]
    at, start = rng.randrange(len(words)), rng.randrange(len(others))
    choice = rng.random()
    if choice < 0.5:  # Like for like, which gets past the syntax.
        is_alike = rng.choice((bytes.isdigit, bytes.isalpha))
        at = next((place for place in range(at, len(words)) if is_alike(words[place])), at)
        odd = _WORDS[:20] if is_alike is bytes.isdigit else ()
        words[at] = rng.choice([*odd, *dict.fromkeys(filter(is_alike, others))] or _WORDS)
    elif choice < 0.7:
        words[at : at + rng.randrange(2)] = [rng.choice(_WORDS)]
    elif choice < 0.95:
        words[at : at + rng.randrange(6)] = others[start : start + rng.randrange(6)]
    else:
        del words[at:]
    return b"".join(words)


def _lines(data, seeds, rng):
    lines, others = data.split(b"\n"), rng.choice((data, rng.choice(seeds))).split(b"\n")
    at, start = rng.randrange(len(lines)), rng.randrange(len(others))
    lines[at : at + rng.randrange(3)] = others[start : start + rng.randrange(3)]
    return b"\n".join(lines)


def _bytes(data, rng):
    at, width = rng.randrange(len(data) + 1), rng.choice((1, 2, 4, 8))
    if rng.random() < 0.1:
        return data[:at]
    at -= at % width
    number = rng.choice((rng.choice(_NUMBERS), rng.randrange(len(data) + 2), rng.getrandbits(64)))
    return data[:at] + number.to_bytes(8, "little")[:width] + data[at + width :]


def _json(data, rng):
    try:
        places = list(_places(tree := json.loads(data)))
        (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
        if rng.random() < 0.15:
            del holder[key]
        elif isinstance(holder[key], str) and rng.random() < 0.6:
            text = holder[key].encode(errors="replace")
            holder[key] = _words(text, [str(other[other_key]).encode(errors="replace")], rng).decode(errors="replace")
        else:
            holder[key] = rng.choice((json.loads(json.dumps(other[other_key])), [], {}, *rng.sample(_VALUES, 5)))
        return json.dumps(tree).encode()
    except (ValueError, IndexError, RecursionError):
        return None


def _places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(tree[key])
