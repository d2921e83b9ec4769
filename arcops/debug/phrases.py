"""Draws, values and decisions as they are said in a verdict."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from arcops.debug.results import DecisionPair, Ending, Place
from arcops.errors import RECORD_AGAIN
from arcops.stats.wording import joined
from arcops.tape.format import label
from arcops.wire.shapes import mapping

_LISTED_MAX = 4


def name_of(place: Place) -> str:
    return label((place.scope, place.site, place.n))


def site_of(place: Place) -> str:
    return f"'{place.site}' ({', '.join(filter(None, (place.source, place.at)))})"


def listed(names: Iterable[str], joint: str = "and") -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _LISTED_MAX:
        distinct[_LISTED_MAX - 1 :] = [f"{len(distinct) - _LISTED_MAX + 1} more"]
    return joined(distinct, joint)


def said(value: Any) -> str:
    """JSON on one line, with tool calls as `name(arguments)`."""
    calls = [mapping(call) for call in value] if isinstance(value, list) else []
    if calls and all(call.keys() == {"name", "arguments"} for call in calls):
        return ", ".join(f"{call['name']}({said(call['arguments']) if call['arguments'] else ''})" for call in calls)
    return json.dumps(value, ensure_ascii=False)


def ending_text(ending: Ending) -> str:
    if not ending.complete:
        return "cut short"
    if ending.raised:
        return "raised " + " ".join(str(ending.error).split())
    return (f"{ending.error}: " if ending.error else "") + said(ending.output)


def rerun_mismatch(message: str) -> str:
    """Replay's advice, such as --ignore, does not apply to a rerun."""
    cause = message.partition(RECORD_AGAIN)[0].rstrip()
    return f"{cause}\nUse the code, environment variables and piped input that it was recorded with, or record again."


def changed_count(decisions: Sequence[DecisionPair]) -> int:
    """A step that gave way to one of another name is one change, though it takes two rows."""
    return max(sum(pair.change in ("changed", only) for pair in decisions) for only in ("only_a", "only_b"))


def step_of(flip: DecisionPair, decisions: Sequence[DecisionPair]) -> str:
    """A captured agent's steps all have one name, so the number goes with it."""
    number = next(number for number, pair in enumerate(decisions, 1) if pair is flip)
    return f"'{flip.step}'" + (f" (number {number})" if sum(pair.step == flip.step for pair in decisions) > 1 else "")


def first_flip(decisions: Iterable[DecisionPair]) -> DecisionPair | None:
    return next((pair for pair in decisions if pair.differs), None)
