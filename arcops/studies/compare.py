"""Whether an effect is real: its paired interval must exclude zero, and it must exceed the noise floor."""

import dataclasses
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from arcops.entropy import system
from arcops.errors import ArcopsError
from arcops.results import Result
from arcops.stats.agreement import pass_hat
from arcops.stats.significance import sign_flip_p
from arcops.stats.wording import counted, percent, points, signed_points
from arcops.studies.compare_result import CompareResult, Floor, FloorKind, Side
from arcops.studies.floors import Arm, Pair
from arcops.studies.score_result import Bounds
from arcops.studies.trials.reader import Source, read_trials, require_verdicts
from arcops.studies.trials.table import BASE_ARM, REPEAT_ARM, REWORDING_ARM, Trials, differences

_ROUNDING = 1e-9


def compare(
    base: Source,
    other: Source,
    *,
    floors: Sequence[Source] = (),
    rewordings: Sequence[Source] = (),
    k: int = 1,
    on: Literal["score", "answers"] = "score",
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, object] | None = None,
    other_where: Mapping[str, object] | None = None,
    threshold: float | None = None,
) -> CompareResult:
    """Compare two systems on the same tasks. Each source is a file, a result of `repeat`, or dicts, one a trial.

    `floors` are reruns of the base, and `rewordings` are runs of it on reworded tasks. Floor arms inside `base` are
    used too, and so are the sides' own trials when there is no rerun. The effect is on Pass^k, which is the mean for
    k = 1, or with `on="answers"` it is the share of answers that changed. `other_where` amends `where` for `other`,
    so that one source can hold both sides. The other arguments are as for `score`.
    """
    if on not in ("score", "answers") or k < 1:
        raise ArcopsError(f"Cannot compare on {on!r} with k = {k}. Use 'score' or 'answers', and a k of 1 or more.")

    def read(source: Source, name: str, amended: Mapping[str, object] | None = None) -> Trials:
        roles, chosen = ("answer", "text", "cluster"), {**(where or {}), **(amended or {})}
        trials = read_trials(source, roles, columns=columns, where=chosen, threshold=threshold, name=name)
        if other_where:
            trials.where += "".join(f" {column}={chosen[column]}" for column in other_where if column in chosen)
        if on == "score" or not ("answer" in trials or "text" in trials):
            require_verdicts(trials)
        return trials

    whole_base = read(base, "base")
    sides = (Arm(trials.base_arm(), k) for trials in (whole_base, read(other, "other", other_where)))
    pair = Pair(*sides, on_answers=on == "answers")
    reruns = list(_floor_arms(whole_base))
    kind: FloorKind
    for kind, sources in (("repeat", floors), ("rewording", rewordings)):
        reruns += [(kind, read(source, f"{kind} {at}").base_arm()) for at, source in enumerate(_several(sources), 1)]
    measured = [pair.floor_from(kind, Arm(trials, k)) for kind, trials in reruns]
    if all(floor.kind != "repeat" for floor in measured) and (within := pair.floor_within()):
        measured.insert(0, within)
    result = _judge(pair, tuple(measured), [trials for _, trials in reruns])
    return dataclasses.replace(result, verdict=" ".join(_verdict(result)))


def _several(sources: Any) -> Sequence[Source]:
    """One source may come without a list round it, and its rows must not be taken for a source each."""
    if isinstance(sources, str | os.PathLike | Result | Mapping):
        return [sources]
    items = list(sources)
    return [items] if items and isinstance(items[0], Mapping) else items


def _floor_arms(trials: Trials) -> Iterator[tuple[FloorKind, Trials]]:
    arms = trials.split("arm")
    for name, arm in arms.items() if BASE_ARM in arms else ():
        if name == REPEAT_ARM or str(name).startswith(REWORDING_ARM):
            kind: FloorKind = "repeat" if name == REPEAT_ARM else "rewording"
            yield kind, dataclasses.replace(arm, where=f"{trials.where}, arm {name}", notes=[])


