"""Protobuf messages as versioned JSON."""

import json
import re
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from kernvet.support.errors import InputError
from kernvet.support.text import abridged

M = TypeVar("M", bound=Message)
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def check_version(found: object, newest: int, place: str) -> None:
    if isinstance(found, int) and found > newest:
        message = f"written by a newer kernvet: its format is version {found}, and this one reads up to {newest}"
        raise InputError(message, place, "Upgrade kernvet.")


def parse_object(text: str, what: str, place: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
        if _ESCAPED_SURROGATE.search(text):
            json.dumps(fields, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", f"{place}:{error.lineno}") from None
    except UnicodeError:
        raise InputError("the JSON holds half of a surrogate pair", place) from None
    except (RecursionError, ValueError, MemoryError):
        raise InputError("the JSON is nested too deeply, or holds too long a number or list", place) from None
    if not isinstance(fields, dict):
        raise InputError(f"not a {what}: expected a JSON object", place)
    return fields


def parse_json(text: str, message: M, newest: int, place: str) -> M:
    """Fills `message`. The version is read first, since a newer file may have fields that ours lacks."""
    what = message.DESCRIPTOR.name
    fields = parse_object(text, what, place)
    check_version(fields.get("format_version", fields.get("formatVersion")), newest, place)
    try:
        json_format.ParseDict(fields, message)
    except (json_format.Error, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"not a {what}: {abridged(str(error).splitlines()[0], 200)}", place) from None
    return message
