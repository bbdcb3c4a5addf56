"""Asks the models at an endpoint that the user named, within a budget, and keeps every reply."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from kernvet.hunt import state
from kernvet.hunt.forms import ReplyFormat
from kernvet.hunt.state import TimeUp
from kernvet.spec.proto.hunt_pb2 import Reply
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from kernvet.support.text import abridged

if TYPE_CHECKING:
    import openai

INSTALL = "Install it with `pip install 'kernvet[hunt]'`."
_TRIES_PER_REQUEST = 4
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_REQUEST_SECONDS = 600.0
_FAILURES_BEFORE_GIVING_UP = 3
# Low, so that an estimate errs on the side of the budget.
_CHARACTERS_PER_TOKEN = 3
_FEWEST_REPLY_TOKENS = 16
_REFUSALS = (400, 422, 500, 501)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Wasted(Exception):
    """A reply that cannot be used. It costs one try."""


class Spent(Exception):
    """The models are not to be asked again in this run. Nothing of the step is recorded."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    # By role. A role with no model is left to mechanical means.
    models: Mapping[str, str]
    key: str = field(default="", repr=False)
    tokens: int = 200_000
    reply_tokens: int = 2048
    requests_per_minute: float = 60

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError("not an http or https address", "--endpoint", "Write it like http://localhost:8000/v1.")
        if "@" in parts.netloc or parts.query:
            remedy = "Put the key in the variable that --key-variable names."
            raise InputError("the address holds a password or a query, which messages would show", "--endpoint", remedy)
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError("the key holds characters that HTTP cannot carry", "--key-variable", "Copy it again.")


