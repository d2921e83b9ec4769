"""An exchange that is answered from a tape, a reused reply or a stub."""

import asyncio
from collections import deque
from typing import Any, NoReturn

from arcops.capture import backoff
from arcops.capture.http.live import comes_whole
from arcops.capture.http.messages import Head, replaced
from arcops.capture.http.requests import Asked
from arcops.entropy.calls import await_cancellation
from arcops.entropy.session import Session
from arcops.errors import RECORD_AGAIN, ReplayMismatch
from arcops.tape.format import Draw, label
from arcops.tape.values import encode, plain, to_text
from arcops.wire.base import is_transient
from arcops.wire.chat import as_chunk
from arcops.wire.recorded import chunks_of, head_of


class Supplied:
    def __init__(self, session: Session, asked: Asked, known: Draw, is_async: bool) -> None:
        self._session, self._asked, self._known, self._is_async = session, asked, known, is_async
        self._outcome = _as_reply(plain(known.outcome["value"]), asked) if "value" in known.outcome else known.outcome
        self.ready: deque[bytes] = deque(chunks_of(self._outcome))
        self._had_turn = False
        session.open_streams[asked.question] = self._settle

    async def send(self) -> None:
        if self._known.notes.get("unsent"):
            await self._end()

    async def receive(self) -> Head:
        if self._is_async:
            await asyncio.sleep(0)  # The live call let other tasks run.
        if "chunks" not in self._outcome:
            await self._end()
        stored = head_of(self._outcome)
        head = Head(stored["status"], stored["reason"], [_header(line) for line in stored["headers"]])
        if self.ready and self._outcome["ended"] == "done":  # Redaction may have changed the length.
            head = head._replace(headers=replaced(head.headers, "content-length", sum(map(len, self.ready))))
        if is_transient(head.status):
            backoff.expect(self._asked.question.lane)
        if comes_whole(self._asked, head) or (not self.ready and self._outcome["ended"] == "done"):
            await self._take_turn()
        return head

    async def read(self) -> bytes:
        if not self.ready:
            await self._end()
            return b""
        if len(self.ready) == 1 and self._outcome["ended"] == "done":
            await self._take_turn()  # Now, since the reader may not come back for the end.
        elif self._is_async:
            await asyncio.sleep(0)
        return self.ready.popleft()

    @property
    def runs_out(self) -> bool:
        """Whether the next read would go past the point where the recorded run stopped."""
        return not self.ready and self._outcome.get("ended") in ("abandoned", "cancelled")

    async def close(self) -> None:
        self._settle()

    async def _take_turn(self) -> None:
        if self._had_turn:
            return
        self._had_turn = True
        if self._is_async:
            await self._session.supplier.await_turn(self._known)
        else:
            self._session.supplier.take_turn(self._known)
        self._settle()

    async def _end(self) -> None:
        ending = self._outcome.get("ended")
        try:
            if ending == "cancelled" and self._is_async:
                await await_cancellation(self._session, self._asked.question, self._known)
            if ending in ("abandoned", "cancelled"):
                self._read_too_far()
            await self._take_turn()
        finally:
            self._settle()
        if "error" in self._outcome:
            backoff.expect(self._asked.question.lane)
            self._session.result(self._outcome)

    def _settle(self) -> None:
        if self._session.open_streams.pop(self._asked.question, None):
            self._session.settle_known(self._asked.question, self._known, self._outcome)

    def _read_too_far(self) -> NoReturn:
        question = self._asked.question
        message = f"The reply at {label(question.key)} was left unfinished when recorded, but this run read further."
        self._session.fail(ReplayMismatch(f"{message} {RECORD_AGAIN}", site=question.site))


def _header(line: str) -> tuple[str, str]:
    name, _, value = line.partition(": ")
    return name, value


def _as_reply(value: Any, asked: Asked) -> dict[str, Any]:
    """A stub or a fork gives a bare value, which becomes the JSON body of a success."""
    kind, body = "application/json", to_text({} if value is None else value)
    if asked.wants_stream and isinstance(value, dict) and "choices" in value:
        kind, body = "text/event-stream", f"data: {to_text(as_chunk(value))}\n\ndata: [DONE]\n\n"
    head = {"status": 200, "reason": "OK", "headers": [f"Content-Type: {kind}", f"Content-Length: {len(body)}"]}
    return {"chunks": [head, encode(body.encode())], "ended": "done"}
