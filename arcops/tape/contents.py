"""The public view of a tape: plain JSON data, with none of the file's encoding and none of the user's classes."""

import os
from dataclasses import dataclass, field
from typing import Any

from arcops.tape import reader
from arcops.tape.exceptions import describe_exception
from arcops.tape.format import Draw
from arcops.tape.values import plain


@dataclass(frozen=True, eq=False)
class RecordedDraw:
    """One draw or decision. A stream's `value` is its list of chunks.

    `ended` is "done", "error", "cancelled" or, for a stream that its reader left, "abandoned".
    """

    source: str
    scope: str
    site: str
    occurrence: int
    location: str
    value: Any
    error: str | None
    ended: str
    seconds: float | None
    margin: float | None
    writes: bool
    _draw: Draw = field(repr=False)

    @property
    def request(self) -> Any:
        """Rebuilt at each use, since a long chat's requests together take memory quadratic in its length."""
        return plain(self._draw.request)


@dataclass(frozen=True, eq=False)
class RecordedRun:
    """`draws` are in the order they finished. `complete` is false for a run that was killed."""

    draws: tuple[RecordedDraw, ...] = field(repr=False)
    input: list[Any]
    output: Any
    error: str | None
    complete: bool
    close: tuple[str, ...]
    seed: int


def read_tape(path: str | os.PathLike[str], *, partial: bool = False) -> RecordedRun:
    """What the tape at `path` holds, or TapeError. With `partial`, the tape of a killed run opens too."""
    tape = reader.read_tape(path, partial=partial)
    header, end = tape.header, tape.end or {}
    return RecordedRun(
        draws=tuple(map(_view, tape.draws)),
        input=plain(header.get("input", [])),
        output=plain(end.get("output")),
        error=_described(end.get("error")),
        complete=tape.complete,
        close=tuple(header.get("close", ())),
        seed=header.get("seed", 0),
    )


def _view(draw: Draw) -> RecordedDraw:
    outcome = draw.outcome
    return RecordedDraw(
        *(draw.source, draw.scope, draw.site, draw.n, draw.at),
        value=plain(outcome.value if outcome.chunks is None else outcome.chunks),
        error=_described(outcome.error),
        ended=outcome.ended,
        seconds=draw.notes.seconds,
        margin=draw.notes.margin,
        writes=draw.notes.writes,
        _draw=draw,
    )


def _described(error: dict[str, Any] | None) -> str | None:
    return None if error is None else describe_exception(error)
