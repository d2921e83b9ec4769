"""A model's reply that says what a fork wants it to, in the wire format of the call that it replaces."""

import hashlib
from collections.abc import Iterator
from typing import Any

from arcops.models.steps import model_request
from arcops.models.streams import as_chunk
from arcops.tape.format import Draw
from arcops.tape.values import encode, plain, to_text
from arcops.wire.shapes import Json, as_text, mapping

_Calls = list[tuple[str, str, Any]]  # Id, name, arguments.


def forced_reply(draw: Draw, value: Any) -> Json:
    """`value` is text, other JSON to say as text, or [{"name": ..., "arguments": ...}]. Raises ValueError."""
    recorded = draw.outcome.get("value", next(iter(draw.outcome.get("chunks", ())), None))
    if isinstance(recorded, str):
        return {"value": as_text(value)} if "value" in draw.outcome else {"chunks": [as_text(value)], "ended": "done"}
    if "$" in mapping(recorded):
        raise ValueError("the decision that follows it, since this reply is an object of an SDK's")
    request, calls = model_request(draw), _calls(draw, plain(encode(value)))
    build, events_of = _FORMATS[_api(draw, mapping(recorded))]
    body = build({"id": "forced", "model": request.get("model")}, None if calls else as_text(value), calls)
    if not draw.notes.get("http"):
        if "chunks" in draw.outcome:
            return {"chunks": encode(list(events_of(body))), "ended": "done"}
        is_bare = build is _chat and isinstance(recorded, dict) and "choices" not in recorded
        return {"value": encode(body["choices"][0]["message"] if is_bare else body)}
    if request.get("stream") is not True or build is _chat:
        return {"value": encode(body)}
    text = "".join(f"event: {event['type']}\ndata: {to_text(event)}\n\n" for event in events_of(body))
    head = {"status": 200, "reason": "OK", "headers": ["Content-Type: text/event-stream"]}
    return {"chunks": [head, encode(text.encode())], "ended": "done"}


def _calls(draw: Draw, value: Any) -> _Calls:
    calls = list(map(mapping, value if isinstance(value, list) else [value]))
    if not all(isinstance(call.get("name"), str) and call.keys() <= {"name", "arguments"} for call in calls):
        return []
    stem = hashlib.sha256(to_text(draw.key).encode()).hexdigest()[:20]
    return [(f"call_{stem}{at:04}", call["name"], call.get("arguments", {})) for at, call in enumerate(calls)]


def _api(draw: Draw, recorded: Json) -> str:
    kind = str(recorded.get("type"))
    if draw.site == "http.responses" or "output" in recorded or kind.startswith("response."):
        return "responses"
    return "anthropic" if draw.site == "http.anthropic" or kind.startswith("message") else "chat"


def _chat(head: Json, text: str | None, calls: _Calls) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
            for call_id, name, arguments in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return head | {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}


def _chat_events(body: Json) -> Iterator[Json]:
    yield as_chunk(body)


def _responses(head: Json, text: str | None, calls: _Calls) -> Json:
    items: list[Json] = [
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": as_text(arguments)}
        for call_id, name, arguments in calls
    ]
    if text is not None:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items = [{"type": "message", "id": "msg_forced", "role": "assistant", "content": content}]
    output = [item | {"status": "completed"} for item in items]
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | {"object": "response", "created_at": 0, "status": "completed", "output": output} | settings


def _responses_events(body: Json) -> Iterator[Json]:
    events: list[Json] = [{"type": "response.created", "response": body | {"status": "in_progress", "output": []}}]
    for at, item in enumerate(body["output"]):
        place = {"output_index": at, "item_id": item.get("id") or item["call_id"]}
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        events.append({"type": "response.output_item.added", "output_index": at, "item": item | empty})
        if "content" in item:
            part, place = item["content"][0], place | {"content_index": 0}
            events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
            events.append({"type": "response.output_text.delta", **place, "delta": part["text"], "logprobs": []})
        else:
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": item["arguments"]})
        events.append({"type": "response.output_item.done", "output_index": at, "item": item})
    events.append({"type": "response.completed", "response": body})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _anthropic(head: Json, text: str | None, calls: _Calls) -> Json:
    blocks = [{"type": "tool_use", "id": call_id, "name": name, "input": given} for call_id, name, given in calls]
    content = blocks or [{"type": "text", "text": text}]
    ending = {"stop_reason": "tool_use" if calls else "end_turn", "usage": {"input_tokens": 0, "output_tokens": 0}}
    return head | {"type": "message", "role": "assistant", "content": content} | ending


def _anthropic_events(body: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    for at, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": as_text(block["input"])}
        yield {"type": "content_block_start", "index": at, "content_block": empty}
        yield {"type": "content_block_delta", "index": at, "delta": delta}
        yield {"type": "content_block_stop", "index": at}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": {"output_tokens": 0}}
    yield {"type": "message_stop"}


_FORMATS = {
    "chat": (_chat, _chat_events),
    "responses": (_responses, _responses_events),
    "anthropic": (_anthropic, _anthropic_events),
}
