"""A run's model calls and decisions, read from its draws. Door agents and captured ones look the same from here."""

from dataclasses import dataclass
from typing import Any

from arcops.tape.format import Draw, decisions_in
from arcops.tape.values import plain
from arcops.wire.recorded import model_calls_in, model_reply


@dataclass(frozen=True)
class Step:
    """`action` is plain JSON. `draw` is the decision, or the model call that it was read from."""

    name: str
    action: Any
    margin: float | None
    draw: Draw


def steps_in(draws: list[Draw]) -> list[Step]:
    """What the agent gave to `decide` or, if it gave nothing, each reply's tool calls without their ids."""
    if decisions := decisions_in(draws):
        return [Step(each.site, plain(each.outcome.get("value")), each.notes.get("margin"), each) for each in decisions]
    replies = ((draw, model_reply(draw)) for draw in model_calls_in(draws))
    return [
        Step(draw.site, reply.action, None, draw) for draw, reply in replies if reply.tool_calls and not reply.error
    ]
