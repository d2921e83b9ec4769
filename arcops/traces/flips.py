"""Where runs of one input part, and how far apart they then end: each step's flip rate, and the cascade.

Runs are compared at a step only with runs whose earlier decisions were the same.
"""

import functools
import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from arcops.stats.agreement import edit_distance
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import ratio_interval
from arcops.traces.equality import seen
from arcops.traces.trace import Decision, Trace

StepKey = tuple[str, int]  # A step's name, and how often the run has used that name before.
_T = TypeVar("_T")
_ENDED = "(no further step)"
# Up to 41 runs this gives every pair. Past that it gives an unbiased sample of them, at a cost that grows linearly.
_PARTNERS = 20


def comparable(traces: Mapping[int, Trace]) -> dict[int, Trace]:
    """Those that finished, and whose decisions were all seen."""
    return {run: trace for run, trace in traces.items() if isinstance(trace.result("decisions"), tuple)}


def parting(a: Trace, b: Trace) -> int:
    """How many decisions two runs share before they differ."""
    pairs = zip(a.decisions, b.decisions, strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if one != other), min(len(a.decided), len(b.decided)))


@dataclass
class StepSeen:
    """What was seen at one step, pooled over the paths that lead to it.

    `diverged` holds the runs that took the commonest action and the next commonest, where they first parted here.
    """

    position: int
    runs: int = 0
    flips: int = 0
    margins: dict[bool, list[float]] = field(default_factory=dict)  # By whether runs on that path parted here.
    actions: Counter[str] = field(default_factory=Counter)
    diverged: tuple[list[int], list[int]] | None = None

    @property
    def margin(self) -> float | None:
        """The median size, on the paths where the step flips if there are any. After other decisions it may be safe."""
        margins = self.margins.get(self.flips > 0)
        return statistics.median(map(abs, margins)) if margins else None


def compare_steps(traces: Mapping[int, Trace]) -> dict[StepKey, StepSeen]:
    """For comparable runs of one input, in the order of the steps, with the commonest path first."""
    steps: dict[StepKey, StepSeen] = {}
    for key, position, branches in _forks({run: trace.decisions for run, trace in traces.items()}):
        step = steps.setdefault(key, StepSeen(position))
        sizes = [len(branch) for _, branch in branches]
        step.runs += sum(sizes)
        step.flips += sum(sizes[1:])
        for decision, branch in branches:
            step.actions[_action(decision, key[0])] += len(branch)
            if decision is not None and decision[0] == key[0]:
                known = [margin for run in branch if (margin := traces[run].decided[position].margin) is not None]
                step.margins.setdefault(len(branches) > 1, []).extend(known)
        if len(branches) > 1 and step.diverged is None:
            step.diverged = branches[0][1], branches[1][1]
    return steps


def _forks(
    runs: dict[int, tuple[Decision, ...]],
) -> Iterator[tuple[StepKey, int, list[tuple[Decision | None, list[int]]]]]:
    """Each point that two or more runs reach alike, with what they did next, commonest first."""
    groups, position = [(list(runs), Counter[str]())], 0
    while groups := [(group, used) for group, used in groups if len(group) > 1]:
        following = []
        for group, used in groups:
            by_decision: dict[Decision | None, list[int]] = {}
            for run in group:
                by_decision.setdefault(runs[run][position] if position < len(runs[run]) else None, []).append(run)
            branches = sorted(by_decision.items(), key=lambda branch: -len(branch[1]))
            going_on = [(decision[0], branch) for decision, branch in branches if decision is not None]
            if going_on:
                yield (going_on[0][0], used[going_on[0][0]]), position, branches
            for name, branch in going_on:
                counts = used if len(going_on) == 1 else used.copy()
                counts[name] += 1
                following.append((branch, counts))
        groups, position = following, position + 1


def _action(decision: Decision | None, step: str) -> str:
    if decision is None:
        return _ENDED
    return seen(decision[1]) if decision[0] == step else f"{decision[0]}: {seen(decision[1])}"


@dataclass(frozen=True)
class Cascade:
    """Over diverged pairs: the edit distance between their decisions, and how much changed after the first flip.

    `later_prompts` and `later_decisions` are shares of the later steps. `depths` holds (depth, number of pairs).
    """

    depth: Estimate | None
    pairs: int
    later_prompts: Estimate | None
    later_decisions: Estimate | None
    depths: tuple[tuple[int, int], ...]


class CascadeTally:
    def __init__(self) -> None:
        self._inputs: list[Counter[str]] = []
        self._depths: Counter[int] = Counter()

    def add(self, traces: Iterable[Trace]) -> None:
        """The comparable runs of one input."""
        distance, sums = functools.cache(edit_distance), Counter[str]()
        for (a, in_a), (b, in_b) in _pairs([(trace, trace.decisions) for trace in traces]):
            if in_a != in_b:
                depth, later = distance(in_a, in_b), parting(a, b) + 1
                asked = ([step.prompts for step in trace.decided[later:]] for trace in (a, b))
                prompts = [pair for pair in itertools.zip_longest(*asked) if any(pair)]
                self._depths[depth] += 1
                sums["pairs"] += 1
                sums["depth"] += depth
                sums["later steps"] += max(len(in_a), len(in_b)) - later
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


def _pairs(runs: list[_T]) -> Iterator[tuple[_T, _T]]:
    if len(runs) <= 2 * _PARTNERS + 1:
        return itertools.combinations(runs, 2)
    return ((run, runs[at - back]) for at, run in enumerate(runs) for back in range(1, _PARTNERS + 1))


def _share(ratio: Estimate | None) -> Estimate | None:
    return None if ratio is None else replace(ratio, high=min(1.0, ratio.high))
