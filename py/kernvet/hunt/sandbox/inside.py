"""The confined side of a Sandbox: answers one line of JSON with another, until its input closes."""

import gc
import json
import os
import resource
import sys
from typing import Any

from kernvet.support.lookup import function_named

_LARGEST_FILE = 2 << 30
_LONGEST_ERROR = 1000


def serve(memory: int) -> None:
    for limit, most in (
        (resource.RLIMIT_DATA, memory),
        (resource.RLIMIT_FSIZE, _LARGEST_FILE),
        (resource.RLIMIT_CORE, 0),
    ):
        present = resource.getrlimit(limit)[1]
        most = most if present == resource.RLIM_INFINITY else min(most, present)
        resource.setrlimit(limit, (most, most))
    gc.set_threshold(20_000)
    # What is run here may print, or read.
    with os.fdopen(os.dup(0)) as requests, os.fdopen(os.dup(1), "w") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for line in requests:
            print(_answer(*json.loads(line)), file=replies, flush=True)


def _answer(function: str, arguments: list[Any]) -> str:
    try:
        return json.dumps({"result": function_named(function)(*arguments)})
    except MemoryError:
        return json.dumps({"error": "it ran out of memory"})
    except (Exception, SystemExit) as error:
        is_ours = type(error).__module__.startswith("kernvet.")
        return json.dumps({"error": (str(error) if is_ours else f"{type(error).__name__}: {error}")[:_LONGEST_ERROR]})


if __name__ == "__main__":
    serve(int(sys.argv[1]))
