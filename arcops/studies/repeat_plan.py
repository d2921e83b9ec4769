"""Which runs `repeat` makes, and in what order."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arcops.errors import ArcopsError
from arcops.importers import cells
from arcops.importers.trials import BASE_ARM, REPEAT_ARM, REWORDING_ARM
from arcops.runner.tasks import Inputs, load_inputs

GUIDED_ARM = "guidelines"

_NAME_CHARACTERS = 60


@dataclass(frozen=True)
class Planned:
    """`original` is the task as the user wrote it, and `given` is this arm's wording of it. `guided` runs get rules."""

    task: str
    position: int
    arm: str
    trial: int
    original: Any
    given: Any
    guided: bool = False


def plan_runs(
    inputs: Inputs, runs: int, repeat_arm: bool, rewordings: Sequence[Inputs], *, guided_arm: bool = False
) -> list[Planned]:
    """Arms take turns within each trial, so that a change in the endpoint is not mistaken for one between arms."""
    tasks = load_inputs(inputs)
    if runs < 1:
        raise ArcopsError(f"There is nothing to measure in {runs} runs a task. Give at least one.")
    arms = {BASE_ARM: tasks} | ({REPEAT_ARM: tasks} if repeat_arm else {}) | ({GUIDED_ARM: tasks} if guided_arm else {})
    for number, source in enumerate([rewordings] if isinstance(rewordings, str | os.PathLike) else rewordings, 1):
        arms[f"{REWORDING_ARM}-{number}"] = reworded = load_inputs(source)
        if len(reworded) != len(tasks):
            where = source if isinstance(source, str | os.PathLike) else f"Rewording {number}"
            raise ArcopsError(
                f"{where} has {len(reworded)} inputs, and there are {len(tasks)} tasks. "
                "Write one rewording of each task, in the same order."
            )
    names, order = _task_names(tasks), list(arms)
    planned = []
    for trial in range(runs):
        for position, (name, task) in enumerate(zip(names, tasks, strict=True)):
            first = (trial + position) % len(order)  # No arm always meets a cold cache.
            turn = order[first:] + order[:first]
            planned += [
                Planned(name, position, arm, trial, task, arms[arm][position], arm == GUIDED_ARM) for arm in turn
            ]
    return planned


def _task_names(tasks: Sequence[Any]) -> list[str]:
    """Names come from the tasks and not their places, so that results still pair up after the file is edited."""
    first: dict[str, int] = {}
    for number, task in enumerate(tasks, 1):
        name = task_name(task)
        if first.setdefault(name, number) != number:
            raise ArcopsError(
                f"Inputs {first[name]} and {number} are the same task, {name!r}. Remove one, or give each its own id."
            )
    return list(first)


def task_name(task: Any) -> str:
    if isinstance(task, Mapping):
        for key in ("task_id", "id"):
            if name := cells.label(task.get(key)):
                return name
        task = task.get("input", task)
    text = cells.label(task) or '""'
    return text if len(text) <= _NAME_CHARACTERS else f"{text[: _NAME_CHARACTERS - 16]}... {cells.digest(text)}"
