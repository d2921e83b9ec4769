"""What a resampled reply decided, and how two decisions differ.

Calls are read and compared as in `traces`. What is added here is for replies that call nothing: a run's final answer is
compared as its output, but a sample has no run round it, so its words have to stand as its action.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from arcops.traces.equality import ValueKey, key_of
from arcops.traces.trace import action_in, decision_pattern
from arcops.wire.base import Reply
from arcops.wire.shapes import mapping, mappings

ChangeKind = Literal["tool", "arguments", "order", "value", "text", "refusal", "form"]

DEPTH_MAX = 100
ANY_TEXT = "(a reply in words)"


@dataclass(frozen=True)
class ActionReader:
    """`decision` is a pattern whose last match in a text is its action. With `ignore_text`, other prose is alike."""

    decision: str | None = None
    ignore_text: bool = False

    def __post_init__(self) -> None:
        decision_pattern(self.decision)

    def action(self, reply: Reply, *, runs_code: bool = True) -> Any:
        """Without `runs_code`, a block of code is part of an answer and not a call."""
        action = reply.action
        if not reply.tool_calls and reply.refusal is None:
            if self.decision and (matches := re.findall(self.decision, reply.text)):
                return list(matches[-1]) if isinstance(matches[-1], tuple) else matches[-1]
            if not calls_in(action):
                action = action_in(reply, runs_code=runs_code) or action
        if isinstance(action, str):
            return ANY_TEXT if self.ignore_text else " ".join(action.split())
        return reply.text if too_deep(action) else action


def action_key(action: Any) -> ValueKey:
    """All refusals are one decision, however they are worded."""
    return key_of({"refusal": ""} if _is_refusal(action) else calls_in(action) or action)


def change_between(recorded: Any, other: Any) -> ChangeKind:
    if _is_refusal(recorded) or _is_refusal(other):
        return "refusal"
    before, after = calls_in(recorded), calls_in(other)
    if not before and not after:
        return "text" if isinstance(recorded, str) and isinstance(other, str) else "value"
    if not before or not after:
        return "form"
    if Counter(map(key_of, before)) == Counter(map(key_of, after)):
        return "order"
    same_tools = sorted(call["name"] for call in before) == sorted(call["name"] for call in after)
    return "arguments" if same_tools else "tool"


def calls_in(action: Any) -> list[dict[str, Any]]:
    """A list of tool calls, or the one call that the kernel asks for as JSON."""
    items = action if isinstance(action, list) else [mapping(action).get("call")]
    calls = [call for call in mappings(items) if isinstance(call.get("name"), str) and "arguments" in call]
    return calls if len(calls) == len(items) else []


def describe(action: Any) -> str:
    """An action on one line, as a person would write it."""
    if calls := calls_in(action):
        return "; ".join(f"{call['name']}({_arguments(call['arguments'])})" for call in calls)
    if _is_refusal(action):
        return f"refuse: {action['refusal']}"
    if isinstance(action, dict) and list(action) == ["choice"]:
        action = action["choice"]
    return action if isinstance(action, str) and action else _as_json(action)


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEPTH_MAX):
        holders = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [item for holder in holders for item in holder]):
            return False
    return True


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def _arguments(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return _as_json(arguments)
    return ", ".join(f"{name}={_as_json(value)}" for name, value in arguments.items())


def _is_refusal(action: Any) -> bool:
    return isinstance(action, dict) and list(action) == ["refusal"] and isinstance(action["refusal"], str)
