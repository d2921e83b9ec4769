"""Draws and tapes as people read them: plain JSON, with the envelopes taken off."""

import os
import zlib
from collections.abc import Iterable
from typing import Any

from arcops.conditions import Conditions
from arcops.debug.results import EXIT_STATUS, Ending
from arcops.entropy.question import Question
from arcops.tape.exceptions import describe_exception
from arcops.tape.format import Draw, Outcome, Tape
from arcops.tape.values import plain
from arcops.traces.equality import key_of, seen
from arcops.wire.recorded import content_of, head_of, is_model_call, model_reply, model_request
from arcops.wire.shapes import parsed, string

TapePath = str | os.PathLike[str]


def place_of(draw: Draw | Question) -> tuple[str, str, str, int, str]:
    """The fields of a Place."""
    return draw.site, draw.source, draw.scope, draw.n, draw.at


def is_sleep(draw: Draw | Question) -> bool:
    return draw.source == "clock" and (draw.notes.sleep is not None or draw.request_text.startswith('{"sleep":'))


def request_of(draw: Draw) -> Any:
    return model_request(draw) if is_model_call(draw) else plain(draw.request)


def value_of(draw: Draw) -> Any:
    """A model's answer is its action, and an order is its items. A failure is {"error": text}."""
    outcome = draw.outcome
    if outcome.ended == "cancelled":
        return {"error": "cancelled"}
    if outcome.error is not None:
        return {"error": describe_exception(outcome.error)}
    if is_model_call(draw):
        reply = model_reply(draw)
        if reply.error is None:
            return reply.action
    if draw.notes.http and outcome.chunks is not None:
        return _http_reply(outcome)
    value = plain(outcome.value if outcome.chunks is None else outcome.chunks)
    return _ordered_items(plain(draw.request), value) if draw.source == "order" else value


def _http_reply(outcome: Outcome) -> Any:
    status, content = head_of(outcome)["status"], content_of(outcome)
    text = content.decode(errors="replace")
    body = parsed(text) if text.encode() == content else f"({len(content):,} bytes, CRC {zlib.crc32(content):08x})"
    return body if status == 200 else {"status": status, "body": body}


def _ordered_items(labels: Any, ranks: Any) -> Any:
    valid = isinstance(labels, list) and isinstance(ranks, list)
    valid = valid and all(type(rank) is int and 0 <= rank < len(labels) for rank in ranks)
    return [labels[rank] for rank in ranks] if valid else ranks


def canonical(value: Any) -> str:
    """For finding where plain JSON differs."""
    return seen(key_of(value))


def ending_of(end: dict[str, Any] | None) -> Ending:
    if end is None:
        return Ending(None, None, complete=False)
    error = describe_exception(end["error"]) if "error" in end else None
    error = error or (f"{EXIT_STATUS}{end['exit']}" if end.get("exit") else None)
    return Ending(plain(end.get("output")), error, complete=True)


def conditions_of(*tapes: Tape) -> Conditions:
    """What the tapes were recorded under, from the first and last model call of each."""
    calls = [list(filter(is_model_call, tape.draws)) for tape in tapes]
    replies = [model_reply(draw) for each in calls for draw in each[:1] + each[-1:]]
    model = _distinct(reply.model for reply in replies)
    return Conditions(
        date=string(tapes[0].header.get("created")),
        model=model,
        provider=_distinct(reply.provider for reply in replies),
        fingerprint=_distinct(reply.fingerprint for reply in replies),
        simulated=bool(model and model.startswith("simulated-")),
    )


def _distinct(names: Iterable[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, names))) or None
