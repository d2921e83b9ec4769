"""Two-sided tests, and the correction for making several.

The tests on differences and means come first. The rank tests after them compare each task only with itself, so that
hard tasks and runaway values add no noise.
"""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from arcops.stats.intervals import binomial_chance, t_quantile

_SUMS_MAX = 1 << 12
_FLIP_DRAWS = 9_999
_NORMAL_FROM = 1_000
_ROUNDING = 1e-9
# Sums are kept as whole multiples of 1 / _GRID, so that equal sums merge. Every small number divides it.
_GRID = math.lcm(*range(1, 29)) * 100
_EXACT_TASKS_MAX = 200
_SHUFFLED_VALUES_MAX = 3_000_000
# Besag and Clifford's rule: once this many shuffles match the data, more would not make the p-value small.
_MATCHES_ENOUGH = 20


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


@dataclass(frozen=True)
class RankTest:
    """`direction` is 1 for a rise and -1 for a fall."""

    p: float
    direction: int


@dataclass(frozen=True)
class Split:
    """`first_after` is the first round of the later part, and `z` is positive for a rise."""

    first_after: int
    z: float
    p: float


def last_against_rest(tasks: Iterable[Sequence[float]]) -> RankTest:
    """Test whether each task's last value ranks like its others. Two-sided, and exact up to 200 varying tasks."""
    ranked = [ranks for ranks in map(centred_ranks, tasks) if any(ranks)]
    observed = sum(ranks[-1] for ranks in ranked)
    direction = (observed > 0) - (observed < 0)
    if len(ranked) <= _EXACT_TASKS_MAX:
        return RankTest(_exact_p(ranked, observed), direction)
    variance = sum(sum(rank * rank for rank in ranks) / len(ranks) for ranks in ranked)
    return RankTest(math.erfc(abs(observed) / math.sqrt(2 * variance)), direction)


def centred_ranks(values: Sequence[float]) -> list[int]:
    """Twice each midrank, less their mean: whole numbers that sum to zero."""
    ordered = sorted(values)
    return [bisect.bisect_left(ordered, each) + bisect.bisect_right(ordered, each) - len(ordered) for each in values]


def _exact_p(ranked: Sequence[Sequence[int]], observed: int) -> float:
    # The number of ways to reach each sum is one digit of a huge integer, so a convolution is a few shifts.
    total = math.prod(map(len, ranked))
    digit_bits, ways = total.bit_length() + 1, 1
    for ranks in ranked:
        ways = sum(ways << (rank - min(ranks)) * digit_bits for rank in ranks)
    digit = (1 << digit_bits) - 1
    from_observed = ways >> (observed - sum(map(min, ranked))) * digit_bits
    at_least = from_observed % digit  # The sum of the digits, as in casting out nines.
    at_most = total - at_least + (from_observed & digit)
    return min(1.0, 2 * min(at_least, at_most) / total)


class RoundRanks:
    """Each task's values ranked across rounds. A task maps the rounds that it has, counted from 0, to its values."""

    def __init__(self, tasks: Iterable[Mapping[int, float]]) -> None:
        ranked = [(list(task), centred_ranks(list(task.values()))) for task in tasks]
        self._tasks = [(rounds, ranks) for rounds, ranks in ranked if any(ranks)]
        self.rounds = sorted({position for rounds, _ in self._tasks for position in rounds})
        self._variances = dict.fromkeys(self.rounds[1:], 0.0)
        for rounds, ranks in self._tasks:
            count, ordered = len(ranks), sorted(rounds)
            scale = sum(rank * rank for rank in ranks) / (count * (count - 1))
            for split in self._variances:
                before = bisect.bisect_left(ordered, split)
                self._variances[split] += before * (count - before) * scale

    def totals(self, rng: Rng | None = None) -> dict[int, int]:
        """The sum of ranks in each round. With `rng`, after shuffling each task's rounds."""
        totals = dict.fromkeys(self.rounds, 0)
        for rounds, ranks in self._tasks:
            order = ranks if rng is None else sorted(ranks, key=lambda _: rng.random())
            for position, rank in zip(rounds, order, strict=True):
                totals[position] += rank
        return totals

    def z_by_split(self, rng: Rng | None = None) -> dict[int, float]:
        """For each round, how far it and the later rounds lie above the earlier ones."""
        sums = zip(self._variances.items(), itertools.accumulate(self.totals(rng).values()), strict=False)
        return {split: -before / math.sqrt(variance) for (split, variance), before in sums if variance}

    def best_split(self, rng: Rng, shuffles: int) -> Split | None:
        """The likeliest change point. Its p-value is that of the largest |z|, which pays for choosing the split."""
        scores = self.z_by_split()
        if not scores:
            return None
        split = max(scores, key=lambda each: abs(scores[each]))
        size = abs(scores[split])
        if shuffles * sum(len(ranks) for _, ranks in self._tasks) > _SHUFFLED_VALUES_MAX:
            # Too many values to shuffle, and so enough for a normal tail at each split.
            return Split(split, scores[split], min(1.0, len(scores) * math.erfc(size / math.sqrt(2))))
        matches = 0
        for done in range(1, shuffles + 1):
            matches += max(map(abs, self.z_by_split(rng).values())) >= size - 1e-9
            if matches == _MATCHES_ENOUGH:
                return Split(split, scores[split], matches / done)
        return Split(split, scores[split], (matches + 1) / (shuffles + 1))