def _judge(pair: Pair, floors: tuple[Floor, ...], reruns: list[Trials]) -> CompareResult:
    floor = max((each.size for each in floors), default=None)
    if pair.on_answers:
        effect = pair.base.rate(pair.flips)
        beyond_chance, nearest = all(each.excess.low > 0 for each in floors), effect.low
    else:
        effect = pair.base.interval(pair.shifts, low=-1.0)
        beyond_chance, nearest = effect.excludes_zero, min(abs(effect.low), abs(effect.high))
    real = floor is not None and beyond_chance and abs(effect.estimate) > floor + _ROUNDING
    base, other = _side(pair.base, pair), _side(pair.other, pair)
    return CompareResult(
        on="answers" if pair.on_answers else "score",
        k=pair.base.k,
        tasks=len(pair.flips if pair.on_answers else pair.shifts),
        base=base,
        other=other,
        effect=effect,
        effect_bounds=_bounds(pair) if (base.missing or other.missing) and not pair.on_answers else None,
        p=None if pair.on_answers else sign_flip_p(list(pair.shifts.values()), system.seeded_rng(0)),
        better=sum(shift > 0 for shift in pair.shifts.values()),
        worse=sum(shift < 0 for shift in pair.shifts.values()),
        flips=pair.base.rate(pair.flips),
        text_flips=pair.base.rate(pair.text_flips) if pair.text_flips else None,
        floor=floor,
        floors=floors,
        real=real,
        clear=real and floor is not None and nearest > floor,
        conditions_changed=differences(base.conditions, other.conditions),
        conditions=other.conditions,
        notes=tuple(_notes(pair, floors, reruns)),
    )


def _side(arm: Arm, pair: Pair) -> Side:
    score = pair.base.interval({task: arm.scores[task] for task in pair.shifts}) if pair.shifts else None
    shapes = Counter(arm.tally[task][:2] for task in pair.shifts)
    tallies = tuple((c, n, count) for (c, n), count in sorted(shapes.items()))
    return Side(arm.trials.where, score, tallies, len(arm.trials), sum(arm.trials["outage"]), arm.trials.conditions())


def _bounds(pair: Pair) -> Bounds:
    k, arms = pair.base.k, (pair.base, pair.other)
    tasks = [task for task in pair.base.tally if all(sum(arm.tally.get(task, (0,))[1:]) >= k for arm in arms)]

    def mean(arm: Arm, missing_pass: bool) -> float:
        counts = (arm.tally[task] for task in tasks)
        return math.fsum(pass_hat(c + lost * missing_pass, n + lost, k) for c, n, lost in counts) / len(tasks)

    return Bounds(mean(pair.other, False) - mean(pair.base, True), mean(pair.other, True) - mean(pair.base, False))


def _notes(pair: Pair, floors: tuple[Floor, ...], reruns: list[Trials]) -> Iterator[str]:
    sides = pair.base.trials, pair.other.trials
    for trials in (*sides, *reruns):
        yield from trials.remarks()
    paired = pair.flips if pair.on_answers else pair.shifts
    if unpaired := [task for task in dict.fromkeys(sides[0]["task"] + sides[1]["task"]) if task not in paired]:
        yield f"Left out for want of results on both sides: {counted(len(unpaired), 'task')}, such as {unpaired[0]!r}."
    for trials in reruns:
        if changed := differences(sides[0].conditions(), trials.conditions()):
            yield f"The floor {trials.where} ran under different conditions from the base: {'; '.join(changed)}."
    for kind in ("repeat", "rewording") if floors else ():
        if all(floor.kind != kind for floor in floors):
            yield f"The {kind} floor was not measured, and may be higher. `arcops repeat` can measure it."


def _verdict(result: CompareResult) -> Iterator[str]:
    if result.on == "answers":
        what = f"{percent(result.effect)} of answers changed"
        chance = all(floor.excess.low > 0 for floor in result.floors)
    else:
        what = f"{'the mean' if result.k == 1 else f'Pass^{result.k}'} moved by {signed_points(result.effect)}"
        chance = result.effect.excludes_zero
    heading = "Real" if result.real else "Not distinguishable from noise" if result.floors or not chance else "Unproven"
    yield f"{heading}: {what} on {counted(result.tasks, 'task')}."
    if not chance:
        yield "A rerun could change as many." if result.on == "answers" else "The interval includes zero."
    if result.floors:
        top = max(result.floors, key=lambda floor: floor.size)
        floor = f"the {top.kind} floor of {'at most ' if top.upper_bound else ''}{points(top.size)}"
        if result.real:
            yield f"The whole interval exceeds {floor}." if result.clear else f"It exceeds {floor}, but not clearly."
        elif abs(result.effect.estimate) <= top.size + _ROUNDING:
            yield f"The effect does not exceed {floor}."
    else:
        yield "No floor was measured, and a missing floor is not zero: rerun the base and give it as --floor."
    if (bounds := result.effect_bounds) is not None:
        low, high = points(bounds.low, signed=True), points(bounds.high, signed=True)
        missing = counted(result.base.missing + result.other.missing, "missing run")
        yield f"With the {missing} it lies from {low} to {high}."
    if result.conditions_changed:
        yield f"Warning: the two sides ran under different conditions ({'; '.join(result.conditions_changed)})."
