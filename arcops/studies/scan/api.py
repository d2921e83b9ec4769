"""Which decisions of one trajectory could have gone another way, with no ground truth and no tool run."""

import dataclasses
import math
import os
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.kernel.agent import Model
from arcops.stats.agreement import pair_agreement
from arcops.stats.intervals import wilson
from arcops.studies.scan import findings
from arcops.studies.scan.actions import Reading, change_between, identity
from arcops.studies.scan.journal import Journal
from arcops.studies.scan.prompts import packed
from arcops.studies.scan.result import Alternative, Prompt, ScannedStep, ScanResult, Status
from arcops.studies.scan.sampler import Budget, Sampler, Wanted, check_count
from arcops.studies.scan.trajectory import RecordedStep, Source, read_trajectory
from arcops.wire.reply import Reply

_BAND_MIN = 1.0
_BAND_TEMPERATURES = 3  # A runner-up that is three temperatures behind is sampled about one time in twenty.


def scan(
    client: Model,
    trajectory: Source,
    *,
    samples: int = 5,
    extra_calls: int = 0,
    steps: Sequence[str] = (),
    band: float | None = None,
    decision: str | None = None,
    ignore_text: bool = False,
    where: Mapping[str, object] | None = None,
    system: str | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    jobs: int = 4,
    max_calls: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> ScanResult:
    """Send each step's recorded request `samples` times, and compare the actions with the recorded one.

    `trajectory` is a tape, a JSON file, a list of messages or a tau-bench row. `where` picks one of several rows, and
    `system` and `tools` supply what it lacks. `steps` names the only steps to scan. Up to `extra_calls` more samples
    are shared among the doubtful steps. `band` is the margin, in nats, up to which a step is narrow. `decision` is a
    regular expression whose last match in a text is its action; with `ignore_text`, other replies in words are alike.
    Samples are added to the file `out` as they arrive, and the same call takes only those that it lacks.
    """
    check_count("samples", samples, 1)
    check_count("extra_calls", extra_calls, 0)
    if band is not None and not 0 <= band < math.inf:
        raise ArcopsError(f"The band is {band}. Give a margin in nats, from 0.")
    reading = Reading(decision, ignore_text)
    read = read_trajectory(trajectory, where=where or {}, system=system, tools=tools, only=steps)
    budget = Budget(max_calls)
    sampler = Sampler(
        client, budget, None if out is None else Journal(out, overwrite=overwrite), jobs=jobs, margins=True
    )
    wanted = [
        Wanted(step.request, range(samples), f"scan {step.name}", keep_cut=step.reply.finish_reason == "length")
        for step in read.steps
    ]
    if max_calls is not None and (needed := sampler.outstanding(wanted)) > max_calls:
        raise ArcopsError(
            f"This scan takes {needed:,} requests, over --max-calls {max_calls}. Lower --samples, or choose --steps."
        )
    temperatures = [sampler.settings(step.request).get("temperature") for step in read.steps]
    band = _usual_band(temperatures) if band is None else band
    prompts = packed(step.request for step in read.steps)
    tallies = [
        _Tally(step, prompt, reading, band, samples, replies)
        for step, prompt, replies in zip(read.steps, prompts, sampler.sample(wanted, "samples"), strict=True)
    ]
    if max_calls is not None:
        extra_calls = min(extra_calls, max_calls - budget.calls)
    _sample_doubtful(sampler, list(zip(tallies, wanted, strict=True)), extra_calls)
    scanned = tuple(tally.summary() for tally in tallies)
    result = ScanResult(
        source=read.name,
        samples=samples,
        band=band,
        decision=decision,
        ignore_text=ignore_text,
        calls=budget.calls,
        complete=not any(step.missing for step in scanned),
        steps=scanned,
        conditions=sampler.conditions(),
        notes=(),
        verdict="",
    )
    notes = (*read.notes, *sampler.notes(), *findings.notes(result, read, temperatures))
    return dataclasses.replace(result, notes=notes, verdict=" ".join(findings.verdict(result)))


def _usual_band(temperatures: list[Any]) -> float:
    """An endpoint's own default is 1 wherever it is documented, or a little less."""
    highest = max(each if isinstance(each, int | float) else 1.0 for each in temperatures)
    return round(max(_BAND_MIN, _BAND_TEMPERATURES * highest), 6)


@dataclasses.dataclass
class _Tally:
    step: RecordedStep
    prompt: Prompt
    reading: Reading
    band: float
    asked: int
    replies: list[Reply]

    def summary(self) -> ScannedStep:
        recorded = self.reading.action(self.step.reply)
        actions = [self.reading.action(reply) for reply in self.replies]
        keys = [identity(action) for action in actions]
        counts, examples = Counter(keys), dict(zip(reversed(keys), reversed(actions), strict=True))
        alternatives = tuple(
            Alternative(examples[key], count, change_between(recorded, examples[key]))
            for key, count in counts.most_common()
            if key != identity(recorded)
        )
        flips, missing = sum(each.count for each in alternatives), self.asked - len(keys)
        margin = self._margin(keys)
        narrow = margin is not None and margin <= self.band
        status: Status = "fragile" if flips else "unfinished" if missing else "narrow" if narrow else "held"
        return ScannedStep(
            name=self.step.name,
            recorded=recorded,
            samples=len(keys),
            missing=missing,
            flips=flips,
            flip_rate=wilson(flips, len(keys)) if keys else None,
            agreement=pair_agreement(counts.values()) if len(keys) > 1 else None,
            margin=margin,
            fragile=None if status == "unfinished" else bool(flips),
            status=status,
            alternatives=alternatives,
            prompt=self.prompt,
        )

    def _margin(self, keys: list[str]) -> float | None:
        """The lead of the commonest action at this endpoint; failing that, what the recording says."""
        commonest = statistics.mode(keys) if keys else None
        leading = [reply for key, reply in zip(keys, self.replies, strict=True) if key == commonest]
        margins = [reply.margin for reply in leading if reply.margin is not None]
        return round(statistics.median(margins), 4) if margins else self.step.margin


def _sample_doubtful(sampler: Sampler, steps: list[tuple[_Tally, Wanted]], calls: int) -> None:
    """In one even round. Stopping at a step's first flip would inflate its rate."""
    doubtful = [(tally, wanted) for tally, wanted in steps if _is_doubtful(tally.summary(), tally.band)]
    if not doubtful or not calls:
        return
    each, spare = divmod(calls, len(doubtful))
    more = [
        dataclasses.replace(wanted, numbers=range(tally.asked, tally.asked + each + (at < spare)))
        for at, (tally, wanted) in enumerate(doubtful)
    ]
    for (tally, _), wanted, replies in zip(doubtful, more, sampler.sample(more, "extra samples"), strict=True):
        tally.asked += len(wanted.numbers)
        tally.replies += replies


def _is_doubtful(step: ScannedStep, band: float) -> bool:
    """One flip says little about a rate, and none says little unless the margin is wide."""
    return not step.missing and (step.flips == 1 or (not step.flips and (step.margin is None or step.margin <= band)))
