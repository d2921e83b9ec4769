"""Delta debugging: the smallest set of candidates that still gives B's decisions.

The search holds a set that is known to give them, and only ever moves to a smaller one that was seen to. So it can be
stopped at any time, and what it has is true. What it says of minimality is read from the tests that it made.

A live model's answers vary, so there one rerun is no test. First come the controls: how often do A's draws, and B's,
lead to B's decisions? If that cannot be told apart, no draw is to blame. Otherwise each mixture is sampled until
Wald's sequential test says which control it resembles.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from arcops.debug.mixture import WRITES, Rerun
from arcops.debug.results import Level, Place
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import wilson

Taken = frozenset[int]  # Positions among the candidates.
_EXHAUSTIVE_SIZE_MAX = 4
_LEVELS: list[tuple[Literal["sources", "sites", "draws"], Callable[[Place], Hashable]]] = [
    ("sources", lambda place: place.source),
    ("sites", lambda place: (place.source, place.site)),
    ("draws", lambda place: place),
]
_CONTROL_BATCH = 5
_CONTROL_SAMPLES_MAX = 30
_TEST_SAMPLES_MAX = 30
_EVIDENCE = math.log(99)  # Odds of 99 to 1, since a search makes many tests.
_FAULTS_IN_A_ROW_MAX = 3


class Attempt(NamedTuple):
    """`reached` is None for a test that gave no answer, and `place` is then where it stopped."""

    reached: bool | None
    place: str = ""


class Search:
    def __init__(
        self, places: Sequence[Place], start: Taken, test: Callable[[Taken], Attempt], tangles: Sequence[Taken] = ()
    ) -> None:
        """`start` is known to give B's decisions, and the empty set not to.

        `tangles` are thought to meet in one request. They move as one at first, which spares tests with no answer.
        """
        self.best = self._start = start
        self._leaders = _leaders(tangles)
        self._places, self._test = places, test
        self._outcomes = {frozenset[int](): Attempt(False), start: Attempt(True)}

    def is_needed(self, candidate: int) -> bool:
        return self._fails(self.best - {candidate})

    @property
    def minimal(self) -> bool:
        return all(map(self.is_needed, sorted(self.best))) and all(map(self._fails, _small_subsets(self.best)))

    @property
    def unresolved(self) -> list[str]:
        return [outcome.place for outcome in self._outcomes.values() if outcome.reached is None]

    @property
    def levels(self) -> tuple[Level, ...]:
        return tuple(
            Level(name, *(len({group_of(self._places[at]) for at in taken}) for taken in (self._start, self.best)))
            for name, group_of in _LEVELS
        )

    def _fails(self, taken: Taken) -> bool:
        return taken in self._outcomes and self._outcomes[taken].reached is False

    def run(self) -> None:
        self._reduce(self._start)
        # Two causes that act together may hide a third that acts alone. If so, B's decisions survive without them.
        if len(found := self.best) > 1 and self.minimal:
            for candidate in sorted(found):
                if len(self.best) > 1 and self._outcome(self._start - {candidate}).reached:
                    self._reduce(self._start - {candidate})

    def _outcome(self, taken: Taken) -> Attempt:
        if taken not in self._outcomes:
            self._outcomes[taken] = self._test(taken)
        if self._outcomes[taken].reached and len(taken) < len(self.best):
            self.best = taken
        return self._outcomes[taken]

    def _reduce(self, kept: Taken) -> None:
        for leaders in (self._leaders, {}):
            for _, group_of in _LEVELS:
                kept = self._prune(kept, self._groups(kept, group_of, leaders))
        while (smaller := self._step_down(kept)) is not None:
            kept = smaller

    def _groups(self, kept: Taken, group_of: Callable[[Place], Hashable], leaders: dict[int, int]) -> list[Taken]:
        groups: dict[Hashable, list[int]] = {}
        for candidate in sorted(kept):
            groups.setdefault(group_of(self._places[leaders.get(candidate, candidate)]), []).append(candidate)
        return list(map(frozenset, groups.values()))

    def _prune(self, kept: Taken, groups: list[Taken]) -> Taken:
        """Leave out the groups, or else each half of them. The later half goes first, so the earliest cause stays."""
        if self._outcome(rest := kept.difference(*groups)).reached:
            return rest
        if len(groups) <= 1:
            return kept
        half = len(groups) // 2
        return self._prune(self._prune(kept, groups[half:]), groups[:half])

    def _step_down(self, kept: Taken) -> Taken | None:
        tangles: dict[str, Taken] = {}
        for candidate in sorted(kept):
            outcome = self._outcome(kept - {candidate})
            if outcome.reached:
                return kept - {candidate}
            if outcome.reached is None:
                tangles[outcome.place] = tangles.get(outcome.place, frozenset()) | {candidate}
        # Draws that meet in one request cannot be left out singly, but together they make the other tape's request.
        for tangle in tangles.values():
            while (outcome := self._outcome(kept - tangle)).reached is None:
                if (more := tangles.get(outcome.place, tangle)) <= tangle:
                    break
                tangle |= more
            if outcome.reached:
                return kept - tangle
        if kept in tangles.values():  # They all meet in one request, and so would any part of them.
            return None
        others = [kept.difference(*tangles.values()), *_small_subsets(kept)]
        return next((taken for taken in others if taken != kept and self._outcome(taken).reached), None)


def _leaders(tangles: Sequence[Taken]) -> dict[int, int]:
    """The first member of each candidate's tangle, where tangles that overlap are one."""
    leaders: dict[int, int] = {}
    for tangle in tangles:
        joined = {leaders.get(member, member) for member in tangle}
        members = tangle | {member for member, leader in leaders.items() if leader in joined}
        leaders |= dict.fromkeys(sorted(members), min(joined))
    return leaders


def _small_subsets(taken: Taken) -> list[Taken]:
    """Causes can cancel, so a part of a set may work although leaving out any one does not."""
    sizes = range(1, len(taken) - 1) if len(taken) <= _EXHAUSTIVE_SIZE_MAX else ()
    return [frozenset(part) for size in sizes for part in itertools.combinations(sorted(taken), size)]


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
