"""Can one run's margins find the flip set? The band is set on the even repeats and tried on the odd ones."""

from collections import Counter
from typing import NamedTuple

from arcops.ladder.flips import StepKey, compare_steps
from arcops.ladder.result import MarginBand
from arcops.ladder.runs import Run
from arcops.stats.intervals import wilson


class _Sighting(NamedTuple):
    """A step as the one pass saw it, if it took that path, and whether the step flips in the odd repeats."""

    seen: bool
    margin: float | None
    flips: bool


class BandTrial:
    def __init__(self) -> None:
        self._flipping_margins: list[float] = []
        self._sightings: list[_Sighting] = []

    def add(self, runs: list[Run]) -> None:
        """The finished runs of one input."""
        even, odd = ([run for run in runs if run.repeat % 2 == parity] for parity in (0, 1))
        flipping = (step for step in compare_steps(even).values() if step.flips)
        self._flipping_margins += [margin for step in flipping if (margin := step.margin) is not None]
        one_pass = _margins(odd[0]) if odd else {}
        steps = compare_steps(odd).items()
        self._sightings += [_Sighting(key in one_pass, one_pass.get(key), step.flips > 0) for key, step in steps]

    def result(self) -> MarginBand | None:
        """None if there is nothing to set a band by: no margins, or no flips."""
        if not self._flipping_margins or not (trying := self._sightings):
            return None
        band = max(self._flipping_margins)  # The narrowest that holds every step that flips in the even repeats.
        flagged = [step for step in trying if step.seen and (step.margin is None or step.margin <= band)]
        flipping, found = sum(step.flips for step in trying), sum(step.flips for step in flagged)
        return MarginBand(
            band=band,
            steps=len(trying),
            flipping=flipping,
            flagged=len(flagged),
            found=found,
            unknown=sum(step.margin is None for step in flagged),
            recall=wilson(found, flipping) if flipping else None,
            over_flagging=len(flagged) / flipping if flipping else None,
        )


def _margins(run: Run) -> dict[StepKey, float | None]:
    """Sizes, since sampling can choose the runner-up, whose margin is negative."""
    used: Counter[str] = Counter()
    margins = {}
    for (name, _), margin in zip(run.decisions, run.margins, strict=True):
        margins[name, used[name]] = None if margin is None else abs(margin)
        used[name] += 1
    return margins
