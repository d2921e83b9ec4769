"""Two-sided tests, and the correction for making several."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from arcops.stats.intervals import binomial_chance, t_quantile

_SUMS_MAX = 1 << 12
_FLIP_DRAWS = 9_999
_NORMAL_FROM = 1_000
_ROUNDING = 1e-9
# Sums are kept as whole multiples of 1 / _GRID, so that equal sums merge. Every small number divides it.
_GRID = math.lcm(*range(1, 29)) * 100


class Rng(Protocol):
    """The one method of `random.Random` whose stream is the same in every Python version."""

    def random(self) -> float: ...


def sign_flip_p(differences: Sequence[float], rng: Rng) -> float:
    """The chance of a sum at least this far from zero if each difference were as likely to have the other sign.

    Exact for up to 24 non-zero differences, and for many more when they share a few sizes, as rates from a few trials
    do. Otherwise sampled, or from 1,000 differences on, taken from the normal limit.
    """
    sizes = sorted(abs(difference) for difference in differences if difference)
    observed = abs(math.fsum(differences)) - _ROUNDING * math.fsum(sizes)
    if observed <= 0:
        return 1.0
    if len(sizes) >= _NORMAL_FROM:
        return math.erfc(observed / math.hypot(*sizes) / math.sqrt(2))
    sizes, observed = [size / sizes[-1] for size in sizes], observed / sizes[-1]
    left, right = _signed_sums(sizes[::2]), _signed_sums(sizes[1::2])
    if left is None or right is None:
        sums = (sum(size if rng.random() < 0.5 else -size for size in sizes) for _ in range(_FLIP_DRAWS))
        return (sum(abs(total) >= observed for total in sums) + 1) / (_FLIP_DRAWS + 1)
    totals = sorted(right)
    at_least = [0, *itertools.accumulate(right[total] for total in reversed(totals))][::-1]
    hits = sum(ways * at_least[bisect.bisect_left(totals, observed - total)] for total, ways in left.items())
    return min(1.0, 2 * hits / (1 << len(sizes)))


def _signed_sums(sizes: Sequence[float]) -> Counter[float] | None:
    """The number of ways to reach each sum, or None if there are too many sums to list."""
    ways = Counter({0: 1})
    for size in sizes:
        step, before, ways = round(size * _GRID), ways, Counter()
        for total, count in before.items():
            ways[total + step] += count
            ways[total - step] += count
        if len(ways) > _SUMS_MAX:
            return None
    return Counter({total / _GRID: count for total, count in ways.items()})


def means_differ(a: Sequence[float], b: Sequence[float], alpha: float) -> bool:
    """Student's two-sample test. It needs three values in all."""
    means = [math.fsum(side) / len(side) for side in (a, b)]
    squares = math.fsum((value - mean) ** 2 for side, mean in zip((a, b), means, strict=True) for value in side)
    df = len(a) + len(b) - 2
    return abs(means[0] - means[1]) > t_quantile(1 - alpha / 2, df) * math.sqrt(
        squares / df * (1 / len(a) + 1 / len(b))
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value adjusted for the others, in the order given."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, largest)
    return adjusted


def sign_test(better: int, worse: int) -> float:
    """The chance of a split at least this uneven between tasks that improved and tasks that worsened."""
    tail = math.fsum(binomial_chance(hits, better + worse, 0.5) for hits in range(min(better, worse) + 1))
    return min(1.0, 2 * tail)
