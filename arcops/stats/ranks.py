"""Within-task rank tests. Each task is compared only with itself, so hard tasks and runaway values add no noise."""

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from arcops.stats.significance import Rng

_EXACT_TASKS_MAX = 200
_SHUFFLED_VALUES_MAX = 3_000_000
# Besag and Clifford's rule: once this many shuffles match the data, more would not make the p-value small.
_MATCHES_ENOUGH = 20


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
