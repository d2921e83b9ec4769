"""A wire format, and the one view of a prompt and of a reply that every format is read into."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from arcops.wire.shapes import Json, as_text, mapping, mappings, parsed, string

# The key under which arcops's own client notes what it learned outside the body: headers, the pin, what was sent.
NOTES = "arcops"
CUT_SHORT = "the stream ended before the reply was complete"
NO_MESSAGE = "the body holds no assistant message"
_FINISH_REASONS = {
    "stop": ("end_turn", "stop_sequence", "completed"),
    "tool_calls": ("tool_use", "function_call"),
    "length": ("max_tokens", "max_output_tokens"),
    "content_filter": (
        *("refusal", "safety", "recitation", "prohibited_content", "blocklist", "spii"),
        *("guardrail_intervened", "content_filtered"),
    ),
}
_CHAT_WORD = {reason: word for word, reasons in _FINISH_REASONS.items() for reason in reasons}

Amend = Callable[[Any], Any]  # From a system text, or its list of parts, to the one that is to be sent.


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is parsed JSON with sorted keys, or the raw text where the model wrote invalid JSON."""

    id: str | None
    name: str
    arguments: Any

    @classmethod
    def of(cls, call_id: Any, name: Any, arguments: Any) -> "ToolCall":
        """`arguments` may be JSON text or a value."""
        return cls(string(call_id), string(name) or "", {} if arguments in (None, "") else parsed(as_text(arguments)))


@dataclass(frozen=True)
class Reply:
    """None means that the endpoint did not say. `finish_reason` is in the words of Chat Completions, if it has one.

    An `opaque` reply is in no known format. Its `text` is then its whole body, less the ids and timings at its top.
    """

    text: str = ""
    refusal: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    completion_tokens: int | None = None
    prompt_tokens: int | None = None
    model: str | None = None
    provider: str | None = None
    fingerprint: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    cache_hit: bool = False
    margin: float | None = None
    pin: str | None = None
    sent: Json = field(default_factory=dict)
    reasoning: str = ""
    opaque: bool = False
    others: tuple["Reply", ...] = ()  # The further choices, where the request asked for several.

    @property
    def action(self) -> Any:
        """The decision as plain JSON. Call ids, spacing and key order are left out; an error has no action."""
        if self.error is not None:
            return None
        if self.tool_calls:
            return as_action(self.tool_calls)
        return {"refusal": self.refusal} if self.refusal is not None else parsed(self.text)


@dataclass(frozen=True)
class Prompt:
    """A request in the form of Chat Completions, with the system text as its first message.

    Parts other than text are kept as they came. `tools` leaves out those that the provider runs itself.
    `settings` are those of sampling and length, under the names that Chat Completions gives them.
    """

    messages: list[Json]
    tools: list[Json]
    settings: Json
    model: str | None = None


class Wire:
    """One format. A subclass says how to know it, how to read it, and how to edit and write it."""

    name = ""
    framing = "sse"  # How its streams are cut into events. See framing.py.
    sampling: tuple[str, ...] = ("temperature",)  # The fields that a closed `sampling` sets.

    def recognises(self, path: str, body: Json) -> bool:
        """Whether a POST of `body` to this URL path asks a model for a reply in this format."""
        raise NotImplementedError

    def streams(self, path: str, body: Json) -> bool:
        return body.get("stream") is True

    def is_reply(self, body: Json) -> bool:
        raise NotImplementedError

    def is_event(self, event: Json) -> bool:
        return self.is_reply(event)

    def read_request(self, body: Json) -> Prompt:
        raise NotImplementedError

    def read_reply(self, body: Json, request: Json) -> Reply:
        """What the body says. `formats.read_reply` adds what all formats report alike, such as errors."""
        raise NotImplementedError

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        """The body that the same request gives without streaming, and whether the stream was complete."""
        raise NotImplementedError

    def sampling_fields(self, body: Json, values: Json) -> Json | None:
        """The top-level fields to replace so that `values` are in force. None if the request has no place for them."""
        return values

    def with_settings(self, body: Json, values: Json) -> Json:
        """A new body. `values` are named as in `Prompt.settings`, any other name is a field, and None removes one."""
        return edited(body, values)

    def with_system(self, body: Json, amend: Amend) -> Json:
        """A new body whose system text has been through `amend`. A format that has none is left as it is."""
        return body

    def write_reply(self, reply: Reply) -> Json:
        """A body that the format's SDKs accept, with the text or the tool calls of `reply`."""
        raise NotImplementedError

    def write_events(self, body: Json) -> list[Json]:
        """A whole reply as a stream."""
        return [body]


