"""What `arcops repeat` produced."""

from dataclasses import dataclass
from typing import Any

from arcops.conditions import Conditions
from arcops.results import Result


@dataclass(frozen=True)
class RepeatResult(Result):
    """`rows` holds one flat object a run, as `--out` writes them. `score`, `compare` and `drift` read either.

    `trials` is the number of runs a task in each arm, and `missing` counts the runs with no verdict.
    """

    KIND = "repeat"

    tasks: int
    trials: int
    arms: tuple[str, ...]
    missing: int
    rows: tuple[dict[str, Any], ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str
