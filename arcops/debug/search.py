"""Delta debugging: the smallest set of candidates that still gives B's decisions.

The search holds a set that is known to give them, and only ever moves to a smaller one that was seen to. So it can be
stopped at any time, and what it has is true. What it says of minimality is read from the tests that it made.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Literal, NamedTuple

from arcops.debug.results import Level, Place

Taken = frozenset[int]  # Positions among the candidates.
_EXHAUSTIVE_SIZE_MAX = 4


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


_LEVELS: list[tuple[Literal["sources", "sites", "draws"], Callable[[Place], Hashable]]] = [
    ("sources", lambda place: place.source),
    ("sites", lambda place: (place.source, place.site)),
    ("draws", lambda place: place),
]
