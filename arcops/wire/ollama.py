"""Ollama's own API: /api/chat, and /api/generate for a bare prompt. Both stream unless they are told not to."""

import dataclasses

from arcops.wire.base import Amend, Prompt, Reply, Wire, is_conversation, nested, settings_in, with_settings_in
from arcops.wire.chat import Chat, read_calls, tool_calls_of
from arcops.wire.margin import margin_of
from arcops.wire.shapes import Json, count, mapping, mappings, string

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "stop": "stop",
    "num_predict": "max_tokens",
}


class OllamaChat(Wire):
    name = "ollama"
    framing = "lines"
    sampling = ("temperature", "seed")

    def recognises(self, path: str, body: Json) -> bool:
        return path.endswith("/api/chat") and "model" in body and is_conversation(body.get("messages"))

    def streams(self, path: str, body: Json) -> bool:
        return body.get("stream") is not False

    def is_reply(self, body: Json) -> bool:
        """Other services also put an assistant's message under `message`."""
        return Chat().is_reply(mapping(body.get("message"))) and "type" not in body

    def read_request(self, body: Json) -> Prompt:
        messages = [
            message | {"tool_calls": tool_calls_of(message)} if message.get("tool_calls") else message
            for message in mappings(body.get("messages"))
        ]
        prompt = Chat().read_request(body | {"messages": messages})
        return dataclasses.replace(prompt, settings=settings_in(mapping(body.get("options")), _SETTINGS))

    def read_reply(self, body: Json, request: Json) -> Reply:
        message = mapping(body.get("message")) or {"content": body.get("response"), "thinking": body.get("thinking")}
        calls, tokens = read_calls(message), mappings(body.get("logprobs"))
        return Reply(
            text=Chat().read_reply(message, {}).text,
            reasoning=string(message.get("thinking")) or "",
            tool_calls=calls,
            completion_tokens=count(body.get("eval_count")),
            prompt_tokens=count(body.get("prompt_eval_count")),
            finish_reason=string(body.get("done_reason")),
            margin=margin_of(tokens, request.get("format")) if tokens and not calls else None,
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        body = {key: value for event in events for key, value in event.items() if value}
        pieces = [mapping(event.get("message")) or event | {"content": event.get("response")} for event in events]
        message: Json = {
            key: "".join(string(piece.get(key)) or "" for piece in pieces) for key in ("content", "thinking")
        }
        message["tool_calls"] = [call for piece in pieces for call in mappings(piece.get("tool_calls"))]
        tokens = [token for event in events for token in mappings(event.get("logprobs"))]
        return body | {"message": {"role": "assistant"} | message, "logprobs": tokens}, body.get("done") is True

    def sampling_fields(self, body: Json, values: Json) -> Json | None:
        return nested(body, "options", values)

    def with_settings(self, body: Json, values: Json) -> Json:
        return with_settings_in(body, "options", _SETTINGS, values)

    def with_system(self, body: Json, amend: Amend) -> Json:
        return Chat().with_system(body, amend)

    def write_reply(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.tool_calls:
            message["tool_calls"] = [
                {"function": {"name": call.name, "arguments": call.arguments}} for call in reply.tool_calls
            ]
        return {"model": reply.model, "message": message, "done": True, "done_reason": "stop"}


class OllamaGenerate(OllamaChat):
    def recognises(self, path: str, body: Json) -> bool:
        """With no prompt, the request only loads the model."""
        return path.endswith("/api/generate") and "model" in body and bool(body.get("prompt"))

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("response"), str) and "done" in body

    def read_request(self, body: Json) -> Prompt:
        return super().read_request(body | {"messages": [{"role": "user", "content": body.get("prompt")}]})

    def with_system(self, body: Json, amend: Amend) -> Json:
        return body | {"system": amend(body.get("system"))}

    def write_reply(self, reply: Reply) -> Json:
        if reply.tool_calls:
            raise ValueError("text, since this format has no tool calls")
        return {"model": reply.model, "response": reply.text, "done": True, "done_reason": "stop"}
