"""A draw that arrives in chunks. Each passes through at once; the tape gets them all, and how the stream ended."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from typing import Any, Generic, NoReturn, Self, TypeVar

from arcops.entropy import lanes
from arcops.entropy.calls import LiveAttempts, await_cancellation
from arcops.entropy.question import Question
from arcops.entropy.session import Session
from arcops.errors import RECORD_AGAIN, ReplayMismatch
from arcops.tape.exceptions import decode_exception, encode_exception
from arcops.tape.format import Draw, label
from arcops.tape.redaction import redact_across, redact_pieces
from arcops.tape.values import decode

_T = TypeVar("_T")


class Stream(Generic[_T]):
    """Read it with `for` or `async for`, whichever its source supports. The source is opened at the first read."""

    def __init__(
        self,
        session: Session,
        question: Question,
        open_source: Callable[[], Any],
        deliver: Callable[[_T], _T] = lambda chunk: chunk,
    ) -> None:
        known = session.known(question)
        self._reader = _Live(session, question, open_source) if known is None else _Supplied(session, question, known)
        self._deliver = deliver

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> _T:
        return self._deliver(self._reader.read())

    async def __anext__(self) -> _T:
        return self._deliver(await self._reader.aread())

    def close(self) -> None:
        self._reader.close()

    async def aclose(self) -> None:
        await self._reader.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Recording:
    """The chunks of a live stream so far. The session ends it if the reader walks away."""

    def __init__(self, session: Session, question: Question) -> None:
        self.attempts = LiveAttempts(session, question)
        self.ended = False
        self._session, self._question = session, question
        self._chunks: list[Any] = []
        if session.observed:
            session.open_streams[question] = lambda: self.end("abandoned")

    def add(self, chunk: Any) -> None:
        if self._session.observed:
            # Bytes stay whole until the end, when a key or a character split between two chunks can be seen.
            self._chunks.append(chunk if type(chunk) is bytes else self._session.snapshot(self._question, chunk))

    def end(self, how: str, error: Exception | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        if self._session.open_streams.pop(self._question, None):
            outcome = {"chunks": self._redacted_chunks(), "ended": how}
            self.attempts.settle(outcome if error is None else outcome | {"error": encode_exception(error)})

    def _redacted_chunks(self) -> list[Any]:
        chunks = self._chunks
        pieces = iter(redact_pieces([chunk for chunk in chunks if type(chunk) is bytes]))
        redact_across(chunks)
        return [self._session.snapshot(self._question, next(pieces)) if type(c) is bytes else c for c in chunks]


class _Live:
    def __init__(self, session: Session, question: Question, open_source: Callable[[], Any]) -> None:
        self._recording = Recording(session, question)
        self._observed = session.observed
        self._open_source = open_source
        self._source: Any = None
        self._iterator: Any = None

    def _inside(self) -> Any:
        if not self._observed:
            return contextlib.nullcontext()
        attempts = self._recording.attempts
        return attempts.next() if self._iterator is None else lanes.Entered(attempts.inside)

    def read(self) -> Any:
        if self._recording.ended:
            raise StopIteration
        try:
            with self._inside():
                if self._iterator is None:
                    self._source = self._open_source()
                    self._iterator = iter(self._source)
                chunk = next(self._iterator)
        except Exception as error:
            self._end_with(error, StopIteration)
            raise
        self._recording.add(chunk)
        return chunk

    async def aread(self) -> Any:
        if self._recording.ended:
            raise StopAsyncIteration
        try:
            with self._inside():
                if self._iterator is None:
                    opened = self._open_source()
                    self._source = await opened if inspect.isawaitable(opened) else opened
                    self._iterator = aiter(self._source)
                chunk = await anext(self._iterator)
        except asyncio.CancelledError:
            self._recording.end("cancelled")
            raise
        except Exception as error:
            self._end_with(error, StopAsyncIteration)
            raise
        self._recording.add(chunk)
        return chunk

    def _end_with(self, error: Exception, normal_end: type[Exception]) -> None:
        if isinstance(error, normal_end):
            self._recording.end("done")
        else:
            self._recording.end("error", error)

    def close(self) -> Any:
        self._recording.end("abandoned")
        with self._closing():
            return self._source.close() if hasattr(self._source, "close") else None

    async def aclose(self) -> None:
        closing = self._source.aclose() if hasattr(self._source, "aclose") else self.close()
        self._recording.end("abandoned")
        if inspect.isawaitable(closing):
            with self._closing():
                await closing

    def _closing(self) -> Any:
        return lanes.Entered(self._recording.attempts.inside) if self._observed else contextlib.nullcontext()


class _Supplied:
    def __init__(self, session: Session, question: Question, known: Draw) -> None:
        self._session, self._question, self._known = session, question, known
        if "chunks" not in known.outcome:
            self._mismatch("is a plain call on the tape, but this run opened a stream")
        self._chunks = list(reversed(known.outcome["chunks"]))
        self._ended = False
        session.open_streams[question] = self.close

    def read(self) -> Any:
        if self._chunks:
            return self._session.guarded(decode, self._chunks.pop())
        if not self._ended:
            self._session.supplier.take_turn(self._known)
            self._end()
        raise StopIteration

    async def aread(self) -> Any:
        await asyncio.sleep(0)
        if self._chunks:
            return self._session.guarded(decode, self._chunks.pop())
        if not self._ended:
            if self._known.outcome["ended"] == "cancelled":
                await await_cancellation(self._session, self._question, self._known)
            await self._session.supplier.await_turn(self._known)
            self._end()
        raise StopAsyncIteration

    def _end(self) -> None:
        self.close()
        outcome = self._known.outcome
        if "error" in outcome:
            raise self._session.guarded(decode_exception, outcome["error"])
        if outcome["ended"] != "done":
            self._mismatch(f"was left after {len(outcome['chunks'])} chunks when recorded, but this run read further")

    def close(self) -> None:
        self._ended, self._chunks = True, []
        if self._session.open_streams.pop(self._question, None):
            self._session.settle_known(self._question, self._known)

    async def aclose(self) -> None:
        self.close()

    def _mismatch(self, problem: str) -> NoReturn:
        message = f"The stream at {label(self._question.key)} {problem}. {RECORD_AGAIN}"
        self._session.fail(ReplayMismatch(message, site=self._question.site))
