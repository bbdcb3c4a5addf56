"""The forms that replies must take: JSON, under a schema that a server can hold its model to."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

Schema: TypeAlias = dict[str, Any]

_MOST_PLACES_TRIED = 100
# llama.cpp refuses to count much further.
_LONGEST_STRING = 1500


class ReplyFormat(NamedTuple):
    # Ends the prompt, since most servers do not show the schema to the model, and some ignore it.
    instructions: str
    # From the most tokens that the reply may have. Its limits make a model that rambles come to an end in time.
    schema: Callable[[int], Schema]


def record(**fields: Schema) -> Schema:
    """Strict servers want every field required, and no other allowed."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def list_of(item: Schema, most: int, fewest: int = 1) -> Schema:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": max(most, fewest)}


def string(longest: int) -> Schema:
    return {"type": "string", "maxLength": min(longest, _LONGEST_STRING)}


def one_of(choices: list[str]) -> Schema:
    return {"type": "string", "enum": choices}


def values_in(reply: str) -> Iterator[Any]:
    """Each JSON object, or list of objects, among a reply's words."""
    for match in itertools.islice(re.finditer(r'(\[\s*)?\{\s*"', reply), _MOST_PLACES_TRIED):
        try:
            found = json.JSONDecoder(strict=False).raw_decode(reply, match.start())[0]
            json.dumps(found, ensure_ascii=False).encode()  # Half a surrogate pair could not be stored.
        except (ValueError, RecursionError):
            continue
        yield found


def records_in(reply: str, field: str) -> list[dict[str, Any]]:
    """The objects in the first list of that name."""
    lists = (found.get(field) for found in values_in(reply) if isinstance(found, dict))
    return [each for each in next((each for each in lists if isinstance(each, list)), []) if isinstance(each, dict)]
