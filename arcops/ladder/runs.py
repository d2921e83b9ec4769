"""A journal's rows in the form that is measured, and pairs of them in the form that is shown."""

import re
import shlex
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from arcops.ladder.plan import Plan
from arcops.ladder.result import Pair, Side
from arcops.ladder.trial import Row
from arcops.ladder.workspace import Workspace
from arcops.models.environment import assignments

OUTPUT_STEP = "output"
_DECISIONS_AFTER_PARTING = 12
_ACTION_LENGTH_BEFORE_PARTING = 80

Decision = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Run:
    """`margins` and `prompts` have an entry for each decision."""

    repeat: int
    finished: bool
    decisions: tuple[Decision, ...]
    margins: tuple[float | None, ...]
    prompts: tuple[str, ...]
    output: str
    text: str
    requests: str
    faults: tuple[str, ...] | None  # None if the run was lost or met an outage.
    tape: Path | None

    def result(self, measure: str) -> Hashable | None:
        """What is compared under each of MEASURES. A run that did not finish agrees with nothing."""
        return (
            {"decisions": self.decisions, "outcome": self.output, "text": self.text}[measure] if self.finished else None
        )


def run_from(row: Row, folder: Path, *, output_decides: bool) -> Run:
    """An agent that never names a decision or calls a tool has one decision: its output."""
    finished, output = row["status"] == "finished", row.get("output", "")
    steps = [(OUTPUT_STEP, output, None, "")] if output_decides and finished else row.get("steps", [])
    return Run(
        repeat=row["repeat"],
        finished=finished,
        decisions=tuple((name, action) for name, action, _, _ in steps),
        margins=tuple(step[2] for step in steps),
        prompts=tuple(step[3] for step in steps),
        output=output if finished else row.get("error", ""),
        text=row.get("text", ""),
        requests=row.get("requests", ""),
        faults=tuple(row["faults"]) if "faults" in row and not row.get("outage") else None,
        tape=folder / row["tape"] if "tape" in row else None,
    )


def parting(a: Run, b: Run) -> int:
    """How many decisions two runs share before they differ."""
    pairs = zip(a.decisions, b.decisions, strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if one != other), min(len(a.decisions), len(b.decisions)))


class Exhibits:
    """Turns runs of one input and one variant into pairs, and keeps the tapes of those alone."""

    def __init__(self, workspace: Workspace, plan: Plan, position: int, variant: str) -> None:
        self._workspace, self._plan, self.position = workspace, plan, position
        self._stem = f"{re.sub(r'[^A-Za-z0-9.]+', '-', variant)[:80]}-input{position}"
        self._published: dict[Path, str] = {}

    def pair(self, a: Run, b: Run) -> Pair:
        parts_at = parting(a, b)
        tapes = [self.tape(a), self.tape(b)]
        blame = self._blame_command(list(map(str, tapes))) if all(tapes) else None
        return Pair(self.position, parts_at, _side(a, parts_at, tapes[0]), _side(b, parts_at, tapes[1]), blame)

    def _blame_command(self, tapes: list[str]) -> str:
        command = shlex.join(["arcops", "blame", *tapes, self._plan.target.spec])
        return " ".join([*assignments(self._plan.environment), command])

    def tape(self, run: Run) -> str | None:
        if run.tape is None:
            return None
        if run.tape not in self._published:
            self._published[run.tape] = self._workspace.publish(run.tape, f"{self._stem}-run{run.repeat}")
        return self._published[run.tape]


def with_tape(runs: list[Run]) -> Run:
    """The first of `runs` that has a tape, or else the first."""
    return next((run for run in runs if run.tape is not None), runs[0])


def _side(run: Run, parts_at: int, tape: str | None) -> Side:
    shared = [(name, _cut(action)) for name, action in run.decisions[:parts_at]]
    return Side((*shared, *run.decisions[parts_at : parts_at + _DECISIONS_AFTER_PARTING]), run.output, tape)


def _cut(action: str) -> str:
    return (
        action if len(action) <= _ACTION_LENGTH_BEFORE_PARTING else action[: _ACTION_LENGTH_BEFORE_PARTING - 3] + "..."
    )
