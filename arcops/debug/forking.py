"""Fork's experiment: the parent's answers up to one draw, and the world's from there."""

import threading
from collections import deque
from collections.abc import Callable

from arcops.debug.pairing import Identity, identity, same_request
from arcops.entropy.lanes import AUTOMATIC
from arcops.entropy.lifecycle import new_header
from arcops.entropy.question import Question, Supplier
from arcops.entropy.replayer import Replayer
from arcops.entropy.session import Session
from arcops.entropy.sources import CALL_SOURCES, Closure, Selection
from arcops.errors import ReplayMismatch
from arcops.runner.observe import Limits
from arcops.tape.exceptions import describe_exception, encode_exception
from arcops.tape.format import DECISION, Draw, Tape, label
from arcops.tape.reader import read_tape
from arcops.tape.redaction import key_variables
from arcops.tape.values import to_text
from arcops.tape.writer import TapeWriter
from arcops.wire.shapes import Json

_INHERITED = ("agent", "input", "capture", "include")


class Forked:
    """The new tape is made only once the fork point is reached, so a fork that fails to get there leaves nothing."""

    def __init__(self, order: Json) -> None:
        parent, closure = read_tape(order["parent"], partial=True), Closure.from_header(order["closure"])
        inherited = {name: parent.header[name] for name in _INHERITED if name in parent.header}
        self._order, self._header = order, new_header(closure, **inherited, parent=order["parent_name"])
        stubs = Limits(stub_writes=order["stub_writes"], stubs=order["stubs"], counter="", calls_max=None)
        self._brancher = Brancher(parent, order["position"], order["forced"], Selection.of(order["replay"]), stubs)
        input_text = "" if "command" in parent.header else to_text(parent.header.get("input", []))
        self.session = Session(closure, sink=self._keep, supplier=self._brancher, input_text=input_text)
        self._held: list[Draw] = []
        self._writer: TapeWriter | None = None
        self._lock = threading.Lock()
        self._brancher.on_arrival = self._start_tape

    def _start_tape(self) -> None:
        with self._lock:
            self._writer = TapeWriter(self._order["tape"], self._header, overwrite=self._order["overwrite"])
            for draw in self._held:
                self._writer.append(draw)

    def _keep(self, draw: Draw) -> None:
        with self._lock:
            (self._held if self._writer is None else self._writer).append(draw)

    def close(self, end: Json | None) -> None:
        if self._writer is not None:
            self._writer.close(end | {"keys": key_variables()} if end and "exit" in end else end)

    def report(self, error: BaseException | None) -> Json:
        if isinstance(error, ReplayMismatch):
            return {"mismatch": str(error)}
        if self._writer is None:
            ending = (
                f"raised {describe_exception(encode_exception(error))}" if isinstance(error, Exception) else "ended"
            )
            return {"mismatch": f"Before it came to {label(self._brancher.point.key)}, the run {ending}."}
        return {"replayed": self._brancher.replayed, "live_calls": self._brancher.live_calls}


class Brancher(Supplier):
    """`forced` is the outcome for the draw at `position`, or None to draw it afresh."""

    def __init__(self, parent: Tape, position: int, forced: Json | None, kept: Selection, stubs: Supplier) -> None:
        self.point, self._forced, self._kept, self._stubs = parent.draws[position], forced, kept, stubs
        self.on_arrival: Callable[[], None] = lambda: None
        self.replayed = self.live_calls = 0
        earlier, later = parent.draws[:position], parent.draws[position + 1 :]
        self._replayer = Replayer(Tape(parent.header, earlier, {}, parent.path))
        self._check = Replayer(Tape(parent.header, [self.point], {}, parent.path))
        self._earlier, self._later = {draw.key: draw for draw in earlier}, {draw.key: draw for draw in later}
        self._first_later = {_lane(draw): draw for draw in reversed(later)}
        self._reusable: dict[tuple[Identity, str], deque[Draw]] = {}
        for draw in sorted(later, key=lambda draw: draw.n):
            if kept or draw.source in CALL_SOURCES:
                self._reusable.setdefault((identity(draw), draw.scope), deque()).append(draw)
        self._used: set[Draw] = set()
        self._forked_at: tuple[int, ...] | None = None
        self._lock = threading.Lock()

    @property
    def offline(self) -> bool:  # type: ignore[override]
        return self._forked_at is None

    def supply(self, question: Question) -> Draw | None:
        if question.key == self.point.key:
            return self._arrive(question)
        with self._lock:
            draw = self._from_the_past(question) or self._reused(question)
            if draw is None:
                return self._stubs.supply(question)
            self._used.add(draw)
            self.replayed += 1
        question.notes.pop("sent", None)  # The tape has to say what this answer was asked with.
        return draw

    def _arrive(self, question: Question) -> Draw | None:
        self._check.supply(question)
        self.on_arrival()
        self._forked_at = (*question.lane.position, question.lane.ticks)
        if self._forced is None:
            return self._stubs.supply(question)
        kind = {name: self.point.notes[name] for name in ("async",) if name in self.point.notes}
        return question.answered(self._forced, forced=True, **kind)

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
            return self._replayer.supply(question)
        return None

    def _was_under_way(self, draw: Draw, question: Question) -> bool:
        """Whether this write, in a lane beside the fork's, may have begun before the fork point and ended after it."""
        lane, own = _lane(draw), _lane(self.point)
        if not draw.notes.get("writes") or self._first_later[lane] is not draw or own[: len(lane)] == lane:
            return False
        assert self._forked_at is not None
        return lane[: len(own)] != own or question.lane.position[: len(self._forked_at)] <= self._forked_at

    def _reused(self, question: Question) -> Draw | None:
        """The parent's answer to the same question, where that source is to be replayed, or is a closed call."""
        if question.source == DECISION or (question.source, question.site) == ("arrival", self.point.site):
            return None
        kept = self._kept.replays(question.source, question.site)
        if not (kept or (question.closed and question.source in CALL_SOURCES)):
            return None
        waiting = self._reusable.get((identity(question), question.scope))
        while waiting:
            draw = waiting.popleft()
            as_asked = "error" not in draw.outcome and draw.notes.get("sent") == question.notes.get("sent")
            if draw not in self._used and (kept or as_asked):
                return draw
        return None

    def before_live(self, question: Question) -> None:
        self._stubs.before_live(question)
        with self._lock:
            self.live_calls += not question.lane.inside

    def take_turn(self, draw: Draw) -> None:
        self._replayer.take_turn(draw)

    async def await_turn(self, draw: Draw) -> None:
        await self._replayer.await_turn(draw)

    def stop(self) -> None:
        self._replayer.stop()

    def finish(self, end: Json) -> None:
        self._replayer.stop()


def _lane(draw: Draw) -> tuple[str, ...]:
    return tuple(part for part in draw.scope.split("/") if part.startswith(AUTOMATIC))
