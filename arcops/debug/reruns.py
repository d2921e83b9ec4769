"""Blame's two experiments: a plain replay, and a run on a mixture of two tapes."""

import dataclasses
from http import HTTPStatus
from typing import NamedTuple

from arcops.debug.goal import Goal
from arcops.debug.mixture import Mixer
from arcops.debug.pairing import identity
from arcops.entropy.replayer import Replayer
from arcops.entropy.session import Session
from arcops.entropy.sources import Closure, Selection
from arcops.errors import ReplayMismatch
from arcops.tape.exceptions import describe_exception, exception_name
from arcops.tape.format import Draw
from arcops.tape.reader import read_tape
from arcops.wire.recorded import head_of, model_reply
from arcops.wire.shapes import Json, mapping

# A draw on neither tape gets a closed value, so that a rerun can be repeated.
_CLOSED_IN_MIXTURES = ("rng", "order", "id")


class Replayed:
    def __init__(self, order: Json) -> None:
        self._tape = read_tape(order["tape"])
        end = {name: value for name, value in mapping(self._tape.end).items() if name != "output"}
        strict = dataclasses.replace(self._tape, end=end) if "exit" in end else self._tape
        self.session = Session(Closure.from_header(self._tape.header), supplier=Replayer(strict))
        self._end: Json = {}

    def close(self, end: Json | None) -> None:
        self._end = end or {}

    def report(self, error: BaseException | None) -> Json:
        if isinstance(error, ReplayMismatch):
            return {"mismatch": str(error)}
        raised, recorded = self._end.get("error"), mapping(self._tape.end).get("error")
        if raised and not (recorded and exception_name(raised) == exception_name(recorded)):
            return {"mismatch": f"It raised {describe_exception(raised)}"}
        before = mapping(self._tape.end)
        if self._end.get("exit") != before.get("exit", self._end.get("exit")):
            return {
                "mismatch": f"It exited with {self._end.get('exit')}, and with {before['exit']} when it was recorded."
            }
        return {"printed": "exit" not in before or self._end.get("output") == before.get("output")}


class Rerun(NamedTuple):
    """`reached` is None if the run stopped at `place` before that was known. A `fault` makes it no sample at all.

    `lone_answer` is the position on B's tape of the first model answer used whose prompt only B sent.
    A `short` run made every decision in which B differs from A, and stopped before the rest.
    """

    reached: bool | None
    place: str = ""
    live_calls: int = 0
    starved: bool = False
    fault: str | None = None
    lone_answer: int | None = None
    short: bool = False


class Mixed:
    def __init__(self, order: Json) -> None:
        self._a, self._b = a, b = read_tape(order["tapes"][0]), read_tape(order["tapes"][1])
        self._goal = Goal(a, b, order["step"], printed=order.get("printed", True))
        self._mixer = Mixer(
            a, b, self._goal, order["taken"], budget=order["budget"], allow_writes=order["allow_writes"]
        )
        closure = Closure.from_header(a.header)
        closure = dataclasses.replace(closure, closed=Selection.of([*closure.closed.names, *_CLOSED_IN_MIXTURES]))
        self.session = Session(closure, sink=self._mixer.keep, supplier=self._mixer)
        self._end: Json | None = None

    def close(self, end: Json | None) -> None:
        self._end = end

    def report(self, error: BaseException | None) -> Json:
        mixer, used = self._mixer, set(self._mixer.lone_answers)
        if self._end is None:
            reached, place = self._goal.settled(mixer.draws), mixer.halted_at or str(error)
        else:
            reached, place = self._goal.reached(mixer.draws, self._end), ""
        if reached is False and mixer.improvised and not mixer.live:
            reached, place = None, mixer.improvised  # Another value there might have led to B's decisions.
        lone_answer = next((at for at, draw in enumerate(self._b.draws) if draw in used), None)
        short = bool(reached) and self._goal.is_short(mixer.draws)
        return Rerun(reached, place, len(mixer.live), mixer.starved, self._fault(), lone_answer, short)._asdict()

    def _fault(self) -> str | None:
        """A live call that failed for good. However the agent went on, that tells of the outage and of no draw.

        A tool that also failed in that way on a tape is only doing what it does.
        """
        live = set(self._mixer.live)
        last_attempts = {identity(draw): draw for draw in self._mixer.draws if draw.key in live}
        for draw in last_attempts.values():
            if draw.source == "serving":
                cause = model_reply(draw).error
            else:
                usual = (_failure(each) for each in (*self._a.draws, *self._b.draws) if each.site == draw.site)
                cause = _failure(draw) if _failure(draw) and _failure(draw) not in usual else None
            if cause:
                return f"'{draw.site}' gave {cause:.300}"
        return None


def _failure(draw: Draw) -> str | None:
    if "error" in draw.outcome:
        return exception_name(draw.outcome["error"])
    if draw.outcome.get("ended") == "cancelled":
        return "no answer in time"
    status = head_of(draw.outcome)["status"] if draw.notes.get("http") and draw.outcome.get("chunks") else 0
    return f"HTTP {status}" if status >= HTTPStatus.BAD_REQUEST else None
