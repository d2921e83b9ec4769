"""Pair agreement over inputs, and the gain between two variants, with what is needed to judge them.

Each figure has two intervals. One is for these very inputs, and allows for the chance in their runs. The other is for
other inputs like them, and so takes inputs as its unit. Inputs are not quite independent: the runs of one repeat share
a hash seed, so an unlucky seed moves them all at once. Leaving out one repeat at a time measures that covariance.
"""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from arcops.entropy import system
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import Z_95, score_interval, t_quantile, t_upper_tail, task_interval, zero_bound
from arcops.stats.significance import sign_flip_p
from arcops.traces.equality import Unknown

_REPEATS_TO_TEST = 4
_ROUNDING = 1e-12


class InputFigure(NamedTuple):
    """One input's figure, and by how much it would move if each repeat were left out."""

    value: float
    shifts: dict[int, float]
    runs: int

    def minus(self, other: "InputFigure") -> "InputFigure":
        shifts = {at: self.shifts.get(at, 0.0) - other.shifts.get(at, 0.0) for at in self.shifts | other.shifts}
        return InputFigure(self.value - other.value, shifts, min(self.runs, other.runs))


def _comparable(results: Mapping[int, Hashable | None]) -> Mapping[int, Hashable | None]:
    """A run whose result is Unknown neither agrees nor differs. It is left out, and its trace says why."""
    return {repeat: result for repeat, result in results.items() if not isinstance(result, Unknown)}


def agreeing_pairs(results: Mapping[int, Hashable | None]) -> tuple[int, int]:
    """Of one input's runs, by repeat: the pairs that agree, and all pairs. None agrees with nothing."""
    results = _comparable(results)
    sizes = Counter(result for result in results.values() if result is not None)
    return sum(math.comb(size, 2) for size in sizes.values()), math.comb(len(results), 2)


def agreement_of(results: Mapping[int, Hashable | None]) -> InputFigure | None:
    results = _comparable(results)
    agreeing, pairs = agreeing_pairs(results)
    if not pairs:
        return None
    if not (pairs_without := math.comb(len(results) - 1, 2)):
        return InputFigure(agreeing / pairs, {}, len(results))
    sizes = Counter(results.values())
    partners = {repeat: 0 if result is None else sizes[result] - 1 for repeat, result in results.items()}
    shifts = {repeat: (agreeing - count) / pairs_without - agreeing / pairs for repeat, count in partners.items()}
    return InputFigure(agreeing / pairs, shifts, len(results))


