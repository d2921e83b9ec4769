"""Keeping keys off tapes.

A secret is found by where it stands (a field, header, query parameter or environment variable with a telling name)
or by its shape. From then on it is replaced wherever it appears. Replay redacts its requests in the same way before
it compares them, so it works with another key.
"""

import gzip
import json
import os
import re
import threading
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from arcops.tape.credentials import find_secrets
from arcops.tape.delta import common_prefix

REDACTED = "[redacted]"
_SECRET_LENGTH_MIN = 8
_INFLATED_BYTES_MAX = 64 * 2**20
_LEARNED_MAX = 256  # Each costs a pass over every text, and a server can set a new cookie in every reply.

_VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_\d+)?$", re.IGNORECASE)
_PLAIN_KEY_VARIABLE = re.compile(r"(?<!API)(?<!SECRET)(?<!ACCESS)(?<!PRIVATE)_KEY$", re.IGNORECASE)
_IDENTIFIER, _WORD = re.compile(r"[A-Za-z_.-]{0,19}"), re.compile(r"[a-z]{0,10}")
_ANY_KEY = r'[^\s"&]*?'
_NUMBER = re.compile(r"[\d.,:+-]+")

_lock = threading.Lock()
_variables_seen = 0
_declared: dict[str, None] = {}
_learned: dict[str, None] = {}
_known: tuple[str, ...] = ()  # Longest first, and replaced whole, so that readers need no lock.


def register_secret(secret: str | None) -> None:
    """Replace `secret` in everything recorded from now on. A short one is left, as it could be any word."""
    _register(secret or "", _declared)


def _register(secret: str, group: dict[str, None]) -> None:
    global _known
    if len(secret) < _SECRET_LENGTH_MIN or secret in group or secret in REDACTED or _NUMBER.fullmatch(secret):
        return
    with _lock:
        group[secret] = None
        if len(_learned) > _LEARNED_MAX:
            del _learned[next(iter(_learned))]
        forms = {form: None for known in _declared | _learned for form in (known, json.dumps(known)[1:-1])}
        _known = tuple(sorted(forms, key=len, reverse=True))


def key_variables(names: Iterable[str] = os.environ) -> list[str]:
    return sorted(filter(_VARIABLE.search, names))


def known_secrets() -> tuple[str, ...]:
    return _known


def register_environment() -> None:
    """Not a value that is also a word, as in POSTGRES_PASSWORD=postgres or SORT_KEY=created_at, nor a path."""
    global _variables_seen
    _variables_seen = len(os.environ)
    for name in filter(_VARIABLE.search, os.environ):
        value = os.environ.get(name, "").strip()
        words = _IDENTIFIER if _PLAIN_KEY_VARIABLE.search(name) else _WORD
        if not words.fullmatch(value) and not os.path.isabs(value):
            register_secret(value)


def register_credential(value: str) -> None:
    """Register the parts of a header or field, such as "Bearer KEY" or "session=KEY; Path=/", that look like keys."""
    # Amazon's signature lists the names of the headers that it covers, and those are no secrets.
    for part in re.split(r"[\s;,]+", re.sub(r"SignedHeaders=[^,\s]*", "", value)):
        secret = part.rstrip("=").rpartition("=")[2]
        is_setting = re.match(r"(?i:path|domain|expires)=|\d\d-\w+-\d+$", part)
        is_text = re.fullmatch(r"[A-Za-z]*|[A-Za-z_./-]{0,11}|\S+@\S+\.[a-z]+", secret)
        if not (is_setting or is_text or REDACTED in secret or "\\" in secret):
            _register(secret, _learned)


def redact(text: str) -> str:
    """`text` without its secrets. JSON stays JSON. Text with none is returned as the same object."""
    if len(text) < _SECRET_LENGTH_MIN:
        return text
    if len(os.environ) != _variables_seen:  # A program can load its .env file after its run has begun.
        register_environment()
    if spans := find_secrets(text):
        pieces, position = [], 0
        for start, end in spans:
            if start >= position:
                register_credential(text[start:end])
                pieces += [text[position:start], REDACTED]
            position = max(position, end)
        text = "".join(pieces) + text[position:]
    for secret in _known:
        text = text.replace(secret, REDACTED)
    return text


def differs_only_in_secrets(recorded: Any, current: Any) -> bool:
    """Whether two texts are the same but for a secret that only one of their runs knew to be one.

    A replay's key may be a short dummy or missing, and a process that recorded a tape knows its secrets from the start.
    """
    if recorded == REDACTED:
        return current is None or isinstance(current, str)
    if not (isinstance(recorded, str) and isinstance(current, str)):
        return False
    first, *rest = redact(recorded).split(REDACTED)
    if not rest:
        return False
    # Atomic groups, so that many secrets cannot make it backtrack.
    middle = "".join(f"(?>{_ANY_KEY}{re.escape(piece)})" for piece in rest[:-1])
    return bool(re.fullmatch(re.escape(first) + middle + _ANY_KEY + re.escape(rest[-1]), current))


def redact_bytes(content: bytes) -> bytes:
    """Looks inside gzip too. Content with no secret keeps its exact bytes."""
    if content.startswith(b"\x1f\x8b"):
        try:
            inflated = zlib.decompressobj(wbits=31).decompress(content, _INFLATED_BYTES_MAX)
        except zlib.error:
            inflated = b""
        if (cleaned := _redact_raw(inflated)) != inflated:
            return gzip.compress(cleaned, mtime=0)
    return _redact_raw(content)


def _redact_raw(content: bytes) -> bytes:
    return redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def redact_pieces(pieces: list[Any]) -> list[Any]:
    """Strings or bytes that are read joined, as a stream's chunks are. Pieces clear of a secret stay as they were."""
    if not pieces:
        return pieces
    empty = pieces[0][:0]
    whole = empty.join(pieces)
    cleaned: Any = redact(whole) if isinstance(whole, str) else redact_bytes(bytes(whole))
    if cleaned == whole:
        return pieces
    head, tail = common_prefix(whole, 0, cleaned, 0), common_prefix(whole[::-1], 0, cleaned[::-1], 0)
    result, read, written = [], 0, 0
    for piece in pieces:
        read += len(piece)
        end = read if read <= head else max(written, len(cleaned) - min(tail, len(whole) - read))
        result.append(cleaned[written:end])
        written = end
    return result


def redact_across(chunks: list[Any]) -> None:
    """Redact, in place, secrets that are split over the same field of several JSON chunks, such as text deltas."""
    columns: dict[tuple[Any, ...], list[tuple[Any, Any]]] = {}
    for position in range(len(chunks)):
        for path, holder, key in _strings(chunks, position, ()):
            columns.setdefault(path, []).append((holder, key))
    for places in columns.values():
        for (holder, key), piece in zip(places, redact_pieces([holder[key] for holder, key in places]), strict=True):
            holder[key] = piece


def _strings(holder: Any, key: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    value = holder[key]
    if isinstance(value, str):
        yield path, holder, key
    elif isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _strings(value, inner, (*path, inner))
