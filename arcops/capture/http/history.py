"""Reading the JSON body of a model request in time that grows with what is new, not with the whole conversation."""

import json
import re
from typing import Any, NamedTuple

from arcops.tape.values import encode, to_text

_HISTORY_KEYS = ("messages", "input", "contents")
_RESUMED = '{"":[0'  # Stands for everything up to the end of the last known message.
_KEY = re.compile(r'\s*[{,]\s*"((?:[^"\\]|\\.)*)"\s*:\s*')
_skip_value = json.JSONDecoder().raw_decode


class Body(NamedTuple):
    text: str  # In the tape's own spelling.
    fields: dict[str, Any]  # The conversation among them may be incomplete.


class _Known(NamedTuple):
    """A body as far as the end of its last message."""

    raw: bytes
    text: str
    fields: dict[str, Any]


class HistoryReader:
    def __init__(self) -> None:
        self._known: _Known | None = None

    def read(self, raw: bytes) -> Body | None:
        """None if it is not a JSON object."""
        known = self._known
        try:
            if known is not None and raw.startswith(known.raw) and raw[len(known.raw) : len(known.raw) + 1] in b",]":
                return self._read(raw, _RESUMED + raw[len(known.raw) :].decode(), known)
            return self._read(raw, raw.decode(), None)
        except (ValueError, RecursionError):
            return None

    def _read(self, raw: bytes, source: str, known: _Known | None) -> Body | None:
        fields = json.loads(source)
        if type(fields) is not dict:
            return None
        if "$" in fields:
            return Body(to_text(encode(json.loads(raw))), fields)
        text = to_text(encode(fields))
        end, text_end = _history_end(source, known), _history_end(text, known)
        if known is not None:
            text_end += len(known.text) - len(_RESUMED)
            text, fields = known.text + text[len(_RESUMED) :], known.fields | fields
        if end:
            names = list(fields)
            history = next(at for at, name in enumerate(names) if name in _HISTORY_KEYS and type(fields[name]) is list)
            earlier = {name: fields[name] for name in names[: history + 1]}
            self._known = _Known(raw[: len(raw) - len(source[end:].encode())], text[:text_end], earlier)
        return Body(text, fields)


def _history_end(source: str, known: _Known | None) -> int:
    """Where the bracket that closes the conversation stands, or 0 if there is none."""
    position = 0
    while key := _KEY.match(source, position):
        value, position = _skip_value(source, key.end())
        if known is not None or (key[1] in _HISTORY_KEYS and type(value) is list):
            return position - 1 if value else 0
    return 0
