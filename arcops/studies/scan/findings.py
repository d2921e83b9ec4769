"""A scan in words: its verdict, and what it cannot show."""

from collections.abc import Iterator
from typing import Any

from arcops.stats.intervals import zero_bound
from arcops.stats.wording import counted
from arcops.studies.scan.actions import calls_in
from arcops.studies.scan.result import ScanResult
from arcops.studies.scan.trajectory import Trajectory
from arcops.studies.trials.table import listed

_RARE_FLIP = 0.1
_STEPS_NAMED = 8


def notes(result: ScanResult, trajectory: Trajectory, temperatures: list[Any]) -> Iterator[str]:
    sampled = [step for step in result.steps if step.samples]
    recorded_by = sorted({step.reply.model for step in trajectory.steps if step.reply.model})
    if sampled and recorded_by and listed(recorded_by) != result.conditions.model:
        yield (
            f"The recording is by {listed(recorded_by)} and the samples by {result.conditions.model}, so a flip may be "
            "a difference between models."
        )
    if None in temperatures:
        yield "No temperature was recorded, so the endpoint chose it. Give the agent's with --parameter temperature=T."
    elif not any(temperatures):
        yield (
            "At temperature 0 only the endpoint's own noise flips a step. "
            "A narrow margin shows where a slightly different prompt would."
        )
    acting = [step for step in sampled if calls_in(step.recorded)]
    if len(acting) > 1 and all(
        step.flips == step.samples and not any(calls_in(each.action) for each in step.alternatives) for step in acting
    ):
        yield "No sample called a tool where the recording did. Check that this endpoint supports tool calls."
    elif lone := [step.name for step in sampled if step.flips == step.samples and step.agreement == 1]:
        yield (
            f"At {listed(lone)} the samples agree with each other and not with the recording: "
            "it took a rare path, or was made under other conditions."
        )
    if worded := [step for step in sampled if step.flips and all(each.change == "text" for each in step.alternatives)]:
        yield (
            f"{counted(len(worded), 'step')} flipped from one text to another, which may mean the same. "
            "--decision REGEX picks out what matters, and --ignore-text compares only the rest."
        )


def verdict(result: ScanResult) -> Iterator[str]:
    total = len(result.steps)
    fragile, narrow, unfinished = (
        [step.name for step in result.steps if step.status == status] for status in ("fragile", "narrow", "unfinished")
    )
    if not any(step.samples for step in result.steps):
        yield "No verdict: no sample was usable. The notes say why."
        return
    if not result.complete:
        lost = sum(step.missing for step in result.steps)
        yield f"Incomplete: {lost:,} of {lost + sum(step.samples for step in result.steps):,} samples are missing."
    if unfinished:
        yield f"There is no verdict on {counted(len(unfinished), 'step')}: {listed(unfinished, _STEPS_NAMED)}."
    if fragile:
        yield f"Fragile: {len(fragile):,} of {counted(total, 'step')} flipped ({listed(fragile, _STEPS_NAMED)})."
    elif len(unfinished) < total:
        yield f"No flip was seen in {'the other ' if unfinished else ''}{counted(total - len(unfinished), 'step')}."
    if narrow:
        yield f"At risk, with a margin of at most {result.band:g} nats: {listed(narrow, _STEPS_NAMED)}."
    if unflipped := [step for step in result.steps if step.fragile is False]:
        fewest = min(step.samples for step in unflipped)
        yield f"With no flip in {counted(fewest, 'sample')}, a step may yet flip {zero_bound(fewest):.0%} of the time;"
        yield f"one that flips {_RARE_FLIP:.0%} of the time is missed in {(1 - _RARE_FLIP) ** fewest:.0%} of scans."
        if unknown := sum(step.margin is None for step in unflipped):
            yield f"The margin is unknown at {counted(unknown, 'step')} with no flip; resample with --extra-calls N."
    yield "Paths that this run did not take were not seen."
