"""What `arcops drift` found."""

from dataclasses import dataclass
from typing import Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate

Signal = Literal["tokens", "passes", "time", "replies"]
State = Literal["quiet", "confirmed", "transient", "pending"]
RoundName = int | str


@dataclass(frozen=True)
class RoundPoint:
    """One round of one signal, tested against the rounds in `baseline`. The first round has no `p`.

    `level` is the median over tasks of tokens or seconds per step, the mean pass rate, or for replies the agreement
    with the baseline. An alarm is confirmed, transient, or pending for want of a later round.
    """

    round: RoundName
    level: Estimate | None
    p: float | None
    baseline: tuple[RoundName, ...]
    state: State


@dataclass(frozen=True)
class Shift:
    """One signal after a change against before it. `effect` is a difference for passes and replies, else a ratio.

    `p` is 1 for a signal that did not show the change by itself.
    `higher` and `lower` count tasks. The change was chosen from the data, so `sign_p` only describes them.
    """

    signal: Signal
    p: float
    effect: Estimate
    higher: int
    lower: int
    sign_p: float


@dataclass(frozen=True)
class Series:
    """`change_point` is the likeliest first round of a change, whether or not `change_point_p` makes it credible."""

    endpoint: str | None
    signal: Signal
    points: tuple[RoundPoint, ...]
    change_point: RoundName | None
    change_point_p: float | None


@dataclass(frozen=True)
class Change:
    """`round` is the first round after the change. `better` and `worse` count tasks by passes, if passes are known."""

    round: RoundName
    endpoint: str | None
    shifts: tuple[Shift, ...]
    better: int | None
    worse: int | None
    conditions_changed: tuple[str, ...]
    conditions_recorded: bool


@dataclass(frozen=True)
class DriftResult(Result):
    """`change` is the best supported of `changes`. `alarm_threshold` is 5% shared among the `tests`."""

    KIND = "drift"

    rounds: int
    tasks: int
    missing: int
    tests: int
    alarm_threshold: float
    change: Change | None
    changes: tuple[Change, ...]
    series: tuple[Series, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str = ""
