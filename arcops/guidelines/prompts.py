"""Where rules go in a prompt: at the end of the system text, in any of the three APIs."""

from collections.abc import Sequence
from typing import Any

from arcops.models.prompts import SAMPLE_CALL_QUESTION, SAMPLE_CHOICE_QUESTION, messages_of
from arcops.wire.shapes import Json, mapping, text_of

HEADING = "Guidelines learned from earlier runs:"
_SYSTEM_ROLES = ("system", "developer")


def task_of(request: Json) -> str:
    """All that the user has said."""
    messages = without_samples(messages_of(request))
    return "\n".join(text_of(each.get("content")) for each in messages if each.get("role") == "user")


def without_samples(messages: Sequence[Json]) -> list[Json]:
    """Without the exchange by which the kernel shows the form of a reply."""
    for at, message in enumerate(messages[:2]):
        if message.get("content") in (SAMPLE_CALL_QUESTION, SAMPLE_CHOICE_QUESTION):
            return [*messages[:at], *messages[at + 2 :]]
    return list(messages)


def with_rules(messages: Sequence[Json], rules: Sequence[str]) -> list[Json]:
    """A new list. Rules that are already there are not repeated, so a history can be passed through again."""
    if not rules:
        return list(messages)
    if messages and mapping(messages[0]).get("role") in _SYSTEM_ROLES:
        return [messages[0] | {"content": _extended(messages[0].get("content"), rules)}, *messages[1:]]
    return [{"role": "system", "content": _extended("", rules)}, *messages]


def request_with_rules(request: Json, rules: Sequence[str], api: str | None = None) -> Json:
    """`api` is chat, responses or anthropic. Without it, the request's own keys have to tell."""
    if not rules:
        return request
    if api == "responses" or ("messages" not in request and "input" in request):
        return request | {"instructions": _extended(request.get("instructions"), rules)}
    if api == "anthropic" or "system" in request:
        return request | {"system": _extended(request.get("system"), rules)}
    if not isinstance(request.get("messages"), list | tuple):
        return request
    return request | {"messages": with_rules(request["messages"], rules)}


def _extended(content: Any, rules: Sequence[str]) -> Any:
    """Content in parts gets one more part, which leaves a cache marker on the others valid."""
    text = text_of(content)
    _, heading, present = text.partition(HEADING)
    lines = [f"- {rule}" for rule in rules if f"- {rule}" not in present.split("\n")]
    if not lines:
        return content
    addition = "\n".join(["", *lines] if heading else [*(["\n"] if text else []), HEADING, *lines])
    return [*content, {"type": "text", "text": addition}] if isinstance(content, list) else text + addition
