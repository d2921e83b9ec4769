"""One view of a model's reply, whichever API it came from."""

from dataclasses import dataclass, field
from typing import Any

from arcops.wire.margin import margin_of
from arcops.wire.shapes import Json, as_text, count, mapping, mappings, parsed, string, text_of

# The key under which the client notes what it learned outside the body: headers, the pin, the parameters sent.
NOTES = "arcops"

_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "completed": "stop",
    "tool_use": "tool_calls",
    "function_call": "tool_calls",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "refusal": "content_filter",
}


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is parsed JSON with sorted keys, or the raw text where the model wrote invalid JSON."""

    id: str | None
    name: str
    arguments: Any


@dataclass(frozen=True)
class Reply:
    """None means that the endpoint did not say. `finish_reason` is in the words of Chat Completions."""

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

    @property
    def action(self) -> Any:
        """The decision as plain JSON. Call ids, spacing and key order are left out; an error has no action."""
        if self.error is not None:
            return None
        if self.tool_calls:
            return [{"name": call.name, "arguments": call.arguments} for call in self.tool_calls]
        return {"refusal": self.refusal} if self.refusal is not None else parsed(self.text)


def read_reply(body: Any, request: Any = None) -> Reply:
    """Read a body of any of the three APIs, or a bare assistant message. What is no reply at all has `error` set.

    With the `request`, the margin counts only the rivals that its JSON schema permits.
    """
    if isinstance(body, str):
        return Reply(text=body)
    body = mapping(body)
    message, finish, tokens = _first_choice(body)
    calls = tuple(_tool_call(call) for call in tool_calls_of(message))
    text, usage, notes = text_of(message.get("content")), mapping(body.get("usage")), mapping(body.get(NOTES))
    finish = _FINISH_REASONS.get(finish or "", finish)
    refusals = [part.get("refusal") for part in (message, *mappings(message.get("content")))]
    refusal = next(filter(string, refusals), text if finish == "content_filter" else None)
    error = error_of(body) or (None if message else "the body holds no assistant message")
    return Reply(
        text=text,
        refusal=refusal,
        tool_calls=calls,
        completion_tokens=count(usage.get("completion_tokens", usage.get("output_tokens"))),
        prompt_tokens=_prompt_tokens(usage),
        model=string(body.get("model")),
        provider=provider_of(body),
        fingerprint=string(body.get("system_fingerprint")),
        finish_reason="tool_calls" if calls and finish == "stop" else finish,
        error=error,
        cache_hit=any(flag is True for flag in (notes.get("cache_hit"), body.get("cache_hit"), body.get("cached"))),
        # Log-probabilities cover text only, so they say nothing about a tool call beside it.
        margin=margin_of(tokens, _schema_of(mapping(request))) if tokens and not calls and not error else None,
        pin=string(notes.get("pin")),
        sent=mapping(notes.get("sent")),
    )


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


def provider_of(body: Json) -> str | None:
    endpoints = mappings(mapping(mapping(body.get("openrouter_metadata")).get("endpoints")).get("available"))
    chosen = next((endpoint for endpoint in endpoints if endpoint.get("selected")), {})
    return string(chosen.get("provider")) or string(chosen.get("provider_name")) or string(body.get("provider"))


def tool_calls_of(message: Json) -> list[Json]:
    """A message's tool calls in the form of Chat Completions, be they fields, content blocks or output items."""
    calls = mappings(message.get("tool_calls") or [message.get("function_call")])
    calls += [part for part in mappings(message.get("content")) if part.get("type") in _CALL_TYPES]
    return [_chat_call(call) for call in calls]


def _chat_call(call: Json) -> Json:
    function = mapping(call.get("function") or call.get("custom")) or call
    arguments = function.get("arguments", function.get("input"))
    return {
        "id": string(call.get("call_id")) or string(call.get("id")),
        "type": "function",
        "function": {
            "name": string(function.get("name")) or "",
            "arguments": "{}" if arguments in (None, "") else as_text(arguments),
        },
    }


def _tool_call(call: Json) -> ToolCall:
    return ToolCall(call["id"], call["function"]["name"], parsed(call["function"]["arguments"]))


def _first_choice(body: Json) -> tuple[Json, str | None, list[Json]]:
    """The assistant's message, why it ended, and its tokens with their log-probabilities."""
    if choices := mappings(body.get("choices")):
        choice = choices[0]
        message = mapping(choice.get("message")) or ({"content": choice["text"]} if "text" in choice else {})
        return message, string(choice.get("finish_reason")), mappings(mapping(choice.get("logprobs")).get("content"))
    if isinstance(body.get("output"), list):
        items = mappings(body["output"])
        parts = [part for item in items if item.get("type") == "message" for part in mappings(item.get("content"))]
        reason = string(mapping(body.get("incomplete_details")).get("reason")) or string(body.get("status"))
        return {"content": parts + items}, reason, [token for part in parts for token in mappings(part.get("logprobs"))]
    if any(key in body for key in ("content", "tool_calls", "function_call", "refusal")):
        return body, string(body.get("stop_reason")), []
    return mapping(body.get("message")), None, []


def _prompt_tokens(usage: Json) -> int | None:
    uncached = count(usage.get("prompt_tokens", usage.get("input_tokens")))
    if uncached is None or "prompt_tokens" in usage:
        return uncached
    return uncached + sum(count(usage.get(f"cache_{kind}_input_tokens")) or 0 for kind in ("creation", "read"))


def _schema_of(request: Json) -> Any:
    chat = mapping(mapping(request.get("response_format")).get("json_schema"))
    return (chat or mapping(mapping(request.get("text")).get("format"))).get("schema")
