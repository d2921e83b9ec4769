"""Joining a streamed reply into the body that the same request gives without streaming."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from arcops.wire.reply import tool_calls_of
from arcops.wire.shapes import Json, count, mapping, mappings, parsed, string

CUT_SHORT = "the stream ended before the reply was complete"


def assemble(events: Iterable[Any]) -> Json:
    """Join the events of any of the three APIs. A stream that failed or was cut gives a body with `error`."""
    stream = mappings(list(events))
    kinds = [string(event.get("type")) or "" for event in stream]
    if any(kind.startswith("response.") for kind in kinds):
        body, complete = _responses(stream)
    elif any(kind.startswith(("message_", "content_block_")) for kind in kinds):
        body, complete = _anthropic(stream)
    else:
        body, complete = _chat(stream)
    for event in stream:
        if event.get("error") or event.get("type") == "error":
            body["error"] = event.get("error") or {"message": event.get("message"), "code": event.get("code")}
    if not complete and not body.get("error"):
        body["error"] = {"message": CUT_SHORT}
    return body


def as_chunk(completion: Json) -> Json:
    """A whole completion as the one chunk of a stream."""
    choices = []
    for choice in mappings(completion.get("choices")):
        delta = dict(mapping(choice.get("message")))
        if calls := tool_calls_of(delta):
            delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
        rest = {key: value for key, value in choice.items() if key != "message"}
        choices.append(rest | {"delta": delta, "finish_reason": choice.get("finish_reason") or "stop"})
    return completion | {"object": "chat.completion.chunk", "choices": choices}


class _ChatChoice:
    def __init__(self) -> None:
        self.fields: Json = {"finish_reason": None}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}
        self._tokens: list[Json] = []
        self._lists: dict[str, list[Any]] = defaultdict(list)

    def add(self, choice: Json) -> None:
        self.fields |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
        self._tokens += mappings(mapping(choice.get("logprobs")).get("content"))
        delta = mapping(choice.get("delta"))
        for key, piece in delta.items():
            if key != "role" and string(piece):
                self._texts[key].append(piece)
            elif key != "tool_calls" and isinstance(piece, list):
                self._lists[key] += piece
        for fragment in mappings(delta.get("tool_calls")):
            self._add_call(fragment)

    def _add_call(self, fragment: Json) -> None:
        index, call_id = count(fragment.get("index")), string(fragment.get("id"))
        function, call = mapping(fragment.get("function")), self._call_at.get(index)
        # Some servers give every call the same index, or none, and tell them apart by id.
        if call is None or (call_id and call["id"] not in (None, call_id) and function.get("name")):
            call = self._call_at[index] = {"id": None, "name": None, "pieces": []}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or string(function.get("name"))
        call["pieces"].append(string(function.get("arguments")) or "")

    def joined(self) -> Json:
        message: Json = {"role": "assistant", "content": None, **self._lists}
        message |= {key: "".join(pieces) for key, pieces in self._texts.items()}
        if self._calls:
            message["tool_calls"] = [
                {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": "".join(c["pieces"])}}
                for c in self._calls
            ]
        return {"message": message, **self.fields} | ({"logprobs": {"content": self._tokens}} if self._tokens else {})


def _chat(events: list[Json]) -> tuple[Json, bool]:
    body: Json = {}
    choices: dict[int, _ChatChoice] = defaultdict(_ChatChoice)
    for event in events:
        # `obfuscation` is random padding.
        body |= {key: value for key, value in event.items() if value and key not in ("choices", "obfuscation")}
        for choice in mappings(event.get("choices")):
            choices[count(choice.get("index")) or 0].add(choice)
    joined = [{"index": index, **choices[index].joined()} for index in sorted(choices)]
    complete = bool(joined) and all(choice["finish_reason"] for choice in joined)
    return body | {"object": "chat.completion", "choices": joined}, complete


def _responses(events: list[Json]) -> tuple[Json, bool]:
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


def _anthropic(events: list[Json]) -> tuple[Json, bool]:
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
    return body | {"content": [blocks[index] for index in sorted(blocks)], "usage": usage}, bool(
        body.get("stop_reason")
    )
