"""What `arcops compare` found."""

from dataclasses import dataclass
from typing import Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate
from arcops.studies.score_result import Bounds, Tallies

FloorKind = Literal["repeat", "rewording"]


@dataclass(frozen=True)
class Side:
    """`score` and `tallies` are on the tasks that both sides have. `missing` counts runs."""

    name: str
    score: Estimate | None
    tallies: Tallies
    runs: int
    missing: int
    conditions: Conditions


@dataclass(frozen=True)
class Floor:
    """How far the measure moves when nothing that matters has changed. `size` is in the units of the effect.

    `flips` is the share of scored answers that changed, and `text_flips` the same for raw text. `excess` is how much
    more often the other side changed an answer. `upper_bound` says that `size` is what too few flips cannot rule out.
    """

    kind: FloorKind
    source: str
    size: float
    upper_bound: bool
    shift: Estimate | None
    flips: Estimate
    text_flips: Estimate | None
    excess: Estimate


@dataclass(frozen=True)
class CompareResult(Result):
    """`effect` is the other side's Pass^k less the base's (the mean, for k = 1), or the share of answers that changed.

    `floor` is the largest floor, or None if none was measured. `clear` says that the whole interval lies beyond it.
    `effect_bounds` gives the effect with every missing run counted against it, and for it.
    """

    KIND = "compare"

    on: Literal["score", "answers"]
    k: int
    tasks: int
    base: Side
    other: Side
    effect: Estimate
    effect_bounds: Bounds | None
    p: float | None
    better: int
    worse: int
    flips: Estimate
    text_flips: Estimate | None
    floor: float | None
    floors: tuple[Floor, ...]
    real: bool
    clear: bool
    conditions_changed: tuple[str, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str = ""
