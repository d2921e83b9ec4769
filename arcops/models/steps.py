"""A run's model calls and decisions, read from its draws. Door agents and captured ones look the same from here."""

from dataclasses import dataclass
from typing import Any

from arcops.models.recorded_http import reply_body
from arcops.models.streams import assemble
from arcops.tape.exceptions import describe_exception
from arcops.tape.format import Draw, decisions_in
from arcops.tape.values import plain
from arcops.wire.reply import Reply, read_reply
from arcops.wire.shapes import Json, mapping, string

_SETTINGS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort")


@dataclass(frozen=True)
class Step:
    """`action` is plain JSON. `draw` is the decision, or the model call that it was read from."""

    name: str
    action: Any
    margin: float | None
    draw: Draw


def model_calls_in(draws: list[Draw]) -> list[Draw]:
    """In program order, as `decisions_in` gives decisions."""
    return sorted((draw for draw in draws if draw.source == "serving"), key=position_of)


def position_of(draw: Draw) -> list[int]:
    position: list[int] = draw.notes.get("position", [])
    return position


def model_request(draw: Draw) -> Json:
    """The request as it was sent, with the fields that a closed `sampling` replaced."""
    request = mapping(plain(draw.request))
    return (mapping(request.get("body")) if draw.notes.get("http") else request) | mapping(draw.notes.get("sent"))


def model_reply(draw: Draw) -> Reply:
    """A call that failed or never finished gives a reply with `error` set."""
    outcome = draw.outcome
    if "error" in outcome:
        return Reply(error=describe_exception(outcome["error"]))
    if "chunks" in outcome and draw.notes.get("http"):
        return read_reply(reply_body(outcome))
    if "chunks" in outcome:
        return read_reply(assemble(plain(outcome["chunks"])))
    return read_reply(plain(outcome.get("value")))


def model_facts(call: Draw, reply: Reply) -> Json:
    """Who answered and under what settings, by their names in Conditions."""
    request = model_request(call)
    sent = reply.sent or request
    return {
        "model": reply.model or string(request.get("model")),
        "provider": reply.provider,
        "fingerprint": reply.fingerprint,
        "parameters": {name: sent[name] for name in _SETTINGS if name in sent},
    }


def steps_in(draws: list[Draw]) -> list[Step]:
    """What the agent gave to `decide` or, if it gave nothing, each reply's tool calls without their ids."""
    if decisions := decisions_in(draws):
        return [Step(each.site, plain(each.outcome.get("value")), each.notes.get("margin"), each) for each in decisions]
    replies = ((draw, model_reply(draw)) for draw in model_calls_in(draws))
    return [
        Step(draw.site, reply.action, None, draw) for draw, reply in replies if reply.tool_calls and not reply.error
    ]
