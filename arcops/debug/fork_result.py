"""What `arcops fork` did."""

from dataclasses import dataclass
from typing import Any

from arcops.conditions import Conditions
from arcops.debug.result_parts import DecisionPair, Ending, Place
from arcops.results import Result


@dataclass(frozen=True)
class ForkPoint(Place):
    """`a` is the parent's value and `b` the fork's. One that was not `forced` was drawn afresh."""

    a: Any
    b: Any
    forced: bool


@dataclass(frozen=True)
class ForkResult(Result):
    """In `decisions` the parent is A. `cascade` is the edit distance between the decisions after the fork point."""

    KIND = "fork"

    parent: str
    tape: str
    point: ForkPoint
    replayed: int
    live_calls: int
    decisions: tuple[DecisionPair, ...]
    cascade: int
    parent_ending: Ending
    ending: Ending
    conditions: Conditions
    verdict: str = ""
