"""The model calls and tokens that runs have used, counted as they go, so that a run which is lost still counts."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from arcops.entropy.answerers import Answerer
from arcops.entropy.question import Question
from arcops.files import Log
from arcops.results import Usage
from arcops.tape.format import Draw
from arcops.traces.trace import usage_in


class Bill(Answerer):
    """A log in `folder` that any process adds to. Put it after the Budget, so that it sees only calls that are made.

    With no folder it keeps only its `own` count, which is lost with its process.
    """

    only_counts = True

    def __init__(self, folder: str | Path | None = None) -> None:
        remedy = "Start again with --fresh."
        self._log = None if folder is None else Log(Path(folder, "bill.jsonl"), remedy, append_only=True)
        self._attempts: list[Question] = []
        self._live: list[Draw] = []

    def before_live(self, question: Question) -> None:
        if question.notes.wire:
            self._attempts.append(question)
            self._add(Usage(calls=1))

    def heard(self, question: Question, draw: Draw) -> None:
        self._live.append(draw)

    def own(self) -> Usage:
        """What this run has used."""
        return dataclasses.replace(usage_in(self._live), calls=len(self._attempts))

    def add_tokens(self) -> None:
        """Those of this run's live calls, once it is over."""
        if (usage := usage_in(self._live)).tokens is not None:
            self._add(dataclasses.replace(usage, calls=0))

    def _add(self, usage: Usage) -> None:
        if self._log is not None:
            self._log.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._log.add(vars(usage))

    def total(self) -> Usage:
        return sum((Usage(**line) for line in self._log or ()), Usage())


@contextlib.contextmanager
def folder_for_bills() -> Iterator[str]:
    """For an experiment that has no folder of its own."""
    # arcops: ignore[id] -- a scratch folder, whose name is in no result
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield folder
