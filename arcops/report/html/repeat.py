"""Repeated runs as a page."""

from collections import defaultdict
from typing import Any

from arcops.report.html.charts import figure
from arcops.report.html.figures import ABSENT, recounted, shown
from arcops.report.html.markup import Markup
from arcops.report.html.parts import Article, View, left_out, section, table_behind, tile
from arcops.report.html.tokens import token, token_key, token_rows
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted
from arcops.studies.repeat_result import RepeatResult

_TASKS_MAX = 100
_PASSED, _FAILED, _MISSING = token("✓", "usual", "passed"), token("✕", "other", "failed"), token("?", "void", "missing")


def render(result: RepeatResult, view: View) -> Article:
    verdicts: defaultdict[str, defaultdict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in result.rows:
        verdicts[str(row.get("task"))][str(row.get("arm"))].append(row.get("passed"))
    by_task = [(shorten(task), [arms[arm] for arm in result.arms]) for task, arms in verdicts.items()]
    by_task.sort(key=lambda task: not _unstable(task[1]))
    unstable = sum(_unstable(arms[:1]) for _, arms in by_task)  # The verdict too speaks of the first arm alone.
    opening = f"In the {shorten(result.arms[0])} arm, " if len(result.arms) > 1 else ""
    by_arm = {arm: [each for _, arms in by_task for each in arms[at]] for at, arm in enumerate(result.arms)}
    rows = [(task, [list(map(_token, runs)) for runs in arms]) for task, arms in by_task[:_TASKS_MAX]]
    cells = [(task, *map(_passes, arms)) for task, arms in by_task]
    return Article(
        subject=f"Repeated runs · {counted(result.tasks, 'task')}, {counted(result.trials, 'trial')} each",
        finding=f"{opening}{unstable:,} of {counted(result.tasks, 'task')} both passed and failed",
        verdict=result.verdict,
        tiles=[_arm_tile(arm, runs) for arm, runs in by_arm.items()],
        sections=[
            section(
                "Every run",
                "Tasks that both passed and failed come first.",
                figure(
                    (token_rows(result.arms, rows), left_out(len(by_task), _TASKS_MAX)),
                    table_behind(("Task", *result.arms), cells),
                    token_key(_PASSED, "Passed"),
                    token_key(_FAILED, "Failed"),
                    token_key(_MISSING, "Missing"),
                ),
            )
        ],
        notes=result.notes,
        conditions=result.conditions,
    )


def _unstable(arms: list[list[Any]]) -> bool:
    return any(True in runs for runs in arms) and any(False in runs for runs in arms)


def _token(passed: Any) -> Markup:
    return _MISSING if passed is None else _PASSED if passed else _FAILED


def _passes(runs: list[Any]) -> str:
    return f"{runs.count(True):,} of {len(runs) - runs.count(None):,}"


def _arm_tile(arm: str, runs: list[Any]) -> Markup:
    passed, missing = runs.count(True), runs.count(None)
    scored = len(runs) - missing
    rate = recounted(shown(passed / scored), "ratio", passed, scored) if scored else ABSENT
    return tile(f"Runs that passed: {shorten(arm)}", rate, f"{_passes(runs)}, and {missing:,} missing")
