"""What `arcops diff` found.

Text from prompts and replies stands only in fields named `a` and `b`, and in an ending, so a page can leave it out.
"""

from dataclasses import dataclass
from typing import Any, Literal

from arcops.conditions import Conditions
from arcops.debug.result_parts import DecisionPair, Ending, Place
from arcops.results import Result


@dataclass(frozen=True)
class Cause(Place):
    """An earlier draw that differs. It is `traced` if its two values were seen in the field, and else a suspect."""

    a: Any
    b: Any
    traced: bool


@dataclass(frozen=True)
class FieldChange:
    """`a` and `b` are excerpts around the difference. `line` counts from 1, in text that has several."""

    path: str
    line: int | None
    order_only: bool
    a: str
    b: str
    causes: tuple[Cause, ...]


@dataclass(frozen=True)
class Change(Place):
    """A call or decision that differs. The run's input and output are changes too, with no site.

    An `answer` is a different reply to the same request. A `request` that also got another reply has `answer_changed`.
    `fields` leaves out what an earlier request at this site had already carried; `fields_omitted` counts any others.
    A `forced` answer or decision was set by a fork.
    """

    kind: Literal["input", "request", "answer", "decision", "only_a", "only_b", "output"]
    order_only: bool
    answer_changed: bool
    fields: tuple[FieldChange, ...]
    fields_omitted: int
    forced: bool = False


@dataclass(frozen=True)
class Folded:
    """Draws at one site that differ, and whose values were not found in any request, decision or output."""

    site: str
    source: str
    at: str
    draws: int


@dataclass(frozen=True)
class Side:
    path: str
    draws: int
    ending: Ending


@dataclass(frozen=True)
class DiffResult(Result):
    """`changes` are in the order of the run, so the first is where the two part. `renamed` counts call ids."""

    KIND = "diff"

    tapes: tuple[Side, Side]
    same: bool
    decision_changed: bool
    output_changed: bool
    changes: tuple[Change, ...]
    changes_omitted: int
    decisions: tuple[DecisionPair, ...]
    folded: tuple[Folded, ...]
    renamed: int
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str = ""
