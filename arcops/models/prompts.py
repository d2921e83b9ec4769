"""A request to any of the three APIs, in the form of Chat Completions."""

from typing import Any

from arcops.wire.reply import tool_calls_of
from arcops.wire.shapes import Json, as_text, mapping, mappings, string, text_of

# The kernel puts these in a user's mouth to show the form of a reply. They are no part of any task.
SAMPLE_CALL_QUESTION = "Show the form of a call."
SAMPLE_CHOICE_QUESTION = "Which is a fruit?\nOptions: stone, pear"

_API_BY_ENDING = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_TEXT = ("text", "input_text", "output_text")


def api_of(url_path: str) -> str | None:
    """One of chat, responses and anthropic; None for a path or URL that does not ask a model for a reply."""
    path = url_path.partition("?")[0].rstrip("/")
    if "/threads/" in path:  # The Assistants API has /threads/ID/messages, which only stores a message.
        return None
    return next((api for ending, api in _API_BY_ENDING.items() if path.endswith(ending)), None)


def messages_of(request: Any) -> list[Json]:
    """The conversation as chat-style messages, the system prompt first. Parts other than text are kept as they are."""
    request = mapping(request)
    system = text_of(request.get("system") or request.get("instructions"))
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    history = request.get("messages", request.get("input", request.get("prompt")))
    if isinstance(history, str):
        return [*messages, {"role": "user", "content": history}]
    for item in mappings(history):
        kind = string(item.get("type")) or ""
        if "role" in item:
            messages += _chat_messages(item)
        elif kind.endswith("call_output"):
            messages.append(_tool_result(item.get("call_id"), item.get("output")))
        elif calls := tool_calls_of({"content": [item]}):
            # Responses lists each call as an item; Chat Completions holds a turn's calls in one message.
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1]["tool_calls"] = [*mappings(messages[-1].get("tool_calls")), *calls]
    return messages


def tools_of(request: Any) -> list[Json]:
    """The functions offered, chat-style. Tools that the provider runs itself have no such form and are left out."""
    tools = []
    for tool in mappings(mapping(request).get("tools")):
        schema = tool.get("parameters", tool.get("input_schema"))
        if "function" in tool:
            tools.append(tool)
        elif schema is not None:
            named = {key: tool[key] for key in ("name", "description") if tool.get(key)}
            tools.append({"type": "function", "function": named | {"parameters": schema}})
    return tools


def _chat_messages(item: Json) -> list[Json]:
    message = {key: value for key, value in item.items() if key not in ("type", "id", "status")}
    if not isinstance(item.get("content"), list):
        return [message]
    parts = mappings(item["content"])
    results = [_tool_result(p.get("tool_use_id"), p.get("content")) for p in parts if p.get("type") == "tool_result"]
    content = [part for part in parts if part.get("type") not in _NOT_CONTENT]
    message["content"] = text_of(content) if all(part.get("type") in _TEXT for part in content) else content
    if calls := tool_calls_of(item):
        message |= {"content": message["content"] or None, "tool_calls": calls}
    return results if results and not content else [*results, message]


def _tool_result(call_id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text_of(content) or as_text(content or "")}
