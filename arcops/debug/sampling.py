"""Testing mixtures against a live model, whose answers vary.

First the controls: how often do A's draws, and B's, lead to B's decisions? If that cannot be told apart, no draw is to
blame. Otherwise each mixture is sampled until Wald's sequential test says which control it resembles.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from arcops.debug.mixture import WRITES
from arcops.debug.reruns import Rerun
from arcops.debug.search import Attempt, Taken
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import wilson

_CONTROL_BATCH = 5
_CONTROL_SAMPLES_MAX = 30
_TEST_SAMPLES_MAX = 30
_EVIDENCE = math.log(99)  # Odds of 99 to 1, since a search makes many tests.
_FAULTS_IN_A_ROW_MAX = 3


class Stopped(Exception):
    """The search cannot go on. What it found so far stands. The message is a note for the result."""


@dataclass
class Hits:
    """A mixture that made no live call is `exact`: one rerun says all."""

    count: int = 0
    samples: int = 0
    exact: bool = False
    stuck_at: str | None = None

    @property
    def open(self) -> bool:
        return not self.exact and self.stuck_at is None

    @property
    def rate(self) -> Estimate | None:
        if self.exact:
            return Estimate(self.count, self.count, self.count, n=1)
        return wilson(self.count, self.samples) if self.samples else None

    @property
    def smoothed(self) -> float:
        """Never 0 or 1, or a single sample would settle a test."""
        samples = max(self.samples, 2 * _CONTROL_BATCH) if self.exact else self.samples
        return (self.count / self.samples * samples + 0.5) / (samples + 1)


class Sampler:
    def __init__(self, rerun: Callable[[Taken, int], Rerun], budget: int) -> None:
        self._rerun, self.budget, self.calls = rerun, budget, 0
        self.with_a, self.with_b = Hits(), Hits()
        self.controls_done = False
        self._faults = 0

    @property
    def controls_differ(self) -> bool:
        a, b = self.with_a.rate, self.with_b.rate
        return a is not None and b is not None and a.high < b.low

    def run_controls(self, from_b: Taken) -> None:
        """Turn about, so that a drifting endpoint is not taken for a difference."""
        controls = ((self.with_a, frozenset[int]()), (self.with_b, from_b))
        for _ in range(_CONTROL_SAMPLES_MAX // _CONTROL_BATCH):
            for hits, taken in controls * _CONTROL_BATCH:
                self._sample(taken, hits)
            if stuck_at := self.with_a.stuck_at or self.with_b.stuck_at:
                remedy = " Add --allow-writes to make that call." if stuck_at.endswith(WRITES) else ""
                raise Stopped(f"The live controls could not get past {stuck_at}, so sampling stopped.{remedy}")
            if self.controls_differ:
                break
        self.controls_done = True

    def test(self, taken: Taken) -> Attempt:
        hits = Hits()
        self._sample_until_clear(taken, hits)
        if hits.exact:
            return Attempt(bool(hits.count))
        if hits.stuck_at is not None or abs(self._evidence(hits)) < _EVIDENCE:
            return Attempt(None, hits.stuck_at or "")
        return Attempt(self._evidence(hits) > 0)

    def confirm(self, taken: Taken, hits: Hits) -> bool:
        """Fresh samples, since those of the search were chosen for their result."""
        for _ in range(max(self.with_a.samples, self.with_b.samples)):
            self._sample(taken, hits)
        self._sample_until_clear(taken, hits)
        return bool(hits.count) if hits.exact else self._evidence(hits) > 0

    def _sample_until_clear(self, taken: Taken, hits: Hits) -> None:
        while hits.open and hits.samples < _TEST_SAMPLES_MAX and abs(self._evidence(hits)) < _EVIDENCE:
            self._sample(taken, hits)

    def _evidence(self, hits: Hits) -> float:
        """The log of the odds that the mixture behaves as B's draws do and not as A's."""
        a, b = self.with_a.smoothed, self.with_b.smoothed
        return hits.count * math.log(b / a) + (hits.samples - hits.count) * math.log((1 - b) / (1 - a))

    def _sample(self, taken: Taken, hits: Hits) -> None:
        while hits.open:
            rerun = self._rerun(taken, self.budget - self.calls)
            self.calls += rerun.live_calls
            if rerun.out_of_calls:
                raise Stopped(f"The budget of {self.budget:,} live calls ran out. Raise --live to go further.")
            if rerun.fault is None:
                self._faults = 0
                return self._count(rerun, hits)
            self._faults += 1
            if self._faults == _FAULTS_IN_A_ROW_MAX:
                raise Stopped(f"Sampling stopped, because live calls kept failing: {rerun.fault}")
        return None

    @staticmethod
    def _count(rerun: Rerun, hits: Hits) -> None:
        if rerun.reached is None:
            hits.stuck_at = rerun.place
            return
        hits.exact = not (rerun.live_calls or hits.samples)
        hits.count += rerun.reached
        hits.samples += 1