class OverInputs:
    """A figure's values over inputs. `low` is the least it can be: 0 for an agreement and -1 for a gain."""

    def __init__(self, low: float = 0.0) -> None:
        self.values: list[float] = []
        self._low = low
        self._shifts: dict[int, float] = {}
        self._own_squares = 0.0
        self._runs: list[int] = []

    def add(self, measured: InputFigure | None) -> None:
        if measured is not None:
            self.values.append(0.0 if abs(measured.value) < _ROUNDING else measured.value)
            self._runs.append(measured.runs)
            for repeat, shift in measured.shifts.items():
                self._shifts[repeat] = self._shifts.get(repeat, 0.0) + shift
                self._own_squares += shift * shift

    def on_these_inputs(self, *, shares_hash_seeds: bool = False, seeds_a_repeat: int = 1) -> Estimate:
        """Say if set order may move the figure: a few hash seeds are little evidence, however many inputs met them."""
        if not self.values:
            return Estimate(0.0, self._low, 1.0)
        count, repeats, mean = len(self.values), len(self._shifts), statistics.fmean(self.values)
        # All the pairs among an input's runs tell at least as much as its disjoint pairs would (Hoeffding).
        pairs = count**2 / math.fsum(1 / (runs // 2) for runs in self._runs)
        seeds = max(self._runs) + min(count, seeds_a_repeat) - 1
        # The share of pairs that may hold a hash seed unlike any that was met.
        unseen = zero_bound(seeds // 2) if shares_hash_seeds else 0.0
        if shares_hash_seeds:
            pairs = min(pairs, seeds**2 / 6)
        spread = (
            self._jackknife(self._joint_squares()) * (t_quantile(0.975, repeats - 1) / Z_95) ** 2
            if repeats > 1
            else 0.0
        )
        if not self._low:
            # Independent inputs need no more than `pairs`, and their bounds then rise with the mean and nothing else.
            trials = min(pairs, mean * (1 - mean) / spread) if shares_hash_seeds and spread > _ROUNDING else pairs
            # Wilson's interval covers too seldom near 0 and 1 unless it is corrected by half a pair.
            low = score_interval(max(0.0, mean - 0.5 / pairs), trials).low
            high = score_interval(min(1.0, mean + 0.5 / pairs), trials).high
            return Estimate(mean, min(low, mean * (1 - unseen)), high, count)
        least = self._least_variance(shares_hash_seeds) if repeats >= _REPEATS_TO_TEST else 0.5 / pairs
        half = Z_95 * math.sqrt(spread + least)
        # Seeds that were not met would make the effect of set order larger.
        below, above = unseen * (1 + mean) * (mean <= 0), unseen * (1 - mean) * (mean >= 0)
        return Estimate(mean, max(-1.0, mean - max(half, below)), min(1.0, mean + max(half, above)), count)

    def estimate(self, *, shares_hash_seeds: bool = False) -> Estimate:
        """For other inputs like these. With no input to go on, the interval is the whole range and `n` is 0."""
        if not self.values:
            return Estimate(0.0, self._low, 1.0)
        covariance = max(0.0, self._jackknife(self._joint_squares() - self._own_squares))
        # Gains are skewed, since a few inputs often have most of them. So allow for one more like the largest.
        skew = (max(map(abs, self.values)) / len(self.values)) ** 2 if self._low else 0.0
        figure = task_interval(self.values, low=self._low, extra_variance=covariance + skew)
        # Less is known of other inputs than of these.
        own, mean = self.on_these_inputs(shares_hash_seeds=shares_hash_seeds), figure.estimate
        low, high = min(figure.low, own.low), max(figure.high, own.high)
        if not self._low:
            # Some inputs that were not drawn may always or never agree. Allowing for them only when all that were
            # drawn are alike would give a worse result the higher bound.
            unseen = zero_bound(len(self.values))
            low, high = min(low, mean * (1 - unseen)), max(high, mean + unseen * (1 - mean))
        return replace(figure, low=low, high=high)

    def p(self, *, shares_hash_seeds: bool = False) -> float:
        """The chance of a gain this far from zero if there were none, from two tests that share the error rate.

        One asks whether inputs lean one way, which five inputs can never show. The other asks whether these inputs'
        gain exceeds the variation between repeats, which a few repeats can never show.
        """
        across_inputs = sign_flip_p(self.values, system.seeded_rng(0))
        repeats = len(self._shifts)
        if repeats < _REPEATS_TO_TEST:
            return across_inputs
        error = math.sqrt(self._jackknife(self._joint_squares()) + self._least_variance(shares_hash_seeds))
        across_repeats = 2 * t_upper_tail(abs(math.fsum(self.values)) / len(self.values) / error, repeats - 1)
        return min(1.0, 2 * min(across_inputs, across_repeats))

    def _least_variance(self, shares_hash_seeds: bool) -> float:
        """Runs that happen to show little spread do not prove that there is little."""
        return 1 / (len(self._shifts) ** 2 * (1 if shares_hash_seeds else len(self.values)))

    def _joint_squares(self) -> float:
        return math.fsum(shift * shift for shift in self._shifts.values())

    def _jackknife(self, squares: float) -> float:
        repeats = len(self._shifts)
        return squares * (repeats - 1) / repeats / len(self.values) ** 2 if repeats else 0.0
