"""What `arcops guidelines learn` tried, and what it kept."""

from dataclasses import dataclass
from typing import Any, Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate

Outcome = Literal["kept", "unproven", "harmful", "unfinished"]


@dataclass(frozen=True)
class TriedRule:
    """`before` and `after` are the shares of fresh samples that took the `wanted` action, without the rule and with it.

    `harmed` names the other steps that the rule turned away from their own actions.
    """

    source: str
    step: str
    wanted: Any
    text: str
    before: Estimate | None
    after: Estimate | None
    gain: Estimate | None
    harmed: tuple[str, ...]
    outcome: Outcome


@dataclass(frozen=True)
class LearnResult(Result):
    """`revision` is that of the guidelines `file` afterwards. `calls` counts requests to both models."""

    KIND = "learn"

    file: str
    revision: str
    writer: str
    samples: int
    fragile_steps: int
    kept: int
    calls: int
    complete: bool
    rules: tuple[TriedRule, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str
