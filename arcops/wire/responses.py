"""OpenAI's Responses API, where a conversation is a list of items."""

from typing import Any

from arcops.wire.base import (
    Amend,
    Prompt,
    Reply,
    ToolCall,
    Wire,
    chat_call,
    settings_in,
    system_message,
    tool_result,
    with_settings_in,
)
from arcops.wire.chat import chat_messages, chat_tools
from arcops.wire.margin import margin_of
from arcops.wire.shapes import Json, as_text, count, mapping, mappings, string, text_of

_SETTINGS = {"temperature": "temperature", "top_p": "top_p", "max_output_tokens": "max_completion_tokens"}
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")  # Each kind of call has its own name for them.


class Responses(Wire):
    name = "responses"

    def recognises(self, path: str, body: Json) -> bool:
        asks = any(key in body for key in ("input", "previous_response_id", "instructions"))
        return path.endswith("/responses") and (("model" in body and asks) or "id" in mapping(body.get("prompt")))

    def is_reply(self, body: Json) -> bool:
        output = body.get("output")
        return isinstance(output, list) and all("type" in mapping(item) for item in output)

    def is_event(self, event: Json) -> bool:
        return (string(event.get("type")) or "").startswith("response.")

    def read_request(self, body: Json) -> Prompt:
        messages, history = system_message(text_of(body.get("instructions"))), body.get("input")
        for item in [{"role": "user", "content": history}] if isinstance(history, str) else mappings(history):
            if "role" in item:
                messages += chat_messages(item)
            elif (string(item.get("type")) or "").endswith("call_output"):
                messages.append(tool_result(item.get("call_id"), text_of(item.get("output")) or item.get("output")))
            elif _is_call(item):
                # Each call is an item here, and Chat Completions holds a turn's calls in one message.
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                messages[-1]["tool_calls"] = [*mappings(messages[-1].get("tool_calls")), chat_call(*_call(item))]
        settings = settings_in(body, _SETTINGS) | settings_in(
            mapping(body.get("reasoning")), {"effort": "reasoning_effort"}
        )
        return Prompt(messages, chat_tools(body), settings, string(body.get("model")))

    def read_reply(self, body: Json, request: Json) -> Reply:
        items, usage = mappings(body.get("output")), mapping(body.get("usage"))
        parts = [part for item in items if item.get("type") == "message" for part in mappings(item.get("content"))]
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        calls = tuple(ToolCall.of(*_call(item)) for item in items if _is_call(item))
        tokens = [token for part in parts for token in mappings(part.get("logprobs"))]
        schema = mapping(mapping(request.get("text")).get("format")).get("schema")
        return Reply(
            text=text_of(parts),
            reasoning="".join(
                string(part.get("text")) or ""
                for item in thoughts
                for part in mappings(item.get("content")) + mappings(item.get("summary"))
            ),
            refusal=next(filter(None, (string(part.get("refusal")) for part in parts)), None),
            tool_calls=calls,
            completion_tokens=count(usage.get("output_tokens")),
            prompt_tokens=count(usage.get("input_tokens")),
            finish_reason=string(mapping(body.get("incomplete_details")).get("reason")) or string(body.get("status")),
            margin=margin_of(tokens, schema) if tokens and not calls else None,
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        body: Json = {}
        items: list[Json] = []
        pieces: list[str] = []
        complete = False
        for event in events:
            kind = event.get("type")
            body |= mapping(event.get("response"))
            complete |= kind in ("response.completed", "response.incomplete", "response.failed")
            if kind == "response.output_text.delta":
                pieces.append(string(event.get("delta")) or "")
            elif kind == "response.output_item.done":
                items.append(mapping(event.get("item")))
                pieces.clear()
        if pieces:
            items.append({"type": "message", "content": [{"type": "output_text", "text": "".join(pieces)}]})
        return body | {"output": body.get("output") or items}, complete

    def with_settings(self, body: Json, values: Json) -> Json:
        effort = {name: value for name, value in values.items() if name == "reasoning_effort"}
        body = with_settings_in(body, "reasoning", {"effort": "reasoning_effort"}, effort)
        return with_settings_in(body, None, _SETTINGS, {name: values[name] for name in values if name not in effort})

    def with_system(self, body: Json, amend: Amend) -> Json:
        return body | {"instructions": amend(body.get("instructions"))}

    def write_reply(self, reply: Reply) -> Json:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items: list[Json] = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.arguments)}
            for call in reply.tool_calls
        ] or [{"type": "message", "id": "msg_forced", "role": "assistant", "content": content}]
        head = {"id": "forced", "model": reply.model, "object": "response", "created_at": 0, "status": "completed"}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return head | {"output": [item | {"status": "completed"} for item in items]} | settings

    def write_events(self, body: Json) -> list[Json]:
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
        return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _is_call(item: Json) -> bool:
    """Those that the agent has to answer, such as a shell or a computer call, have a `call_id`."""
    kind = string(item.get("type")) or ""
    return kind in ("function_call", "custom_tool_call") or (kind.endswith("_call") and "call_id" in item)


def _call(item: Json) -> tuple[Any, Any, Any]:
    arguments = next((item[key] for key in _ARGUMENTS if item.get(key) is not None), None)
    return item.get("call_id") or item.get("id"), item.get("name") or item["type"].removesuffix("_call"), arguments
