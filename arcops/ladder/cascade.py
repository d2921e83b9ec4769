"""How far two runs separate once they have diverged."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from arcops.ladder.result import Cascade
from arcops.ladder.runs import Run, parting
from arcops.stats.agreement import edit_distance
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import ratio_interval

# Up to 41 runs this gives every pair. Past that it gives an unbiased sample of them, at a cost that grows linearly.
_PARTNERS = 20


class CascadeTally:
    def __init__(self) -> None:
        self._inputs: list[Counter[str]] = []
        self._depths: Counter[int] = Counter()

    def add(self, runs: list[Run]) -> None:
        """The finished runs of one input."""
        distance, sums = functools.cache(edit_distance), Counter[str]()
        for a, b in _pairs(runs):
            if a.decisions != b.decisions:
                depth, later = distance(a.decisions, b.decisions), parting(a, b) + 1
                prompts = [pair for pair in itertools.zip_longest(a.prompts[later:], b.prompts[later:]) if any(pair)]
                self._depths[depth] += 1
                sums["pairs"] += 1
                sums["depth"] += depth
                sums["later steps"] += max(len(a.decisions), len(b.decisions)) - later
                sums["later changes"] += depth - 1
                sums["later prompts"] += len(prompts)
                sums["prompt changes"] += sum(one != other for one, other in prompts)
        self._inputs.append(sums)

    def result(self) -> Cascade:
        return Cascade(
            depth=self._ratio("depth", "pairs", low=1.0),
            pairs=self._depths.total(),
            later_prompts=_share(self._ratio("prompt changes", "later prompts")),
            later_decisions=_share(self._ratio("later changes", "later steps")),
            depths=tuple(sorted(self._depths.items())),
        )

    def _ratio(self, part: str, whole: str, low: float = 0.0) -> Estimate | None:
        parts, wholes = ([sums[name] for sums in self._inputs] for name in (part, whole))
        return ratio_interval(parts, wholes, low=low) if any(wholes) else None


def _pairs(runs: list[Run]) -> Iterator[tuple[Run, Run]]:
    if len(runs) <= 2 * _PARTNERS + 1:
        return itertools.combinations(runs, 2)
    return ((run, runs[at - back]) for at, run in enumerate(runs) for back in range(1, _PARTNERS + 1))


def _share(ratio: Estimate | None) -> Estimate | None:
    return None if ratio is None else replace(ratio, high=min(1.0, ratio.high))
