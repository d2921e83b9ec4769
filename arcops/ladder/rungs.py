"""One variant's runs, added an input at a time, into one rung of the result."""

import statistics
from collections import Counter

from arcops.ladder.band import BandTrial
from arcops.ladder.cascade import CascadeTally
from arcops.ladder.flips import compare_steps, step_rate
from arcops.ladder.plan import Variant
from arcops.ladder.result import MEASURES, Agreement, Change, Pair, Pinned, Rung, StepRate
from arcops.ladder.runs import Exhibits, Run
from arcops.ladder.tally import Measured, Tally, agreeing_pairs, agreement_of
from arcops.ladder.trial import Row
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import task_interval

_ALPHA = 0.05

Figures = dict[str, Measured | None]  # One input's agreement, by measure.


def figures_of(runs: list[Run]) -> Figures:
    return {measure: agreement_of({run.repeat: run.result(measure) for run in runs}) for measure in MEASURES}


class RungTally:
    def __init__(self, variant: Variant, *, keep_steady_steps: bool) -> None:
        self._variant, self._keep_steady_steps = variant, keep_steady_steps
        self._agreement = {measure: Tally() for measure in MEASURES}
        self.gains = {measure: Tally(low=-1.0) for measure in MEASURES}
        self.steps: list[StepRate] = []
        self._pairs: list[tuple[int, int]] = []
        self._accuracy: list[float] = []
        self._counts: Counter[str] = Counter()
        self._flip_rates = 0.0
        self._cascade, self._band = CascadeTally(), BandTrial()
        self._outcome_pair: Pair | None = None

    def count(self, rows: list[Row]) -> None:
        for row in rows:
            reused, reusable = row.get("reused", (0, 0))
            self._counts.update([row["status"], "runs"])
            self._counts.update(calls=row.get("model_calls", 0), reused=reused, reusable=reusable)
        if any("correct" in row for row in rows):
            self._accuracy.append(statistics.fmean(row.get("correct", False) for row in rows))

    def add(self, runs: list[Run], figures: Figures, before: Figures | None, exhibits: Exhibits) -> None:
        for measure, figure in figures.items():
            self._agreement[measure].add(figure)
            if figure is not None and before is not None and (earlier := before[measure]) is not None:
                self.gains[measure].add(figure.minus(earlier))
        self._pairs.append(agreeing_pairs({run.repeat: run.result("decisions") for run in runs}))
        finished = [run for run in runs if run.finished]
        self._cascade.add(finished)
        self._band.add(finished)
        for key, step in compare_steps(finished).items():
            self._counts["steps"] += 1
            self._flip_rates += step.flips / step.runs
            if step.flips or self._keep_steady_steps:
                self.steps.append(step_rate(key, step, exhibits))
        self._outcome_pair = self._outcome_pair or _ended_differently(finished, exhibits)

    def rung(self, against: str | None, sources_closed: int, p_values: dict[str, float], pinned: Pinned | None) -> Rung:
        counts = self._counts
        changes = {measure: _change(self.gains[measure], p) for measure, p in p_values.items()}
        change = changes.get("decisions", Change(Estimate(0.0, 0.0, 0.0), 0, 0, 1.0, False))
        return Rung(
            name=self._variant.name,
            closed=self._variant.closed,
            sources_closed=sources_closed,
            against=against,
            runs=counts["runs"],
            errors=counts["runs"] - counts["finished"],
            timeouts=counts["timed out"],
            agreement=Agreement(**{measure: tally.estimate() for measure, tally in self._agreement.items()}),
            gain=change.gain,
            better=change.better,
            worse=change.worse,
            changes=changes,
            pairs=tuple(self._pairs),
            accuracy=task_interval(self._accuracy) if self._accuracy else None,
            cascade=self._cascade.result(),
            flip_set=tuple(step for step in self.steps if step.flips),
            steps=counts["steps"],
            step_stability=1 - self._flip_rates / counts["steps"] if counts["steps"] else None,
            margin_band=self._band.result(),
            outcome_pair=self._outcome_pair,
            model_calls=counts["calls"],
            reuse_rate=counts["reused"] / counts["reusable"] if counts["reusable"] else None,
            pinned=pinned,
        )


def _change(gains: Tally, p: float) -> Change:
    better, worse = sum(gain > 0 for gain in gains.values), sum(gain < 0 for gain in gains.values)
    return Change(gains.estimate(), better, worse, p, p < _ALPHA)


def _ended_differently(runs: list[Run], exhibits: Exhibits) -> Pair | None:
    first: dict[object, Run] = {}
    for run in runs:
        if run.tape is not None and first.setdefault(run.decisions, run).output != run.output:
            return exhibits.pair(first[run.decisions], run)
    return None
