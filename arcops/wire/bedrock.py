"""Bedrock's Converse API. InvokeModel carries each vendor's own format, and is told apart in formats.py.

A stream's events are read as boto3 gives them: each is an object whose one key is the event's name.
"""

import re
from collections import defaultdict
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
    settings_in,
    system_message,
    tool_result,
    with_settings_in,
)
from arcops.wire.shapes import Json, as_text, count, mapping, mappings, parsed, string, text_of

ADDRESS = re.compile(r"/model/(?P<model>.+)/(?P<action>converse|converse-stream|invoke|invoke-with-response-stream)$")
_SETTINGS = {"temperature": "temperature", "topP": "top_p", "stopSequences": "stop", "maxTokens": "max_tokens"}
_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")
_MEDIA = ("image", "document", "video", "audio")


class Converse(Wire):
    name = "bedrock"
    framing = "frames"

    def recognises(self, path: str, body: Json) -> bool:
        """Amazon's own models take this format through InvokeModel too."""
        found = ADDRESS.search(path)
        is_own = "messages" in body and ("schemaVersion" in body or "inferenceConfig" in body or "nova" in path)
        return found is not None and (found["action"].startswith("converse") or is_own)

    def is_reply(self, body: Json) -> bool:
        return "message" in mapping(body.get("output"))

    def is_event(self, event: Json) -> bool:
        return any(name in event for name in _EVENTS)

    def read_request(self, body: Json) -> Prompt:
        messages = system_message(text_of(body.get("system")))
        for message in mappings(body.get("messages")):
            blocks = mappings(message.get("content"))
            results = [tool_result(each.get("toolUseId"), _result(each)) for each in _all(blocks, "toolResult")]
            media = [{"type": name, name: each} for name in _MEDIA for each in _all(blocks, name)]
            said = [{"type": "text", "text": text_of(blocks)}, *media] if media else text_of(blocks)
            messages += chat_turn(message.get("role"), said, [chat_call(*call) for call in _calls(blocks)], results)
        specs = _all(mappings(mapping(body.get("toolConfig")).get("tools")), "toolSpec")
        tools = [chat_tool(spec, mapping(spec.get("inputSchema")).get("json")) for spec in specs]
        settings = settings_in(mapping(body.get("inferenceConfig")), _SETTINGS)
        return Prompt(messages, tools, settings, string(body.get("modelId")))

    def read_reply(self, body: Json, request: Json) -> Reply:
        message, usage = mapping(mapping(body.get("output")).get("message")), mapping(body.get("usage"))
        blocks, uncached = mappings(message.get("content")), count(usage.get("inputTokens"))
        cached = sum(count(usage.get(f"cache{kind}InputTokens")) or 0 for kind in ("Read", "Write"))
        return Reply(
            text=text_of(blocks),
            reasoning=text_of(_all(_all(blocks, "reasoningContent"), "reasoningText")),
            tool_calls=tuple(ToolCall.of(*call) for call in _calls(blocks)),
            completion_tokens=count(usage.get("outputTokens")),
            prompt_tokens=None if uncached is None else uncached + cached,
            finish_reason=string(body.get("stopReason")),
            error=None if message else NO_MESSAGE,
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        body: Json = {}
        calls: dict[int, Json] = {}
        pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for event in events:
            body |= mapping(event.get("messageStop")) | mapping(event.get("metadata"))
            block = mapping(event.get("contentBlockStart") or event.get("contentBlockDelta"))
            index, delta = count(block.get("contentBlockIndex")) or 0, mapping(block.get("delta"))
            if call := mapping(mapping(block.get("start")).get("toolUse")):
                calls[index] = call
            said = {
                "text": delta.get("text"),
                "input": mapping(delta.get("toolUse")).get("input"),
                "reasoning": mapping(delta.get("reasoningContent")).get("text"),
            }
            for kind, piece in said.items():
                if string(piece):
                    pieces[index][kind].append(str(piece))
        blocks = [_block(calls.get(index), pieces[index]) for index in sorted({*calls, *pieces})]
        return body | {"output": {"message": {"role": "assistant", "content": blocks}}}, "stopReason" in body

    def sampling_fields(self, body: Json, values: Json) -> Json | None:
        return nested(body, "inferenceConfig", values)

    def with_settings(self, body: Json, values: Json) -> Json:
        return with_settings_in(body, "inferenceConfig", _SETTINGS, values)

    def with_system(self, body: Json, amend: Amend) -> Json:
        blocks = amend(mappings(body.get("system")))
        return body | {"system": [{name: each for name, each in block.items() if name != "type"} for block in blocks]}

    def write_reply(self, reply: Reply) -> Json:
        calls: list[Json] = [
            {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}} for call in reply.tool_calls
        ]
        blocks = calls or [{"text": reply.text}]
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
            "metrics": {"latencyMs": 0},
        }

    def write_events(self, body: Json) -> list[Json]:
        events: list[Json] = [{"messageStart": {"role": "assistant"}}]
        for at, block in enumerate(body["output"]["message"]["content"]):
            place, delta = {"contentBlockIndex": at}, block
            if call := dict(block.get("toolUse", {})):
                delta = {"toolUse": {"input": as_text(call.pop("input"))}}
                events.append({"contentBlockStart": place | {"start": {"toolUse": call}}})
            events += [{"contentBlockDelta": place | {"delta": delta}}, {"contentBlockStop": place}]
        totals = {name: body[name] for name in ("usage", "metrics") if name in body}
        events.append({"messageStop": {"stopReason": body["stopReason"]}})
        return [*events, {"metadata": totals}]


def _all(blocks: list[Json], kind: str) -> list[Json]:
    """A block has no `type`. Its one key says what it is."""
    return mappings([block.get(kind) for block in blocks])


def _calls(blocks: list[Json]) -> list[tuple[Any, Any, Any]]:
    return [(call.get("toolUseId"), call.get("name"), call.get("input")) for call in _all(blocks, "toolUse")]


def _result(result: Json) -> str:
    return "".join(as_text(block.get("text", block.get("json", block))) for block in mappings(result.get("content")))


def _block(call: Json | None, pieces: dict[str, list[str]]) -> Json:
    if call is not None:
        return {"toolUse": call | {"input": parsed("".join(pieces["input"]) or "{}")}}
    if pieces["reasoning"]:
        return {"reasoningContent": {"reasoningText": {"text": "".join(pieces["reasoning"])}}}
    return {"text": "".join(pieces["text"])}
