"""What `arcops score` found."""

from dataclasses import dataclass

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate

# Passes, scored trials, and the number of tasks with just those counts. The figures can be worked out again from these.
Tallies = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Bounds:
    """A figure if every missing run had failed, and if every one had passed."""

    low: float
    high: float


@dataclass(frozen=True)
class UnstableTask:
    task: str
    passes: int
    trials: int


@dataclass(frozen=True)
class Trajectories:
    """`cascade_depth` is the edit distance between two diverged runs' calls. `depths` counts pairs at each distance."""

    agreement: Estimate
    cascade_depth: Estimate | None
    pairs: int
    diverged: int
    depths: dict[int, int]


@dataclass(frozen=True)
class Standing:
    """A leaderboard entry. It could hold any rank from `rank_best` to `rank_worst`."""

    name: str
    score: float
    ahead_of_next: bool | None
    rank_best: int
    rank_worst: int


@dataclass(frozen=True)
class ScoreResult(Result):
    """`missing` counts runs. `omitted` counts scored tasks with fewer than `k` trials.

    `min_gap` is the smallest gap between two single runs that means anything, and `min_gap_powered` the true gap that
    would show four times in five. They are None, like `agreement`, when no task has two scored trials.
    """

    KIND = "score"

    tasks: int
    tasks_scored: int
    runs: int
    missing: int
    k: int
    omitted: int
    mean: Estimate
    pass_hat: dict[int, Estimate]
    pass_at: dict[int, Estimate]
    consistency_gap: Estimate | None
    agreement: Estimate | None
    mean_bounds: Bounds
    pass_hat_bounds: Bounds
    tallies: Tallies
    unstable_tasks: int
    unstable: tuple[UnstableTask, ...]
    min_gap: float | None
    min_gap_interval: Estimate | None
    min_gap_powered: float | None
    trajectories: Trajectories | None
    leaderboard: tuple[Standing, ...]
    columns: dict[str, str]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str = ""
