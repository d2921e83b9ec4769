"""Two sets of runs paired by task, and the noise floor that a pair gives when nothing that matters differs."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from arcops.errors import ArcopsError
from arcops.stats.agreement import cross_agreement, pair_agreement, pass_hat, rerun_variance
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import Z_95, cluster_interval, task_interval, wilson, zero_bound
from arcops.studies.compare_result import Floor, FloorKind
from arcops.studies.trials.table import Trials


class Arm:
    """One system's runs, by task. `scores` holds Pass^k for the tasks that have `k` scored trials."""

    def __init__(self, trials: Trials, k: int) -> None:
        trials.check_one_system()
        self.trials, self.k = trials, k
        self.tally = trials.tally() if "passed" in trials else {}
        self.scores = {task: pass_hat(c, n, k) for task, (c, n, _) in self.tally.items() if n >= k}
        self._clusters = dict(zip(trials["task"], trials["cluster"], strict=True)) if "cluster" in trials else None

    def answers(self, other: "Arm") -> dict[str, list[Any]]:
        """What is scored, as far as both arms record it: the verdict and the parsed answer, or else the text."""
        roles = [role for role in ("passed", "answer") if self.trials.distinct(role) and other.trials.distinct(role)]
        if not roles:
            return self.texts()
        return self.trials.by_task(zip(*(self.trials[role] for role in roles), strict=True))

    def texts(self) -> dict[str, list[Any]]:
        return self.trials.by_task(self.trials["text"])

    def interval(self, by_task: Mapping[str, float], low: float = 0.0) -> Estimate:
        values = list(by_task.values())
        if self._clusters is not None:
            return cluster_interval(values, [self._clusters[task] or (task,) for task in by_task], low=low)
        return task_interval(values, low=low)

    def rate(self, flips: Mapping[str, float]) -> Estimate:
        hits = sum(flips.values())
        if hits and self._clusters is None and all(value in (0, 1) for value in flips.values()):
            return wilson(round(hits), len(flips))
        return self.interval(flips)


class Pair:
    """Per task: `shifts` is the change in score, and `flips` the share of answers that differ between the arms."""

    def __init__(self, base: Arm, other: Arm, *, on_answers: bool) -> None:
        self.base, self.other, self.on_answers = base, other, on_answers
        self.shifts = {task: other.scores[task] - score for task, score in base.scores.items() if task in other.scores}
        self.flips = _flips_between(base.answers(other), other.answers(base))
        self.text_flips = _flips_between(base.texts(), other.texts())
        if not self.flips:
            raise ArcopsError(
                f"{base.trials.where} and {other.trials.where} have no task with a result on both sides. Their first "
                f"tasks are {base.trials['task'][0]!r:.60} and {other.trials['task'][0]!r:.60}. Name tasks alike."
            )
        if not self.shifts and not on_answers:
            raise ArcopsError(
                f"k is {base.k}, but no task has that many scored trials in both {base.trials.where} and "
                f"{other.trials.where}. Lower k, or run more trials."
            )

    def floor_from(self, kind: FloorKind, rerun: Arm) -> Floor:
        """The larger of how far the rerun moved the score, and how far its flips could have moved it by chance."""
        null = Pair(self.base, rerun, on_answers=self.on_answers)
        shift = self.base.interval(null.shifts, low=-1.0) if null.shifts else None
        moved = 0.0
        if shift is not None:
            moved = max(abs(shift.estimate), Z_95 * math.hypot(*null.shifts.values()) / len(null.shifts))
        pairs = sum(min(self.base.tally[task][1], rerun.tally[task][1]) for task in null.shifts) or len(null.flips)
        return self._floor(kind, rerun.trials.where, moved, pairs, shift, null.flips, null.text_flips)

    def floor_within(self) -> Floor | None:
        """The repeat floor that the arms' own trials give, if most tasks have two or more."""
        answers = self.base.answers(self.other), self.other.answers(self.base)
        flips = _flips_within(*answers, tasks=self.flips)
        variances = [found for task in self.shifts if (found := self._rerun_variance(task)) is not None]
        if 2 * len(flips) < len(self.flips) or not (variances or self.on_answers):
            return None
        moved = Z_95 * math.sqrt(math.fsum(variances) / len(variances) / len(self.shifts)) if variances else 0.0
        pairs = sum(len(side[task]) // 2 for side in answers for task in flips)
        texts = _flips_within(self.base.texts(), self.other.texts(), tasks=self.text_flips)
        return self._floor("repeat", "the trials of both sides", moved, pairs, None, flips, texts)

    def _rerun_variance(self, task: str) -> float | None:
        """A side with one trial borrows the other's rate."""
        sides = self.base.tally[task][:2], self.other.tally[task][:2]
        repeated = [side for side in sides if side[1] > 1]
        if not repeated:
            return None
        return sum(rerun_variance(*(side if side[1] > 1 else repeated[0]), self.base.k, side[1]) for side in sides)

    def _floor(
        self,
        kind: FloorKind,
        source: str,
        moved: float,
        pairs: int,
        shift: Estimate | None,
        flips: Mapping[str, float],
        text_flips: Mapping[str, float],
    ) -> Floor:
        excess = {task: self.flips[task] - rate for task, rate in flips.items() if task in self.flips}
        if not excess:
            raise ArcopsError(f"{source} shares no task with both sides. Measure the floor on the tasks compared.")
        rate = self.base.rate(flips)
        seen, unseen = rate.estimate, zero_bound(pairs)
        if not self.on_answers:
            seen, unseen = moved, 1 - (1 - unseen) ** self.base.k  # A flip in any of k trials moves Pass^k.
        text_rate = self.base.rate(text_flips) if text_flips else None
        return Floor(
            kind, source, max(seen, unseen), seen < unseen, shift, rate, text_rate, self.base.interval(excess, low=-1.0)
        )


def _flips_between(a: Mapping[str, list[Any]], b: Mapping[str, list[Any]]) -> dict[str, float]:
    return {task: 1 - cross_agreement(runs, b[task]) for task, runs in a.items() if task in b}


def _flips_within(*sides: Mapping[str, list[Any]], tasks: Mapping[str, float]) -> dict[str, float]:
    flips = {}
    for task in tasks:
        rates = [1 - pair_agreement(Counter(side[task]).values()) for side in sides if len(side[task]) > 1]
        if rates:
            flips[task] = sum(rates) / len(rates)
    return flips
