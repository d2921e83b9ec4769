"""Can one run's margins find the flip set? The band is set on the even repeats and tried on the odd ones."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from arcops.ladder.result import MarginBand
from arcops.stats.intervals import wilson
from arcops.traces.flips import StepKey, compare_steps
from arcops.traces.trace import Trace


class _Sighting(NamedTuple):
    """A step as the one pass saw it, if it took that path, and whether the step flips in the odd repeats."""

    seen: bool
    margin: float | None
    flips: bool


class BandTrial:
    def __init__(self) -> None:
        self._flipping_margins: list[float] = []
        self._sightings: list[_Sighting] = []

    def add(self, traces: Mapping[int, Trace]) -> None:
        """The comparable runs of one input, by repeat."""
        even, odd = ({run: trace for run, trace in traces.items() if run % 2 == parity} for parity in (0, 1))
        flipping = (step for step in compare_steps(even).values() if step.flips)
        self._flipping_margins += [margin for step in flipping if (margin := step.margin) is not None]
        one_pass = _margins(odd[min(odd)]) if odd else {}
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


def _margins(trace: Trace) -> dict[StepKey, float | None]:
    """Sizes, since sampling can choose the runner-up, whose margin is negative."""
    used: Counter[str] = Counter()
    margins = {}
    for step in trace.decided:
        margins[step.name, used[step.name]] = None if step.margin is None else abs(step.margin)
        used[step.name] += 1
    return margins
