"""Sending a recorded request to the endpoint that the user named. Scan, probe and guidelines all send through here.

A request goes out in its own format if the endpoint speaks that, and translated if not. No list of services is kept:
the likelier format is tried first, and a 404 shows that the other is needed.

Every attempt counts against the budget. A `Retry-After` holds back all requests, since the limit is the endpoint's and
not one request's. A request that the endpoint has called bad is never sent again.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from arcops.entropy import system
from arcops.entropy.answerers import Budget
from arcops.kernel.agent import Model
from arcops.models.addresses import ADDRESSES
from arcops.models.anthropic import to_anthropic
from arcops.models.client import PROMPT_KEYS, Client, payload_as, send_as
from arcops.models.faults import ModelError
from arcops.results import NotMeasured, Usage
from arcops.stats.wording import joined
from arcops.studies.requests import Request, lost_in_translation
from arcops.wire.formats import read_reply
from arcops.wire.shapes import Json, mapping

BAD_REQUEST = (400, 413, 422)  # About one request, such as a prompt that is too long, and not about the endpoint.
CHAT = "chat"

_ATTEMPTS_MAX = 3
_BACKOFF_S = 0.25
_RETRY_AFTER_S_MAX = 60.0
_NO_SUCH_ADDRESS = (404, 405, 501)


class NotSent(Exception):
    """The budget is spent, or the sender has stopped. `Sender.notes` says which."""


class Answer(NamedTuple):
    body: Any
    format: str
    seconds: float


class Sender:
    """Threads may share it. Without `retries_faults`, a request is tried again only when the endpoint asks for that."""

    def __init__(self, client: Model, budget: Budget, *, retries_faults: bool) -> None:
        self._model, self._budget, self._retries_faults = client, budget, retries_faults
        self._client = client if isinstance(client, Client) else None
        self.overrides = self._client.parameters if self._client else {}
        self._spoken: dict[str, str] = {}  # For each recorded format, the one in which this endpoint answered.
        self._lock = threading.Lock()
        self._not_before = 0.0
        self._over_budget = False
        self.stopped: str | None = None
        self.usage = Usage()

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason

    def formats(self, request: Request) -> list[str]:
        """Those in which it may go out, the likeliest first. CHAT is whatever the client's `complete` takes."""
        client = self._client
        if request.format in self._spoken:
            return [self._spoken[request.format]]
        if client is None or request.format == CHAT or request.format not in ADDRESSES:
            return [CHAT]
        if client.api == "anthropic":
            return ["anthropic" if request.format.startswith("anthropic") else CHAT]
        if client.api_was_named:
            return [CHAT]
        url = urlsplit(client.base_url.strip())
        path = url.path.rstrip("/")
        host = "localhost" if url.hostname in ("127.0.0.1", "::1") else url.hostname  # As a tape has it.
        is_own = host == request.server or not path or path.endswith(ADDRESSES[request.format].ending)
        return [request.format, CHAT] if is_own else [CHAT, request.format]

    def settle(self, request: Request, format: str) -> None:
        self._spoken.setdefault(request.format, format)

    def payload(self, request: Request, format: str, extra: Json | None = None) -> Json:
        """The body that goes out. `extra` holds parameters to add where the format has them."""
        body = self._body(request, format, extra)
        return self._client.payload(body) if self._client and format == CHAT else body

    def _body(self, request: Request, format: str, extra: Json | None) -> Json:
        """The client's parameters are the user's latest word, so they outrank the recorded ones."""
        if format == CHAT or self._client is None:
            body = (extra or {}) | request.chat
            return {name: value for name, value in body.items() if name not in self.overrides} | {
                "model": self._model.model
            }
        body = _without_remote_tools((extra or {}) | request.body if format.startswith("ollama") else request.body)
        return payload_as(self._client, format, body)

    def settings(self, request: Request, extra: Json | None = None) -> Json:
        """The parameters that go out with `request`. Those of sampling have their names in Chat Completions."""
        format = self.formats(request)[0]
        payload = self.payload(request, format, extra)
        if format != CHAT:
            wire = ADDRESSES[format].wire
            sampling = wire.read_request(payload).settings
            rest = wire.with_settings(payload, dict.fromkeys(sampling))
            payload = {name: value for name, value in rest.items() if value != {} and name != "stream"} | sampling
        return {name: value for name, value in payload.items() if name not in (*PROMPT_KEYS, "model", "tool_choice")}

    def adds(self, request: Request, extra: Json) -> bool:
        """Whether `extra` makes any difference to what goes out."""
        return any(self.payload(request, each, extra) != self.payload(request, each) for each in self.formats(request))

    def send(self, request: Request, extra: Json | None = None) -> Answer:
        """Raises ModelError, or NotSent."""
        errors: list[ModelError] = []
        for format in self.formats(request):
            try:
                answer = self._attempts(self._exchange(request, format, extra), format)
            except ModelError as error:
                if not _is_not_spoken(error, format):
                    raise
                errors.append(error)
            else:
                self.settle(request, format)
                return answer
        raise errors[0]

    def _exchange(self, request: Request, format: str, extra: Json | None) -> Callable[[], Any]:
        body = self._body(request, format, extra)
        if self._client is None or format == CHAT:
            # arcops: ignore[transport] -- these studies measure the live endpoint
            return functools.partial(self._model.complete, body)
        return functools.partial(send_as, self._client, format, body, request.beta_headers)

    def _attempts(self, exchange: Callable[[], Any], format: str) -> Answer:
        for failures in range(_ATTEMPTS_MAX - 1):
            try:
                return self._attempt(exchange, format)
            except ModelError as error:
                is_asked = error.retry_after_s is not None
                if self.stopped or not _may_pass(error) or not (is_asked or self._retries_faults):
                    raise
            system.pause(_BACKOFF_S * 2**failures)
        return self._attempt(exchange, format)

    def _attempt(self, exchange: Callable[[], Any], format: str) -> Answer:
        self._wait()
        if self.stopped:
            raise NotSent
        if not self._budget.spend():
            self._over_budget = True
            raise NotSent
        self._charge(Usage(calls=1))
        started = system.monotonic()
        try:
            reply = exchange()
        except ModelError as error:
            if error.retry_after_s and _may_pass(error):
                self._hold_back(error.retry_after_s)
            raise
        seconds, read = system.monotonic() - started, read_reply(reply)
        self._charge(Usage(0, read.prompt_tokens, read.completion_tokens))
        return Answer(reply, format, seconds)

    def _charge(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage

    def _hold_back(self, seconds: float) -> None:
        if seconds > _RETRY_AFTER_S_MAX:
            self.stop(f"when it asked for a wait of {seconds:,.0f} seconds. Try again after that")
            return
        with self._lock:
            self._not_before = max(self._not_before, system.monotonic() + seconds)

    def _wait(self) -> None:
        """Another request may be told to wait longer in the meantime."""
        waited_for = 0.0
        while (moment := self._not_before) > waited_for and not self.stopped:
            if (left_s := moment - system.monotonic()) > 0:
                system.pause(left_s)
            waited_for = moment

    def notes(self) -> list[str]:
        stopped = [f"Stopped calling {self._model.model} {self.stopped}."] if self.stopped else []
        return stopped + [f"Stopped at --max-calls {self._budget.calls_max}."] * self._over_budget

    def departures(self, requests: Iterable[Request]) -> tuple[list[str], list[NotMeasured]]:
        """How what was sent differs from these requests: notes on any translation, and what was left out."""
        lost: dict[str, dict[str, None]] = {}
        gaps: list[NotMeasured] = []
        to_messages = self._client is not None and self._client.api == "anthropic"
        for request in requests:
            if self.formats(request)[0] != CHAT:
                gaps = [_REMOTE_TOOLS] if _without_remote_tools(request.body) != request.body else gaps
            elif request.format != CHAT or to_messages:
                found = lost_in_translation(request, lambda each: to_anthropic(each.chat) if to_messages else each.chat)
                lost.setdefault(request.title, {}).update({name: None for name in found if name not in self.overrides})
        target = ADDRESSES["anthropic" if to_messages else CHAT].title
        notes = []
        for title, names in lost.items():
            without = f", without {joined(list(names))}" if names else ""
            notes.append(f"The requests were translated from {title} to {target}{without}.")
            if names:
                cause = f"the translation from {title} left out {joined(list(names))}"
                remedy = "The figures are for the translation. Name an endpoint that speaks the recorded format."
                gaps.append(NotMeasured("request", "the requests as recorded", cause, remedy))
        return notes, gaps


_REMOTE_TOOLS = NotMeasured(
    "request",
    "the requests as recorded",
    "their remote MCP servers were left out, since the service would have run those tools again",
    "The figures are for requests without them. Have the agent call the tools itself, and record it again.",
)


def _is_not_spoken(error: ModelError, format: str) -> bool:
    """Some servers answer any path with a page of their own. Bedrock says 403 to a request that it wants signed."""
    status = error.status or 0
    return status in _NO_SUCH_ADDRESS or (status == 200 and format != CHAT) or (status == 403 and "bedrock" in format)


def _may_pass(error: ModelError) -> bool:
    return error.retryable and error.status not in BAD_REQUEST


def _without_remote_tools(body: Json) -> Json:
    kept = {name: value for name, value in body.items() if name != "mcp_servers"}
    if isinstance(body.get("tools"), list):
        kept["tools"] = [tool for tool in body["tools"] if mapping(tool).get("type") not in ("mcp", "mcp_toolset")]
    return kept
