"""A draw before it has an answer, and the parts that a session consults to answer it."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from types import FrameType
from typing import Any

from arcops.entropy.lanes import Lane
from arcops.tape.format import Draw, Key

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_PLUMBING = tuple(os.path.join(_PACKAGE, name, "") for name in ("entropy", "capture"))


@dataclass(slots=True, eq=False)
class Question:
    """`request_text` is encoded and redacted. `is_fault` tells a failure that arrives as a value, such as HTTP 429."""

    source: str
    scope: str
    site: str
    n: int
    at: str
    request_text: str
    notes: dict[str, Any]
    lane: Lane
    closed: bool
    is_fault: Callable[[dict[str, Any]], bool] | None = None
    reuse_key: str | None = None

    @property
    def key(self) -> Key:
        return self.scope, self.site, self.n

    def answered(self, outcome: dict[str, Any], **notes: Any) -> Draw:
        notes = self.notes | notes if notes else self.notes
        return Draw(self.source, self.scope, self.site, self.n, self.at, self.request_text, outcome, notes)


class Supplier:
    """Answers questions in place of the world. Replay, fork, blame and stubs are suppliers; this one supplies nothing.

    Whatever a method raises fails the run, even if the agent catches it.
    """

    offline = False  # Whether capture blocks connections that go round it.

    def supply(self, question: Question) -> Draw | None:
        """None lets the question go on to the reuse store and then the world. Draws inside a live call skip this."""
        return None

    def before_live(self, question: Question) -> None:
        """Called before each attempt at a live call, at any depth."""

    def take_turn(self, draw: Draw) -> None:
        """Return when a supplied call may finish."""

    async def await_turn(self, draw: Draw) -> None:
        """As `take_turn`, on an event loop."""

    def stop(self) -> None:
        """The run has failed: release whatever waits for a turn."""

    def finish(self, end: dict[str, Any]) -> None:
        """The run is over. `end` is what its tape's last line would hold."""


def caller() -> str:
    """The file and line of the code that reached the door."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        if (file := short_path(frame.f_code.co_filename)) is not None:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


@functools.lru_cache(maxsize=1024)
def short_path(file: str) -> str | None:
    """Relative to the working directory or the import path, since tapes are shared. None for the door's own files."""
    if file.startswith(_PLUMBING):
        return None
    path = PurePath(file)
    roots = sorted((root for root in (*sys.path, os.path.dirname(_PACKAGE)) if root), key=len, reverse=True)
    for root in roots if "site-packages" in path.parts else (os.getcwd(), *roots):
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return path.name if path.is_absolute() else path.as_posix()
