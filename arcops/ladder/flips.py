"""Each step's flip rate. Runs are compared at a step only with runs whose earlier decisions were the same."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from arcops.ladder.result import StepRate
from arcops.ladder.runs import Decision, Exhibits, Run, with_tape
from arcops.stats.intervals import wilson

StepKey = tuple[str, int]  # A step's name, and how often the run has used that name before.

_ACTIONS_KEPT = 5
_ENDED = "(no further step)"


@dataclass
class Comparison:
    """What was seen at one step, pooled over the paths that lead to it."""

    position: int
    runs: int = 0
    flips: int = 0
    margins: dict[bool, list[float]] = field(default_factory=dict)  # By whether runs on that path parted here.
    actions: Counter[str] = field(default_factory=Counter)
    diverged: tuple[Run, Run] | None = None

    @property
    def margin(self) -> float | None:
        """The median size, on the paths where the step flips if there are any. After other decisions it may be safe."""
        margins = self.margins.get(self.flips > 0)
        return statistics.median(map(abs, margins)) if margins else None


def compare_steps(runs: list[Run]) -> dict[StepKey, Comparison]:
    """For finished runs of one input, in the order of the steps, with the commonest path first."""
    steps: dict[StepKey, Comparison] = {}
    for key, position, branches in _forks(runs):
        step = steps.setdefault(key, Comparison(position))
        sizes = [len(branch) for _, branch in branches]
        step.runs += sum(sizes)
        step.flips += sum(sizes[1:])
        for decision, branch in branches:
            step.actions[_action(decision, key[0])] += len(branch)
            if decision is not None and decision[0] == key[0]:
                known = [margin for run in branch if (margin := run.margins[position]) is not None]
                step.margins.setdefault(len(branches) > 1, []).extend(known)
        if len(branches) > 1 and step.diverged is None:
            step.diverged = with_tape(branches[0][1]), with_tape(branches[1][1])
    return steps


def _forks(runs: list[Run]) -> Iterator[tuple[StepKey, int, list[tuple[Decision | None, list[Run]]]]]:
    """Each point that two or more runs reach alike, with what they did next, commonest first."""
    groups, position = [(runs, Counter[str]())], 0
    while groups := [(group, used) for group, used in groups if len(group) > 1]:
        following = []
        for group, used in groups:
            by_decision: dict[Decision | None, list[Run]] = {}
            for run in group:
                by_decision.setdefault(run.decisions[position] if position < len(run.decisions) else None, []).append(
                    run
                )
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
    return decision[1] if decision[0] == step else f"{decision[0]}: {decision[1]}"


def step_rate(key: StepKey, step: Comparison, exhibits: Exhibits) -> StepRate:
    rate = wilson(step.flips, step.runs)
    return StepRate(
        input=exhibits.position,
        step=key[0],
        occurrence=key[1],
        position=step.position,
        rate=rate.estimate,
        low=rate.low,
        high=rate.high,
        flips=step.flips,
        n=step.runs,
        margin=step.margin,
        actions=tuple(step.actions.most_common(_ACTIONS_KEPT)),
        pair=exhibits.pair(*step.diverged) if step.diverged else None,
    )
