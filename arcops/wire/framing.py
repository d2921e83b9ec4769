"""How a stream of bytes is cut into events, and how events are changed or written without breaking that.

    sse              server-sent events, where each `data:` line holds JSON
    lines            one JSON object a line, as Ollama sends
    array            one JSON array, as Gemini sends without `alt=sse`
    frames           Amazon's binary event stream, whose frames carry their length and two checksums
    wrapped frames   the same, with a vendor's own event in base64 inside each

A *unit* is the least piece that can be changed by itself: a line or a frame.
"""

import base64
import contextlib
import itertools
import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from arcops.wire.shapes import Json, mapping, mappings

CONTENT_TYPES = {
    "sse": "text/event-stream",
    "lines": "application/x-ndjson",
    "array": "application/json",
    "frames": "application/vnd.amazon.eventstream",
    "wrapped frames": "application/vnd.amazon.eventstream",
}
_PRELUDE = struct.Struct(">III")  # The frame's length, its headers' length, and the checksum of those two.
_CHECKSUM_BYTES = 4
_TEXT_HEADER = 7
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # By type. The others begin with their length.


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
        return mappings([_loaded(data)])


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


def read_body(content: bytes) -> Json | list[Json] | str:
    """A whole reply's object, a stream's events or, failing both, its text. The bytes themselves say which."""
    if is_framed(content):
        return [_frame_event(frame) for frame in split_units(content, framed=True)[0]]
    if isinstance(whole := _loaded(content), dict):
        return whole
    if isinstance(whole, list) and whole == mappings(whole):
        return whole
    if events := list(iter_events([content])):
        # Gemini ends a stream that fails with bare JSON over several lines.
        return events + [each for each in mappings([_loaded(content[content.rfind(b"\n{") + 1 :])]) if "error" in each]
    return mappings([_loaded(line) for line in content.splitlines()]) or content.decode(errors="replace")


def write_stream(framing: str, events: list[Json]) -> bytes:
    if framing == "array":
        return _dumped(events)
    if framing == "lines":
        return b"".join(_dumped(event) + b"\n" for event in events)
    if framing == "sse":
        names = [b"event: %s\n" % str(event["type"]).encode() if "type" in event else b"" for event in events]
        text = b"".join(b"%sdata: %s\n\n" % (name, _dumped(event)) for name, event in zip(names, events, strict=True))
        return text + (b"data: [DONE]\n\n" if "choices" in events[0] else b"")
    named = [
        ("chunk", _wrapped(event)) if framing == "wrapped frames" else next(iter(event.items())) for event in events
    ]
    return b"".join(_frame(_event_headers(name), _dumped(payload)) for name, payload in named)


def is_framed(content: bytes) -> bool:
    return len(content) >= _PRELUDE.size and _PRELUDE.unpack_from(content)[2] == zlib.crc32(content[:8])


def split_units(content: bytes, *, framed: bool) -> tuple[list[bytes], bytes]:
    """The whole units at the start of `content`, and what is left over."""
    if not framed:
        *lines, rest = content.split(b"\n")
        return [line + b"\n" for line in lines], rest
    frames, start = [], 0
    while is_framed(prelude := content[start : start + _PRELUDE.size]):
        end = start + _PRELUDE.unpack(prelude)[0]
        if not start + _PRELUDE.size + _CHECKSUM_BYTES <= end <= len(content):
            break
        frames.append(content[start:end])
        start = end
    return frames, content[start:]


def unit_event(unit: bytes) -> Any:
    """The JSON in a unit, or in a whole body. None if it has none."""
    return _frame_event(unit) if is_framed(unit) else _loaded(unit.removeprefix(b"data:"))


def with_event(unit: bytes, event: Any) -> bytes:
    """`unit` with `event` in place of the one that it holds."""
    if not is_framed(unit):
        text = unit.removeprefix(b"data:")
        return unit[: len(unit) - len(text.lstrip())] + _dumped(event) + text[len(text.rstrip()) :]
    headers, payload = _frame_parts(unit)
    own = mapping(_loaded(payload))
    return _frame(headers, _dumped(own | _wrapped(event) if "bytes" in own else next(iter(event.values()))))


def _loaded(content: bytes) -> Any:
    try:
        return json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _dumped(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _wrapped(event: Json) -> Json:
    return {"bytes": base64.b64encode(_dumped(event)).decode()}


def _frame(headers: bytes, payload: bytes) -> bytes:
    lengths = struct.pack(">II", _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES, len(headers))
    content = lengths + zlib.crc32(lengths).to_bytes(_CHECKSUM_BYTES) + headers + payload
    return content + zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _frame_parts(frame: bytes) -> tuple[bytes, bytes]:
    headers_end = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
    return frame[_PRELUDE.size : headers_end], frame[headers_end:-_CHECKSUM_BYTES]


def _frame_event(frame: bytes) -> Json:
    raw_headers, content = _frame_parts(frame)
    headers, payload = _text_headers(raw_headers), mapping(_loaded(content))
    if headers.get(":message-type", "event") != "event":
        kind = headers.get(":exception-type") or headers.get(":error-code")
        return {"error": {"message": headers.get(":error-message") or kind} | payload}
    if isinstance(payload.get("bytes"), str):
        with contextlib.suppress(ValueError):
            return mapping(_loaded(base64.b64decode(payload["bytes"])))
    return {headers.get(":event-type", ""): payload}


def _event_headers(name: str) -> bytes:
    headers = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    return b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _TEXT_HEADER, len(value)) + value.encode()
        for key, value in headers.items()
    )


def _text_headers(content: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(content) and (name_end := at + 1 + content[at]) < len(content):
        name, kind, at = content[at + 1 : name_end], content[name_end], name_end + 1
        if (size := _HEADER_SIZES.get(kind)) is None:
            size, at = int.from_bytes(content[at : at + 2]), at + 2
        if kind == _TEXT_HEADER:
            headers[name.decode(errors="replace")] = content[at : at + size].decode(errors="replace")
        at += size
    return headers
