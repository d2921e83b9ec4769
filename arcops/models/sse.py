"""Server-sent events, parsed as the bytes arrive."""

import itertools
import json
from collections.abc import Iterable, Iterator

from arcops.wire.shapes import Json, mappings


class EventParser:
    """Feed it chunks cut anywhere; it gives each event's JSON object. Comments and [DONE] are skipped."""

    def __init__(self) -> None:
        self.done = False  # Whether the closing [DONE] has been seen.
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[Json]:
        if not chunk:
            return []
        whole = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        events: list[Json] = []
        for piece in whole.splitlines(keepends=True):
            self._line += piece
            if piece.endswith((b"\n", b"\r")):
                events += self._end_line()
        return events

    def close(self) -> list[Json]:
        """The last event, if the stream ended without the blank line after it."""
        return self._end_line() + self._end_line()

    def _end_line(self) -> list[Json]:
        line = bytes(self._line).rstrip(b"\r\n")
        self._line.clear()
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        if line:
            return []
        data, self._data = b"\n".join(self._data), []
        self.done |= data.strip() == b"[DONE]"
        try:
            event = json.loads(data.decode(errors="replace"))
        except (ValueError, RecursionError):
            return []
        return [event] if isinstance(event, dict) else []


def iter_events(chunks: Iterable[bytes]) -> Iterator[Json]:
    """Some servers end with [DONE] and no finish reason. One is added, or the stream would read as cut short."""
    parser, finished = EventParser(), None
    for chunk in itertools.chain(chunks, [None]):
        for event in parser.close() if chunk is None else parser.feed(chunk):
            for choice in mappings(event.get("choices")):
                finished = bool(finished or choice.get("finish_reason"))
            yield event
    if parser.done and finished is False:
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


def parse_events(chunks: Iterable[bytes]) -> list[Json]:
    return list(iter_events(chunks))
