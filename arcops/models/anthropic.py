"""Chat-style requests to Anthropic Messages, and its replies and stream events back."""

from collections.abc import Iterable, Iterator
from typing import Any

from arcops.wire.chat import as_chunk, tool_calls_of
from arcops.wire.formats import assemble, read_reply
from arcops.wire.shapes import Json, mapping, mappings, parsed, text_of

MAX_TOKENS_DEFAULT = 4096

# Messages has none of these. Any other parameter is passed on, for the endpoint to accept or refuse.
_UNSUPPORTED = ("seed", "logprobs", "top_logprobs", "stream_options")
_THINKING = ("thinking", "redacted_thinking")


def to_anthropic(request: Json) -> Json:
    payload = {key: value for key, value in request.items() if key not in _UNSUPPORTED}
    messages = mappings(payload["messages"])
    instructions = [message for message in messages if message.get("role") in ("system", "developer")]
    if instructions:
        payload["system"] = _system(instructions)
    payload["messages"] = _turns(message for message in messages if message not in instructions)
    payload.setdefault("max_tokens", payload.pop("max_completion_tokens", MAX_TOKENS_DEFAULT))
    if stop := payload.pop("stop", None):
        payload["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if "tools" in payload:
        payload["tools"] = [_tool(tool) for tool in payload["tools"]]
    if "tool_choice" in payload:
        payload["tool_choice"] = _tool_choice(payload["tool_choice"])
    if payload.pop("parallel_tool_calls", True) is False:
        payload["tool_choice"] = payload.get("tool_choice", {"type": "auto"}) | {"disable_parallel_tool_use": True}
    if schema := mapping(mapping(payload.get("response_format")).get("json_schema")).get("schema"):
        del payload["response_format"]
        output = mapping(payload.get("output_config"))
        payload["output_config"] = output | {"format": {"type": "json_schema", "schema": schema}}
    return payload


def _system(instructions: list[Json]) -> str | list[Json]:
    """One text, unless a cache mark has to stay at its place in it."""
    blocks = [block for message in instructions for block in _blocks(message)]
    if any(map(_cache_mark, blocks)):
        return blocks
    return "\n\n".join(text_of(message.get("content")) for message in instructions)


def _cache_mark(*holders: Json) -> Json:
    """The last `cache_control` among these, ready to be merged into a block."""
    marks = [holder["cache_control"] for holder in holders if holder.get("cache_control")]
    return {"cache_control": marks[-1]} if marks else {}


def _turns(messages: Iterable[Json]) -> list[Json]:
    """Neighbours of one role are joined: all results of a turn's tool calls must be in one user message."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message.get("role") == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    return turns


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    parts = [{"type": "text", "text": content}] if content and isinstance(content, str) else mappings(content)
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": text_of(content)}
        return [result | _cache_mark(*parts, message)]
    blocks = [_part(part) for part in parts]
    for given in mappings(message.get("tool_calls")):
        [call] = tool_calls_of({"tool_calls": [given]})
        name, arguments = call["function"]["name"], mapping(parsed(call["function"]["arguments"]))
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments} | _cache_mark(given))
    if blocks:  # A mark on a message stands for its end. Messages takes marks only on blocks.
        blocks[-1] = blocks[-1] | _cache_mark(message)
    return mappings(message.get("thinking_blocks")) + blocks


def _part(part: Json) -> Json:
    if part.get("type") != "image_url":
        return part
    url = str(mapping(part.get("image_url")).get("url"))
    media_type, inline, data = url.removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": media_type, "data": data} if inline else {"type": "url", "url": url}
    return {"type": "image", "source": source} | _cache_mark(part)


def _tool(tool: Json) -> Json:
    if "function" not in tool:
        return tool
    function = dict(tool["function"])
    schema = function.pop("parameters", {"type": "object"})
    return function | {"input_schema": schema} | _cache_mark(tool)


def _tool_choice(choice: Any) -> Any:
    if isinstance(choice, str):
        return {"type": "any" if choice == "required" else choice}
    return {"type": "tool", "name": choice["function"]["name"]} if "function" in choice else choice


def from_anthropic(body: Json) -> Json:
    reply = read_reply(body)
    message: Json = {"role": "assistant", "content": reply.text or None}
    if calls := tool_calls_of(body):
        message["tool_calls"] = calls
    if thinking := [block for block in mappings(body.get("content")) if block.get("type") in _THINKING]:
        message["thinking_blocks"] = thinking  # The API wants them back with the tool results.
    return {key: body[key] for key in ("id", "model", "provider") if key in body} | {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens},
    }


def chunks_from_anthropic(events: Iterable[Json]) -> Iterator[Json]:
    """Text is passed on as it comes. Tool calls come whole, in the last chunk."""
    seen = []
    for event in events:
        seen.append(event)
        if text := mapping(event.get("delta")).get("text") or mapping(event.get("content_block")).get("text"):
            yield {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": None}]}
    if (body := assemble(seen)).get("stop_reason"):
        completion = from_anthropic(body)
        completion["choices"][0]["message"]["content"] = None
        yield as_chunk(completion)
