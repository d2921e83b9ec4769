"""Reading a draw of captured HTTP. Its first chunk is the reply's head, and the others are its body."""

import json
from typing import Any

from arcops.errors import TapeError
from arcops.models.sse import parse_events
from arcops.models.streams import assemble
from arcops.tape.values import decode
from arcops.wire.shapes import Json, mapping

_DAMAGED = "The tape holds an HTTP reply that is damaged. Record it again."


def head_of(outcome: dict[str, Any]) -> Json:
    """`status`, `reason`, and `headers` as lines."""
    head = mapping(next(iter(outcome["chunks"]), None))
    if [type(head.get(name)) for name in ("status", "reason", "headers")] != [int, str, list]:
        raise TapeError(_DAMAGED)
    return head | {"headers": [str(line) for line in head["headers"]]}


def chunks_of(outcome: dict[str, Any]) -> list[bytes]:
    chunks = [decode(chunk) for chunk in outcome.get("chunks", [])[1:]]
    if any(type(chunk) is not bytes for chunk in chunks):
        raise TapeError(_DAMAGED)
    return [chunk for chunk in chunks if chunk]


def reply_body(outcome: dict[str, Any]) -> Json:
    """A model's reply as one body, whether it came whole or as events. A failure has `error`."""
    content, status = b"".join(chunks_of(outcome)), head_of(outcome)["status"]
    try:
        body = mapping(json.loads(content))
    except (ValueError, RecursionError):
        body = assemble(parse_events([content])) if status < 300 else {}
    return body if status < 300 or body.get("error") else {"error": {"message": f"HTTP {status}"}}
