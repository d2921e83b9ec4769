"""One finished run as a row of results, and the file that the rows go to."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from arcops.conditions import Conditions
from arcops.entropy.sources import RunSettings, Selection, unknown_name_message
from arcops.errors import ArcopsError
from arcops.files import Log
from arcops.guidelines.prompts import HEADING
from arcops.importers import cells
from arcops.results import to_plain
from arcops.runner.experiments import Experiment, Observed, cleaned
from arcops.studies.repeat_plan import Planned
from arcops.tape.format import DECISION, Draw
from arcops.tape.redaction import redact
from arcops.tape.values import plain
from arcops.traces.equality import key_of, seen
from arcops.traces.trace import Step, Trace
from arcops.wire.recorded import model_calls_in, model_facts, model_reply
from arcops.wire.shapes import Json, mappings

_VERSION = 1

Row = dict[str, Any]
Scorer = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Finished:
    """`facts` are the columns that were read from the run's draws."""

    output: Any = None
    error: str | None = None
    outage: bool = False
    seconds: float | None = None
    facts: Row = field(default_factory=dict)


class Repeated(Experiment):
    def __init__(self, order: Json) -> None:
        super().__init__(order)
        self.settings = RunSettings(Selection.of(order["close"]), order["seed"], guidelines=order["guidelines"])

    def report(self, run: Observed) -> Json:
        run.raise_misuse()
        sites, end, trace = [draw.site for draw in run.tape.draws], run.tape.end or {}, run.trace()
        for name in self.settings.closed.unmatched(sites):
            if "." not in name and run.raised is None:  # A dotted name may be a site on a branch that was not taken.
                raise ArcopsError(unknown_name_message(name, sites))
        # Between processes the output travels as plain data.
        output = run.returned if self.order["in_process"] else plain(end.get("output", cleaned(str(run.returned))))
        return vars(
            Finished(
                output, trace.error, run.ended_in_an_outage(trace), round(run.seconds, 4), _facts(run.tape.draws, trace)
            )
        )


def _facts(draws: list[Draw], trace: Trace) -> Row:
    """A run's steps, tokens, decisions or tool calls, and the model that answered."""
    calls = model_calls_in(draws)
    answered = [(call, reply) for call in calls if (reply := model_reply(call)).error is None]
    tokens = [reply.completion_tokens for _, reply in answered if reply.completion_tokens is not None]
    facts: Row = {"steps": len(answered) or None, "completion_tokens": sum(tokens) if tokens else None}
    facts["calls"] = [call for step in trace.steps for call in _calls_of(step)]
    facts["got_rules"] = any(HEADING in call.request_text for call in calls)
    return facts | (model_facts(*answered[0]) if answered else {})


def _calls_of(step: Step) -> list[list[Any]]:
    """Plain JSON would lose a decision's types, so one that has any stands as its key."""
    if step.draw and step.draw.source != DECISION and (calls := mappings(step.action)):
        return [[call.get("name"), call.get("arguments")] for call in calls]
    return [[step.name, step.action if key_of(step.action) == step.key else seen(step.key)]]


def row_of(planned: Planned, run: Finished, scorer: Scorer, threshold: float | None, conditions: Conditions) -> Row:
    passed, error = _judged(planned, run, scorer, threshold)
    known = {name: value for name, value in (*to_plain(conditions).items(), *run.facts.items()) if value}
    row = {"task": planned.task, "trial": planned.trial, "arm": planned.arm, "passed": passed, "error": error}
    row |= {"text": run.output, "seconds": run.seconds, "calls": []} | known
    kept: Row = json.loads(redact(json.dumps(row, default=repr)), parse_constant=str)
    return kept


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
        self._log, self._plan = Log(path, "Name a new file, or --overwrite."), plan

    def resume(self, total: int, *, overwrite: bool) -> list[Row]:
        """The rows of an unfinished job with the same plan. Runs that an outage took are left to be made again.

        Any other content is kept unless `overwrite` is set.
        """
        path = self._log.path
        finished: list[Row] = []
        if not overwrite and path.exists() and path.stat().st_size:
            with contextlib.suppress(ArcopsError):
                rows = list(self._log)
                finished = [row for row in rows if not (row.get("error") and row.get("passed") is None)]
                overwrite = bool(rows) and all(row.get("plan") == self._plan for row in rows) and len(finished) < total
            if not overwrite:
                raise ArcopsError(
                    f"{path} already holds other or finished results, or those of other code. "
                    "Name a new file, or --overwrite."
                )
        self.replace(finished)
        return finished

    def add(self, row: Row) -> None:
        self._log.add(self._stamped(row))

    def replace(self, rows: Iterable[Row]) -> None:
        self._log.replace(map(self._stamped, rows))

    def _stamped(self, row: Row) -> Row:
        return row | {"plan": self._plan, "version": _VERSION}
