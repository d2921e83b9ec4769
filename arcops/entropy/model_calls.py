"""What the door knows of model calls: closed sampling in the request, and server-made call ids in the reply."""

import copy
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from arcops.entropy import derived
from arcops.entropy.sources import Closure
from arcops.wire.base import pin_to

_T = TypeVar("_T")
# The fields that lead to tool calls in Chat Completions, Responses and Messages, whole or streamed.
_ROUTES = ("choices", "message", "delta", "tool_calls", "content", "content_block", "output", "item", "response")
_ROUTE_DEPTH_MAX = 8
_ID_LENGTH_MIN = 9


def closed_sampling(closure: Closure, request: Any) -> dict[str, Any]:
    """The fields that replace the caller's. Responses and Anthropic Messages reject a seed."""
    if not isinstance(request, dict):
        return {}
    fields: dict[str, Any] = {"temperature": 0}
    is_responses = "input" in request and "messages" not in request
    is_anthropic = "system" in request or str(request.get("model")).startswith("claude")
    if not (is_responses or is_anthropic):
        fields["seed"] = derived.sampling_seed(closure)
    if closure.provider:
        own = request["provider"] if isinstance(request.get("provider"), dict) else {}
        fields["provider"] = own | pin_to(closure.provider)
    return fields


def is_error_reply(outcome: dict[str, Any]) -> bool:
    """An error inside HTTP 200 is a fault like any other. So is a stream that its reader never opened."""
    replies = outcome.get("chunks", [outcome.get("value")])
    return not replies or any(isinstance(reply, dict) and reply.get("error") for reply in replies)


def shaped_like(original: str, identity: uuid.UUID) -> str:
    """A closed call id with the server's prefix and length, since some servers check both."""
    prefix, separator, rest = original.rpartition("_")
    digits = identity.hex[::-1]  # The first digits of a UUID include its fixed version.
    return prefix + separator + digits[: max(len(rest), _ID_LENGTH_MIN)]


class CallIds:
    """Sends each new tool-call id in one reply through `draw`, and gives the reply the ids that come back."""

    def __init__(self, draw: Callable[[str], str]) -> None:
        self._draw = draw
        self._drawn: dict[str, str] = {}

    def __call__(self, reply: _T) -> _T:
        found = [_fields(holder)[name] for holder, name in _id_fields(reply)]
        for original in found:
            if original not in self._drawn:
                self._drawn[original] = self._draw(original)
        if all(self._drawn[original] == original for original in found):
            return reply
        reply = copy.deepcopy(reply)  # The caller of the model may still hold it.
        for holder, name, original in [(holder, name, _fields(holder)[name]) for holder, name in _id_fields(reply)]:
            (dict.__setitem__ if isinstance(holder, dict) else object.__setattr__)(holder, name, self._drawn[original])
        return reply


def _fields(holder: Any) -> Any:
    return holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})


def _id_fields(node: Any, route: str = "", depth: int = 0) -> Iterator[tuple[Any, str]]:
    if node is None or isinstance(node, str) or depth > _ROUTE_DEPTH_MAX:
        return
    if isinstance(node, list | tuple):
        for item in node:
            yield from _id_fields(item, route, depth + 1)
        return
    fields = _fields(node)
    kind = fields.get("type")
    name = "call_id" if kind == "function_call" else "id"
    if route == "tool_calls" or kind in ("tool_use", "function_call"):
        if isinstance(fields.get(name), str) and fields[name]:
            yield node, name
        return
    for inner in filter(fields.__contains__, _ROUTES):
        yield from _id_fields(fields[inner], inner, depth + 1)
