"""Agreement averaged over frozen values. One frozen value is an arbitrary point, and may be an unlucky one."""

import statistics

from arcops.ladder.plan import Variant
from arcops.ladder.result import Pinned
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import task_interval

_Grid = list[list[float]]  # A row for each input, a column for each pin.


def pinned_rungs(variants: list[Variant], agreements: list[list[float | None]]) -> dict[int, Pinned]:
    """By the rung's position. `agreements` has a row for each input and a column for each variant.

    The first and last rungs have no pins, since nothing is frozen in one and everything in the other.
    """
    pins = max(variant.pin for variant in variants)
    rows = [[value for value in row if value is not None] for row in agreements if None not in row]
    if not pins or not rows:
        return {}
    grids: list[_Grid] = []
    for position, rung in enumerate(variant for variant in variants if variant.role == "rung"):
        columns = [at for at, variant in enumerate(variants) if variant.role == "pin" and variant.name == rung.name]
        grids.append([[row[at] for at in columns or [position] * pins] for row in rows])
    return {position: _pinned(grids[position], grids[position - 1]) for position in range(1, len(grids) - 1)}


def _pinned(grid: _Grid, before: _Grid) -> Pinned:
    gains = [[a - b for a, b in zip(row, earlier, strict=True)] for row, earlier in zip(grid, before, strict=True)]
    values = _by_pin(grid)
    return Pinned(tuple(values), _mean(grid, low=0.0), min(values), max(values), _mean(gains, low=-1.0))


def _by_pin(grid: _Grid) -> list[float]:
    return [statistics.fmean(column) for column in zip(*grid, strict=True)]


def _mean(grid: _Grid, low: float) -> Estimate:
    """Every input shares each pin, so the spread between pins is added to that between inputs."""
    by_pin = _by_pin(grid)
    between_pins = statistics.variance(by_pin) / len(by_pin) if len(by_pin) > 1 else 0.0
    return task_interval([statistics.fmean(row) for row in grid], low=low, extra_variance=between_pins)
