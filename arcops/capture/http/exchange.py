"""One request and its reply as a draw. Adapters call `send`, `receive`, `read` until it gives nothing, and `close`."""

import asyncio
import json
from collections import deque

from arcops.capture import backoff
from arcops.capture.http import requests
from arcops.capture.http.live import Live, comes_whole
from arcops.capture.http.messages import Head, Request, Wire, replaced, without
from arcops.capture.http.supplied import Supplied
from arcops.entropy import derived, lanes, model_calls
from arcops.entropy.question import Supplier
from arcops.entropy.session import Session
from arcops.tape.values import to_text

_NAMES_A_CALL = (b'"tool_calls"', b'"tool_use"', b'"function_call"')


class Exchange:
    def __init__(self, session: Session, request: Request, wire: Wire, *, is_async: bool = False) -> None:
        is_async = is_async and asyncio._get_running_loop() is not None  # Under Trio, asyncio has nothing to offer.
        self._session = session
        self._asked = asked = requests.ask(session, request)
        question = asked.question
        backoff.forget(question.lane)
        if is_async:
            question.notes["async"] = True
        known = session.known(question)
        if asked.is_telemetry and session.supplier.offline:
            known = question.answered({"value": None})
        self._source = Supplied(session, asked, known, is_async) if known else Live(session, asked, wire, is_async)
        self.send, self.close = self._source.send, self._source.close
        self._draw_call_ids = model_calls.CallIds(self._draw_call_id)
        # Only then can an id change, and only then is the rest of a line waited for.
        self._edits = (
            session.closure.closed.has("id", f"{question.site}.call_id") or type(session.supplier) is not Supplier
        )
        self._in_events = False
        self._line = bytearray()
        self._held: list[bytes] = []
        self._passed: deque[bytes] = deque()
        self._error: Exception | None = None

    async def receive(self) -> Head:
        head = await self._source.receive()
        if not self._asked.is_model or head.status >= 300:
            return head
        if not comes_whole(self._asked, head):
            self._in_events = True
            return head._replace(headers=without(head.headers, "content-length")) if self._edits else head
        body = b"".join(self._source.ready)
        if (edited := self._with_drawn_ids(body)) == body:
            return head
        self._source.ready = deque([edited])
        return head._replace(headers=replaced(head.headers, "content-length", len(edited)))

    async def read(self) -> bytes:
        if not self._in_events:
            return await self._source.read()
        while not self._passed:
            if self._error is not None:
                raise self._error
            if self._held and isinstance(self._source, Supplied) and self._source.runs_out:
                self._release()
                break
            try:
                chunk = await self._source.read()
            except Exception as error:
                self._error, chunk = error, b""
            if not chunk and not self._held and self._error is None:
                return b""
            self._feed(chunk)
        return self._passed.popleft()

    def _feed(self, chunk: bytes) -> None:
        if not chunk:
            self._release()
            return
        self._line += chunk
        (self._held if self._edits else self._passed).append(chunk)
        if b"\n" not in chunk:
            return
        *lines, rest = bytes(self._line).split(b"\n")
        self._line = bytearray(rest)
        edited = [b"data:" + self._with_drawn_ids(line[5:]) if line.startswith(b"data:") else line for line in lines]
        if edited != lines:
            self._passed.append(b"\n".join([*edited, b""]))
            self._held = [rest] if rest else []
        elif self._held:
            self._pass_all_but(len(rest))

    def _pass_all_but(self, unfinished: int) -> None:
        last = self._held.pop()
        self._held.append(last[: len(last) - unfinished])
        self._release()
        self._held = [last[-unfinished:]] if unfinished else []

    def _release(self) -> None:
        self._passed += self._held
        self._held = []

    def _draw_call_id(self, original: str) -> str:
        session, call = self._session, self._asked.question
        with lanes.Entered(call.lane):
            question = session.ask("id", f"{call.site}.call_id", call_id=True)
        question.at = call.at
        if not question.closed:
            return session.draw(question, lambda: original)
        identity = derived.derived_id(session.closure, session.input_text, question.key)
        return session.draw(question, lambda: model_calls.shaped_like(original, identity))

    def _with_drawn_ids(self, text: bytes) -> bytes:
        if not any(name in text for name in _NAMES_A_CALL):
            return text
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            return text
        if (edited := self._draw_call_ids(reply)) is reply:
            return text
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        return text[:start] + to_text(edited).encode() + text[end:]
