"""OpenAI's Chat Completions, which most other servers speak too, and the legacy completions that came before it."""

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
    system_message,
    tool_result,
)
from arcops.wire.margin import margin_of
from arcops.wire.shapes import Json, count, is_text, mapping, mappings, string, text_of

SETTINGS = ("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "reasoning_effort")
_SYSTEM_ROLES = ("system", "developer")
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_CALL_PARTS = ("tool_use", "function_call", "custom_tool_call")


class Chat(Wire):
    """Gateways let Anthropic's content blocks through in chat messages, so those are read here too."""

    name = "chat"
    sampling = ("temperature", "seed")

    def recognises(self, path: str, body: Json) -> bool:
        return path.endswith("/chat/completions") and ("model" in body or "messages" in body)

    def is_reply(self, body: Json) -> bool:
        """A bare assistant message counts: a function given to `door.model` often returns just that."""
        return "choices" in body or any(key in body for key in ("content", "tool_calls", "function_call", "refusal"))

    def read_request(self, body: Json) -> Prompt:
        messages = system_message(text_of(body.get("system")))
        messages += [message for item in mappings(body.get("messages")) for message in chat_messages(item)]
        settings = {name: body[name] for name in SETTINGS if body.get(name) is not None}
        return Prompt(messages, chat_tools(body), settings, string(body.get("model")))

    def read_reply(self, body: Json, request: Json) -> Reply:
        choice = next(iter(mappings(body.get("choices"))), {})
        message = mapping(choice.get("message")) or ({"content": choice["text"]} if "text" in choice else {})
        message = message if "choices" in body else body
        calls, usage = read_calls(message), mapping(body.get("usage"))
        tokens = mappings(mapping(choice.get("logprobs")).get("content"))
        schema = mapping(mapping(request.get("response_format")).get("json_schema")).get("schema")
        refusals = [part.get("refusal") for part in (message, *mappings(message.get("content")))]
        return Reply(
            text=text_of(message.get("content")),
            reasoning=string(message.get("reasoning_content"))
            or string(message.get("reasoning"))
            or thinking_in(message.get("thinking_blocks")),
            refusal=next(filter(string, refusals), None),
            tool_calls=calls,
            completion_tokens=count(usage.get("completion_tokens", usage.get("output_tokens"))),
            prompt_tokens=count(usage.get("prompt_tokens", usage.get("input_tokens"))),
            finish_reason=string(choice.get("finish_reason")),
            error=None if message else NO_MESSAGE,
            # Log-probabilities cover text only, so they say nothing about a tool call beside it.
            margin=margin_of(tokens, schema) if tokens and not calls else None,
        )

    def join(self, events: list[Json]) -> tuple[Json, bool]:
        body: Json = {}
        choices: dict[int, _Choice] = defaultdict(_Choice)
        for event in events:
            # `obfuscation` is random padding.
            body |= {key: value for key, value in event.items() if value and key not in ("choices", "obfuscation")}
            for choice in mappings(event.get("choices")):
                choices[count(choice.get("index")) or 0].add(choice)
        joined = [{"index": index, **choices[index].joined()} for index in sorted(choices)]
        complete = bool(joined) and all(choice["finish_reason"] for choice in joined)
        return body | {"object": "chat.completion", "choices": joined}, complete

    def with_system(self, body: Json, amend: Amend) -> Json:
        messages = body.get("messages")
        return body | {"messages": with_system_message(messages, amend)} if isinstance(messages, list | tuple) else body

    def write_reply(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": None if reply.tool_calls else reply.text}
        if reply.tool_calls:
            message["tool_calls"] = [chat_call(call.id, call.name, call.arguments) for call in reply.tool_calls]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.tool_calls else "stop"}
        return _completion(reply, "chat.completion", choice)

    def write_events(self, body: Json) -> list[Json]:
        return [as_chunk(body)]


class Completions(Chat):
    name = "completions"

    def recognises(self, path: str, body: Json) -> bool:
        return (
            path.endswith("/completions")
            and "prompt" in body
            and ("model" in body or "/v1/" in path or "/deployments/" in path)
        )

    def is_reply(self, body: Json) -> bool:
        return any(
            "text" in choice and not ("message" in choice or "delta" in choice)
            for choice in mappings(body.get("choices"))
        )

    def read_request(self, body: Json) -> Prompt:
        prompts = body.get("prompt") if isinstance(body.get("prompt"), list) else [body.get("prompt")]
        return super().read_request(body | {"messages": [{"role": "user", "content": each} for each in prompts or ()]})

    def with_system(self, body: Json, amend: Amend) -> Json:
        return body

    def write_reply(self, reply: Reply) -> Json:
        if reply.tool_calls:
            raise ValueError("text, since this format has no tool calls")
        return _completion(reply, "text_completion", {"index": 0, "text": reply.text, "finish_reason": "stop"})

    def write_events(self, body: Json) -> list[Json]:
        return [body]


def _completion(reply: Reply, kind: str, choice: Json) -> Json:
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return {"id": "forced", "model": reply.model, "object": kind, "created": 0, "choices": [choice], "usage": usage}


def chat_messages(item: Json) -> list[Json]:
    """One message, with its text parts joined, and the calls and results among its parts moved to their places."""
    message = {key: value for key, value in item.items() if key not in ("type", "id", "status")}
    if not isinstance(item.get("content"), list):
        return [message]
    parts = mappings(item["content"])
    results = [
        tool_result(part.get("tool_use_id"), text_of(part.get("content")) or part.get("content"))
        for part in parts
        if part.get("type") == "tool_result"
    ]
    content = [part for part in parts if part.get("type") not in _NOT_CONTENT]
    said = text_of(content) if all(map(is_text, content)) else content
    turn = chat_turn(item.get("role"), said, tool_calls_of(item), results)
    return turn if turn is results else [*results, message | turn[-1]]


def chat_tools(body: Json) -> list[Json]:
    schemas = ((tool, tool.get("parameters", tool.get("input_schema"))) for tool in mappings(body.get("tools")))
    return [
        tool if "function" in tool else chat_tool(tool, schema)
        for tool, schema in schemas
        if "function" in tool or schema is not None
    ]


def with_system_message(messages: Any, amend: Amend) -> list[Json]:
    if messages and mapping(messages[0]).get("role") in _SYSTEM_ROLES:
        return [messages[0] | {"content": amend(messages[0].get("content"))}, *messages[1:]]
    return [{"role": "system", "content": amend("")}, *messages]


def tool_calls_of(message: Json) -> list[Json]:
    """A message's tool calls in the form of Chat Completions, be they fields, content blocks or output items."""
    calls = mappings(message.get("tool_calls") or [message.get("function_call")])
    calls += [part for part in mappings(message.get("content")) if part.get("type") in _CALL_PARTS]
    functions = ((call, mapping(call.get("function") or call.get("custom")) or call) for call in calls)
    return [
        chat_call(
            string(call.get("call_id")) or call.get("id"),
            function.get("name"),
            function.get("arguments", function.get("input", function.get("args"))),
        )
        | {key: call[key] for key in ("extra_content",) if call.get(key)}  # Gemini's thought signature.
        for call, function in functions
    ]


def read_calls(message: Json) -> tuple[ToolCall, ...]:
    return tuple(ToolCall.of(call["id"], **call["function"]) for call in tool_calls_of(message))


def thinking_in(blocks: Any) -> str:
    return "".join(string(block.get("thinking")) or "" for block in mappings(blocks))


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


class _Choice:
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
        delta = mapping(choice.get("delta")) or {"content": choice.get("text")}  # Legacy completions have no delta.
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
            call = self._call_at[index] = {"id": None, "name": None, "pieces": [], "extra": {}}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or string(function.get("name"))
        call["extra"] |= {key: fragment[key] for key in ("extra_content",) if fragment.get(key)}
        call["pieces"].append(string(function.get("arguments")) or "")

    def joined(self) -> Json:
        message: Json = {"role": "assistant", "content": None, **self._lists}
        message |= {key: "".join(pieces) for key, pieces in self._texts.items()}
        if self._calls:
            message["tool_calls"] = [
                {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": "".join(c["pieces"])}}
                | c["extra"]
                for c in self._calls
            ]
        return {"message": message, **self.fields} | ({"logprobs": {"content": self._tokens}} if self._tokens else {})
