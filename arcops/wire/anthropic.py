"""Anthropic's Messages API, which Vertex and Bedrock also serve under addresses of their own."""

from collections import defaultdict

from arcops.wire.base import Amend, Prompt, Reply, Wire, is_conversation, with_settings_in
from arcops.wire.chat import Chat, read_calls, thinking_in
from arcops.wire.shapes import Json, as_text, count, mapping, mappings, parsed, string, text_of


class Anthropic(Wire):
    name = "anthropic"

    def recognises(self, path: str, body: Json) -> bool:
        if "anthropic_version" in body:
            is_reply_path = path.endswith(
                (":rawPredict", ":streamRawPredict", "/invoke", "/invoke-with-response-stream")
            )
            return is_reply_path and "/count-tokens:" not in path
        # The Assistants API has /threads/ID/messages, which only stores a message.
        is_reply_path = path.endswith("/messages") and "/threads/" not in path
        return is_reply_path and "model" in body and is_conversation(body.get("messages"))

    def is_reply(self, body: Json) -> bool:
        return "content" in body and ("stop_reason" in body or body.get("type") == "message")

    def is_event(self, event: Json) -> bool:
        return (string(event.get("type")) or "").startswith(("message_", "content_block_"))

    def read_request(self, body: Json) -> Prompt:
        return Chat().read_request(body | {"stop": body.get("stop_sequences")})

    def read_reply(self, body: Json, request: Json) -> Reply:
        usage = mapping(body.get("usage"))
        uncached = count(usage.get("input_tokens"))
        cached = sum(count(usage.get(f"cache_{kind}_input_tokens")) or 0 for kind in ("creation", "read"))
        return Reply(
            text=text_of(body.get("content")),
            reasoning=thinking_in(body.get("content")),
            tool_calls=read_calls(body),
            completion_tokens=count(usage.get("output_tokens")),
            prompt_tokens=None if uncached is None else uncached + cached,
            finish_reason=string(body.get("stop_reason")),
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        body: Json = {}
        usage: Json = {}
        blocks: dict[int, Json] = defaultdict(dict)
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            kind, index = event.get("type"), count(event.get("index")) or 0
            if kind == "message_start":
                body |= mapping(event.get("message"))
                usage |= mapping(body.get("usage"))
            elif kind == "content_block_start":
                blocks[index] |= mapping(event.get("content_block"))
            elif kind == "content_block_delta":
                for key, piece in mapping(event.get("delta")).items():
                    if key != "type" and string(piece):
                        pieces[index, key].append(piece)
            elif kind == "message_delta":
                body |= mapping(event.get("delta"))
                usage |= {key: value for key, value in mapping(event.get("usage")).items() if value is not None}
        for (index, key), parts in pieces.items():
            if key == "partial_json":
                blocks[index]["input"] = parsed("".join(parts))
            else:
                blocks[index][key] = (string(blocks[index].get(key)) or "") + "".join(parts)
        body |= {"content": [blocks[index] for index in sorted(blocks)], "usage": usage}
        return body | {"type": "message"}, bool(body.get("stop_reason"))

    def with_settings(self, body: Json, values: Json) -> Json:
        return with_settings_in(body, None, {"stop_sequences": "stop", "max_tokens": "max_tokens"}, values)

    def with_system(self, body: Json, amend: Amend) -> Json:
        return body | {"system": amend(body.get("system"))}

    def write_reply(self, reply: Reply) -> Json:
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.tool_calls
        ]
        return {
            "id": "forced",
            "model": reply.model,
            "type": "message",
            "role": "assistant",
            "content": calls or [{"type": "text", "text": reply.text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def write_events(self, body: Json) -> list[Json]:
        events: list[Json] = [{"type": "message_start", "message": body | {"content": [], "stop_reason": None}}]
        for at, block in enumerate(mappings(body.get("content"))):
            if block["type"] == "text":
                empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": as_text(block["input"])}
            events.append({"type": "content_block_start", "index": at, "content_block": empty})
            events.append({"type": "content_block_delta", "index": at, "delta": delta})
            events.append({"type": "content_block_stop", "index": at})
        ending = {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": {"output_tokens": 0}}
        return [*events, ending, {"type": "message_stop"}]
