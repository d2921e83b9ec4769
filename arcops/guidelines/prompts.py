"""Where rules go in a prompt: at the end of the system text, in any wire format."""

from collections.abc import Sequence
from typing import Any

from arcops.wire.base import Wire
from arcops.wire.chat import with_system_message
from arcops.wire.formats import CHAT
from arcops.wire.shapes import Json, text_of

HEADING = "Guidelines learned from earlier runs:"
# The kernel puts these in a user's mouth to show the form of a reply. They are no part of any task.
SAMPLE_CALL_QUESTION = "Show the form of a call."
SAMPLE_CHOICE_QUESTION = "Which is a fruit?\nOptions: stone, pear"


def task_of(request: Json, wire: Wire = CHAT) -> str:
    """All that the user has said."""
    messages = without_samples(wire.read_request(request).messages)
    return "\n".join(text_of(each.get("content")) for each in messages if each.get("role") == "user")


def without_samples(messages: Sequence[Json]) -> list[Json]:
    """Without the exchange by which the kernel shows the form of a reply."""
    for at, message in enumerate(messages[:2]):
        if message.get("content") in (SAMPLE_CALL_QUESTION, SAMPLE_CHOICE_QUESTION):
            return [*messages[:at], *messages[at + 2 :]]
    return list(messages)


def with_rules(messages: Sequence[Json], rules: Sequence[str]) -> list[Json]:
    """A new list. Rules that are already there are not repeated, so a history can be passed through again."""
    return with_system_message(messages, lambda content: _extended(content, rules)) if rules else list(messages)


def request_with_rules(request: Json, rules: Sequence[str], wire: Wire) -> Json:
    return wire.with_system(request, lambda content: _extended(content, rules)) if rules else request


def _extended(content: Any, rules: Sequence[str]) -> Any:
    """Content in parts gets one more part, which leaves a cache marker on the others valid."""
    text = text_of(content)
    _, heading, present = text.partition(HEADING)
    lines = [f"- {rule}" for rule in rules if f"- {rule}" not in present.split("\n")]
    if not lines:
        return content
    addition = "\n".join(["", *lines] if heading else [*(["\n"] if text else []), HEADING, *lines])
    return [*content, {"type": "text", "text": addition}] if isinstance(content, list) else text + addition
