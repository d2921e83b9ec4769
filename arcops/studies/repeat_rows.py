"""One finished run as a row of results, and the file that the rows go to."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arcops.conditions import Conditions
from arcops.errors import ArcopsError
from arcops.files import read_text
from arcops.guidelines.prompts import HEADING
from arcops.importers import cells
from arcops.results import to_plain
from arcops.studies.repeat_plan import Planned
from arcops.tape.format import Draw, decisions_in
from arcops.tape.redaction import redact
from arcops.tape.values import plain
from arcops.wire.recorded import model_calls_in, model_facts, model_reply

_VERSION = 1

Row = dict[str, Any]
Scorer = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Finished:
    """`facts` are the columns that `facts_of` took from the run's draws."""

    output: Any = None
    error: str | None = None
    outage: bool = False
    seconds: float | None = None
    facts: Row = field(default_factory=dict)


def facts_of(draws: list[Draw]) -> Row:
    """A run's steps, tokens, decisions or tool calls, and the model that answered."""
    calls = model_calls_in(draws)
    answered = [(call, reply) for call in calls if (reply := model_reply(call)).error is None]
    replies = [reply for _, reply in answered]
    tokens = [reply.completion_tokens for reply in replies if reply.completion_tokens is not None]
    decisions = [[draw.site, plain(draw.outcome.get("value"))] for draw in decisions_in(draws)]
    tool_calls = [[call.name, call.arguments] for reply in replies for call in reply.tool_calls]
    facts: Row = {"steps": len(replies) or None, "completion_tokens": sum(tokens) if tokens else None}
    facts["calls"] = decisions or tool_calls
    facts["got_rules"] = any(HEADING in call.request_text for call in calls)
    return facts | (model_facts(*answered[0]) if answered else {})


def row_of(planned: Planned, run: Finished, scorer: Scorer, threshold: float | None, conditions: Conditions) -> Row:
    passed, error = _judged(planned, run, scorer, threshold)
    known = {name: value for name, value in (*to_plain(conditions).items(), *run.facts.items()) if value}
    row = {"task": planned.task, "trial": planned.trial, "arm": planned.arm, "passed": passed, "error": error}
    row |= {"text": run.output, "seconds": run.seconds, "calls": []} | known
    cleaned: Row = json.loads(redact(json.dumps(row, default=repr)), parse_constant=str)
    return cleaned


def _judged(planned: Planned, run: Finished, scorer: Scorer, threshold: float | None) -> tuple[bool | None, str | None]:
    """An agent that crashes has failed, unless an outage was the cause. A scorer that crashes has given no verdict."""
    if run.error is not None:
        outage = run.outage or run.error.startswith("ModelError") or cells.outage(_without_place(run.error))
        return None if outage else False, run.error
    try:
        score = scorer(planned.original, run.output)
    except AssertionError:
        return False, None
    except Exception as error:
        return None, f"The scorer raised {type(error).__name__}: {error}"
    try:
        return cells.verdict(score, threshold), None
    except ValueError as error:
        raise ArcopsError(f"For task {planned.task!r}, the scorer returned {score!r:.60}, {error}.") from None


def _without_place(error: str) -> str:
    """A crash names its file and line, and line 503 is no outage."""
    return re.sub(r"^(\w+) \(.*?:\d+\)", r"\1", error)


class RowFile:
    """Rows are added as runs finish, so an interrupted job loses only the runs in flight. `plan` names the job."""

    def __init__(self, path: str | os.PathLike[str], plan: str) -> None:
        self._path, self._plan = Path(path), plan

    def resume(self, total: int, *, overwrite: bool) -> list[Row]:
        """The rows of an unfinished job with the same plan. Runs that an outage took are left to be made again.

        Any other content is kept unless `overwrite` is set.
        """
        lines = read_text(self._path).split("\n") if self._path.exists() and not overwrite else [""]
        try:
            rows = [json.loads(line) for line in lines[:-1]]  # What follows the last line end was cut short.
        except (ValueError, RecursionError):
            rows = []
        ours = all(isinstance(row, dict) and row.get("plan") == self._plan for row in rows)
        finished = [row for row in rows if ours and not (row.get("error") and row.get("passed") is None)]
        if lines != [""] and not (ours and rows and len(finished) < total):
            raise ArcopsError(f"{self._path} already holds other or finished results. Name a new file, or --overwrite.")
        self.replace(finished)
        return finished

    def add(self, row: Row) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(self._line(row))

    def replace(self, rows: Iterable[Row]) -> None:
        draft = self._path.with_name(f".{self._path.name}.{self._plan}")
        draft.write_text("".join(map(self._line, rows)), encoding="utf-8")
        draft.replace(self._path)

    def _line(self, row: Row) -> str:
        return json.dumps(row | {"plan": self._plan, "version": _VERSION}) + "\n"
