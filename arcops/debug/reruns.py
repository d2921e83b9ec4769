"""Blame's two experiments: a plain replay, and a run on a mixture of two tapes."""

import dataclasses
from http import HTTPStatus
from typing import NamedTuple

from arcops.debug.goal import Goal
from arcops.debug.mixture import Mixer
from arcops.entropy.recorded import identity
from arcops.entropy.replayer import Replayer
from arcops.entropy.sources import RunSettings, Selection
from arcops.errors import ReplayMismatch
from arcops.runner.experiments import Experiment, Observed, cleaned
from arcops.tape.exceptions import describe_exception, exception_name
from arcops.tape.format import Draw
from arcops.tape.reader import read_tape
from arcops.wire.recorded import head_of, model_reply
from arcops.wire.shapes import Json, mapping

# A draw on neither tape gets a closed value, so that a rerun can be repeated.
_CLOSED_IN_MIXTURES = ("rng", "order", "id")


class Replayed(Experiment):
    def __init__(self, order: Json) -> None:
        super().__init__(order)
        self._tape = read_tape(order["tape"])
        end = {name: value for name, value in mapping(self._tape.end).items() if name != "output"}
        strict = dataclasses.replace(self._tape, end=end) if "exit" in end else self._tape
        self.settings, self.answerers = RunSettings.from_header(self._tape.header), [Replayer(strict)]

    def report(self, run: Observed) -> Json:
        if isinstance(run.raised, ReplayMismatch):
            return {"mismatch": cleaned(str(run.raised))}
        end, before = mapping(run.tape.end), mapping(self._tape.end)
        raised, recorded = end.get("error"), before.get("error")
        if raised and not (recorded and exception_name(raised) == exception_name(recorded)):
            return {"mismatch": f"It raised {describe_exception(raised)}"}
        if end.get("exit") != before.get("exit", end.get("exit")):
            return {"mismatch": f"It exited with {end.get('exit')}, and with {before['exit']} when it was recorded."}
        return {"printed": "exit" not in before or end.get("output") == before.get("output")}


class Rerun(NamedTuple):
    """`reached` is None if the run stopped at `place` before that was known. A `fault` makes it no sample at all.

    `lone_answer` is the position on B's tape of the first model answer used whose prompt only B sent.
    A `short` run made every decision in which B differs from A, and stopped before the rest.
    """

    reached: bool | None
    place: str = ""
    live_calls: int = 0
    out_of_calls: bool = False
    fault: str | None = None
    lone_answer: int | None = None
    short: bool = False


class Mixed(Experiment):
    def __init__(self, order: Json) -> None:
        super().__init__(order)
        self._a, self._b = a, b = read_tape(order["tapes"][0]), read_tape(order["tapes"][1])
        self._goal = Goal(a, b, order["step"], order["decision"], printed=order["printed"])
        self._mixer = Mixer(
            a, b, self._goal, order["taken"], budget=order["budget"], allow_writes=order["allow_writes"]
        )
        settings = RunSettings.from_header(a.header)
        self.settings = dataclasses.replace(
            settings, closed=Selection.of([*settings.closed.names, *_CLOSED_IN_MIXTURES])
        )
        self.answerers = [self._mixer]

    def keep(self, draw: Draw) -> None:
        self._mixer.keep(draw)

    def report(self, run: Observed) -> Json:
        mixer, used = self._mixer, set(self._mixer.lone_answers)
        if run.tape.end is None:
            reached, place = self._goal.settled(mixer.draws), mixer.halted_at or cleaned(str(run.raised))
        else:
            reached, place = self._goal.reached(mixer.draws, run.tape.end), ""
        if reached is False and mixer.improvised and not mixer.live:
            reached, place = None, mixer.improvised  # Another value there might have led to B's decisions.
        lone_answer = next((at for at, draw in enumerate(self._b.draws) if draw in used), None)
        short = bool(reached) and self._goal.is_short(mixer.draws)
        return Rerun(reached, place, len(mixer.live), mixer.out_of_calls, self._fault(), lone_answer, short)._asdict()

    def _fault(self) -> str | None:
        """A live call that failed for good. However the agent went on, that tells of the outage and of no draw.

        A tool that also failed in that way on a tape is only doing what it does.
        """
        live = set(self._mixer.live)
        last_attempts = {identity(draw): draw for draw in self._mixer.draws if draw.key in live}
        for draw in last_attempts.values():
            if draw.notes.wire:
                cause = model_reply(draw).error
            else:
                usual = (_failure(each) for each in (*self._a.draws, *self._b.draws) if each.site == draw.site)
                cause = _failure(draw) if _failure(draw) and _failure(draw) not in usual else None
            if cause:
                return f"'{draw.site}' gave {cause:.300}"
        return None


def _failure(draw: Draw) -> str | None:
    if draw.outcome.error is not None:
        return exception_name(draw.outcome.error)
    if draw.outcome.ended == "cancelled":
        return "no answer in time"
    status = head_of(draw.outcome)["status"] if draw.notes.http and draw.outcome.chunks else 0
    return f"HTTP {status}" if status >= HTTPStatus.BAD_REQUEST else None
