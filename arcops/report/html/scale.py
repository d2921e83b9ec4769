"""An axis: where a value falls on it, and where its ticks go."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from arcops.report.html.figures import minus

Unit = Literal["percent", "points", "number", "count"]
_WIDTH_MIN = 1e-6
_LABELS_MAX = 12


@dataclass(frozen=True)
class Scale:
    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    @classmethod
    def over(cls, title: str, values: Iterable[float], unit: Unit = "number") -> Self:
        """An axis with round ends that holds every value."""
        listed = list(values) or [0.0]
        low, high = min(listed), max(listed)
        if high - low < _WIDTH_MIN * max(1, abs(high)):
            width = 0.1 if unit in ("percent", "points") else max(1, abs(high) / 10)
            low, high = (low - width, high) if low >= width else (low, high + width)
        step = _round_step(max((high - low) / 5, 1 if unit == "count" else 0))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = tuple((at * step, _label(at * step, unit)) for at in range(first, last + 1))
        return cls(title, first * step, last * step, ticks)

    @classmethod
    def shares(cls, title: str) -> Self:
        return cls(title, 0, 1, tuple((at / 4, f"{at * 25}%") for at in range(5)))

    @classmethod
    def places(cls, title: str, names: Sequence[str]) -> Self:
        """An axis with the places 0, 1, 2… for things that have an order but no size."""
        longest = max(map(len, names), default=1)
        every = math.ceil(len(names) / max(2, min(_LABELS_MAX, 36 // (longest + 1)))) or 1
        return cls(title, -0.5, max(len(names), 1) - 0.5, tuple(enumerate(names))[::every])

    def at(self, value: float) -> float:
        """From 0 to 100. Charts are laid out in percentages, so that they stretch and their text does not."""
        return round(min(max((value - self.low) / (self.high - self.low), 0), 1) * 100, 2)


def _round_step(least: float) -> float:
    power: float = 10 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))


def _label(value: float, unit: Unit) -> str:
    if unit == "percent":
        return minus(f"{value * 100:z.6g}%")
    if unit == "points":
        return minus(f"{value * 100:+.6g}") if value else "0"
    return minus(f"{value / 1000:.6g}k" if abs(value) >= 10_000 else f"{value:z,.6g}")
