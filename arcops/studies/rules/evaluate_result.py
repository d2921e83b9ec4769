"""What `arcops guidelines evaluate` measured."""

from dataclasses import dataclass
from typing import Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.studies.compare_result import CompareResult


@dataclass(frozen=True)
class TaskSet:
    """`mean` and `pass_hat` compare the runs without rules (the base) and with them; None if too many are missing.

    `reached` counts the tasks whose prompts got a rule, and `missing` the runs with no verdict.
    """

    name: Literal["same", "held-out"]
    tasks: int
    reached: int
    missing: int
    mean: CompareResult | None
    pass_hat: CompareResult | None


@dataclass(frozen=True)
class EvaluateResult(Result):
    """Each task ran `k` times with the rules of `file`, and twice `k` times without, which gives the repeat floor."""

    KIND = "evaluate"

    file: str
    revision: str
    rules: int
    k: int
    complete: bool
    sets: tuple[TaskSet, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str
