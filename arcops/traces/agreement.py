"""Pair agreement over inputs, and the gain between two variants, with what is needed to judge them.

Inputs are the unit of the intervals. They are not quite independent: the runs of one repeat share a hash seed, so an
unlucky seed moves every input at once. Leaving out one repeat at a time measures that covariance, and it is added.
"""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from arcops.entropy import system
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import t_upper_tail, task_interval
from arcops.stats.significance import sign_flip_p
from arcops.traces.equality import Unknown

_REPEATS_TO_TEST = 4
_ROUNDING = 1e-12


class InputFigure(NamedTuple):
    """One input's figure, and by how much it would move if each repeat were left out."""

    value: float
    shifts: dict[int, float]

    def minus(self, other: "InputFigure") -> "InputFigure":
        shifts = {at: self.shifts.get(at, 0.0) - other.shifts.get(at, 0.0) for at in self.shifts | other.shifts}
        return InputFigure(self.value - other.value, shifts)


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
        return InputFigure(agreeing / pairs, {})
    sizes = Counter(results.values())
    partners = {repeat: 0 if result is None else sizes[result] - 1 for repeat, result in results.items()}
    shifts = {repeat: (agreeing - count) / pairs_without - agreeing / pairs for repeat, count in partners.items()}
    return InputFigure(agreeing / pairs, shifts)


class OverInputs:
    """A figure's values over inputs. `low` is the least it can be: 0 for an agreement and -1 for a gain."""

    def __init__(self, low: float = 0.0) -> None:
        self.values: list[float] = []
        self._low = low
        self._shifts: dict[int, float] = {}
        self._own_squares = 0.0

    def add(self, measured: InputFigure | None) -> None:
        if measured is not None:
            self.values.append(0.0 if abs(measured.value) < _ROUNDING else measured.value)
            for repeat, shift in measured.shifts.items():
                self._shifts[repeat] = self._shifts.get(repeat, 0.0) + shift
                self._own_squares += shift * shift

    def estimate(self) -> Estimate:
        """With no input to go on, the interval is the whole range and `n` is 0."""
        if not self.values:
            return Estimate(0.0, self._low, 1.0)
        covariance = max(0.0, self._jackknife(self._joint_squares() - self._own_squares))
        figure = task_interval(self.values, low=self._low, extra_variance=covariance)
        if self._low or figure.estimate == 1:
            return figure
        # Few unlucky seeds also show little spread. As in Wilson's interval, take the spread at the bound itself.
        at_bound = covariance * (1 - figure.low) / (1 - figure.estimate)
        return replace(figure, low=task_interval(self.values, extra_variance=at_bound).low)

    def p(self) -> float:
        """The chance of a gain this far from zero if there were none, from two tests that share the error rate.

        One asks whether inputs lean one way, which five inputs can never show. The other asks whether these inputs'
        gain exceeds the variation between repeats, which a few repeats can never show.
        """
        across_inputs = sign_flip_p(self.values, system.seeded_rng(0))
        repeats = len(self._shifts)
        if repeats < _REPEATS_TO_TEST:
            return across_inputs
        # Runs that happen to show no spread do not prove that there is none.
        error = max(math.sqrt(self._jackknife(self._joint_squares())), 1 / (repeats * math.sqrt(len(self.values))))
        across_repeats = 2 * t_upper_tail(abs(math.fsum(self.values)) / len(self.values) / error, repeats - 1)
        return min(1.0, 2 * min(across_inputs, across_repeats))

    def _joint_squares(self) -> float:
        return math.fsum(shift * shift for shift in self._shifts.values())

    def _jackknife(self, squares: float) -> float:
        repeats = len(self._shifts)
        return squares * (repeats - 1) / repeats / len(self.values) ** 2 if repeats else 0.0