class Models:
    """With no endpoint it plays no role, and nothing is imported or sent."""

    def __init__(self, endpoint: Endpoint | None, folder: Path, deadline: Deadline) -> None:
        self._endpoint, self._folder, self._deadline = endpoint, folder / "replies", deadline
        self.tokens = sum(state.read(file, Reply()).tokens for file in self._folder.glob("*.json"))
        # Why they are not asked any more.
        self.stopped = ""
        self._next_request = 0.0
        self._failures = 0
        self._has_answered = False
        # Each model and form that got an answer only once the schema was left out.
        self._without_schemas: set[tuple[str, str]] = set()

    def plays(self, role: str) -> bool:
        return self._endpoint is not None and role in self._endpoint.models and not self.stopped

    def ask(self, role: str, turn: str, system: str, prompt: str, form: ReplyFormat | None = None) -> str:
        """The same `turn` of a resumed run gets the same reply, for free. Raises Wasted, Spent or TimeUp."""
        file = self._folder / f"{turn}-{role}.json"
        if file.exists():
            reply = state.read(file, Reply())
        else:
            reply = self._request(role, system, f"{prompt}\n\n{form.instructions}".lstrip() if form else prompt, form)
            state.write(file, reply)
            self.tokens += reply.tokens
        if reply.fault:
            raise Wasted(reply.fault)
        return reply.text

    def _stop(self, why: str) -> Spent:
        self.stopped = why
        return Spent(why)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        try:
            import openai
        except ImportError:
            raise InputError("a model needs the package `openai`", "--endpoint", INSTALL) from None
        assert self._endpoint is not None
        logging.getLogger("openai").setLevel(logging.WARNING)
        # Neither a redirect nor a proxy for a local server may take the user's code to a host that they did not name.
        is_local = urlsplit(self._endpoint.url).hostname in _LOOPBACK
        transport = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not is_local)
        # Left unset, these would be read from variables that were meant for another host.
        key = self._endpoint.key or "none"
        return openai.OpenAI(
            base_url=self._endpoint.url, api_key=key, organization="", project="", max_retries=0, http_client=transport
        )

    def _request(self, role: str, system: str, prompt: str, form: ReplyFormat | None) -> Reply:
        endpoint = self._endpoint
        assert endpoint is not None
        system, prompt = self._without_key(system), self._without_key(prompt)
        asked = len(system + prompt) // _CHARACTERS_PER_TOKEN
        allowed = min(endpoint.reply_tokens, endpoint.tokens - self.tokens - asked)
        if allowed < min(endpoint.reply_tokens, _FEWEST_REPLY_TOKENS):
            raise self._stop(f"the budget of {endpoint.tokens:,} tokens is spent")
        reply = Reply(model=endpoint.models[role], prompt=f"{system}\n\n{prompt}")
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        request: dict[str, Any] = {"model": reply.model, "messages": messages, "max_tokens": allowed}
        if form and (reply.model, form.instructions) not in self._without_schemas:
            schema = {"name": "reply", "strict": True, "schema": self._scrubbed(form.schema(allowed))}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            answer = self._answer(request)
        except Wasted as waste:
            reply.fault = str(waste)
            return reply
        if form and "response_format" not in request:
            self._without_schemas.add((reply.model, form.instructions))
        text, ending = _at(answer, "choices", 0, "message", "content"), _at(answer, "choices", 0, "finish_reason")
        reply.text = self._without_key(text) if isinstance(text, str) else ""
        counted = _at(answer, "usage", "total_tokens")
        is_credible = isinstance(counted, int) and 0 < counted < 1 << 40
        reply.tokens = counted if is_credible else asked + len(reply.text) // _CHARACTERS_PER_TOKEN
        if ending == "length":
            reply.fault = f"the reply was cut off at {allowed:,} tokens"
        elif not reply.text.strip():
            reply.fault = "the reply is empty"
        return reply

    def _answer(self, request: dict[str, Any]) -> object:
        client = self._client
        import openai

        assert self._endpoint is not None
        for attempt in range(_TRIES_PER_REQUEST):
            self._wait_for_turn(60 / self._endpoint.requests_per_minute)
            pause, seconds = (
                _FIRST_PAUSE_SECONDS * 2**attempt,
                min(self._deadline.seconds_left, _LONGEST_REQUEST_SECONDS),
            )
            try:
                response = client.chat.completions.with_raw_response.create(**request, timeout=seconds)
                self._failures, self._has_answered = 0, True
                return response.http_response.json()
            except (ValueError, RecursionError):
                raise Wasted("the endpoint's answer is not JSON") from None
            except openai.APIStatusError as error:
                status = error.status_code
                problem = f"the endpoint answered {status}: {abridged(self._without_key(error.response.text), 200)}"
                if status in (401, 403, 404, 405) or status < 400:
                    remedy = "Check --endpoint (it usually ends in /v1), --model and the key."
                    raise InputError(problem, self._endpoint.url, remedy) from None
                if "max_completion_tokens" in error.response.text and "max_tokens" in request:
                    request["max_completion_tokens"] = request.pop("max_tokens")  # Newer models take only this name.
                elif status in _REFUSALS and "response_format" in request:
                    del request["response_format"]  # Servers word this in many ways, so any refusal may mean it.
                elif status < 500 and status not in (408, 409, 429):
                    raise Wasted(problem) from None
                asked = error.response.headers.get("retry-after", "")
                pause, self._has_answered = float(asked) if asked.isdecimal() else pause, True
            except openai.APIError as error:
                if not self._deadline.seconds_left:
                    raise TimeUp from None
                problem = "no answer came in time" if isinstance(error, openai.APITimeoutError) else "cannot connect"
            self._next_request = max(self._next_request, time.monotonic() + pause)
        if not self._has_answered:
            raise InputError(problem, self._endpoint.url, "Start the server, or correct --endpoint.")
        self._failures += 1
        if self._failures == _FAILURES_BEFORE_GIVING_UP:
            raise self._stop(f"the endpoint keeps failing ({problem})")
        raise Wasted(problem)

    def _wait_for_turn(self, interval: float) -> None:
        wait = max(0.0, self._next_request - time.monotonic())
        if not self._deadline.seconds_left:
            raise TimeUp
        if wait >= self._deadline.seconds_left:
            raise self._stop("the rate limit allows no more requests in the time that is left")
        time.sleep(wait)
        self._next_request = time.monotonic() + interval

    def _scrubbed(self, schema: Any) -> Any:
        """A schema may quote lines of the source."""
        if not isinstance(schema, dict):
            return schema
        scrubbed = {name: self._scrubbed(value) for name, value in schema.items()}
        if isinstance(schema.get("enum"), list):
            scrubbed["enum"] = [self._without_key(each) if isinstance(each, str) else each for each in schema["enum"]]
        return scrubbed

    def _without_key(self, text: str) -> str:
        """Servers quote the key in their errors. Half a surrogate pair could not be stored."""
        text = text.encode(errors="replace").decode()
        return text.replace(self._endpoint.key, "[key]") if self._endpoint and self._endpoint.key else text


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
