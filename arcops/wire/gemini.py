"""Gemini's generateContent, on the Developer API and on Vertex. The model and the choice to stream are in the URL.

The service takes each name in camel case or in snake case, and the SDK's own objects use the second.
"""

import functools
import re
from typing import Any

from arcops.wire.base import (
    NO_MESSAGE,
    Amend,
    Prompt,
    Reply,
    ToolCall,
    Wire,
    chat_call,
    chat_tool,
    chat_turn,
    nested,
    system_message,
    tool_result,
    with_settings_in,
)
from arcops.wire.shapes import Json, count, mapping, mappings, string

_SETTINGS = {
    "temperature": "temperature",
    "topP": "top_p",
    "seed": "seed",
    "stopSequences": "stop",
    "maxOutputTokens": "max_tokens",
}
# What Gemini takes in place of a signature, for a call that no model made: "skip_thought_signature_validator".
_NO_SIGNATURE = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="


class Gemini(Wire):
    name = "gemini"
    sampling = ("temperature", "seed")
    _settings_key = "generationConfig"

    def recognises(self, path: str, body: Json) -> bool:
        return path.endswith((":generateContent", ":streamGenerateContent"))

    def streams(self, path: str, body: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def is_reply(self, body: Json) -> bool:
        candidates = mappings(body.get("candidates"))
        has_parts = any("content" in each or _get(each, "finishReason") for each in candidates)
        return has_parts or bool(_get(body, "promptFeedback") or _get(body, "usageMetadata"))

    def read_request(self, body: Json) -> Prompt:
        config = mapping(_get(body, self._settings_key))
        messages = system_message(_text(_parts(_get(body, "systemInstruction") or _get(config, "systemInstruction"))))
        contents = body.get("contents")
        for content in contents if isinstance(contents, list) else [contents]:
            messages += _messages(content)
        tools = [
            chat_tool(
                function, function.get("parameters") or _get(function, "parametersJsonSchema") or {"type": "object"}
            )
            for tool in mappings(body.get("tools") or config.get("tools"))
            for function in mappings(_get(tool, "functionDeclarations"))
        ]
        settings = {ours: value for name, ours in _SETTINGS.items() if (value := _get(config, name)) is not None}
        return Prompt(messages, tools, settings, string(body.get("model")))

    def read_reply(self, body: Json, request: Json) -> Reply:
        candidate, usage = next(iter(mappings(body.get("candidates"))), {}), mapping(_get(body, "usageMetadata"))
        parts, blocked = _parts(candidate.get("content")), string(_get(_get(body, "promptFeedback"), "blockReason"))
        written = [count(_get(usage, name)) for name in ("candidatesTokenCount", "thoughtsTokenCount")]
        return Reply(
            text=_text(parts),
            reasoning=_text(parts, thought=True),
            refusal=blocked,
            tool_calls=tuple(ToolCall.of(*call) for call in _calls(parts)),
            completion_tokens=None if written == [None, None] else sum(filter(None, written)),
            prompt_tokens=count(_get(usage, "promptTokenCount")),
            model=string(_get(body, "modelVersion")),
            finish_reason=string(_get(candidate, "finishReason")),
            error=None if candidate or blocked else NO_MESSAGE,
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        """Each event is a whole reply that holds only the new parts."""
        body: Json = {}
        candidate: Json = {}
        parts: list[Json] = []
        for event in events:
            body |= {key: value for key, value in event.items() if value}
            for each in mappings(event.get("candidates"))[:1]:
                candidate |= {key: value for key, value in each.items() if value}
                parts += _parts(each.get("content"))
        complete = _get(candidate, "finishReason") or _get(_get(body, "promptFeedback"), "blockReason")
        return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}, bool(complete)

    def sampling_fields(self, body: Json, values: Json) -> Json | None:
        return nested(body, _spelling(body, self._settings_key), values)

    def with_settings(self, body: Json, values: Json) -> Json:
        key = _spelling(body, self._settings_key)
        names = {_spelling(mapping(body.get(key)), name): ours for name, ours in _SETTINGS.items()}
        return with_settings_in(body, key, names, values)

    def with_system(self, body: Json, amend: Amend) -> Json:
        key = _spelling(body, "systemInstruction")
        parts = [{name: each for name, each in part.items() if name != "type"} for part in amend(_parts(body.get(key)))]
        return body | {key: mapping(body.get(key)) | {"parts": parts}}

    def write_reply(self, reply: Reply) -> Json:
        parts: list[Json] = [
            {"functionCall": {"name": call.name, "args": call.arguments}, "thoughtSignature": _NO_SIGNATURE}
            for call in reply.tool_calls
        ] or [{"text": reply.text}]
        usage = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": "forced"}


class GeminiArguments(Gemini):
    """The keyword arguments of the SDK's `generate_content`, as `door.model` may be given them."""

    _settings_key = "config"

    def with_system(self, body: Json, amend: Amend) -> Json:
        config = mapping(body.get("config"))
        key = "systemInstruction" if "systemInstruction" in config else "system_instruction"
        return body | (nested(body, "config", {key: amend(_text(_parts(config.get(key))))}) or {})


@functools.cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _spelling(holder: Json, name: str) -> str:
    return _snake(name) if _snake(name) in holder else name


def _get(holder: Any, name: str) -> Any:
    return mapping(holder).get(_spelling(mapping(holder), name))


def _parts(content: Any) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else mappings(mapping(content).get("parts"))


def _text(parts: list[Json], *, thought: bool = False) -> str:
    return "".join(string(part.get("text")) or "" for part in parts if bool(part.get("thought")) == thought)


def _calls(parts: list[Json]) -> list[tuple[Any, Any, Any]]:
    """A call whose arguments are streamed goes on in parts that have no name. Those are kept as they came."""
    calls: list[tuple[Any, Any, Any]] = []
    for call in mappings([_get(part, "functionCall") for part in parts]):
        pieces = mappings(_get(call, "partialArgs"))
        if call.get("name") or not calls:
            calls.append((call.get("id"), call.get("name"), dict(mapping(call.get("args")))))
        for piece in pieces:
            path, arguments = str(_get(piece, "jsonPath")).removeprefix("$."), calls[-1][2]
            value = next(
                (each for name, each in piece.items() if name.lower().endswith("value") and each is not None), None
            )
            joins = isinstance(value, str) and isinstance(arguments.get(path), str)
            arguments[path] = arguments[path] + value if joins else value
    return calls


def _messages(content: Any) -> list[Json]:
    parts = _parts(content)
    answers = mappings([_get(part, "functionResponse") for part in parts])
    # A call with no id is paired with its result by name.
    results = [tool_result(each.get("id") or each.get("name"), each.get("response")) for each in answers]
    calls = [chat_call(call_id or name, name, arguments) for call_id, name, arguments in _calls(parts)]
    media = [
        {"type": name, name: each}
        for part in parts
        for name in ("inlineData", "fileData")
        if (each := _get(part, name))
    ]
    said = [{"type": "text", "text": _text(parts)}, *media] if media else _text(parts)
    return chat_turn("assistant" if mapping(content).get("role") == "model" else "user", said, calls, results)