def as_action(calls: Iterable[ToolCall]) -> list[Json]:
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def chat_call(call_id: Any, name: Any, arguments: Any) -> Json:
    """A tool call as it stands in a message of Chat Completions."""
    text = "{}" if arguments in (None, "") else as_text(arguments)
    return {"id": string(call_id), "type": "function", "function": {"name": string(name) or "", "arguments": text}}


def chat_tool(tool: Json, schema: Any) -> Json:
    named = {key: tool[key] for key in ("name", "description") if tool.get(key)}
    return {"type": "function", "function": named | {"parameters": schema}}


def chat_turn(role: Any, content: Any, calls: list[Json], results: list[Json]) -> list[Json]:
    """A turn whose parts may be tool results, which Chat Completions holds as messages of their own."""
    if results and not (content or calls):
        return results
    message = {"role": role, "content": content}
    return [*results, message | {"content": content or None, "tool_calls": calls} if calls else message]


def system_message(text: str) -> list[Json]:
    return [{"role": "system", "content": text}] if text else []


def tool_result(call_id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": as_text(content or "")}


def settings_in(holder: Json, names: Mapping[str, str]) -> Json:
    """`names` maps the format's names to those of Chat Completions."""
    return {chat_name: holder[name] for name, chat_name in names.items() if holder.get(name) is not None}


def edited(body: Json, values: Json) -> Json:
    return {name: value for name, value in (body | values).items() if value is not None or name not in values}


def with_settings_in(body: Json, key: str | None, names: Mapping[str, str], values: Json) -> Json:
    """`with_settings` for a format that has its own `names`, as for `settings_in`, under `key` or at the top."""
    own_names = {chat_name: name for name, chat_name in names.items()}
    if limit := own_names.get("max_tokens", own_names.get("max_completion_tokens")):
        own_names |= {"max_tokens": limit, "max_completion_tokens": limit}
    own = {own_names[name]: value for name, value in values.items() if name in own_names}
    body = edited(body, {name: value for name, value in values.items() if name not in own_names})
    return edited(body, own if key is None or not own else {key: edited(mapping(body.get(key)), own) or None})


def nested(body: Json, key: str, values: Json) -> Json | None:
    """`sampling_fields` for a format that keeps them in an object of their own."""
    own = body.get(key)
    return {key: (own or {}) | values} if own is None or isinstance(own, dict) else None


def is_conversation(value: Any) -> bool:
    return any("role" in message for message in mappings(value[:3] if isinstance(value, list | tuple) else None))


def finish_reason(reason: Any, *, has_calls: bool) -> str | None:
    word = (string(reason) or "").lower()
    word = _CHAT_WORD.get(word, word)
    return "tool_calls" if has_calls and word == "stop" else word or None


def error_of(body: Json) -> str | None:
    """What went wrong, in any of the places where endpoints report it under HTTP 200."""
    for holder in (body, *mappings(body.get("choices"))[:1]):
        if error := holder.get("error"):
            return string(mapping(error).get("message")) or as_text(error)
        if "error" in (holder.get("finish_reason"), holder.get("type"), holder.get("object")):
            return string(holder.get("message")) or "the endpoint reported an error and gave no cause"
    return f"the response was {body['status']}" if body.get("status") in ("failed", "cancelled") else None


def is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def retry_after_s(headers: Mapping[str, str], now: datetime) -> float | None:
    """How long a server asks its client to wait. The headers' names are in lower case."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(ValueError):
            if 0 <= (delay_s := float(headers.get(name, "")) * unit_s) < math.inf:
                return delay_s
    if "retry-after" not in headers:
        return None
    from email.utils import parsedate_to_datetime  # Loaded late: it is slow to import, and dates are rare here.

    try:
        moment = parsedate_to_datetime(headers["retry-after"])
    except (ValueError, OverflowError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds(), 0.0)


def provider_of(body: Json) -> str | None:
    endpoints = mappings(mapping(mapping(body.get("openrouter_metadata")).get("endpoints")).get("available"))
    chosen = next((endpoint for endpoint in endpoints if endpoint.get("selected")), {})
    return string(chosen.get("provider")) or string(chosen.get("provider_name")) or string(body.get("provider"))


def pin_to(provider: str) -> Json:
    """`order` alone is only a preference, and without `require_parameters` a provider may ignore the temperature."""
    return {"only": [provider], "allow_fallbacks": False, "require_parameters": True}
