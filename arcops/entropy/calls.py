"""Draws that wait on the world: a call, sync or async, live or supplied."""

import asyncio
import inspect
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from arcops.entropy import lanes, system
from arcops.entropy.question import Question
from arcops.entropy.reuse import is_fault
from arcops.entropy.session import Session
from arcops.entropy.sources import CALL_SOURCES
from arcops.errors import RECORD_AGAIN, ReplayMismatch
from arcops.tape.exceptions import encode_exception
from arcops.tape.format import Draw, label

_CANCEL_GRACE_S = 5.0


def call(session: Session, question: Question, live: Callable[[], Any]) -> Any:
    """The result of `live()`, or an awaitable of it when `live` turns out to be asynchronous."""
    if not session.observed:
        return live()
    if (known := session.known(question)) is not None:
        if known.notes.get("async"):
            return _await_known(session, question, known)
        if "value" not in known.outcome and "error" not in known.outcome:
            _wrong_shape(session, question)
        session.settle_known(question, known)
        try:
            return session.result(known.outcome)
        finally:
            session.supplier.take_turn(known)
    attempts = LiveAttempts(session, question)
    while True:
        try:
            with attempts.next():
                value = live()
        except Exception as error:
            if attempts.is_last({"error": encode_exception(error)}):
                raise
        else:
            if inspect.isawaitable(value):
                return _await_live(attempts, live, value)
            if attempts.is_last({"value": session.snapshot(question, value)}):
                return value
        system.pause(attempts.delay_s)


async def acall(session: Session, question: Question, live: Callable[[], Awaitable[Any]]) -> Any:
    if not session.observed:
        return await live()
    if (known := session.known(question)) is not None:
        return await _await_known(session, question, known)
    return await _await_live(LiveAttempts(session, question), live, None)


class LiveAttempts:
    """One attempt, unless a closed `reply` asks for the first good one."""

    def __init__(self, session: Session, question: Question) -> None:
        self.session, self.question = session, question
        self.inside = question.lane.within(f"{question.scope}:{question.site}#{question.n}".replace("/", ":"))
        self.delay_s = 0.0
        self._numbers = itertools.count(1)
        self._started = system.monotonic()

    def next(self) -> lanes.Entered:
        if self.question.source in CALL_SOURCES:
            self.session.guarded(self.session.supplier.before_live, self.question)
        return lanes.Entered(self.inside)

    def is_last(self, outcome: dict[str, Any]) -> bool:
        """Settle the draw with `outcome`, unless it is a fault that is to be retried."""
        reuse = self.session.reuse
        if reuse is not None and self.question.source in CALL_SOURCES and is_fault(self.question, outcome):
            delay_s = None if self.session.failure else reuse.retry_delay_s(self.question, next(self._numbers))
            if delay_s is not None:
                self.delay_s = delay_s
                return False
        self.settle(outcome)
        return True

    def settle(self, outcome: dict[str, Any]) -> None:
        self.session.settle(self.question, outcome, seconds=round(system.monotonic() - self._started, 4))


async def _await_live(attempts: LiveAttempts, live: Callable[[], Any], begun: Awaitable[Any] | None) -> Any:
    attempts.question.notes["async"] = True
    try:
        while True:
            try:
                with attempts.next() if begun is None else lanes.Entered(attempts.inside):
                    value = await (live() if begun is None else begun)
            except Exception as error:
                if attempts.is_last({"error": encode_exception(error)}):
                    raise
            else:
                if attempts.is_last({"value": attempts.session.snapshot(attempts.question, value)}):
                    return value
            begun = None
            await asyncio.sleep(attempts.delay_s)
    except asyncio.CancelledError:
        attempts.settle({"ended": "cancelled"})
        raise


async def _await_known(session: Session, question: Question, known: Draw) -> Any:
    if "chunks" in known.outcome:
        _wrong_shape(session, question)
    try:
        if known.outcome.get("ended") == "cancelled":
            await await_cancellation(session, question, known)
        await asyncio.sleep(0)  # The live call let other tasks run, and loops that poll rely on it.
        await session.supplier.await_turn(known)
    finally:
        session.settle_known(question, known)
    return session.result(known.outcome)


async def await_cancellation(session: Session, question: Question, known: Draw) -> NoReturn:
    """The recorded call never finished. Whatever cancelled it, such as a time-out, has to happen again."""
    await asyncio.sleep(2 * known.notes.get("seconds", 0) + _CANCEL_GRACE_S)
    message = f"The call at {label(question.key)} was cancelled when it was recorded, but this run kept waiting for it."
    session.fail(ReplayMismatch(f"{message} {RECORD_AGAIN}", site=question.site))


def _wrong_shape(session: Session, question: Question) -> NoReturn:
    message = f"The tape has a stream at {label(question.key)}, but this run made a plain call. Record it again."
    session.fail(ReplayMismatch(message, site=question.site))
