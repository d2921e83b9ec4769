"""The model calls and tokens that runs have used, counted as they go, so that a run which is lost still counts."""

import dataclasses
from pathlib import Path

from arcops.entropy.answerers import Answerer
from arcops.entropy.question import Question
from arcops.files import Log
from arcops.results import Usage
from arcops.tape.format import Draw
from arcops.traces.trace import usage_in


class Bill(Answerer):
    """A log in `folder` that any process adds to. Put it after the Budget, so that it sees only calls that are made."""

    def __init__(self, folder: Path) -> None:
        self._log = Log(folder / "bill.jsonl", "Start again with --fresh.", append_only=True)
        self._live: list[Draw] = []

    def before_live(self, question: Question) -> None:
        if question.notes.wire:
            self._add(Usage(calls=1))

    def heard(self, question: Question, draw: Draw) -> None:
        self._live.append(draw)

    def add_tokens(self) -> None:
        """Those of this run's live calls, once it is over."""
        if (usage := usage_in(self._live)).tokens is not None:
            self._add(dataclasses.replace(usage, calls=0))

    def _add(self, usage: Usage) -> None:
        self._log.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._log.add(vars(usage))

    def total(self) -> Usage:
        return sum((Usage(**line) for line in self._log), Usage())
