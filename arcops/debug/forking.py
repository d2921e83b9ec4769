"""Fork's experiment: the parent's answers up to one draw, and the world's from there."""

import asyncio
import threading
from collections.abc import Callable

from arcops.entropy.answerers import Stubs
from arcops.entropy.question import Question
from arcops.entropy.recorded import RecordedAnswerer, Unused, same_request
from arcops.entropy.replayer import Replayer
from arcops.entropy.scopes import AUTOMATIC
from arcops.entropy.sources import CALL_SOURCES, RunSettings, Selection
from arcops.errors import ReplayMismatch
from arcops.runner.experiments import Experiment, Observed, cleaned
from arcops.tape.exceptions import describe_exception
from arcops.tape.format import DECISION, Draw, Notes, Outcome, Tape, label
from arcops.tape.reader import read_tape
from arcops.tape.redaction import key_variables
from arcops.tape.writer import TapeWriter
from arcops.wire.shapes import Json

_INHERITED = ("agent", "input", "capture", "include", "main")


class Forked(Experiment):
    """The new tape is made only once the fork point is reached, so a fork that fails to get there leaves nothing."""

    def __init__(self, order: Json) -> None:
        super().__init__(order)
        self._parent, self.settings = (
            read_tape(order["parent"], partial=True),
            RunSettings.from_header(order["settings"]),
        )
        forced = None if order["forced"] is None else Outcome.from_json(order["forced"])
        self._past = _Past(self._parent, order["position"], forced, Selection.of(order["replay"]), self._start_tape)
        self.answerers = [self._past, Stubs(order["stubs"], writes=order["stub_writes"])]
        self._writer: TapeWriter | None = None
        self._lock = threading.Lock()

    def start(self, header: Json) -> None:
        inherited = {name: self._parent.header[name] for name in _INHERITED if name in self._parent.header}
        self._header = header | inherited | {"parent": self.order["parent_name"]}

    def _start_tape(self) -> None:
        with self._lock:
            self._writer = TapeWriter(self.order["tape"], self._header, overwrite=self.order["overwrite"])
            for draw in self.draws:
                self._writer.append(draw)

    def keep(self, draw: Draw) -> None:
        with self._lock:
            (self.draws if self._writer is None else self._writer).append(draw)

    def report(self, run: Observed) -> Json:
        end = run.tape.end
        if self._writer is not None:
            self._writer.close(end | {"keys": key_variables()} if end and "exit" in end else end)
        if isinstance(run.raised, ReplayMismatch):
            return {"mismatch": cleaned(str(run.raised))}
        if self._writer is None:
            ending = f"raised {describe_exception(end['error'])}" if end and "error" in end else "ended"
            return {"mismatch": f"Before it came to {label(self._past.point.key)}, the run {ending}."}
        return {"replayed": self._past.replayed, "live_calls": self._past.live_calls}


class _Past(RecordedAnswerer):
    """`forced` is the outcome for the draw at `position`, or None to draw it afresh."""

    def __init__(
        self, parent: Tape, position: int, forced: Outcome | None, kept: Selection, on_arrival: Callable[[], None]
    ) -> None:
        self.point, self._forced, self._kept, self._on_arrival = parent.draws[position], forced, kept, on_arrival
        self.offline = True
        self.replayed = self.live_calls = 0
        earlier, later = parent.draws[:position], parent.draws[position + 1 :]
        super().__init__(earlier)
        self._replayer = Replayer(Tape(parent.header, earlier, {}, parent.path))
        self._check = Replayer(Tape(parent.header, [self.point], {}, parent.path))
        self._earlier, self._later = {draw.key: draw for draw in earlier}, {draw.key: draw for draw in later}
        self._first_later = {_work_of(draw): draw for draw in reversed(later)}
        self._reusable = Unused(draw for draw in later if kept or draw.source in CALL_SOURCES)
        self._forked_at: tuple[int, ...] | None = None
        self._lock = threading.Lock()

    def answer(self, question: Question) -> Draw | None:
        if question.key == self.point.key:
            return self._arrive(question)
        with self._lock:
            if (draw := self._from_the_past(question) or self._reused(question)) is not None:
                self._reusable.discard(draw)
                self.replayed += 1
            return draw

    def _arrive(self, question: Question) -> Draw | None:
        self._check.answer(question)
        self._on_arrival()
        self._forked_on = threading.current_thread(), asyncio._get_running_loop()
        self._forked_at, self.offline = (*question.within.position, question.within.ticks), False
        if self._forced is None:
            return None
        return question.answered(self._forced, Notes(forced=True, is_async=self.point.notes.is_async))

    def _from_the_past(self, question: Question) -> Draw | None:
        """Work that ran beside the fork point belongs to the past for as long as the fork cannot have reached it."""
        later = self._later.get(question.key)
        if (
            later
            and (self._forked_at is None or self._was_under_way(later, question))
            and same_request(later, question)
        ):
            return later
        earlier = self._earlier.get(question.key)
        if self._forked_at is None or (earlier and same_request(earlier, question)):
            return self._replayer.answer(question)
        return None

    def _was_under_way(self, draw: Draw, question: Question) -> bool:
        """Whether this write, in a scope beside the fork's, may have begun before the fork point and ended after it."""
        work, own = _work_of(draw), _work_of(self.point)
        if not draw.notes.writes or self._first_later[work] is not draw or own[: len(work)] == work:
            return False
        thread, loop = self._forked_on
        if threading.current_thread() is thread and asyncio._get_running_loop() is not loop:
            return False  # A later `asyncio.run`, which began only when the fork's had ended.
        assert self._forked_at is not None
        return work[: len(own)] != own or question.within.position[: len(self._forked_at)] <= self._forked_at

    def _reused(self, question: Question) -> Draw | None:
        """The parent's answer to the same question, where that source is to be replayed, or is a closed call."""
        if question.source == DECISION or (question.source, question.site) == ("arrival", self.point.site):
            return None
        kept = self._kept.replays(question.source, question.site)
        if not (kept or (question.closed and question.source in CALL_SOURCES)):
            return None
        wanted = question.notes.sent or None
        return self._reusable.take(
            question, lambda draw: kept or (draw.outcome.error is None and (draw.notes.sent or None) == wanted)
        )

    def before_live(self, question: Question) -> None:
        with self._lock:
            self.live_calls += not question.within.inside


def _work_of(draw: Draw) -> tuple[str, ...]:
    """The tasks and threads that lead to a draw."""
    return tuple(part for part in draw.scope.split("/") if part.startswith(AUTOMATIC))
