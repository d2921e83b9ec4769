"""The one owner of a run's state, and the draw that every helper of the door goes through.

A draw has three steps. `ask` names the question. `known` looks for an answer that needs no live call: the supplier's
(replay), then a reused one. `settle` puts the answer, from wherever it came, on the tape.
"""

import functools
import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NoReturn, TypeVar

from arcops.entropy import derived, lanes
from arcops.entropy.lanes import Lane
from arcops.entropy.question import Question, Supplier, caller
from arcops.entropy.reuse import ReuseStore
from arcops.entropy.sources import CALL_SOURCES, Closure
from arcops.errors import ArcopsError
from arcops.tape.exceptions import decode_exception, encode_exception
from arcops.tape.format import DECISION, Draw, label
from arcops.tape.redaction import redact
from arcops.tape.values import Unencodable, decode, encode, to_text

_T = TypeVar("_T")
_NO_SECRETS = ("clock", "rng", "id", "order", "arrival")  # Their answers are made here, so need no redacting.
_ENCODING_REMEDY = "Use JSON types, tuples, sets, bytes, dates, dataclasses or pydantic models"


class JsonText(str):
    """A request that is already encoded as compact JSON, which spares walking a long history."""


class Session:
    def __init__(
        self,
        closure: Closure,
        *,
        sink: Callable[[Draw], None] | None = None,
        supplier: Supplier | None = None,
        reuse: ReuseStore | None = None,
        input_text: str = "",
    ) -> None:
        self.closure = closure
        self.input_text = input_text
        self.clock_start = derived.clock_start(closure)
        self.supplier = supplier or Supplier()
        self.reuse = reuse
        # A production door is not observed: it encodes nothing and keeps nothing.
        self.observed = not (sink is None and supplier is None and reuse is None)
        self.root = lanes.new_root(self)
        self.amend: Callable[[Any], Any] | None = None  # Changes each request to `door.model` before it is asked.
        self.failure: BaseException | None = None
        self.finished = False
        self.end: dict[str, Any] = {}  # The tape's last record, which whoever starts the run fills in.
        self.open_streams: dict[Question, Callable[[], None]] = {}
        self._sink = sink
        self._counts: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    @property
    def sites(self) -> list[str]:
        return list(dict.fromkeys(site for _, site in list(self._counts)))

    def lane(self) -> Lane:
        lane = lanes.current()
        return lane if lane is not None and lane.owner is self else self.root

    def ask(
        self, source: str, site: str, request: Any = None, *, within: tuple[str, str] = ("", ""), **notes: Any
    ) -> Question:
        """`within` is a named scope and the path of the lane that named it. Lanes started from there extend it."""
        if type(site) is not str or not site:
            site = check_site(site)
        lane = self.lane()
        scope = (within[0] + lane.path.removeprefix(within[1]))[1:]
        closed = source != DECISION and self.closure.closed.has(source, site)
        if not (self.observed or closed):
            return Question(source, scope, site, 0, "", "", notes, lane, False)
        if self.failure is not None:
            raise self.failure
        with self._lock:
            n = self._counts.get((scope, site), 0)
            self._counts[scope, site] = n + 1
        lane.draws += 1
        if source == "serving":
            notes["position"] = list(lane.next_position())
        question = Question(source, scope, site, n, caller(), "null", notes, lane, closed)
        if request is not None and self.observed:
            text = request if type(request) is JsonText else to_text(self._encode(question, request, "request"))
            question.request_text = str.__str__(redact(text))
        return question

    def draw(self, question: Question, live: Callable[[], _T]) -> _T:
        """A draw that does not wait. calls.py and streams.py have the ones that do."""
        if (known := self.known(question)) is not None:
            self.settle_known(question, known)
            result: _T = self.result(known.outcome)
            return result
        try:
            value = live()
        except Exception as error:
            self.settle(question, {"error": encode_exception(error)})
            raise
        if self.observed:
            self.settle(question, {"value": self.snapshot(question, value)})
        return value

    def result(self, outcome: dict[str, Any]) -> Any:
        """Return the recorded value or raise the recorded exception. One that cannot be rebuilt fails the run."""
        if "error" in outcome:
            raise self.guarded(decode_exception, outcome["error"])
        return self.guarded(decode, outcome.get("value"))

    def known(self, question: Question) -> Draw | None:
        known = None if question.lane.inside else self.guarded(self.supplier.supply, question)
        if known is None and self.reuse is not None and question.source in CALL_SOURCES:
            return self.guarded(self.reuse.claim, question)
        return known

    def snapshot(self, question: Question, value: Any) -> Any:
        """What happens inside a live call is not kept, so it need not be data unless it is to be reused."""
        if not self.observed or (question.lane.inside and question.reuse_key is None):
            return None
        return self._encode(question, value, "result")

    def settle(self, question: Question, outcome: dict[str, Any], **notes: Any) -> None:
        if not self.observed:
            return
        if question.source not in _NO_SECRETS:
            text = to_text(outcome)
            if (cleaned := redact(text)) != text:
                outcome = json.loads(cleaned)
        draw = question.answered(outcome, **notes)
        if self.reuse is not None and question.source in CALL_SOURCES:
            self.guarded(functools.partial(self.reuse.keep, question), draw)
        self._record(question, draw)

    def settle_known(self, question: Question, known: Draw, outcome: dict[str, Any] | None = None) -> None:
        if self._sink is not None:
            self._record(question, question.answered(outcome or known.outcome, **known.notes | question.notes))

    def _record(self, question: Question, draw: Draw) -> None:
        if self._sink is not None and not question.lane.inside and not self.finished:
            self.guarded(self._sink, draw)

    def guarded(self, action: Callable[[Any], _T], argument: Any) -> _T:
        try:
            return action(argument)
        except BaseException as error:
            self.fail(error)

    def fail(self, error: BaseException) -> NoReturn:
        """Raise `error` now, at every later draw and at the run's end, so that no handler can hide it."""
        if self.failure is None:
            self.failure = error
            self.supplier.stop()
        raise error

    def _encode(self, question: Question, value: Any, role: str) -> Any:
        try:
            return encode(value, one_way=role == "request")
        except Unencodable as error:
            if question.lane.inside and role == "request":
                return None
            refusal = _refusal(question, value, role, error)
        return self.fail(refusal)


def check_site(site: Any) -> str:
    """The name as plain text, since it may be a member of a string enum."""
    if not isinstance(site, str) or not site:
        raise ArcopsError(f"A draw site needs a name, not {site!r:.60}. Pass one first, such as 'plan.today'.")
    return str.__str__(site)


def _refusal(question: Question, value: Any, role: str, error: Unencodable) -> ArcopsError:
    remedy = _ENCODING_REMEDY
    if question.source == DECISION:
        role = "decision"
    elif role == "request":
        remedy += ", and bind clients with functools.partial"
    elif isinstance(value, Iterator | AsyncIterator):
        remedy = "Read it through door.stream or door.model_stream"
    return ArcopsError(f"The {role} at {label(question.key)} cannot go on a tape: it holds {error}. {remedy}.")


def ambient() -> Session | None:
    """The run that the calling code is part of. A thread that outlives a replay stays in it, and so never goes live."""
    lane = lanes.current()
    if lane is None or (lane.owner.finished and type(lane.owner.supplier) is Supplier):
        return None
    session: Session = lane.owner
    return session
