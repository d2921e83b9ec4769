"""Run an agent several times a task and score each run, for `score`, `compare` and `drift` to read."""

import contextlib
import dataclasses
import inspect
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

from arcops.conditions import current_conditions
from arcops.entropy.sources import Selection
from arcops.errors import ArcopsError
from arcops.guidelines.store import Guidelines
from arcops.importers.cells import digest
from arcops.importers.trials import BASE_ARM, read_trials
from arcops.progress import Progress
from arcops.runner.jobs import Job, run_jobs, split_evenly
from arcops.runner.targets import Function, Target, code_digest, load_function, spec_of
from arcops.runner.tasks import Inputs, task_of
from arcops.runner.worker import RunLost, checked_code_of
from arcops.stats.wording import counted
from arcops.studies.repeat_plan import Planned, plan_runs
from arcops.studies.repeat_result import RepeatResult
from arcops.studies.repeat_rows import Finished, Repeated, Row, RowFile, Scorer, row_of
from arcops.studies.score import score

_ERRORS_SHOWN = 3


def repeat(
    agent: str | Function,
    inputs: Inputs,
    *,
    scorer: str | Scorer,
    runs: int = 5,
    capture: bool = False,
    include: Sequence[str] = (),
    guidelines: str | os.PathLike[str] | None = None,
    repeat_arm: bool = False,
    rewordings: Sequence[Inputs] = (),
    threshold: float | None = None,
    close: Sequence[str] = (),
    seed: int = 0,
    jobs: int = 1,
    timeout_s: float | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> RepeatResult:
    """Run `agent(door, input)` `runs` times an input, and judge each run with `scorer(input, output)`.

    The scorer returns true, false, None for no verdict, or a score to hold against `threshold`. `repeat_arm` and
    `rewordings` (each a file or list with one rewording a task) add the arms that `compare` takes as floors. Rows are
    added to the file `out` as runs finish, and the same call resumes an unfinished one. The rules in the file
    `guidelines` are added to the agent's model requests.
    """
    rules = None if guidelines is None else Guidelines(guidelines)
    planned = plan_runs(inputs, runs, repeat_arm, rewordings)
    rows, resumed = run_planned(
        agent,
        [dataclasses.replace(each, guided=rules is not None) for each in planned],
        rules,
        scorer=scorer,
        capture=capture,
        include=include,
        threshold=threshold,
        close=close,
        seed=seed,
        jobs=jobs,
        timeout_s=timeout_s,
        executor=executor,
        out=out,
        overwrite=overwrite,
    )
    return _summarise(rows, runs, resumed)


def run_planned(
    agent: str | Function,
    planned: list[Planned],
    rules: Guidelines | None,
    *,
    scorer: str | Scorer,
    capture: bool,
    include: Sequence[str],
    threshold: float | None,
    jobs: int,
    timeout_s: float | None,
    executor: Executor | None,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    close: Sequence[str] = (),
    seed: int = 0,
) -> tuple[list[Row], int]:
    """A row for each planned run, and how many of them `out` already held."""
    if jobs < 1:
        raise ArcopsError(f"jobs={jobs} would run nothing. Give 1 or more.")
    # A function runs in this process, unless it is to be captured.
    runnable = agent if callable(agent) and not capture else Target(spec_of(agent), capture, tuple(include))
    judge, conditions, closed = _loaded_scorer(scorer), current_conditions(), Selection.of(close).names
    revision = rules.revision if rules else None
    code = [checked_code_of(runnable) if isinstance(runnable, Target) else code_digest(runnable), code_digest(judge)]
    settings = [_name(agent), capture, include, _name(scorer), threshold, closed, seed, revision]
    plan = digest([code, settings, [dataclasses.astuple(each) for each in planned]])
    file = None if out is None else RowFile(out, plan)
    kept = file.resume(len(planned), overwrite=overwrite) if file else []
    rows = {(row.get("task"), row.get("arm"), row.get("trial")): row for row in kept}
    due = [each for each in planned if _key(each) not in rows]
    order = {"close": closed, "in_process": not isinstance(runnable, Target)}
    batches = [
        [
            # Each trial has a seed of its own, or closed sources would make them all the same.
            Job(
                Repeated,
                order
                | {
                    "seed": int(digest([seed, each.arm, each.trial]), 16),
                    "guidelines": rules.text if rules and each.guided else "",
                },
                (task_of(each.given),),
                tag=each,
            )
            for each in batch
        ]
        for batch in _batches(due, jobs, in_workers=isinstance(runnable, Target), by_task=executor is not None)
    ]
    finishing = run_jobs(runnable, batches, jobs=jobs, timeout_s=timeout_s, executor=executor)
    with Progress("runs", len(planned), done=len(rows)) as progress, contextlib.closing(finishing) as finished:
        for job, report in finished:
            each = job.tag
            run = (
                Finished(error=str(report), outage=report.timed_out)
                if isinstance(report, RunLost)
                else Finished(**report)
            )
            rows[_key(each)] = row = row_of(each, run, judge, threshold, conditions)
            row |= {"guidelines": revision} if each.guided else {}
            if file:
                file.add(row)
            progress.advance()
    ordered = [rows[_key(each)] for each in planned]
    if file:
        file.replace(ordered)
    return ordered, len(kept)


def _batches(planned: list[Planned], jobs: int, *, in_workers: bool, by_task: bool) -> Sequence[Sequence[Planned]]:
    """An executor gets whole tasks. A worker has one hash seed, so it gets the nth run of every task."""
    if not (in_workers or by_task):
        return [[each] for each in planned]
    batches: dict[int, list[Planned]] = {}
    made: Counter[int] = Counter()
    for each in planned:
        made[each.position] += 1
        batches.setdefault(each.position if by_task else made[each.position], []).append(each)
    return [
        part for batch in batches.values() for part in split_evenly(batch, 1 if by_task else -(-jobs // len(batches)))
    ]


def _loaded_scorer(scorer: str | Scorer) -> Scorer:
    """Checked first, since the runs are live and would all go unscored."""
    function = load_function(scorer)
    try:
        with contextlib.suppress(ValueError):  # Native code may have no signature to read.
            inspect.signature(function).bind("input", "output")
    except TypeError as error:
        raise ArcopsError(
            f"Cannot call {_name(scorer)} as scorer(input, output): {error}. Give it that form."
        ) from None
    if inspect.iscoroutinefunction(function):
        raise ArcopsError(f"The scorer {_name(scorer)} is async. Wrap it in a function that calls asyncio.run.")
    return function


def _key(planned: Planned) -> tuple[Any, Any, Any]:
    return planned.task, planned.arm, planned.trial


def _name(function: str | Function) -> str:
    return function if isinstance(function, str) else getattr(function, "__qualname__", type(function).__qualname__)


def notes_on(rows: list[Row], resumed: int) -> tuple[str, ...]:
    errors = Counter(row["error"] for row in rows if row["error"])
    notes = [f"{counted(count, 'run')}: {error[:300]}" for error, count in errors.most_common(_ERRORS_SHOWN)]
    return (*notes, f"Resumed, with {counted(resumed, 'run')} kept from before.") if resumed else tuple(notes)


def _summarise(rows: list[Row], runs: int, resumed: int) -> RepeatResult:
    scored = any(row["passed"] is not None and row["arm"] == BASE_ARM for row in rows)
    return RepeatResult(
        tasks=len({row["task"] for row in rows}),
        trials=runs,
        arms=tuple(dict.fromkeys(row["arm"] for row in rows)),
        missing=sum(row["passed"] is None for row in rows),
        rows=tuple(rows),
        conditions=read_trials(rows).conditions(),
        notes=notes_on(rows, resumed),
        verdict=score(rows).verdict if scored else "No verdict: no run could be scored. The notes give the errors.",
    )
