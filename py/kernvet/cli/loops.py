"""What `kernvet hunt` and `kernvet evolve` share: the flags for models and the sandbox, the folder, and progress."""

import argparse
import contextlib
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from kernvet.api.checks import settings_for
from kernvet.cli.exits import Status, cut_off_after
from kernvet.cli.progress import progress_line
from kernvet.hunt import state
from kernvet.hunt.models import Endpoint
from kernvet.support import budget
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.text import suggest

_KEY_VARIABLE = "KERNVET_API_KEY"
_show: ContextVar[Callable[[str], None]] = ContextVar("show")

Number = TypeVar("Number", int, float)


def at_least(least: Number) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"expected {least} or more, not {text}")
        return value

    return number


def add_loop_flags(parser: argparse.ArgumentParser, roles: Sequence[str], seconds: float) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print the report as JSON")
    add("--out", metavar="DIR", help="where the run is kept; name it again to resume (default: a new temporary folder)")
    add("--seed", type=int, default=0, metavar="N", help="chooses what is tried (default 0)")
    add("--seconds", type=float, default=seconds, metavar="N", help="the time limit (default %(default).0f)")
    add = parser.add_argument_group("models", "Nothing leaves this machine unless you name an endpoint.").add_argument
    add("--endpoint", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    per_role = f"; ROLE=NAME sets the model of one role: {', '.join(roles)}" if len(roles) > 1 else ""
    add("--model", action="append", default=[], metavar="NAME", help=f"the model to ask{per_role}")
    add("--key-variable", metavar="NAME", help=f"the environment variable with the key (default {_KEY_VARIABLE})")
    for name, least, purpose in (
        ("tokens", 1, "the budget of the whole run, resumed parts included"),
        ("reply_tokens", 1, "the longest reply"),
        ("requests_per_minute", 0.001, "the rate limit"),
    ):
        flag, default = f"--{name.replace('_', '-')}", getattr(Endpoint, name)
        add(flag, type=at_least(least), default=default, metavar="N", help=f"{purpose} (default {default})")
    add("--memory", type=at_least(0.01), default=4.0, metavar="GB", help="the sandbox's limit (default 4)")
    add("--allow-unsandboxed", action="store_true", help="run a model's code even where no sandbox can be made")


def endpoint_from(options: argparse.Namespace, roles: Sequence[str]) -> Endpoint | None:
    if not options.endpoint:
        if options.model:
            raise InputError("--model needs --endpoint", remedy="There is no default host. Name your server's address.")
        return None
    if not options.model:
        raise InputError("--endpoint needs --model", remedy="Name the model as the server knows it.")
    models: dict[str, str] = {}
    for text in sorted(options.model, key=lambda text: "=" in text):
        role, _, name = text.rpartition("=")
        if (role and role not in roles) or not name:
            raise InputError(f"expected NAME or ROLE=NAME, not `{text}`", "--model", suggest(role, roles))
        models |= dict.fromkeys([role] if role else roles, name)
    if options.key_variable and options.key_variable not in os.environ:
        # Not quoted, since it may be the key itself.
        raise InputError("no such variable is set", "--key-variable", "Give the name of a variable, not the key.")
    # Removed, so that no compiler or user's program that we start inherits it.
    key = os.environ.pop(options.key_variable or _KEY_VARIABLE, "").strip()
    return Endpoint(options.endpoint, models, key, options.tokens, options.reply_tokens, options.requests_per_minute)


def status_of(verdict: str) -> Status:
    return {"failed": Status.FAILED, "passed": Status.OK}.get(verdict, Status.UNDECIDED)


def memory_of(options: argparse.Namespace) -> int:
    return min(int(options.memory * (1 << 30)), 1 << 60)


@contextlib.contextmanager
def session(options: argparse.Namespace) -> Iterator[tuple[Path, Deadline]]:
    """The run's folder and deadline. Standard output is kept for the report."""
    deadline = settings_for("x86", options.seed, options.seconds, None).deadline
    folder = Path(options.out or tempfile.mkdtemp(prefix=f"kernvet-{options.command}-")).resolve()
    with (
        state.sole_use_of(folder),
        cut_off_after(options.seconds + budget.LOOP_GRACE_SECONDS),
        contextlib.redirect_stdout(sys.stderr),
    ):
        if not options.out:
            print(f"to resume this run, add --out {folder}", file=sys.stderr)
        with progress_line() as show:
            _show.set(show)
            yield folder, deadline


def progress_until(deadline: Deadline) -> Callable[[str], None]:
    """Sets the words of the session's progress line."""
    show = _show.get()
    return lambda words: show(f"[{deadline.seconds_left:.0f} s left] {words}")
