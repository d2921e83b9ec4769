"""What the results of show, diff, blame and fork have in common."""

from dataclasses import dataclass
from typing import Any, Literal

EXIT_STATUS = "exit status "


@dataclass(frozen=True)
class Place:
    """Where a draw was made. `n` counts from 0 within its site and scope, and `at` is "file:line"."""

    site: str
    source: str
    scope: str
    n: int
    at: str


@dataclass(frozen=True)
class Ending:
    """A run that was killed is not `complete`, and has neither `output` nor `error`."""

    output: Any
    error: str | None
    complete: bool

    @property
    def raised(self) -> bool:
        """A program that chose its exit status did not, and its output still stands."""
        return self.error is not None and not self.error.startswith(EXIT_STATUS)


@dataclass(frozen=True)
class DecisionPair:
    """One row of two runs' decisions side by side. `step` is A's name for it, if A has it."""

    step: str
    change: Literal["same", "changed", "only_a", "only_b"]
    a: Any
    b: Any
