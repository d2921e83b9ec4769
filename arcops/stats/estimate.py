"""A figure with its 95% interval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """`n` counts the independent units behind the interval: tasks, inputs or trials."""

    estimate: float
    low: float
    high: float
    n: int = 0

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0
