"""An exchange that goes to the network. Each piece of the reply passes through at once, and the tape gets them all."""

import asyncio
import re
import zlib
from collections import deque
from typing import Any

from arcops.capture.http import privacy
from arcops.capture.http.messages import Head, Wire, header, is_event_stream, without
from arcops.capture.http.requests import Asked
from arcops.entropy import lanes, system
from arcops.entropy.calls import LiveAttempts
from arcops.entropy.session import Session
from arcops.tape.exceptions import encode_exception
from arcops.tape.values import encode
from arcops.wire.base import error_of, is_transient
from arcops.wire.recorded import head_of, reply_body
from arcops.wire.shapes import mapping

# SDKs stop reading at these, so they never see the stream end.
_LAST_EVENT = re.compile(rb'(data: ?\[DONE\]|"message_stop" ?\})\s*$')


def comes_whole(asked: Asked, head: Head) -> bool:
    """Whether the body is read with the head. Nothing can use half of a model's JSON."""
    if asked.request.method == "HEAD" or head.status in (204, 304) or header(head.headers, "content-length") == "0":
        return True
    return asked.is_model and not (asked.wants_stream or is_event_stream(head))


class Live:
    def __init__(self, session: Session, asked: Asked, wire: Wire, is_async: bool) -> None:
        self._session, self._asked, self._wire, self._is_async = session, asked, wire, is_async
        self._attempts = LiveAttempts(session, asked.question)
        asked.question.is_fault = self._is_fault
        self.ready: deque[bytes] = deque()
        self._begin(Head(0, "", []))

    def _begin(self, head: Head) -> None:
        self._chunks: list[bytes] = []
        self._ending: str | None = None
        self._error: Exception | None = None
        length = header(head.headers, "content-length")
        self._bytes_left = int(length) if length.isdecimal() else -1
        self._inflate = None
        if self._asked.is_model and header(head.headers, "content-encoding").lower() in ("gzip", "deflate"):
            self._inflate = zlib.decompressobj(privacy.ANY_ZLIB_HEADER).decompress
            head = head._replace(headers=without(head.headers, "content-encoding", "content-length"))
        self._head = head
        self.ready.clear()

    async def send(self) -> None:
        while True:
            try:
                with self._attempts.next():
                    return await self._wire.send(self._asked.request)
            except Exception as error:
                self._asked.question.notes["unsent"] = True
                if self._attempts.is_last({"error": encode_exception(error)}):
                    raise
                del self._asked.question.notes["unsent"]
            await self._pause()

    async def receive(self) -> Head:
        try:
            while not await self._received():
                await self._pause()
                await self.send()
        except asyncio.CancelledError:
            self._attempts.settle({"ended": "cancelled"})
            await self._close_wire()
            raise
        return self._head

    async def _received(self) -> bool:
        """False if a closed `reply` wants another attempt."""
        try:
            with lanes.Entered(self._attempts.inside):
                self._begin(await self._wire.receive())
        except Exception as error:
            if self._attempts.is_last({"error": encode_exception(error)}):
                raise
            return False
        may_retry = self._session.reuse is not None and is_transient(self._head.status)
        if not (may_retry or comes_whole(self._asked, self._head)):
            self._session.open_streams[self._asked.question] = lambda: self._settle("abandoned")
            return True
        while self._ending is None:
            await self._pull()
        await self._close_wire()
        return self._attempts.is_last(self._outcome())

    async def read(self) -> bytes:
        try:
            while not self.ready and self._ending is None:
                await self._pull()
        except asyncio.CancelledError:
            self._settle("cancelled")
            raise
        if self._ending is not None:
            self._settle(self._ending)
        if self.ready:
            return self.ready.popleft()
        if self._error is not None:
            raise self._error
        return b""

    async def _pull(self) -> None:
        try:
            with lanes.Entered(self._attempts.inside):
                chunk = await self._wire.read()
                self._bytes_left -= len(chunk)
                if content := self._inflate(chunk) if self._inflate else chunk:
                    self._chunks.append(content)
                    self.ready.append(content)
                # A client that has counted the bytes will not ask again.
                if not chunk or (self._bytes_left == 0 and not await self._wire.read()):
                    self._ending = "done"
        except Exception as error:
            self._ending, self._error = "error", error

    async def close(self) -> None:
        self._settle("abandoned")
        await self._close_wire()

    async def _close_wire(self) -> None:
        with lanes.Entered(self._attempts.inside):
            await self._wire.close()

    def _settle(self, ending: str) -> None:
        if self._session.open_streams.pop(self._asked.question, None):
            if ending == "abandoned" and self._asked.is_model and _LAST_EVENT.search(b"".join(self._chunks[-8:])[-64:]):
                ending = "done"
            self._ending = self._ending or ending
            self._attempts.settle(self._outcome())

    def _outcome(self) -> dict[str, Any]:
        head = self._head
        headers = privacy.kept_headers(head.headers, self._asked.is_model)
        chunks = [{"status": head.status, "reason": head.reason, "headers": headers}]
        chunks += map(encode, privacy.kept_chunks(head, self._chunks))
        outcome = {"chunks": chunks, "ended": self._ending}
        return outcome if self._error is None else outcome | {"error": encode_exception(self._error)}

    def _is_fault(self, outcome: dict[str, Any]) -> bool:
        status = head_of(outcome)["status"]
        if self._asked.is_model:
            return status >= 400 or error_of(mapping(reply_body(outcome, http=True))) is not None
        return is_transient(status) or status in (401, 403)

    async def _pause(self) -> None:
        if self._is_async:
            await asyncio.sleep(self._attempts.delay_s)
        else:
            system.pause(self._attempts.delay_s)
